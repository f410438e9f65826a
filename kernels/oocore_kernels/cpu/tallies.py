"""Summing LDA's statistics in float64, from threads and from workers that sum them in float32."""

import numpy as np

from oocore_kernels.arrays import Array, padded
from oocore_kernels.compiling import kernel
from oocore_kernels.pointers import pointer, row_of


class Tally:
    """A padded float64 table of statistics. Rows come and go as float32 without padding, rounded once."""

    def __init__(self, words: int, topics: int) -> None:
        self.values, self._topics = np.zeros((words, padded(topics))), topics

    def add(self, rows: Array, deltas: Array) -> None:
        add_rows(self.values, rows, deltas)

    def take(self) -> tuple[Array, Array]:
        return take_rows(self.values, self._topics)


def take_rows(whole: Array, topics: int) -> tuple[Array, Array]:
    """Clear a tally, and return the rows that were not zero."""
    rows, taken = np.empty(len(whole), np.int64), np.empty((len(whole), topics), np.float32)
    count = _take(whole, rows, taken)
    return rows[:count], taken[:count]


@kernel
def add_rows(whole: Array, rows: Array, deltas: Array) -> None:
    for index in range(len(rows)):
        source, sink = row_of(deltas, index), row_of(whole, rows[index])
        for topic in range(deltas.shape[1]):
            sink[topic] += source[topic]


@kernel
def _take(whole: Array, rows: Array, taken: Array) -> int:
    count = 0
    for word in range(len(whole)):
        source, sink, filled = row_of(whole, word), row_of(taken, count), 0
        for topic in range(taken.shape[1]):
            sink[topic] = source[topic]
            filled += source[topic] != 0
            source[topic] = 0
        rows[count] = word
        count += filled > 0
    return count


@kernel
def count_terms(words: Array, terms: Array) -> None:
    for word in words:
        pointer(terms)[word] += 1


@kernel
def drain(part: Array, terms: Array, least: int, whole: Array) -> None:
    """Move the rows of a float32 table that are sums of at least this many terms into a float64 table."""
    for word in range(len(part)):
        if terms[word] >= least:
            source, sink, terms[word] = row_of(part, word), row_of(whole, word), 0
            for topic in range(part.shape[1]):
                sink[topic] += source[topic]
                source[topic] = 0
