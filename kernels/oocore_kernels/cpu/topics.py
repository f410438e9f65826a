"""LDA's update: from the summed statistics to the tables that the next pass reads."""

import numpy as np

from oocore_kernels.arrays import Array, as_table, table
from oocore_kernels.compiling import kernel
from oocore_kernels.cpu.functions import digamma, exp, log
from oocore_kernels.cpu.simd import LANES, largest, load, maximum, splat, store, total, where_positive, zeros
from oocore_kernels.lda import FLOOR, Topics
from oocore_kernels.pointers import pointer, row_of

_LEAST_MEAN = 1e-20
"""Times FLOOR, still a normal float32."""


@kernel
def blend(counts: Array, keep: float, statistics: Array) -> None:
    """Scale a float32 table, and move a float64 one into it."""
    old, new = pointer(counts), pointer(statistics)
    for index in range(counts.size):
        mixed = keep * old[index] + new[index]
        old[index] = mixed if mixed > _LEAST_MEAN else 0  # Denormal numbers are slow.
        new[index] = 0


@kernel
def extrapolate(counts: Array, previous: Array, momentum: float, softness: float, ahead: Array) -> None:
    """Carry each word's counts further in the direction in which they last moved, keeping the word's total.

    The step is a ratio, not a difference, so no count turns negative. `softness` damps the ratio of tiny counts.
    """
    stride = counts.shape[1]
    for word in range(len(counts)):
        now, before, into = row_of(counts, word), row_of(previous, word), row_of(ahead, word)
        wanted, reached = zeros(1), zeros(1)
        for lane in range(0, stride, LANES):
            count = load(now, lane)
            moved = count * exp(log((count + softness) / (load(before, lane) + softness)) * momentum)
            store(into, lane, moved)
            wanted += count
            reached += moved
        scale = total(wanted) / (total(reached) + 1e-30)
        for lane in range(0, stride, LANES):
            store(into, lane, load(into, lane) * scale)


def topic_tables(counts: Array, alpha: Array, eta: float, variational: bool) -> Topics:
    """The tables for a words x topics table of counts."""
    totals = np.full(counts.shape[1], eta * len(counts))
    _add_columns(counts, totals)
    padded_alpha, scale, padded_totals = as_table(np.stack([alpha, 1 / totals[: len(alpha)], totals[: len(alpha)]]))
    means = weights = table(*counts.shape)
    _fill_means(counts, eta, scale, means)
    if variational:
        weights = table(*counts.shape)
        _fill_weights(counts, eta, padded_totals, weights)
    return Topics(weights, means, padded_alpha, scale)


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
            mean = maximum(_LEAST_MEAN, (load(row_of(counts, word), lane) + eta) * scales)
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
