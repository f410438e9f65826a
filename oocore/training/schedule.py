"""Dividing an epoch into rounds, keeping track of what is left of it, and timing checkpoints."""

import math
import time
from collections import deque
from collections.abc import Collection, Sequence
from itertools import accumulate, takewhile
from typing import NamedTuple

import numpy as np

from oocore.store.corpus import Partition

MOST_PARTITIONS_PER_THREAD = 128
"""Rounds are this long unless a model asks otherwise, so that their messages stay small."""


class Visit(NamedTuple):
    """A partition, at its place in an epoch."""

    partition: Partition
    entries_before: int
    """This is the number of entries before it in this epoch's order."""

    def as_numbers(self) -> list[int]:
        return [*self.partition, self.entries_before]

    @classmethod
    def from_numbers(cls, numbers: Sequence[int]) -> "Visit":
        return cls(Partition(*numbers[:-1]), numbers[-1])


class Round(NamedTuple):
    """Partitions that are trained without a pause. An update or a checkpoint can come only between two rounds."""

    epoch: int
    visits: list[Visit]
    """A round that was stopped after its last visit is followed by one that has none, so that its update is made."""
    cut_short: bool
    """The round ends early, only so that a checkpoint can be written. The next one has the rest of its partitions.

    A model must not exchange or update after such a round, so that on one thread checkpoints never change its result.
    If a checkpoint does follow, the engine first combines the replicas.
    """
    closes_epoch: bool
    entries_done: int
    """This many of the epoch's entries have been trained when the round begins."""

    @property
    def entries(self) -> int:
        return sum(visit.partition.entries for visit in self.visits)


class CheckpointTimer:
    """Knows when the next checkpoint is due, and how much can be trained until then."""

    def __init__(self, interval: float, first_interval: float = math.inf) -> None:
        """The intervals are in seconds, and infinite without checkpoints. A shorter first one doubles each time."""
        self._longest, self._interval, self._last = interval, min(interval, first_interval), time.monotonic()
        self._entries_per_second = 0.0

    def restart(self) -> None:
        self._last, self._interval = time.monotonic(), min(2 * self._interval, self._longest)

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


class EpochSchedule:
    """The places in an epoch's order that are still to be trained."""

    def __init__(self, epoch: int, order: Sequence[Partition], visited: int, owed: Sequence[int]) -> None:
        """A checkpoint holds the first `visited` places, apart from those that are `owed`."""
        entries_before = list(accumulate((partition.entries for partition in order), initial=0))
        self._epoch, self._entries, self._visits = epoch, entries_before[-1], list(map(Visit, order, entries_before))
        self._places = [*owed, *range(visited, len(order))]
        self._planned_stop, self._is_closed = 0, True
        self._leave(self._places)

    def _leave(self, places: Sequence[int]) -> None:
        self._left = deque(places)
        self.entries_done = self._entries - sum(self._visits[place].partition.entries for place in places)

    @property
    def is_over(self) -> bool:
        return not self._left and self._is_closed

    @property
    def can_be_saved(self) -> bool:
        """A checkpoint must not fall between a round's last visit and its update, which a resumed run would skip."""
        return bool(self._left) and (self._is_closed or self._left[0] < self._planned_stop)

    def position(self) -> tuple[int, list[int]]:
        """The `visited` and the `owed` of a checkpoint."""
        visited, owed = len(self._visits), list(self._left)
        while owed and owed[-1] == visited - 1:
            visited = owed.pop()
        return visited, owed

    def next_round(self, length: int, threads: int, most_entries: float) -> Round:
        """A round ends at a multiple of `length` places, or is cut short soon after `most_entries`.

        The cut leaves each thread a whole number of partitions on both sides, so every partition goes to the thread
        that would have had it without the cut.
        """
        if self.can_be_saved:
            self._planned_stop = self._left[0] - self._left[0] % length + length
        planned = [self._visits[place] for place in takewhile(lambda place: place < self._planned_stop, self._left)]
        entries_before = accumulate((visit.partition.entries for visit in planned), initial=0)
        count = threads * max(math.ceil(sum(before < most_entries for before in entries_before) / threads), 1)
        visits = planned if count + threads > len(planned) else planned[:count]
        return Round(self._epoch, visits, len(visits) < len(planned), len(visits) == len(self._left), self.entries_done)

    def note_finished(self, round: Round) -> None:
        for _ in round.visits:
            self._left.popleft()
        self.entries_done += round.entries
        self._is_closed = True

    def note_stopped(self, trained: Collection[int], in_round: bool) -> None:
        """Leave all but these partitions to be trained. Any whose training was lost with a worker come first."""
        self._leave([place for place in self._places if self._visits[place].partition.number not in trained])
        self._is_closed &= not in_round
