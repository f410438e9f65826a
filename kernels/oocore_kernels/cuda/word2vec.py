"""word2vec on a GPU: a warp for each run of tokens, with subsampling and negatives drawn on the device."""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from numpy import float32, int32, int64

from oocore_kernels.arrays import Array
from oocore_kernels.concurrency import damping, warps_for
from oocore_kernels.cuda.feeding import Feeder, Launch
from oocore_kernels.cuda.logistic import step_for
from oocore_kernels.cuda.runtime import WARP, cuda, device_function, launchable, multiprocessors
from oocore_kernels.cuda.warp import ALL_LANES, warp_sum
from oocore_kernels.draws import draw_column, draw_radius
from oocore_kernels.word2vec import MAX_INPUTS, MAX_TARGETS, RUN, Batch, Model, Settings


class Trainer:
    """Trains a copy of the model on the device."""

    def __init__(self, model: Model, settings: Settings, threads: int) -> None:
        self._host, self._kernel, self._feeder = model, kernel_for(settings), Feeder()
        self._device: Any = Model(*map(cuda.to_device, model))
        self._warps = warps_for(len(model.inputs), multiprocessors())
        self._damping = [cuda.to_device(factors) for factors in damping(model, settings, self._warps)]

    def train(self, batches: Iterable[Batch]) -> Iterator[tuple[float, float]]:
        """Yields each batch's summed loss and number of examples."""
        launches = (
            Launch([batch.words, _runs(batch.indptr)], [np.zeros(2)], partial(self._start, batch)) for batch in batches
        )
        return ((float(sums[0]), float(sums[1])) for (sums,) in self._feeder.run(launches))

    def _start(self, batch: Batch, arrays: list[Any], stream: Any) -> None:
        slope = (batch.last_rate - batch.first_rate) / max(len(batch.words), 1)
        scalars = int64(batch.position), batch.window_key, batch.noise_key, float32(batch.first_rate), float32(slope)
        self._kernel[self._warps, WARP, stream](*self._device[:-1], *self._damping, *scalars, *arrays)

    def synchronize(self) -> None:
        """Bring the model's arrays up to date."""
        self._device.inputs.copy_to_host(self._host.inputs)
        self._device.outputs.copy_to_host(self._host.outputs)

    def refresh(self) -> None:
        """Take up changes to the model's arrays."""
        self._device.inputs.copy_to_device(self._host.inputs)
        self._device.outputs.copy_to_device(self._host.outputs)


def _runs(indptr: Array) -> Array:
    """For each run of tokens: its document's start, its own start, and its document's end."""
    pieces = -(-np.diff(indptr) // RUN)
    documents = np.repeat(np.arange(len(pieces)), pieces)
    within = np.arange(len(documents)) - (np.cumsum(pieces) - pieces)[documents]
    return np.stack([indptr[documents], indptr[documents] + within * RUN, indptr[documents + 1]], axis=1)


@device_function
def _collect(tokens: Any, start: int, stop: int, direction: int, limit: int, into: Any, first: int) -> int:
    """Walk from `start` towards `stop`, and note up to `limit` kept tokens from row `first` on, in that direction."""
    words, keep, position, key, window = tokens
    found = 0
    while found < limit and (stop - start) * direction > 0:
        offset, radius = start + cuda.laneid * direction, 0
        if (stop - offset) * direction > 0:
            radius = draw_radius(key, position + offset, keep[words[offset]], window)
        votes = int64(cuda.ballot_sync(ALL_LANES, radius > 0)) & ALL_LANES
        rank = found + cuda.popc(votes & ((1 << cuda.laneid) - 1))
        if radius > 0 and rank < limit:
            row = first + rank * direction
            into[row, 0], into[row, 1], into[row, 2] = words[offset], offset, radius
        found += cuda.popc(votes)
        start += WARP * direction
    cuda.syncwarp()
    return min(found, limit)


@device_function
def _list_contexts(kept: Any, span: Any, rows: Any, members: Any) -> None:
    """The words in a window, and whether each belongs to its first centre and to its second."""
    centre, pair, radius, low, count = span
    for i in range(cuda.laneid, count, WARP):
        token = low + i + (1 if low + i >= centre and pair == 0 else 0)
        rows[i] = kept[token, 0]
        members[i, 0] = float32(1) if token != centre and token <= centre + radius else float32(0)
        members[i, 1] = float32(1) if pair == 1 and token != centre + 1 and token > centre - radius else float32(0)
    cuda.syncwarp()


@device_function
def _noise_target(centres: Any, noise: Any, key: Any, position: int, first_draw: int, j: int) -> Any:
    """Target j's row and two signs."""
    first, last, pair = centres
    if j <= pair:
        return int64(last if j else first), float32(1 - j), float32(j)
    column, coin = draw_column(key, position, first_draw + j - pair - 1, noise.shape[0])
    word = int64(noise[column, 1]) if coin >= noise[column, 0] else int64(column)
    return word, float32(-1 if word != first else 0), float32(-1 if word != last else 0)


@device_function
def _gather(inputs: Any, contexts: Any, hidden: Any, scales: Any) -> None:
    """Sum each centre's contexts into its hidden row, and keep a copy."""
    rows, members, _, count = contexts
    for column in range(cuda.laneid, hidden.shape[1], WARP):
        first, second = float32(0), float32(0)
        for i in range(count):
            first += inputs[rows[i], column] * members[i, 0]
            second += inputs[rows[i], column] * members[i, 1]
        hidden[0, column] = hidden[2, column] = first * scales[0]
        hidden[1, column] = hidden[3, column] = second * scales[1]


@device_function
def _scatter(inputs: Any, factors: Any, contexts: Any, hidden: Any, scales: Any) -> None:
    """Add the change in each centre's hidden row to its contexts."""
    rows, members, _, count = contexts
    for column in range(cuda.laneid, hidden.shape[1], WARP):
        first = (hidden[0, column] - hidden[2, column]) * scales[0]
        second = (hidden[1, column] - hidden[3, column]) * scales[1]
        for i in range(count):
            change = first * members[i, 0] + second * members[i, 1]
            cuda.atomic.add(inputs, (rows[i], column), change * factors[rows[i]])
    cuda.syncwarp()


@cache
def kernel_for(settings: Settings) -> Any:
    dim, window, negative, cbow, mean, hierarchical, paired = settings
    step, separate = step_for(dim), not (paired or cbow or hierarchical)
    most_tokens, most_contexts, hidden_columns = RUN + 2 * window, 2 * window + 2, dim if cbow else 1
    stride, inputs_at_once = 2 if paired else 1, 1 if separate else MAX_INPUTS

    @launchable
    def train(
        inputs: Any,
        outputs: Any,
        keep: Any,
        noise: Any,
        path_starts: Any,
        paths: Any,
        input_damping: Any,
        output_damping: Any,
        position: int,
        window_key: Any,
        noise_key: Any,
        first_rate: Any,
        slope: Any,
        words: Any,
        runs: Any,
        sums: Any,
    ) -> None:
        kept = cuda.shared.array((most_tokens, 3), int32)  # word, offset, radius; the run starts at row `window`
        context_rows = cuda.shared.array(most_contexts, int32)
        members = cuda.shared.array((most_contexts, 2), float32)
        target_rows = cuda.shared.array(MAX_TARGETS, int32)
        gradients = cuda.shared.array((MAX_INPUTS, MAX_TARGETS), float32)
        hidden = cuda.shared.array((4, hidden_columns), float32)
        hidden_rows = cuda.shared.array(2, int32)
        identity = cuda.shared.array((2, 2), float32)
        ones = cuda.shared.array(2, float32)
        lane, tokens = cuda.laneid, (words, keep, position, window_key, window)
        if lane < 2:
            hidden_rows[lane], identity[lane, lane], identity[lane, 1 - lane] = lane, float32(1), float32(0)
            ones[lane] = float32(1)

        for run in range(cuda.blockIdx.x, runs.shape[0], cuda.gridDim.x):
            document_start, start, document_stop = runs[run, 0], runs[run, 1], runs[run, 2]
            stop = min(start + RUN, document_stop)
            first_token = window - _collect(tokens, start - 1, document_start - 1, -1, window, kept, window - 1)
            run_end = window + _collect(tokens, start, stop, 1, RUN, kept, window)
            last_token = run_end + _collect(tokens, stop, document_stop, 1, window, kept, run_end)
            loss, examples = float32(0), 0
            for centre in range(window, run_end, stride):
                pair, offset, radius = int64(paired and centre + 1 < run_end), kept[centre, 1], kept[centre, 2]
                low, high = max(first_token, centre - radius), min(last_token, centre + pair + 1 + radius)
                count, word = high - low - 1 + pair, kept[centre, 0]
                if count == 0:
                    continue
                firsts = min(high, centre + radius + 1) - low - 1
                seconds = pair * (high - max(low, centre + 1 - radius) - 1)
                _list_contexts(kept, (centre, pair, radius, low, count), context_rows, members)
                contexts, centres = (context_rows, members, 0, count), (word, kept[centre + pair, 0], pair)
                whole, shares = (
                    (float32(1), float32(1)),
                    (float32(1) / float32(firsts), float32(1) / float32(max(seconds, 1))),
                )
                if cbow:
                    _gather(inputs, contexts, hidden, shares if mean else whole)
                rate, sources = first_rate + slope * float32(offset), pair + 1 if cbow else count
                total = path_starts[word + 1] - path_starts[word] if hierarchical else pair + 1 + negative
                for i in range(0, sources, inputs_at_once):
                    for j in range(0, total, MAX_TARGETS):
                        size, first_sign, second_sign = min(MAX_TARGETS, total - j), float32(0), float32(0)
                        if lane < size and hierarchical:
                            link = paths[path_starts[word] + j + lane]
                            target_rows[lane], first_sign = link >> 1, float32(1 - 2 * (link & 1))
                        elif lane < size:
                            draw = i * negative if separate else 0
                            row, first_sign, second_sign = _noise_target(
                                centres, noise, noise_key, position + offset, draw, j + lane
                            )
                            target_rows[lane] = row
                        cuda.syncwarp()
                        targets, some = (target_rows, size, first_sign, second_sign), min(inputs_at_once, sources - i)
                        if cbow:
                            loss += step(
                                (hidden, ones),
                                (hidden_rows, identity, i, some),
                                (outputs, output_damping),
                                targets,
                                gradients,
                                rate,
                            )
                        else:
                            loss += step(
                                (inputs, input_damping),
                                (context_rows, members, i, some),
                                (outputs, output_damping),
                                targets,
                                gradients,
                                rate,
                            )
                if cbow:
                    _scatter(inputs, input_damping, contexts, hidden, whole if mean else shares)
                examples += int(sources if cbow else firsts + seconds)
            loss = warp_sum(loss)
            if lane == 0:
                cuda.atomic.add(sums, 0, loss)
                cuda.atomic.add(sums, 1, examples)
            cuda.syncwarp()

    return train
