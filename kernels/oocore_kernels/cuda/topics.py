"""LDA's update on a GPU: a warp for each word, lanes across topics."""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32, float64, int32

from oocore_kernels.arrays import Array
from oocore_kernels.cuda.card import DeviceArray
from oocore_kernels.cuda.functions import digamma
from oocore_kernels.cuda.launching import Kernel
from oocore_kernels.cuda.pointers import Doubles, Float, Floats, Int, Ints, Longs, add_atomically, advance
from oocore_kernels.cuda.warp import lanes_above, own_columns, own_items, take_next, warp_max, warp_sum
from oocore_kernels.lda import FLOOR, LEAST_MEAN, MOMENTUM, SOFTNESS, State, topic_vectors


class Topics(NamedTuple):
    """`oocore_kernels.lda.Topics`, on the card."""

    weights: Floats
    means: Floats
    alpha: Floats
    scale: Floats


class Shape(NamedTuple):
    words: Int
    stride: Int  # the padded number of topics


class TopicModel:
    """A copy of the state on the card, where it stays from update to update."""

    def __init__(self, state: State, eta: float, variational: bool) -> None:
        self._host, self._eta, self._variational, self._shape = state, eta, variational, Shape(*state.counts.shape)
        self._counts, self._previous, self._tally = map(DeviceArray.of, state)
        means = DeviceArray(self._shape, np.float32)
        weights = DeviceArray(self._shape, np.float32) if variational else means
        alpha, scale, self._masses = (DeviceArray(self._shape.stride, np.float32) for _ in range(3))
        self.topics = Topics(weights, means, alpha, scale)
        self.statistics = DeviceArray.zeros(self._shape, np.float32)
        """A launch's float32 sums. It is zero between launches, when the exchange borrows it."""
        self._sums = DeviceArray(self._shape.stride, np.float64)
        self._rows, self._row_count = DeviceArray(self._shape.words, np.int64), DeviceArray(1, np.int32)

    def _for_each_word(self, kernel: Kernel, *arguments: object) -> None:
        kernel.launch(self._shape.words, self._shape, *arguments)

    def prepare(self, alpha: Array, look_ahead: bool) -> None:
        """Make `topics` from the counts, or from where their momentum would take them."""
        counts, eta, topics = self._counts, self._eta, self.topics
        if look_ahead:
            self._for_each_word(extrapolate, counts, self._previous, SOFTNESS * eta, topics.means)
            counts = topics.means
        self._sums.clear()
        self._for_each_word(add_columns, counts, self._sums)
        totals = self._sums.download(np.empty(self._shape.stride)) + eta * self._shape.words
        for vector, values in zip(
            [topics.alpha, topics.scale, self._masses], topic_vectors(alpha, totals), strict=True
        ):
            vector.upload(values)
        if self._variational:
            self._for_each_word(fill_weights, counts, eta, self._masses, topics.weights)
        self._for_each_word(fill_means, counts, eta, topics.scale, topics.means)

    def absorb(self) -> None:
        """Move a launch's statistics into the tally."""
        self._for_each_word(widen, self.statistics, self._tally)

    def update(self, keep: float) -> None:
        """Scale the counts, and move the tally into them."""
        self._for_each_word(blend, self._counts, self._previous, self._previous.size > 0, self._tally, keep)

    def take_tally(self, topics: int) -> tuple[Array, Array]:
        """Clear the tally. Returns the ids of its rows that were not zero, and those rows as unpadded float32."""
        self._row_count.clear()
        self._for_each_word(pack_rows, self._tally, topics, self._row_count, self._rows, self.statistics)
        [count] = self._row_count.download(np.empty(1, np.int32))
        rows = self._rows.download(np.empty(count, np.int64))
        values = self.statistics.download(np.empty((count, topics), np.float32))
        self.statistics.clear()
        return rows, values

    def add_to_tally(self, rows: Array, values: Array) -> None:
        """Add what `take_tally` returned, here or on other workers."""
        self._rows.upload(rows)
        self.statistics.upload(values)
        shape = Shape(len(rows), self._shape.stride)
        add_rows.launch(len(rows), shape, self._tally, values.shape[1], self._rows, self.statistics)
        self.statistics.clear()

    def synchronize(self, with_tally: bool = True) -> None:
        """Bring the state's arrays up to date."""
        self._counts.download(self._host.counts)
        self._previous.download(self._host.previous)
        if with_tally:
            self._tally.download(self._host.tally)


@Kernel
def widen(shape: Shape, parts: Floats, wholes: Doubles) -> None:
    for word in own_items(shape.words):
        part, whole = advance(parts, word * shape.stride), advance(wholes, word * shape.stride)
        for topic in own_columns(shape.stride):
            whole[topic] += part[topic]
            part[topic] = float32(0)


@Kernel
def blend(shape: Shape, counts: Floats, previous: Floats, has_previous: Int, tallies: Doubles, keep: Float) -> None:
    for word in own_items(shape.words):
        start = word * shape.stride
        count, before, tally = advance(counts, start), advance(previous, start), advance(tallies, start)
        for topic in own_columns(shape.stride):
            if has_previous:
                before[topic] = count[topic]
            mixed = keep * count[topic] + float32(tally[topic])
            count[topic], tally[topic] = mixed if mixed > float32(LEAST_MEAN) else float32(0), 0.0


@Kernel
def extrapolate(shape: Shape, counts: Floats, previous: Floats, softness: Float, results: Floats) -> None:
    for word in own_items(shape.words):
        start, wanted, reached = word * shape.stride, float32(0), float32(0)
        count, before, ahead = advance(counts, start), advance(previous, start), advance(results, start)
        for topic in own_columns(shape.stride):
            ratio = (count[topic] + softness) / (before[topic] + softness)
            wanted += count[topic]
            ahead[topic] = count[topic] * float32(math.exp(float32(math.log(ratio)) * float32(MOMENTUM)))
            reached += ahead[topic]
        scale = warp_sum(wanted) / (warp_sum(reached) + float32(1e-30))
        for topic in own_columns(shape.stride):
            ahead[topic] *= scale


@Kernel
def add_columns(shape: Shape, counts: Floats, totals: Doubles) -> None:
    for topic in own_columns(shape.stride):
        column, total = advance(counts, topic), float64(0)
        for word in own_items(shape.words):
            total += column[word * shape.stride]
        add_atomically(totals, topic, total)


@Kernel
def fill_means(shape: Shape, counts: Floats, eta: Float, scale: Floats, means: Floats) -> None:
    for word in own_items(shape.words):
        count, mean = advance(counts, word * shape.stride), advance(means, word * shape.stride)
        for topic in own_columns(shape.stride):
            share = max(float32(LEAST_MEAN), (count[topic] + eta) * scale[topic])
            mean[topic] = share if scale[topic] > float32(0) else float32(0)


@Kernel
def fill_weights(shape: Shape, counts: Floats, eta: Float, totals: Floats, weights: Floats) -> None:
    for word in own_items(shape.words):
        count, weight = advance(counts, word * shape.stride), advance(weights, word * shape.stride)
        peak = float32(-3e38)
        for topic in own_columns(shape.stride):
            if totals[topic] > float32(0):
                weight[topic] = digamma(count[topic] + eta) - digamma(totals[topic])
                peak = max(peak, weight[topic])
        peak = warp_max(peak)
        for topic in own_columns(shape.stride):
            if totals[topic] > float32(0):
                weight[topic] = max(float32(FLOOR), float32(math.exp(weight[topic] - peak)))
            else:
                weight[topic] = float32(0)


@Kernel
def pack_rows(shape: Shape, tallies: Doubles, topics: Int, count: Ints, rows: Longs, packed: Floats) -> None:
    """Move the tally's rows that are not zero to the front of `packed`, in any order."""
    for word in own_items(shape.words):
        tally, filled = advance(tallies, word * shape.stride), int32(0)
        for topic in own_columns(topics):
            filled = int32(filled or tally[topic] != 0)
        if lanes_above(filled, 0):
            place = take_next(count)
            rows[place], row = word, advance(packed, place * topics)
            for topic in own_columns(topics):
                row[topic], tally[topic] = tally[topic], 0.0


@Kernel
def add_rows(shape: Shape, tallies: Doubles, topics: Int, rows: Longs, packed: Floats) -> None:
    """The inverse of `pack_rows`, for as many rows as the shape has words."""
    for place in own_items(shape.words):
        tally, row = advance(tallies, rows[place] * shape.stride), advance(packed, place * topics)
        for topic in own_columns(topics):
            tally[topic] += row[topic]
