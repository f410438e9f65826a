"""Feeding kernels with decoded partitions, which a worker keeps from one epoch to the next."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Generic, Protocol, TypeVar

from distributed import get_worker

from oocore.cluster.team import Visit
from oocore.pipelines import pipelined
from oocore.store.corpus import Partition


class _Sized(Protocol):
    @property
    def nbytes(self) -> int:
        """The bytes that it takes on the host."""


Decoded = TypeVar("Decoded", bound=_Sized)

_CPU_BYTES, _GPU_BYTES = 2**27, 2**32
"""A card trains on a partition faster than it is decoded, so there a larger cache pays."""
_DECODERS = min(os.cpu_count() or 1, 8)


class PartitionCache(Generic[Decoded]):
    """Keeps the first that fit. Every epoch visits all partitions, so replacing some with others would gain nothing."""

    def __init__(self, decode: Callable[[Partition], Decoded], device: str) -> None:
        self._decode, self._device, self._room = decode, device, _CPU_BYTES
        if device == "cuda":
            self._room = min(_GPU_BYTES, (get_worker().memory_manager.memory_limit or _GPU_BYTES) // 4)
        self._kept: dict[int, Decoded] = {}

    def _decoded(self, visit: Visit) -> tuple[Visit, Decoded]:
        if (decoded := self._kept.get(visit.partition.number)) is None:
            decoded = self._decode(visit.partition)
            if (size := decoded.nbytes) <= self._room:
                self._kept[visit.partition.number] = decoded
                self._room -= size
        return visit, decoded

    def decoded(self, visits: Iterator[Visit]) -> Iterator[tuple[Visit, Decoded]]:
        """For a card, several threads work ahead."""
        if self._device == "cpu":
            yield from map(self._decoded, visits)
            return
        with ThreadPoolExecutor(_DECODERS) as pool:

            def start(visit: Visit) -> Callable[[], tuple[Visit, Decoded]]:
                kept = visit.partition.number in self._kept
                return partial(self._decoded, visit) if kept else pool.submit(self._decoded, visit).result

            yield from pipelined(start, visits, _DECODERS)
