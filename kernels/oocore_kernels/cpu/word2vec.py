"""word2vec on the CPU. Threads may train one model at once, without locks."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np

from oocore_kernels.arrays import LINE, Array, table
from oocore_kernels.compiling import inline, kernel
from oocore_kernels.cpu.hot_rows import Rows, copies_of, due, locate, merge, merge_all, rows_of
from oocore_kernels.cpu.logistic import (
    Inputs,
    Targets,
    Workspace,
    prefetch_wanted_row,
    regress,
    some_inputs,
    some_targets,
)
from oocore_kernels.cpu.simd import LANES, add_to, keep_rolled, line_at, load, store, total, zeros
from oocore_kernels.cpu.windows import CENTRE, CENTRES, HIGH, LOW, OFFSET, RADIUS, choose_windows, window_at
from oocore_kernels.draws import draw_column
from oocore_kernels.pointers import Pointer, advance, distance, pointer, prefetch
from oocore_kernels.word2vec import MAX_INPUTS, Batch, Model, Settings

_WINDOWS_PER_DRAW = 64
"""Negatives are drawn in bulk, so that the cache misses in the alias table overlap."""
_WINDOWS_PER_MERGE = 8
_CACHED_NODES = 128
"""The top of the tree is not worth prefetching."""
_LINE_VECTORS = LINE // LANES


class _Scratch(NamedTuple):
    kept: Array
    windows: Array
    hot_inputs: Array
    hot_outputs: Array
    negatives: Array  # (_WINDOWS_PER_DRAW, negatives of a window)
    context_rows: Array
    members: Array
    # Targets are chosen a window early, so that their rows can be on their way from memory. Hence two sets.
    target_rows: Array  # (2, targets)
    signs: Array  # (2, 2, targets)
    wanted: Array
    gradients: Array
    lane_numbers: Array
    hidden: Array  # CBOW: a row for each of two centres, then the same two before training
    hidden_rows: Array
    identity: Array


class Trainer:
    """Trains a model in place, on as many as `threads` batches at once."""

    def __init__(self, model: Model, settings: Settings, threads: int) -> None:
        self._model, self._settings, self._threads = model, settings, threads
        self._depth = int(np.diff(model.path_starts).max(initial=0))

    def train(self, batches: Iterable[Batch]) -> Iterator[tuple[float, float]]:
        """Yields each batch's summed loss and number of examples."""
        for batch in batches:
            scratch = _scratch(self._model, self._settings, batch, self._threads, self._depth)
            yield _train(self._model, self._settings, batch, scratch)

    def synchronize(self) -> None:
        """Bring the model's arrays up to date. On the CPU they always are."""

    def download_rows(self, inputs: Sequence[slice] = (), outputs: Sequence[slice] = ()) -> None:
        """Like `synchronize`, for some rows of each table."""

    def changing_rows(
        self, inputs: Sequence[slice] = (), outputs: Sequence[slice] = ()
    ) -> AbstractContextManager[None]:
        """Within this context, another thread may change some rows of the model's arrays while training goes on."""
        return nullcontext()


def _scratch(model: Model, settings: Settings, batch: Batch, threads: int, depth: int) -> _Scratch:
    contexts = 2 * settings.window + 2
    sets = 1 if settings.paired or settings.cbow or settings.hierarchical else contexts
    targets = max(depth, sets * (settings.negative + 2)) + LANES
    return _Scratch(
        *choose_windows(model.keep, settings, batch),
        hot_inputs=copies_of(model.inputs, threads),
        hot_outputs=copies_of(model.outputs, threads),
        negatives=np.zeros((_WINDOWS_PER_DRAW, sets * settings.negative), np.int32),
        context_rows=np.zeros(contexts, np.int64),
        members=np.zeros(2 * contexts, np.float32),
        target_rows=np.zeros((2, targets), np.int64),
        signs=np.zeros((2, 2, targets), np.float32),
        wanted=np.zeros(targets + 8, np.int64),
        gradients=table(MAX_INPUTS, LANES),
        lane_numbers=np.arange(LANES, dtype=np.float32),
        hidden=table(4, settings.dim),
        hidden_rows=np.zeros(2, np.int64),
        identity=np.eye(2, dtype=np.float32),
    )


@inline
def _want(space: Workspace, row: int, needed: bool) -> None:
    space.wanted[space.wanted[0] + 1] = row
    space.wanted[0] += needed


@inline
def _noise_sets(settings: Settings, window: Pointer) -> int:
    """Skip-gram without sharing has a set of negatives for each context."""
    return 1 if settings.paired or settings.cbow else window[HIGH] - window[LOW] - 1


@inline
def _draw_negatives(model: Model, settings: Settings, batch: Batch, scratch: _Scratch, first: int) -> None:
    for index in range(first, min(first + _WINDOWS_PER_DRAW, len(scratch.windows))):
        window = window_at(scratch.windows, index)
        negatives = advance(pointer(scratch.negatives), (index - first) * scratch.negatives.shape[1])
        position = batch.position + window[OFFSET]
        for number in range(_noise_sets(settings, window) * settings.negative):
            keep_rolled()
            column, coin = draw_column(batch.noise_key, position, number, len(model.noise))
            threshold, alias = pointer(model.noise)[2 * column], pointer(model.noise)[2 * column + 1]
            negatives[number] = column + (coin >= threshold) * (alias - column)


@inline
def _noise_targets(
    space: Workspace, outputs: Rows, settings: Settings, scratch: _Scratch, index: int, into: Targets
) -> int:
    window = window_at(scratch.windows, index)
    negatives = advance(pointer(scratch.negatives), index % _WINDOWS_PER_DRAW * scratch.negatives.shape[1])
    first, last = pointer(scratch.kept)[window[CENTRE]], pointer(scratch.kept)[window[CENTRE] + window[CENTRES] - 1]
    _want(space, locate(outputs, first), True)
    _want(space, locate(outputs, last), last != first)
    j = 0
    for number in range(_noise_sets(settings, window)):
        into.rows[j], into.first_signs[j], into.second_signs[j] = locate(outputs, first), 1, 0
        into.rows[j + 1], into.first_signs[j + 1], into.second_signs[j + 1] = locate(outputs, last), 0, 1
        j += window[CENTRES]
        for draw in range(settings.negative):
            keep_rolled()
            word = negatives[number * settings.negative + draw]
            into.rows[j] = locate(outputs, word)
            into.first_signs[j], into.second_signs[j] = -int(word != first), -int(word != last)
            _want(space, into.rows[j], True)
            j += 1
    return j


@inline
def _path_targets(space: Workspace, outputs: Rows, model: Model, word: int, into: Targets) -> int:
    start, stop = pointer(model.path_starts)[word], pointer(model.path_starts)[word + 1]
    for j in range(stop - start):
        keep_rolled()
        link = pointer(model.paths)[start + j]
        into.rows[j], into.first_signs[j] = locate(outputs, link >> 1), 1 - 2 * (link & 1)
        _want(space, into.rows[j], link >> 1 >= _CACHED_NODES)
    return int(stop - start)


@inline
def _choose_targets(
    space: Workspace, inputs: Rows, outputs: Rows, model: Model, settings: Settings, scratch: _Scratch, index: int
) -> Targets:
    """Choose a window's targets, and ask for the rows that it will need."""
    window, width, kept = window_at(scratch.windows, index), scratch.target_rows.shape[1], pointer(scratch.kept)
    signs = advance(pointer(scratch.signs), (index & 1) * 2 * width)
    into = Targets(advance(pointer(scratch.target_rows), (index & 1) * width), signs, advance(signs, width), 0)
    coming = advance(kept, window[CENTRE] + settings.window)
    _want(space, locate(inputs, coming[0]), True)
    _want(space, locate(inputs, coming[1]), settings.paired)
    if settings.hierarchical:
        prefetch(pointer(model.path_starts), coming[1])
        prefetch(pointer(model.paths), pointer(model.path_starts)[coming[0]])
        prefetch(pointer(model.paths), pointer(model.path_starts)[coming[0] + 1] - 1)
        size = _path_targets(space, outputs, model, kept[window[CENTRE]], into)
    else:
        size = _noise_targets(space, outputs, settings, scratch, index, into)
    return Targets(into.rows, into.first_signs, into.second_signs, size)


@inline
def _contexts(inputs: Rows, scratch: _Scratch, window: Pointer) -> tuple[Inputs, int, int]:
    """A window's contexts, and how many of them belong to its first centre and to its second."""
    centre, radius, low, pair = window[CENTRE], window[RADIUS], window[LOW], window[CENTRES] - 1
    # In a pair, each centre is a context of the other.
    contexts = Inputs(pointer(scratch.context_rows), pointer(scratch.members), window[HIGH] - low - 1 + pair)
    firsts, seconds = 0, 0
    for i in range(contexts.size):
        keep_rolled()
        token = low + i + ((low + i >= centre) & (1 - pair))
        first = int(token != centre) & int(token <= centre + radius)
        second = int(token != centre + 1) & int(token > centre - radius) & pair
        contexts.rows[i] = locate(inputs, pointer(scratch.kept)[token])
        contexts.members[2 * i], contexts.members[2 * i + 1] = first, second
        firsts += first
        seconds += second
    return contexts, firsts, seconds


@inline
def _gather(space: Workspace, contexts: Inputs, hidden: Array, scales: tuple[float, float]) -> None:
    """Sum each centre's contexts into its hidden row, and keep a copy."""
    stride = hidden.shape[1]
    for offset in range(0, stride, LINE):
        column, into = line_at(advance(space.base, offset)), line_at(advance(pointer(hidden), offset))
        first, second = zeros(_LINE_VECTORS), zeros(_LINE_VECTORS)
        for i in range(contexts.size):
            keep_rolled()
            context = load(column, contexts.rows[i])
            first += context * contexts.members[2 * i]
            second += context * contexts.members[2 * i + 1]
        for copy in (0, 2 * stride):
            store(into, copy, first * scales[0])
            store(into, copy + stride, second * scales[1])


@inline
def _scatter(space: Workspace, contexts: Inputs, hidden: Array, scales: tuple[float, float]) -> None:
    """Add the change in each centre's hidden row to its contexts."""
    stride = hidden.shape[1]
    for offset in range(0, stride, LINE):
        column, rows = line_at(advance(space.base, offset)), line_at(advance(pointer(hidden), offset))
        first = (load(rows, 0) - load(rows, 2 * stride)) * scales[0]
        second = (load(rows, stride) - load(rows, 3 * stride)) * scales[1]
        for i in range(contexts.size):
            keep_rolled()
            add_to(column, contexts.rows[i], first * contexts.members[2 * i] + second * contexts.members[2 * i + 1])


@inline
def _merge_in_turn(space: Workspace, rows: Rows, index: int) -> None:
    """Every few windows, merge a hot row. Its shared copy is fetched a little earlier."""
    phase, turn = index % _WINDOWS_PER_MERGE, index // _WINDOWS_PER_MERGE
    if rows.levels and phase == 0:
        _want(space, rows.shared + due(rows, turn) * rows.stride, True)
    elif rows.levels and phase == 2:
        merge(space.base, rows, due(rows, turn))


@kernel
def _train(model: Model, settings: Settings, batch: Batch, scratch: _Scratch) -> tuple[float, float]:
    base, hidden_rows, count = pointer(model.inputs), pointer(scratch.hidden_rows), len(scratch.windows)
    space = Workspace(
        base, settings.dim, pointer(scratch.gradients), pointer(scratch.lane_numbers), pointer(scratch.wanted)
    )
    inputs, outputs = rows_of(base, model.inputs, scratch.hot_inputs), rows_of(base, model.outputs, scratch.hot_outputs)
    hidden_rows[0] = distance(base, pointer(scratch.hidden))
    hidden_rows[1] = hidden_rows[0] + inputs.stride
    separate = not (settings.paired or settings.cbow or settings.hierarchical)
    slope = (batch.last_rate - batch.first_rate) / max(len(batch.words), 1)
    loss, examples = 0.0, 0
    upcoming = Targets(hidden_rows, space.gradients, space.gradients, 0)
    for index in range(-1, count):
        targets = upcoming
        while space.wanted[0]:
            prefetch_wanted_row(space)
        if (index + 1) % _WINDOWS_PER_DRAW == 0 and not settings.hierarchical:
            _draw_negatives(model, settings, batch, scratch, index + 1)
        if index + 1 < count:
            upcoming = _choose_targets(space, inputs, outputs, model, settings, scratch, index + 1)
        if index < 0:
            continue
        _merge_in_turn(space, inputs, index)
        _merge_in_turn(space, outputs, index + _WINDOWS_PER_MERGE // 2)
        window = window_at(scratch.windows, index)
        contexts, firsts, seconds = _contexts(inputs, scratch, window)
        if contexts.size == 0:
            continue
        # As in gensim, CBOW divides by the number of contexts once: going in for the mean, coming back for the sum.
        sources, whole, shares = contexts, (1.0, 1.0), (1 / firsts, 1 / max(seconds, 1))
        if settings.cbow:
            sources = Inputs(hidden_rows, pointer(scratch.identity), int(np.int64(window[CENTRES])))
            _gather(space, contexts, scratch.hidden, shares if settings.mean else whole)
        source_step, target_step = (1, settings.negative + 1) if separate else (sources.size, targets.size)
        rate, losses = np.float32(batch.first_rate + slope * window[OFFSET]), zeros(1)
        for i in range(0, sources.size, source_step):
            own_targets = some_targets(targets, i * target_step, target_step)
            losses += regress(space, some_inputs(sources, i, source_step), own_targets, rate)
        if settings.cbow:
            _scatter(space, contexts, scratch.hidden, whole if settings.mean else shares)
        loss += total(losses)
        examples += sources.size if settings.cbow else firsts + seconds
    merge_all(base, inputs)
    merge_all(base, outputs)
    return loss, float(examples)
