"""Composing words from their subwords on a CPU, and passing their changes on. See `oocore_kernels.subwords`."""

from typing import NamedTuple

import numpy as np

from oocore_kernels.arrays import LINE, Array, table
from oocore_kernels.compiling import inline, subroutine
from oocore_kernels.cpu.kept import Kept
from oocore_kernels.cpu.simd import add_to, keep_rolled, line_at, load, store, zeros
from oocore_kernels.cpu.tile_step import LINE_VECTORS
from oocore_kernels.pointers import Pointer, pointer, prefetch, row_of
from oocore_kernels.subwords import correction, row_share
from oocore_kernels.word2vec import Model, Subwords

_ROWS_AHEAD = 8


class Composer(NamedTuple):
    """One thread's words of a piece. Without subwords it is empty."""

    subwords: Subwords
    piece: int  # in tokens, before subsampling
    composed: Array  # a row for each of the piece's words; the first stands for what lies outside the piece
    before: Array  # the same, before training
    words: Array  # the word in each of those rows,
    tokens: Array  # and its number of tokens
    places: Array  # for each word of the model, its row in `composed`, or 0
    rows: Array  # the rows of all the piece's words, one word after another
    loads: Array  # for each row of the model, from this piece
    other_loads: Array  # and from those of other threads


def composer_for(model: Model, subwords: Subwords, piece: int, margin: int, other_loads: Array) -> Composer:
    vocabulary = len(subwords.starts) - 1
    most = min(piece + 2 * margin, vocabulary) + 1
    composed, before = (table(most, model.inputs.shape[1]) for _ in range(2))
    words, tokens, places, rows = (
        np.zeros(n, np.int32) for n in (most, most, vocabulary, len(subwords.rows) + _ROWS_AHEAD)
    )
    return Composer(
        subwords, piece, composed, before, words, tokens, places, rows, np.zeros_like(other_loads), other_loads
    )


@inline
def _list_words(composer: Composer, kept: Kept, span: tuple[int, int]) -> int:
    """Give each token its source. Returns the number of rows in use."""
    count, places, words, tokens = 1, pointer(composer.places), pointer(composer.words), pointer(composer.tokens)
    for token in range(span[0], span[1]):
        word = kept.words[token]
        if places[word] == 0:
            places[word], words[count], tokens[count] = count, word, 0
            count += 1
        kept.sources[token] = places[word]
        tokens[places[word]] += 1
    return count


@inline
def _list_rows(composer: Composer, count: int, rate: float) -> None:
    starts, rows, listed = pointer(composer.subwords.starts), pointer(composer.subwords.rows), 0
    for place in range(1, count):
        word, share = pointer(composer.words)[place], correction(pointer(composer.tokens)[place], rate)
        prefetch(rows, starts[pointer(composer.words)[min(place + _ROWS_AHEAD, count - 1)]])
        for entry in range(starts[word], starts[word + 1]):
            keep_rolled()
            pointer(composer.rows)[listed] = rows[entry]
            pointer(composer.loads)[rows[entry]] += share
            listed += 1


@inline
def _add_row(into: Pointer, row: Pointer, factor: float, coming: Pointer, width: int) -> None:
    for lane in range(0, width, LINE):
        keep_rolled()
        prefetch(coming, lane)
        add_to(line_at(into), lane, load(line_at(row), lane) * factor)


@inline
def _size_of(composer: Composer, place: int) -> int:
    word = pointer(composer.words)[place]
    return int(pointer(composer.subwords.starts)[word + 1] - pointer(composer.subwords.starts)[word])


@subroutine
def compose(composer: Composer, inputs: Array, kept: Kept, span: tuple[int, int], rate: float) -> int:
    """Compose the words of some kept tokens. Returns the number of rows that are then in use."""
    count, width, rows, listed = _list_words(composer, kept, span), inputs.shape[1], pointer(composer.rows), 0
    _list_rows(composer, count, rate)
    for place in range(1, count):
        vector, size = row_of(composer.composed, place), _size_of(composer, place)
        for lane in range(0, width, LINE):
            keep_rolled()
            store(line_at(vector), lane, zeros(LINE_VECTORS))
        for entry in range(listed, listed + size):
            _add_row(vector, row_of(inputs, rows[entry]), 1 / size, row_of(inputs, rows[entry + _ROWS_AHEAD]), width)
        for lane in range(0, width, LINE):
            keep_rolled()
            store(line_at(row_of(composer.before, place)), lane, load(line_at(vector), lane))
        listed += size
    return count


@subroutine
def distribute(composer: Composer, inputs: Array, count: int) -> None:
    """Add each composed word's change to its rows, and forget the piece."""
    width, rows, loads, listed = inputs.shape[1], pointer(composer.rows), pointer(composer.loads), 0
    for place in range(1, count):
        change, size = row_of(composer.composed, place), _size_of(composer, place)
        _add_row(change, row_of(composer.before, place), -1.0, row_of(composer.before, place + 1), width)
        for entry in range(listed, listed + size):
            row, coming = rows[entry], rows[entry + _ROWS_AHEAD]
            prefetch(loads, coming)
            prefetch(pointer(composer.other_loads), coming)
            share = row_share(loads[row] + pointer(composer.other_loads)[row])
            _add_row(row_of(inputs, row), change, share, row_of(inputs, coming), width)
        pointer(composer.places)[pointer(composer.words)[place]] = 0
        listed += size
    for entry in range(listed):
        keep_rolled()
        loads[rows[entry]] = 0
