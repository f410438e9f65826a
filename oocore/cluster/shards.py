"""The rows of a table that one worker holds, and the requests that reach them."""

import asyncio
import threading
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from distributed.protocol import to_serialize

from oocore_kernels.arrays import Array


class Summer(Protocol):
    def add(self, rows: Array, deltas: Array) -> None: ...

    def take(self) -> tuple[Array, Array]:
        """Clear the rows that were added to, and return their ids and their totals."""


class Shard:
    """Its public methods are requests, which take arrays and give a list of arrays. They run one at a time."""

    def __init__(self) -> None:
        self.lock = threading.Lock()


class Values(Shard):
    """Float32 rows to read and to add to."""

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__()
        self._values = np.zeros((rows, columns), np.float32)

    def get(self, rows: Array) -> list[Array]:
        return [self._values[rows]]

    def add(self, rows: Array, deltas: Array) -> list[Array]:
        """The rows are distinct."""
        for start in range(0, len(rows), 1024):  # Few enough that the temporary stays in the cache.
            self._values[rows[start : start + 1024]] += deltas[start : start + 1024]
        return []


class Totals(Shard):
    """Rows in which the workers' contributions to a round meet."""

    def __init__(self, summer: Callable[[int, int], Summer], rows: int, columns: int) -> None:
        super().__init__()
        self._summer, self._turn, self._taken = summer(rows, columns), -1, list[Array]()

    def add(self, rows: Array, deltas: Array) -> list[Array]:
        self._summer.add(rows, deltas)
        return []

    def drain(self, turn: Array) -> list[Array]:
        """Give the same ids and totals to all who ask in this turn."""
        if self._turn != turn[0]:
            self._turn, self._taken = int(turn[0]), list(self._summer.take())
        return self._taken


Kind = Callable[[int, int], Shard]
"""Makes a shard of some rows and columns."""

_shards: dict[str, Shard] = {}


def create(key: str, kind: Kind, rows: int, columns: int, dask_worker: Any = None) -> None:
    _shards[key] = kind(rows, columns)
    if dask_worker is not None:
        dask_worker.handlers["oocore_table"] = _handle


def drop(prefix: str) -> None:
    for key in [key for key in _shards if key.startswith(prefix)]:
        del _shards[key]


def is_here(key: str) -> bool:
    return key in _shards


def serve(key: str, request: str, arrays: list[Array]) -> list[Array] | None:
    """None if there is no such shard."""
    if (shard := _shards.get(key)) is None:
        return None
    with shard.lock:
        answer: list[Array] = getattr(shard, request)(*arrays)
    return answer


async def _handle(key: str, request: str, arrays: list[Any], relayed: bool) -> dict[str, Any]:
    answer = await asyncio.to_thread(serve, key, request, unpack(arrays))
    return {"status": "OK", "arrays": None if answer is None else pack(answer, relayed)}


def pack(arrays: list[Array], relayed: bool) -> list[Any]:
    """Between workers, Dask sends arrays without a copy. Through the scheduler they go as plain bytes."""
    return [(array.dtype.str, array.shape, array.tobytes()) if relayed else to_serialize(array) for array in arrays]


def unpack(packed: list[Any]) -> list[Array]:
    """The arrays are writable and aligned, so that a kernel is compiled for one type."""
    arrays = (
        item if isinstance(item, np.ndarray) else np.frombuffer(item[2], item[0]).reshape(item[1]) for item in packed
    )
    return [np.require(array, requirements=["C", "A", "W"]) for array in arrays]
