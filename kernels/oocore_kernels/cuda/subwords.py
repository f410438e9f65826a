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
from oocore_kernels.subwords import correction, row_share, stretch_of
from oocore_kernels.word2vec import Model, Settings, Subwords


class _Tables(NamedTuple):
    inputs: Floats
    composed: Floats  # a row for each word of the model
    before: Floats  # the same, before training
    dim: Int
    stride: Int


class _Stretch(NamedTuple):
    starts: Longs
    rows: Ints
    words: Ints  # the stretch's words
    tallies: Ints  # their number, and then the tokens of each word of the model
    loads: Floats


@Kernel
def list_words(kept: Kept, stretch: _Stretch, number: Int, stretches: Int, window: Int) -> None:
    """This also sets the kept tokens that the next launch trains."""
    count = kept.bounds[COUNT]
    first, last = stretch_of(count, number, stretches)
    if cuda.grid(1) == 0:
        kept.bounds[FIRST], kept.bounds[LAST] = first, last
    stop = min(last + window, count) if first < last else 0
    for token in range(max(first - window, 0) + cuda.grid(1), stop, cuda.gridsize(1)):
        if add_atomically(stretch.tallies, 1 + kept.words[token], int32(1)) == 0:
            stretch.words[add_atomically(stretch.tallies, 0, int32(1))] = kept.words[token]


@Kernel
def compose(kept: Kept, stretch: _Stretch, tables: _Tables, rates: Rates) -> None:
    for place in own_items(stretch.tallies[0]):
        word, rate = stretch.words[place], rates.first + rates.slope * float32(kept.offsets[kept.bounds[FIRST]])
        rows, size = advance(stretch.rows, stretch.starts[word]), int32(stretch.starts[word + 1] - stretch.starts[word])
        for entry in own_columns(size):
            add_atomically(stretch.loads, rows[entry], correction(stretch.tallies[1 + word], rate))
        for column in own_columns(tables.dim):
            total, values = float32(0), advance(tables.inputs, column)
            for entry in range(size):
                total += values[rows[entry] * tables.stride]
            at = word * tables.stride + column
            tables.composed[at] = tables.before[at] = total / float32(size)


@Kernel
def distribute(stretch: _Stretch, tables: _Tables) -> None:
    for place in own_items(stretch.tallies[0]):
        word = stretch.words[place]
        rows, size = advance(stretch.rows, stretch.starts[word]), int32(stretch.starts[word + 1] - stretch.starts[word])
        for column in own_columns(tables.dim):
            at, values = word * tables.stride + column, advance(tables.inputs, column)
            change = tables.composed[at] - tables.before[at]
            for entry in range(size):
                add_atomically(values, rows[entry] * tables.stride, change * row_share(stretch.loads[rows[entry]]))


class Composer:
    """The words of one stretch at a time. `composed` is the table of inputs that the steps train."""

    def __init__(self, model: Model, settings: Settings, subwords: Subwords, inputs: DeviceArray) -> None:
        words, stride, self._window = len(model.keep), model.inputs.shape[1], settings.window
        self.composed, before = (DeviceArray.zeros((words, stride), np.float32) for _ in range(2))
        self._tables = _Tables(inputs, self.composed, before, settings.dim, stride)
        starts, rows = map(DeviceArray.of, subwords)
        listed, tallies = DeviceArray(words, np.int32), DeviceArray(1 + words, np.int32)
        self._stretch = _Stretch(starts, rows, listed, tallies, DeviceArray(len(model.inputs), np.float32))

    def compose(self, kept: Kept, rates: Rates, number: int, stretches: int, tokens: int) -> None:
        """`tokens` is about the size of a stretch."""
        self._stretch.tallies.clear()
        self._stretch.loads.clear()
        list_words.launch(tokens // WARP, kept, self._stretch, number, stretches, self._window)
        compose.launch(tokens, kept, self._stretch, self._tables, rates)

    def distribute(self, tokens: int) -> None:
        distribute.launch(tokens, self._stretch, self._tables)
