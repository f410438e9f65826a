"""word2vec on a GPU: warps take segments of tokens from a queue, and draw subsampling and negatives themselves."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, float64, int32

from oocore_kernels.arrays import Array, padded
from oocore_kernels.concurrency import damping, warps_for
from oocore_kernels.cuda import card
from oocore_kernels.cuda.card import DeviceArray
from oocore_kernels.cuda.feeding import Feeder, Launch
from oocore_kernels.cuda.launching import Kernel
from oocore_kernels.cuda.logistic import step_for
from oocore_kernels.cuda.pointers import (
    Doubles,
    Float,
    Floats,
    Int,
    Ints,
    Key,
    Longs,
    Unsigneds,
    add_atomically,
    advance,
    pointer,
)
from oocore_kernels.cuda.runtime import cuda, device_function
from oocore_kernels.cuda.warp import own_columns, take_next, warp_sum
from oocore_kernels.cuda.windows import Kept, Tokens, collect, list_contexts, noise_target
from oocore_kernels.word2vec import MAX_INPUTS, MAX_TARGETS, SEGMENT, Batch, Model, Settings


class Table(NamedTuple):
    values: Floats
    damping: Floats  # a factor for each row


class Noise(NamedTuple):
    alias_table: Unsigneds
    words: Int
    key: Key


class Tree(NamedTuple):
    starts: Longs
    paths: Ints


class Segments(NamedTuple):
    bounds: Ints  # For each segment, these are its document's start, its own start, and its document's end.
    number: Int
    queue: Ints


class Rates(NamedTuple):
    first: Float
    slope: Float  # from one token to the next


class Trainer:
    """Trains a copy of the model on the card."""

    def __init__(self, model: Model, settings: Settings, threads: int) -> None:
        self._host, self._kernel, self._feeder = model, kernel_for(settings), Feeder()
        self._warps = warps_for(len(model.inputs), self._kernel.resident_warps)
        self._inputs, self._outputs = (
            Table(DeviceArray.of(values), DeviceArray.of(factors))
            for values, factors in zip(model[:2], damping(model, settings, self._warps), strict=True)
        )
        self._keep, self._alias_table = DeviceArray.of(model.keep), DeviceArray.of(model.noise)
        self._tree = Tree(DeviceArray.of(model.path_starts), DeviceArray.of(model.paths))
        self._queue, self._launching = DeviceArray(1, np.int32), threading.Lock()

    def train(self, batches: Iterable[Batch]) -> Iterator[tuple[float, float]]:
        """Yields each batch's summed loss and number of examples."""
        return ((float(sums[0]), float(sums[1])) for (sums,) in self._feeder.run(map(self._launch_for, batches)))

    def _launch_for(self, batch: Batch) -> Launch:
        bounds = _segment_bounds(batch.indptr)
        return Launch([batch.words, bounds], [np.zeros(2)], partial(self._start, batch, len(bounds)))

    def _start(self, batch: Batch, segments: int, words: DeviceArray, bounds: DeviceArray, sums: DeviceArray) -> None:
        with self._launching:
            self._queue.clear()
            self._kernel.launch(
                min(self._warps, segments),
                self._inputs,
                self._outputs,
                Noise(self._alias_table, len(self._host.noise), batch.noise_key),
                self._tree,
                Tokens(words, self._keep, batch.position, batch.window_key),
                Segments(bounds, segments, self._queue),
                Rates(batch.first_rate, (batch.last_rate - batch.first_rate) / max(len(batch.words), 1)),
                sums,
            )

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


def _segment_bounds(indptr: Array) -> Array:
    pieces = -(-np.diff(indptr) // SEGMENT)
    documents = np.repeat(np.arange(len(pieces)), pieces)
    within = np.arange(len(documents)) - (np.cumsum(pieces) - pieces)[documents]
    starts = indptr[documents]
    return np.stack([starts, starts + within * SEGMENT, indptr[documents + 1]], axis=1, dtype=np.int32)


@device_function
def _gather(inputs: Table, shape: Any, contexts: Any, hidden: Any, scales: Any) -> None:
    """Sum each centre's contexts into its hidden row, and keep a copy two rows further on."""
    (dim, stride), (rows, members, count) = shape, contexts
    for column in own_columns(dim):
        first, second = float32(0), float32(0)
        values, cells = advance(inputs.values, column), advance(hidden, column)
        for i in range(count):
            first += values[rows[i] * stride] * members[2 * i]
            second += values[rows[i] * stride] * members[2 * i + 1]
        cells[0] = cells[2 * stride] = first * scales[0]
        cells[stride] = cells[3 * stride] = second * scales[1]


@device_function
def _scatter(inputs: Table, shape: Any, contexts: Any, hidden: Any, scales: Any) -> None:
    """Add the change in each centre's hidden row to its contexts."""
    (dim, stride), (rows, members, count) = shape, contexts
    for column in own_columns(dim):
        values, cells = advance(inputs.values, column), advance(hidden, column)
        first, second = (cells[0] - cells[2 * stride]) * scales[0], (cells[stride] - cells[3 * stride]) * scales[1]
        for i in range(count):
            change = first * members[2 * i] + second * members[2 * i + 1]
            add_atomically(values, rows[i] * stride, change * inputs.damping[rows[i]])
    cuda.syncwarp()


@cache
def kernel_for(settings: Settings) -> Kernel:
    dim, window, negative, cbow, mean, hierarchical, paired = settings
    step, separate, shape = step_for(dim), not (paired or cbow or hierarchical), (dim, padded(dim))
    most_tokens, most_contexts, hidden_size = SEGMENT + 2 * window, 2 * window + 2, 4 * padded(dim) if cbow else 1
    centres_at_once, inputs_at_once = 2 if paired else 1, 1 if separate else MAX_INPUTS
    most_members, most_gradients = 2 * most_contexts, MAX_INPUTS * MAX_TARGETS

    def train(
        inputs: Table,
        outputs: Table,
        noise: Noise,
        tree: Tree,
        tokens: Tokens,
        segments: Segments,
        rates: Rates,
        sums: Doubles,
    ) -> None:
        # A segment's own tokens start at place `window`.
        kept = Kept(
            pointer(cuda.shared.array(most_tokens, int32)),
            pointer(cuda.shared.array(most_tokens, int32)),
            pointer(cuda.shared.array(most_tokens, int32)),
        )
        context_rows = pointer(cuda.shared.array(most_contexts, int32))
        members = pointer(cuda.shared.array(most_members, float32))
        target_rows = pointer(cuda.shared.array(MAX_TARGETS, int32))
        gradients = pointer(cuda.shared.array(most_gradients, float32))
        # CBOW's step takes the two hidden rows as a table without damping, each row a member of its own centre.
        hidden = pointer(cuda.shared.array(hidden_size, float32))
        hidden_rows = pointer(cuda.shared.array(2, int32))
        identity = pointer(cuda.shared.array(4, float32))
        ones = pointer(cuda.shared.array(2, float32))
        lane = cuda.laneid
        if cbow and lane < 2:
            hidden_rows[lane], ones[lane] = lane, float32(1)
            identity[3 * lane], identity[1 + lane] = float32(1), float32(0)

        while True:
            segment = take_next(segments.queue)
            if segment >= segments.number:
                return
            document_start, start, document_stop = (
                segments.bounds[3 * segment],
                segments.bounds[3 * segment + 1],
                segments.bounds[3 * segment + 2],
            )
            stop = start + min(SEGMENT, document_stop - start)
            before = collect(tokens, window, (start - 1, start - document_start, -1), window, kept, window - 1)
            segment_end = int32(window + collect(tokens, window, (start, stop - start, 1), SEGMENT, kept, window))
            after = collect(tokens, window, (stop, document_stop - stop, 1), window, kept, segment_end)
            first_token, last_token = int32(window - before), int32(segment_end + after)
            loss, examples = float32(0), int32(0)
            for centre in range(int32(window), segment_end, int32(centres_at_once)):
                pair, radius = int32(paired and int32(centre + 1) < segment_end), kept.radii[centre]
                low = max(first_token, int32(centre - radius))
                high = min(last_token, int32(centre + pair + 1 + radius))
                count, word, offset = int32(high - low - 1 + pair), kept.words[centre], kept.offsets[centre]
                if count == 0:
                    continue
                firsts = int32(min(high, int32(centre + radius + 1)) - low - 1)
                seconds = int32(pair * (high - max(low, int32(centre + 1 - radius)) - 1))
                list_contexts(kept, (centre, pair, radius, low, count), context_rows, members)
                contexts, centres = (context_rows, members, count), (word, kept.words[centre + pair], pair)
                whole = float32(1), float32(1)
                shares = float32(1) / float32(firsts), float32(1) / float32(max(seconds, int32(1)))
                if cbow:
                    _gather(inputs, shape, contexts, hidden, shares if mean else whole)
                rate, sources = rates.first + rates.slope * float32(offset), int32(pair + 1) if cbow else count
                total = int32(tree.starts[word + 1] - tree.starts[word] if hierarchical else pair + 1 + negative)
                for i in range(int32(0), sources, int32(inputs_at_once)):
                    for j in range(int32(0), total, int32(MAX_TARGETS)):
                        size, first_sign, second_sign = (
                            min(int32(MAX_TARGETS), int32(total - j)),
                            float32(0),
                            float32(0),
                        )
                        if lane < size and hierarchical:
                            link = tree.paths[tree.starts[word] + j + lane]
                            target_rows[lane], first_sign = link >> 1, float32(-1) if link & 1 else float32(1)
                        elif lane < size:
                            target_rows[lane], first_sign, second_sign = noise_target(
                                centres,
                                noise,
                                tokens.position + offset,
                                i * negative if separate else 0,
                                int32(j + lane),
                            )
                        cuda.syncwarp()
                        targets = target_rows, size, first_sign, second_sign
                        if cbow:
                            loss += step(
                                (hidden, ones), (hidden_rows, identity, sources), outputs, targets, gradients, rate
                            )
                        else:
                            some = min(int32(inputs_at_once), int32(sources - i))
                            group = advance(context_rows, i), advance(members, 2 * i), some
                            loss += step(inputs, group, outputs, targets, gradients, rate)
                if cbow:
                    _scatter(inputs, shape, contexts, hidden, whole if mean else shares)
                examples = int32(examples + (sources if cbow else firsts + seconds))
            loss = warp_sum(loss)
            if lane == 0:
                add_atomically(sums, 0, float64(loss))
                add_atomically(sums, 1, float64(examples))
            cuda.syncwarp()

    # A block is one warp, so its shared memory needs no division and no barrier across warps.
    return Kernel(train, settings, block_warps=1, most_registers=128 if dim <= 128 else 0)
