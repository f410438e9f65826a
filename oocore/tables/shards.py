"""The rows of a sharded table that one worker holds, and the requests that reach them."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import StrEnum, auto
from functools import partial
from typing import Any, Protocol

import numpy as np

from oocore.cluster import dask_internals
from oocore.cluster.worker_state import state_on
from oocore_kernels.arrays import Array

HANDLER = "oocore_table"
_ROWS_IN_CACHE = 1024
"""Rows are added in pieces of this size, so that NumPy's temporary array stays in the cache."""


class Request(StrEnum):
    ADD = auto()
    READ = auto()


class Shard(ABC):
    """A shard serves one request at a time."""

    def __init__(self) -> None:
        self.lock = threading.Lock()

    @abstractmethod
    def add(self, rows: Array, deltas: Array) -> None:
        """Add to some rows, which must be distinct."""

    @abstractmethod
    def read(self, which: Array) -> list[Array]: ...


class ValueShard(Shard):
    """Rows of float32 to read and to add to."""

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__()
        self._values = np.zeros((rows, columns), np.float32)

    def add(self, rows: Array, deltas: Array) -> None:
        for start in range(0, len(rows), _ROWS_IN_CACHE):
            self._values[rows[start : start + _ROWS_IN_CACHE]] += deltas[start : start + _ROWS_IN_CACHE]

    def read(self, which: Array) -> list[Array]:
        """The values of the rows with these ids."""
        return [self._values[which]]


class Accumulator(Protocol):
    def add(self, rows: Array, deltas: Array) -> None: ...

    def take(self) -> tuple[Array, Array]:
        """Clear the rows that were added to, and return their ids and their totals."""


class AccumulatorShard(Shard):
    """Rows in which the replicas' contributions to an exchange are combined."""

    def __init__(self, accumulator: Callable[[int, int], Accumulator], rows: int, columns: int) -> None:
        super().__init__()
        self._accumulator = accumulator(rows, columns)
        self._turn: int | None = None
        self._taken: list[Array] = []

    def add(self, rows: Array, deltas: Array) -> None:
        self._accumulator.add(rows, deltas)

    def read(self, which: Array) -> list[Array]:
        """The ids and totals of a turn, whose number `which` holds. All who ask in one turn get the same answer."""
        if self._turn != which[0]:
            self._turn, self._taken = int(which[0]), list(self._accumulator.take())
        return self._taken


Kind = Callable[[int, int], Shard]
"""It makes a shard with this many rows and columns."""

_shards: dict[str, Shard] = {}


def create(key: str, kind: Kind, shape: tuple[int, int], session: str | None, dask_worker: Any = None) -> None:
    """Make a shard in this process. If it belongs to a session, it is dropped when that ends."""
    _shards[key] = kind(*shape)
    if dask_worker is not None:
        dask_internals.add_handler(dask_worker, HANDLER, _handle)
        if session:
            state_on(dask_worker, session).on_close.append(partial(drop, key))


def drop(prefix: str) -> None:
    for key in list(_shards):
        if key.startswith(prefix):
            _shards.pop(key, None)


def is_here(key: str) -> bool:
    return key in _shards


def serve(key: str, request: Request, arrays: list[Array]) -> list[Array] | None:
    """The shard's answer, or None if this process has no such shard."""
    if (shard := _shards.get(key)) is None:
        return None
    with shard.lock:
        if request is Request.READ:
            return shard.read(*arrays)
        shard.add(*arrays)
        return []


async def _handle(key: str, request: str, arrays: list[Any], relayed: bool) -> dict[str, Any]:
    answer = await asyncio.to_thread(serve, key, Request(request), unpack(arrays))
    return {"status": "OK", "arrays": None if answer is None else pack(answer, relayed)}


def pack(arrays: list[Array], relayed: bool) -> list[Any]:
    """Between workers, Dask sends arrays without a copy. Those that the scheduler relays go as plain bytes."""
    if relayed:
        return [(array.dtype.str, array.shape, array.tobytes()) for array in arrays]
    return [dask_internals.without_copy(array) for array in arrays]


def unpack(packed: list[Any]) -> list[Array]:
    """The arrays come back writable and aligned, so that a kernel is compiled for one type."""
    arrays = (
        item if isinstance(item, np.ndarray) else np.frombuffer(item[2], item[0]).reshape(item[1]) for item in packed
    )
    return [np.require(array, requirements=["C", "A", "W"]) for array in arrays]
