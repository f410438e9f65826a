"""Decoded partitions, kept on a worker from one epoch to the next."""

from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from oocore.store.corpus import Partition

Decoded = TypeVar("Decoded", bound=Iterable[Any])

CACHE_BYTES = 2**27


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
