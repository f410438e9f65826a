"""How a worker's threads come by their visits, and how fast they train them."""

import math
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from oocore.store.corpus import Partition
from oocore.training.schedule import Visit

_SECONDS_REMEMBERED, _SECONDS_TO_KNOW = 5.0, 0.3
"""A pace follows about the first number of seconds of training, and is not told before the second."""


class Pace:
    """The entries that one of a worker's threads trains in a second."""

    def __init__(self) -> None:
        self._entries, self._seconds = 0.0, 0.0
        self._warm_threads: set[int] = set()

    def note(self, thread: int, entries: int, seconds: float) -> float | None:
        """Return the pace, if it is known. A thread's first partition is left out, as it may wait for a compiler."""
        if thread in self._warm_threads:
            kept = math.exp(-seconds / (_SECONDS_REMEMBERED * len(self._warm_threads)))
            self._entries, self._seconds = kept * self._entries + entries, kept * self._seconds + seconds
        self._warm_threads.add(thread)
        return self._entries / self._seconds if self._seconds >= _SECONDS_TO_KNOW else None


class VisitSource(ABC):
    """The visits of one round, for threads that share them."""

    @abstractmethod
    def take(self, patient: bool) -> Visit | None:
        """The next visit. If a thread that is not patient gets none, it must finish those that it has and ask again."""

    def note_trained(self, partition: Partition) -> None:
        """Note that a visit that was taken has been trained."""


class GivenVisits(VisitSource):
    """A lone worker's visits, which come with its tasks."""

    def __init__(self, visits: Iterable[Visit]) -> None:
        self._queue = deque(visits)

    def take(self, patient: bool) -> Visit | None:
        try:
            return self._queue.popleft()
        except IndexError:
            return None


class ClaimedVisits(VisitSource):
    """Visits from the dealer on the scheduler. One thread asks for all, which keeps a large cluster's messages few."""

    def __init__(self, claim: Callable[[int, bool], Sequence[Sequence[int]]]) -> None:
        """`claim` takes the entries that the worker has in hand, and whether to be patient."""
        self._claim, self._queue, self._in_hand = claim, deque[Visit](), 0
        self._claiming, self._counting = threading.Lock(), threading.Lock()

    def take(self, patient: bool) -> Visit | None:
        with self._claiming:
            if not self._queue:
                self._queue.extend(map(Visit.from_numbers, self._claim(self._in_hand, patient)))
                with self._counting:
                    self._in_hand += sum(visit.partition.entries for visit in self._queue)
            return self._queue.popleft() if self._queue else None

    def note_trained(self, partition: Partition) -> None:
        with self._counting:
            self._in_hand -= partition.entries
