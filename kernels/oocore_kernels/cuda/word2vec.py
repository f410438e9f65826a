"""word2vec on a GPU: the card subsamples a batch, and then warps take portions of tiles from a queue."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
from numpy import float32, float64, int32

from oocore_kernels.arrays import Array
from oocore_kernels.concurrency import damping, warps_for
from oocore_kernels.cuda import card
from oocore_kernels.cuda.arguments import Job, Noise, Rates, Table, Tree
from oocore_kernels.cuda.card import DeviceArray
from oocore_kernels.cuda.feeding import Feeder, Launch
from oocore_kernels.cuda.kept import FIRST, LAST, Kept, Subsampler
from oocore_kernels.cuda.launching import Kernel
from oocore_kernels.cuda.pointers import Doubles, Int, Ints, add_atomically
from oocore_kernels.cuda.runtime import cuda, device_function
from oocore_kernels.cuda.subwords import Composer
from oocore_kernels.cuda.tiles import tile_trainer_for, top_trainer_for
from oocore_kernels.cuda.warp import take_next, warp_sum
from oocore_kernels.cuda.windows import window_trainer_for
from oocore_kernels.subwords import count_stretches, stretch_on_a_card
from oocore_kernels.tiles import TILE, TOP_NODES
from oocore_kernels.word2vec import Batch, Model, Settings, Subwords

_LARGEST_PORTION, _PORTIONS_PER_WARP = 8, 16
"""Neighbouring tiles share rows, so a warp takes several in a row. Small portions let the warps finish together."""


class Trainer:
    """Trains a copy of the model on the card."""

    def __init__(self, model: Model, settings: Settings, threads: int, subwords: Subwords | None = None) -> None:
        self._host, self._kernel, self._feeder = model, kernel_for(settings), Feeder()
        self._warps = warps_for(len(model.keep), self._kernel.resident_warps)
        self._inputs, self._outputs = (
            Table(DeviceArray.of(values), DeviceArray.of(factors))
            for values, factors in zip(model[:2], damping(model, settings, self._warps), strict=True)
        )
        self._composer = None if subwords is None else Composer(model, settings, subwords, self._inputs.values)
        self._stretch, self._subsampler = stretch_on_a_card(model), Subsampler(DeviceArray.of(model.keep), settings)
        self._alias_table = DeviceArray.of(model.noise)
        self._tree = Tree(*map(DeviceArray.of, (model.path_starts, model.paths, _tops(model))))
        self._queue, self._launching = DeviceArray(1, np.int32), threading.Lock()

    def train(self, batches: Iterable[Batch]) -> Iterator[tuple[float, float]]:
        """Yields each batch's summed loss and number of examples."""
        return ((float(sums[0]), float(sums[1])) for (sums,) in self._feeder.run(map(self._launch_for, batches)))

    def _launch_for(self, batch: Batch) -> Launch:
        return Launch([batch.words, batch.indptr.astype(np.int32)], [np.zeros(2)], partial(self._start, batch))

    def _start(self, batch: Batch, words: DeviceArray, indptr: DeviceArray, sums: DeviceArray) -> None:
        tokens, composer = len(batch.words), self._composer
        noise = Noise(self._alias_table, len(self._host.noise), batch.noise_key, batch.position, batch.tiles_before)
        rates = Rates(batch.first_rate, (batch.last_rate - batch.first_rate) / max(tokens, 1))
        job = Job(self._inputs, self._outputs, noise, self._tree, rates)
        with self._launching:
            kept = self._subsampler.start(batch, words, indptr)
            if composer is None:
                self._train(job, kept, tokens, sums)
                return
            job, stretches = (
                job._replace(inputs=job.inputs._replace(values=composer.composed)),
                count_stretches(tokens, self._stretch),
            )
            for number in range(stretches):
                composer.compose(kept, rates, number, stretches, self._stretch)
                self._train(job, kept, tokens // stretches, sums)
                composer.distribute(self._stretch)

    def _train(self, job: Job, kept: Kept, tokens: int, sums: DeviceArray) -> None:
        portion = TILE * min(max(tokens // (TILE * _PORTIONS_PER_WARP * self._warps), 1), _LARGEST_PORTION)
        self._queue.clear()
        self._kernel.launch(min(self._warps, tokens // portion), job, kept, self._queue, portion, sums)

    def synchronize(self) -> None:
        """Bring the model's arrays up to date."""
        self._inputs.values.download(self._host.inputs)
        self._outputs.values.download(self._host.outputs)

    def download_rows(self, inputs: Sequence[slice] = (), outputs: Sequence[slice] = ()) -> None:
        """Like `synchronize`, for some rows of each table."""
        for on_card, on_host, offset in self._spans(inputs, outputs):
            on_card.start_download(on_host, offset)
        card.synchronize()

    @contextmanager
    def changing_rows(self, inputs: Sequence[slice] = (), outputs: Sequence[slice] = ()) -> Iterator[None]:
        """Within this context, another thread may change some rows of the model's arrays. Launches wait for it."""
        with self._launching:
            self.download_rows(inputs, outputs)
            yield
            for on_card, on_host, offset in self._spans(inputs, outputs):
                on_card.upload(on_host, offset=offset)

    def _spans(self, inputs: Sequence[slice], outputs: Sequence[slice]) -> Iterator[tuple[DeviceArray, Array, int]]:
        for table, host, spans in [
            (self._inputs, self._host.inputs, inputs),
            (self._outputs, self._host.outputs, outputs),
        ]:
            yield from ((table.values, host[span], span.start * host.shape[1]) for span in spans)


def _tops(model: Model) -> Array:
    """`Tree.tops`."""
    places = np.flatnonzero(model.paths < 2 * TOP_NODES)
    links, words = model.paths[places].astype(np.int64), np.searchsorted(model.path_starts, places, "right") - 1
    bits = (1 + (1 - links % 2) * 2**TOP_NODES) * 2 ** (links // 2)
    return np.bincount(words, bits, len(model.path_starts) - 1).astype(np.uint32)


@device_function
def _nothing(job: Job, kept: Kept, first: Int) -> Any:
    return float32(0)


def _windows_trainer_for(settings: Settings) -> Any:
    """A device function that trains a tile's centres one by one, after the top of skip-gram's tree."""
    train_top = top_trainer_for(settings) if settings.hierarchical and not settings.cbow else _nothing
    train_centre = window_trainer_for(settings)

    @device_function
    def train_windows(job: Job, kept: Kept, first: Int) -> tuple[Any, Any]:
        loss, examples = train_top(job, kept, first), int32(0)
        for centre in range(first, min(int32(first + TILE), kept.bounds[LAST])):
            part, count = train_centre(job, kept, centre)
            loss, examples = loss + part, int32(examples + count)
        return loss, float32(examples) if cuda.laneid == 0 else float32(0)

    return train_windows


@cache
def kernel_for(settings: Settings) -> Kernel:
    train_tile = tile_trainer_for(settings) if settings.shared else _windows_trainer_for(settings)

    def train(job: Job, kept: Kept, queue: Ints, portion: Int, sums: Doubles) -> None:
        while True:
            start, last = int32(kept.bounds[FIRST] + take_next(queue) * portion), kept.bounds[LAST]
            if start >= last:
                return
            loss, examples = float32(0), float32(0)
            for first in range(start, min(int32(start + portion), last), int32(TILE)):
                part, count = train_tile(job, kept, first)
                loss, examples = loss + part, examples + count
            loss, examples = warp_sum(loss), warp_sum(examples)
            if cuda.laneid == 0:
                add_atomically(sums, 0, float64(loss))
                add_atomically(sums, 1, float64(examples))
            cuda.syncwarp()

    # A block is one warp, so its shared memory needs no division and no barrier across warps.
    tiled = settings.shared or (settings.hierarchical and not settings.cbow)
    return Kernel(train, settings, block_warps=1, most_registers=128 if settings.dim <= 128 and not tiled else 0)
