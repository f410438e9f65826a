"""Feeding kernels with decoded partitions, which a worker keeps from one epoch to the next."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, TypeVar

from oocore.cluster.team import Visit
from oocore.pipelines import pipelined
from oocore.store.corpus import Partition

Decoded = TypeVar("Decoded", bound=Iterable[Any])

CACHE_BYTES = 2**27
_DECODERS = min(os.cpu_count() or 1, 8)


class PartitionCache(Generic[Decoded]):
    """Keeps the first that fit. Every epoch visits all partitions, so replacing some with others would gain nothing."""

    def __init__(self, decode: Callable[[Partition], Decoded]) -> None:
        self._decode, self._room = decode, CACHE_BYTES
        self._kept: dict[int, Decoded] = {}

    def _decoded(self, visit: Visit) -> tuple[Visit, Decoded]:
        if (decoded := self._kept.get(visit.partition.number)) is None:
            decoded = self._decode(visit.partition)
            if (size := sum(array.nbytes for array in decoded)) <= self._room:
                self._kept[visit.partition.number] = decoded
                self._room -= size
        return visit, decoded

    def decoded(self, visits: Iterator[Visit], device: str) -> Iterator[tuple[Visit, Decoded]]:
        """A GPU uses partitions faster than one thread decodes them, so for it several threads work ahead."""
        if device == "cpu":
            yield from map(self._decoded, visits)
            return
        with ThreadPoolExecutor(_DECODERS) as pool:
            yield from pipelined(lambda visit: pool.submit(self._decoded, visit).result, visits, _DECODERS)
