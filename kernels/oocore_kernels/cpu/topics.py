"""LDA's update: from the summed statistics to the tables that the next pass reads."""

import threading

import numpy as np

from oocore_kernels.arrays import Array, table
from oocore_kernels.compiling import kernel
from oocore_kernels.cpu.functions import digamma, exp, log
from oocore_kernels.cpu.simd import LANES, largest, load, maximum, splat, store, total, where_positive, zeros
from oocore_kernels.cpu.tallies import add_rows, drain, take_rows
from oocore_kernels.lda import FLOOR, LEAST_MEAN, MOMENTUM, SOFTNESS, State, Topics, topic_vectors
from oocore_kernels.pointers import pointer, row_of


class TopicModel:
    """Updates a state in place. Passes on several threads may share it, between updates."""

    def __init__(self, state: State, eta: float, variational: bool) -> None:
        self._state, self._eta, self._variational, self._lock = state, eta, variational, threading.Lock()
        self._means = table(*state.counts.shape)
        self._weights = table(*state.counts.shape) if variational else self._means
        self.topics: Topics
        self.alpha: Array

    def prepare(self, alpha: Array, look_ahead: bool) -> None:
        """Make `topics` from the counts, or from where their momentum would take them."""
        counts, eta = self._state.counts, self._eta
        if look_ahead:
            _extrapolate(counts, self._state.previous, SOFTNESS * eta, self._means)
            counts = self._means
        totals = np.full(counts.shape[1], eta * len(counts))
        _add_columns(counts, totals)
        padded_alpha, scale, masses = topic_vectors(alpha, totals)
        if self._variational:
            _fill_weights(counts, eta, masses, self._weights)
        _fill_means(counts, eta, scale, self._means)
        self.topics, self.alpha = Topics(self._weights, self._means, padded_alpha, scale), alpha

    def absorb(self, statistics: Array, terms: Array, least: int) -> None:
        """Move a pass's float32 sums into the tally, for the words whose sums have at least this many terms."""
        with self._lock:
            drain(statistics, terms, least, self._state.tally)

    def update(self, keep: float) -> None:
        """Scale the counts, and move the tally into them."""
        counts, previous, tally = self._state
        previous[:] = counts[: len(previous)]
        _blend(counts, keep, tally)

    def take_tally(self, topics: int) -> tuple[Array, Array]:
        """Clear the tally. Returns the ids of its rows that were not zero, and those rows as unpadded float32."""
        return take_rows(self._state.tally, topics)

    def add_to_tally(self, rows: Array, values: Array) -> None:
        """Add what `take_tally` returned, here or on other workers."""
        add_rows(self._state.tally, rows, values)

    def synchronize(self, with_tally: bool = True) -> None:
        """Bring the state's arrays up to date. On the CPU they always are."""


@kernel
def _blend(counts: Array, keep: float, statistics: Array) -> None:
    old, new = pointer(counts), pointer(statistics)
    for index in range(counts.size):
        mixed = keep * old[index] + new[index]
        old[index] = mixed if mixed > LEAST_MEAN else 0  # Denormal numbers are slow.
        new[index] = 0


@kernel
def _extrapolate(counts: Array, previous: Array, softness: float, ahead: Array) -> None:
    stride = counts.shape[1]
    for word in range(len(counts)):
        now, before, into = row_of(counts, word), row_of(previous, word), row_of(ahead, word)
        wanted, reached = zeros(1), zeros(1)
        for lane in range(0, stride, LANES):
            count = load(now, lane)
            moved = count * exp(log((count + softness) / (load(before, lane) + softness)) * MOMENTUM)
            store(into, lane, moved)
            wanted += count
            reached += moved
        scale = total(wanted) / (total(reached) + 1e-30)
        for lane in range(0, stride, LANES):
            store(into, lane, load(into, lane) * scale)


@kernel
def _add_columns(counts: Array, totals: Array) -> None:
    for word in range(len(counts)):
        for topic in range(counts.shape[1]):
            pointer(totals)[topic] += row_of(counts, word)[topic]


@kernel
def _fill_means(counts: Array, eta: float, scale: Array, means: Array) -> None:
    for word in range(len(counts)):
        for lane in range(0, counts.shape[1], LANES):
            scales = load(pointer(scale), lane)
            mean = maximum(LEAST_MEAN, (load(row_of(counts, word), lane) + eta) * scales)
            store(row_of(means, word), lane, where_positive(scales, mean, 0.0))


@kernel
def _fill_weights(counts: Array, eta: float, totals: Array, weights: Array) -> None:
    """exp(E[log p(word | topic)]), with each row scaled to a peak of 1 so that small priors cannot underflow it."""
    for word in range(len(counts)):
        row, peak = row_of(weights, word), splat(-np.inf)
        for lane in range(0, counts.shape[1], LANES):
            mass = load(pointer(totals), lane)
            logs = where_positive(mass, digamma(load(row_of(counts, word), lane) + eta) - digamma(mass), -np.inf)
            store(row, lane, logs)
            peak = maximum(peak, logs)
        top = largest(peak)
        for lane in range(0, counts.shape[1], LANES):
            store(
                row, lane, where_positive(load(pointer(totals), lane), maximum(FLOOR, exp(load(row, lane) - top)), 0.0)
            )
