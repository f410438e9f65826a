"""word2vec on the CPU. Threads may train one model at once, without locks."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from queue import Empty, SimpleQueue
from typing import NamedTuple

import numpy as np

from oocore_kernels.arrays import LINE, Array
from oocore_kernels.compiling import kernel
from oocore_kernels.cpu import tile_step, windows
from oocore_kernels.cpu.hot_rows import copies_of, merge_all, rows_of
from oocore_kernels.cpu.kept import Job, kept_in, margin, rate_at, room_for, subsample
from oocore_kernels.cpu.subwords import Composer, compose, composer_for, distribute
from oocore_kernels.cpu.tiles import MOST_WANTED_NEGATIVES, train_tiles
from oocore_kernels.cpu.workspace import Tables, Workspace
from oocore_kernels.pointers import pointer
from oocore_kernels.subwords import count_pieces, loads_of_others, piece_of, piece_size
from oocore_kernels.tiles import TILE
from oocore_kernels.word2vec import NO_SUBWORDS, Batch, Model, Settings, Subwords


class _Scratch(NamedTuple):
    kept: Array
    kept_count: int
    hot_inputs: Array
    hot_outputs: Array
    lane_numbers: Array
    wanted: Array


class Trainer:
    """Trains a model in place, on as many as `threads` batches at once."""

    def __init__(self, model: Model, settings: Settings, threads: int, subwords: Subwords | None = None) -> None:
        self._model, self._settings, self._threads = model, settings, threads
        self._depth = int(np.diff(model.path_starts).max(initial=0))
        self._subwords, self._piece, self._other_loads = NO_SUBWORDS, 0, np.zeros(0, np.float32)
        if subwords is not None:
            self._subwords, self._piece = subwords, piece_size(model, threads)
            self._other_loads = loads_of_others(model, subwords, threads)
        self._idle_composers: SimpleQueue[Composer] = SimpleQueue()

    def train(self, batches: Iterable[Batch]) -> Iterator[tuple[float, float]]:
        """Yields each batch's summed loss and number of examples."""
        return map(self._train, batches)

    def _train(self, batch: Batch) -> tuple[float, float]:
        model, settings, kept = self._model, self._settings, room_for(self._settings, batch)
        for_tiles = tile_step.buffers_for(settings) if settings.shared else None
        for_top = tile_step.buffers_for(settings) if settings.hierarchical and not settings.cbow else None
        for_windows = None if settings.shared else windows.buffers_for(settings, self._depth)
        most_wanted = 3 * TILE + (MOST_WANTED_NEGATIVES if for_windows is None else for_windows.signs.shape[1])
        scratch = _Scratch(
            kept,
            subsample(model.keep, settings, batch, kept),
            copies_of(model.inputs, 1 if self._piece else self._threads),  # Composed words are a thread's own.
            copies_of(model.outputs, self._threads),
            np.arange(LINE, dtype=np.float32),
            np.zeros(most_wanted, np.int64),
        )
        try:
            composer = self._idle_composers.get_nowait()
        except Empty:
            composer = composer_for(model, self._subwords, self._piece, margin(settings.window), self._other_loads)
        sums = _train(model, settings, batch, scratch, composer, for_tiles, for_windows, for_top)
        self._idle_composers.put(composer)
        return sums

    def synchronize(self) -> None:
        """Bring the model's arrays up to date. On the CPU they always are."""

    def download_rows(self, inputs: Sequence[slice] = (), outputs: Sequence[slice] = ()) -> None:
        """Like `synchronize`, for some rows of each table."""

    def changing_rows(
        self, inputs: Sequence[slice] = (), outputs: Sequence[slice] = ()
    ) -> AbstractContextManager[None]:
        """Within this context, another thread may change some rows of the model's arrays while training goes on."""
        return nullcontext()


@kernel
def _train(
    model: Model,
    settings: Settings,
    batch: Batch,
    scratch: _Scratch,
    composer: Composer,
    for_tiles: tile_step.Buffers | None,
    for_windows: windows.Buffers | None,
    for_top: tile_step.Buffers | None,
) -> tuple[float, float]:
    """Numba compiles only the steps whose buffers are given."""
    composing, base, count = composer.piece > 0, pointer(model.inputs), scratch.kept_count
    job = Job(model, settings, batch, kept_in(scratch.kept, settings.window, composing))
    space = Workspace(base, settings.dim, pointer(scratch.lane_numbers), pointer(scratch.wanted))
    inputs = rows_of(base, composer.composed if composing else model.inputs, scratch.hot_inputs)
    tables = Tables(inputs, rows_of(base, model.outputs, scratch.hot_outputs))
    loss, examples, words = 0.0, 0.0, 0
    pieces = count_pieces(len(batch.words), composer.piece) if composing else 1
    for piece in range(pieces):
        first, last = span = piece_of(count, piece, pieces)
        if first >= last:
            continue
        if composing:
            around = max(first - settings.window, 0), min(last + settings.window, count)
            words = compose(composer, model.inputs, job.kept, around, rate_at(job, first))
        if for_tiles is not None:
            sums = train_tiles(space, tile_step.tile_in(for_tiles, base), tables, job, span)
        if for_windows is not None:
            sums = windows.train_windows(space, for_windows, for_top, tables, job, span)
        loss, examples = loss + sums[0], examples + sums[1]
        if composing:
            distribute(composer, model.inputs, words)
    merge_all(base, tables.inputs)
    merge_all(base, tables.outputs)
    return loss, examples
