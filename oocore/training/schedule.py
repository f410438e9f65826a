"""Dividing an epoch into rounds, and ending a round early when a checkpoint is due."""

import math
import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from oocore.store.corpus import Partition

MOST_PARTITIONS_PER_THREAD = 128
"""Rounds are this long unless a model asks otherwise. Their messages stay small, and new workers are noticed."""


class Visit(NamedTuple):
    """A partition, at its place in an epoch."""

    partition: Partition
    entries_before: int
    """This is the number of entries before it in this epoch's order."""


class Round(NamedTuple):
    """Partitions that are trained with nothing in between: no exchange, no update and no checkpoint."""

    epoch: int
    visits: list[Visit]
    cut_short: bool
    """The round ends early, only so that a checkpoint can be written. The next one has the rest of its partitions.

    A model must not exchange or update after such a round, so that on one thread checkpoints never change its result.
    If a checkpoint does follow, the engine first combines the replicas.
    """
    closes_epoch: bool

    @property
    def entries(self) -> int:
        return sum(visit.partition.entries for visit in self.visits)


class CheckpointTimer:
    """Knows when the next checkpoint is due, and how much can be trained until then."""

    def __init__(self, interval: float) -> None:
        """`interval` is in seconds. It is infinite if no checkpoints are written."""
        self._interval, self._last = interval, time.monotonic()
        self._entries_per_second = 0.0

    def restart(self) -> None:
        self._last = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self._last >= self._interval

    def note_round(self, entries: int, seconds: float) -> None:
        if entries and seconds:
            self._entries_per_second = entries / seconds

    def entries_until_due(self) -> float:
        """An estimate from the pace of the last round. Before there was one, it is zero."""
        if math.isinf(self._interval):
            return math.inf
        return (self._last + self._interval - time.monotonic()) * self._entries_per_second


def shuffled(partitions: Sequence[Partition], seed: int, epoch: int) -> list[Partition]:
    return [partitions[number] for number in np.random.default_rng([seed, epoch]).permutation(len(partitions))]


def rounds(
    epoch: int, order: Sequence[Partition], visited: int, length: int, threads: int, timer: CheckpointTimer
) -> Iterator[Round]:
    """The rounds of an epoch, after its first `visited` partitions. They end at each multiple of `length` partitions.

    A round that would last past the next checkpoint is cut short. The cut leaves each thread a whole number of
    partitions on both sides, so every partition goes to the thread that would have had it without the cut.
    """
    entries_before = list(accumulate((partition.entries for partition in order), initial=0))
    start = visited
    while start < len(order):
        planned_stop = min(start - start % length + length, len(order))
        until_due = bisect_left(entries_before, entries_before[start] + timer.entries_until_due()) - start
        stop = start + threads * max(math.ceil(until_due / threads), 1)
        if stop + threads > planned_stop:
            stop = planned_stop
        visits = list(map(Visit, order[start:stop], entries_before[start:stop]))
        yield Round(epoch, visits, cut_short=stop < planned_stop, closes_epoch=stop == len(order))
        start = stop
