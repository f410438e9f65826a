"""Feeding kernels with decoded partitions, which a worker keeps from one epoch to the next."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any, Generic, TypeVar

from oocore.cluster.team import Visit
from oocore.store.corpus import Partition

Decoded = TypeVar("Decoded", bound=Iterable[Any])
Item = TypeVar("Item")
Result = TypeVar("Result")

CACHE_BYTES = 2**27
_DECODERS = min(os.cpu_count() or 1, 8)


class PartitionCache(Generic[Decoded]):
    """Keeps the first that fit. Every epoch visits all partitions, so replacing some with others would gain nothing."""

    def __init__(self, decode: Callable[[Partition], Decoded]) -> None:
        self._decode, self._room = decode, CACHE_BYTES
        self._kept: dict[int, Decoded] = {}

    def __getitem__(self, partition: Partition) -> Decoded:
        if (decoded := self._kept.get(partition.number)) is None:
            decoded = self._decode(partition)
            if (size := sum(array.nbytes for array in decoded)) <= self._room:
                self._kept[partition.number] = decoded
                self._room -= size
        return decoded

    def decoded(self, visits: Iterator[Visit], device: str) -> Iterator[tuple[Visit, Decoded]]:
        """A GPU uses partitions faster than one thread decodes them, so for it several threads work ahead."""
        if device == "cpu":
            yield from ((visit, self[visit.partition]) for visit in visits)
            return
        with ThreadPoolExecutor(_DECODERS) as pool:
            ahead: deque[tuple[Visit, Future[Decoded]]] = deque()
            while True:
                ahead += [
                    (visit, pool.submit(self.__getitem__, visit.partition))
                    for visit in islice(visits, _DECODERS + 1 - len(ahead))
                ]
                if not ahead:
                    return
                visit, decoding = ahead.popleft()
                yield visit, decoding.result()


def paired(
    items: Iterable[Item], process: Callable[[Iterator[Item]], Iterator[Result]]
) -> Iterator[tuple[Item, Result]]:
    """Each item with its result, for a process that may take the next item before it gives a result."""
    taken: deque[Item] = deque()

    def noted() -> Iterator[Item]:
        for item in items:
            taken.append(item)
            yield item

    return ((taken.popleft(), result) for result in process(noted()))
