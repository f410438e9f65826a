"""Composing words from their subwords on a CPU, and passing their changes on. See `oocore_kernels.subwords`."""

from typing import NamedTuple

import numpy as np

from oocore_kernels.arrays import LINE, Array, table
from oocore_kernels.compiling import inline, subroutine
from oocore_kernels.cpu.kept import Job, rate_at
from oocore_kernels.cpu.simd import LINE_VECTORS, add_to, keep_rolled, line_at, load, store, zeros
from oocore_kernels.pointers import Pointer, advance, pointer, prefetch, row_of
from oocore_kernels.subwords import PART_TILES, Stretches, correction, row_share
from oocore_kernels.tiles import TILE
from oocore_kernels.word2vec import Model, Subwords

_ROWS_AHEAD = 8


class Group(NamedTuple):
    """The frequent words of a stretch, or the rare words of a part."""

    frequent: bool
    first_place: int
    rows: Array  # the rows of all its words, one word after another
    loads: Array  # for each row of the model: the group's load, and what is expected besides


class Composer(NamedTuple):
    """One thread's composed words, each of which has a place. Without subwords it is empty."""

    subwords: Subwords
    stretch: int  # in tokens, before subsampling
    is_frequent: Array
    composed: Array  # a row for each place; the first stands for what lies outside the stretch
    before: Array  # the same, before training
    entries: Array  # for each place: the word, its tokens, and its number of rows
    places: Array  # for each word of the model, its place or 0
    frequent: Group
    rare: Group


def composer_for(model: Model, subwords: Subwords, stretches: Stretches, window: int) -> Composer:
    size, is_frequent, beside_frequent, beside_rare = stretches
    first_rare = 1 + int(is_frequent.sum())
    places = first_rare + min(PART_TILES * TILE + 2 * window, len(is_frequent))

    def group(frequent: bool, first_place: int, besides: Array) -> Group:
        loads = np.stack([np.zeros_like(besides), besides], axis=1, dtype=np.float32)
        return Group(frequent, first_place, np.zeros(len(subwords.rows) + _ROWS_AHEAD, np.int32), loads)

    return Composer(
        subwords,
        size,
        is_frequent,
        table(places, model.inputs.shape[1]),
        table(places, model.inputs.shape[1]),
        np.zeros((places, 3), np.int32),
        np.zeros(len(is_frequent), np.int32),
        group(True, 1, beside_frequent),
        group(False, first_rare, beside_rare),
    )


@inline
def _list_words(composer: Composer, group: Group, job: Job, span: tuple[int, int]) -> int:
    """Give the group's tokens their sources. Returns the place after its last word."""
    stop, places = group.first_place, pointer(composer.places)
    for token in range(span[0], span[1]):
        word = job.kept.words[token]
        if composer.is_frequent[word] != group.frequent:
            continue
        if places[word] == 0:
            prefetch(pointer(composer.subwords.starts), word)
            places[word], row_of(composer.entries, stop)[0], row_of(composer.entries, stop)[1] = stop, word, 0
            stop += 1
        job.kept.sources[token] = places[word]
        row_of(composer.entries, places[word])[1] += 1
    return stop


@inline
def _list_rows(composer: Composer, group: Group, stop: int) -> None:
    starts, rows, listed = pointer(composer.subwords.starts), pointer(composer.subwords.rows), 0
    for place in range(group.first_place, stop):
        entry = row_of(composer.entries, place)
        entry[2] = starts[entry[0] + 1] - starts[entry[0]]
        prefetch(rows, starts[entry[0]])
        prefetch(rows, starts[entry[0] + 1] - 1)
    for place in range(group.first_place, stop):
        entry = row_of(composer.entries, place)
        own, into = advance(rows, starts[entry[0]]), advance(pointer(group.rows), listed)
        for k in range(entry[2]):
            keep_rolled()
            into[k] = own[k]
        listed += entry[2]


@inline
def _add_row(into: Pointer, row: Pointer, factor: float, coming: Pointer, width: int) -> None:
    for lane in range(0, width, LINE):
        keep_rolled()
        prefetch(coming, lane)
        add_to(line_at(into), lane, load(line_at(row), lane) * factor)


@subroutine
def compose(composer: Composer, group: Group, job: Job, span: tuple[int, int], kept: int) -> int:
    """Compose a group's words in a span of the kept tokens and its margins. Returns the place after the last."""
    inputs, window, rate = job.model.inputs, job.settings.window, rate_at(job, span[0])
    stop = _list_words(composer, group, job, (max(span[0] - window, 0), min(span[1] + window, kept)))
    _list_rows(composer, group, stop)
    width, rows = inputs.shape[1], pointer(group.rows)
    for place in range(group.first_place, stop):
        vector, entry = row_of(composer.composed, place), row_of(composer.entries, place)
        size, share = entry[2], correction(entry[1], rate)
        for lane in range(0, width, LINE):
            keep_rolled()
            store(line_at(vector), lane, zeros(LINE_VECTORS))
        for k in range(size):
            prefetch(row_of(group.loads, rows[k + _ROWS_AHEAD]), 0)
            row_of(group.loads, rows[k])[0] += share
            _add_row(vector, row_of(inputs, rows[k]), 1 / size, row_of(inputs, rows[k + _ROWS_AHEAD]), width)
        for lane in range(0, width, LINE):
            keep_rolled()
            store(line_at(row_of(composer.before, place)), lane, load(line_at(vector), lane))
        rows = advance(rows, size)
    return stop


@subroutine
def distribute(composer: Composer, group: Group, inputs: Array, stop: int) -> None:
    """Add the change of each of a group's words to its rows, and forget the words."""
    width, rows, listed = inputs.shape[1], pointer(group.rows), 0
    for place in range(group.first_place, stop):
        change, entry = row_of(composer.composed, place), row_of(composer.entries, place)
        _add_row(change, row_of(composer.before, place), -1.0, row_of(composer.before, place + 1), width)
        for k in range(listed, listed + entry[2]):
            loads, coming = row_of(group.loads, rows[k]), rows[k + _ROWS_AHEAD]
            prefetch(row_of(group.loads, coming), 0)
            _add_row(row_of(inputs, rows[k]), change, row_share(loads[0] + loads[1]), row_of(inputs, coming), width)
        pointer(composer.places)[entry[0]] = 0
        listed += entry[2]
    for k in range(listed):
        keep_rolled()
        row_of(group.loads, rows[k])[0] = 0
