"""Composing words from their subwords on a GPU, and passing their changes on. See `oocore_kernels.subwords`."""

from typing import NamedTuple

import numpy as np
from numpy import float32, int32

from oocore_kernels.cuda.arguments import Rates
from oocore_kernels.cuda.card import DeviceArray
from oocore_kernels.cuda.kept import COUNT, FIRST, LAST, Kept
from oocore_kernels.cuda.launching import Kernel
from oocore_kernels.cuda.pointers import Floats, Int, Ints, Longs, add_atomically, advance
from oocore_kernels.cuda.runtime import cuda
from oocore_kernels.cuda.warp import WARP, own_columns, own_items
from oocore_kernels.subwords import correction, piece_of, row_share
from oocore_kernels.word2vec import Model, Settings, Subwords


class _Tables(NamedTuple):
    inputs: Floats
    composed: Floats  # a row for each word of the model
    before: Floats  # the same, before training
    dim: Int
    stride: Int


class _Piece(NamedTuple):
    starts: Longs
    rows: Ints
    words: Ints  # the piece's words
    tallies: Ints  # their number, and then the tokens of each word of the model
    loads: Floats


@Kernel
def list_words(kept: Kept, piece: _Piece, number: Int, pieces: Int, window: Int) -> None:
    """This also sets the kept tokens that the next launch trains."""
    count = kept.bounds[COUNT]
    first, last = piece_of(count, number, pieces)
    if cuda.grid(1) == 0:
        kept.bounds[FIRST], kept.bounds[LAST] = first, last
    stop = min(last + window, count) if first < last else 0
    for token in range(max(first - window, 0) + cuda.grid(1), stop, cuda.gridsize(1)):
        if add_atomically(piece.tallies, 1 + kept.words[token], int32(1)) == 0:
            piece.words[add_atomically(piece.tallies, 0, int32(1))] = kept.words[token]


@Kernel
def compose(kept: Kept, piece: _Piece, tables: _Tables, rates: Rates) -> None:
    for place in own_items(piece.tallies[0]):
        word, rate = piece.words[place], rates.first + rates.slope * float32(kept.offsets[kept.bounds[FIRST]])
        rows, size = advance(piece.rows, piece.starts[word]), int32(piece.starts[word + 1] - piece.starts[word])
        for entry in own_columns(size):
            add_atomically(piece.loads, rows[entry], correction(piece.tallies[1 + word], rate))
        for column in own_columns(tables.dim):
            total, values = float32(0), advance(tables.inputs, column)
            for entry in range(size):
                total += values[rows[entry] * tables.stride]
            at = word * tables.stride + column
            tables.composed[at] = tables.before[at] = total / float32(size)


@Kernel
def distribute(piece: _Piece, tables: _Tables) -> None:
    for place in own_items(piece.tallies[0]):
        word = piece.words[place]
        rows, size = advance(piece.rows, piece.starts[word]), int32(piece.starts[word + 1] - piece.starts[word])
        for column in own_columns(tables.dim):
            at, values = word * tables.stride + column, advance(tables.inputs, column)
            change = tables.composed[at] - tables.before[at]
            for entry in range(size):
                add_atomically(values, rows[entry] * tables.stride, change * row_share(piece.loads[rows[entry]]))


class Composer:
    """The words of one piece at a time. `composed` is the table of inputs that the steps train."""

    def __init__(self, model: Model, settings: Settings, subwords: Subwords, inputs: DeviceArray) -> None:
        words, stride, self._window = len(model.keep), model.inputs.shape[1], settings.window
        self.composed, before = (DeviceArray.zeros((words, stride), np.float32) for _ in range(2))
        self._tables = _Tables(inputs, self.composed, before, settings.dim, stride)
        starts, rows = map(DeviceArray.of, subwords)
        listed, tallies = DeviceArray(words, np.int32), DeviceArray(1 + words, np.int32)
        self._piece = _Piece(starts, rows, listed, tallies, DeviceArray(len(model.inputs), np.float32))

    def compose(self, kept: Kept, rates: Rates, number: int, pieces: int, tokens: int) -> None:
        """`tokens` is about the size of a piece."""
        self._piece.tallies.clear()
        self._piece.loads.clear()
        list_words.launch(tokens // WARP, kept, self._piece, number, pieces, self._window)
        compose.launch(tokens, kept, self._piece, self._tables, rates)

    def distribute(self, tokens: int) -> None:
        distribute.launch(tokens, self._piece, self._tables)
