"""The rows of a table that one worker holds, and the requests that reach them."""

import asyncio
import threading
from typing import Any

import numpy as np
from distributed.protocol import to_serialize

from oocore_kernels.arrays import Array


class Shard:
    """Float32 rows. Its public methods are requests, and run one at a time."""

    def __init__(self, rows: int, columns: int) -> None:
        self.values, self.lock = np.zeros((rows, columns), np.float32), threading.Lock()
        self._summed: tuple[int, list[Array]] = -1, []

    def get(self, rows: Array) -> list[Array]:
        return [self.values[rows]]

    def add(self, rows: Array, deltas: Array) -> list[Array]:
        """The rows are distinct."""
        for start in range(0, len(rows), 1024):  # Few enough that the temporary stays in the cache.
            self.values[rows[start : start + 1024]] += deltas[start : start + 1024]
        return []

    def drain(self, turn: Array) -> list[Array]:
        """Clear the rows whose last value is not zero, and give their ids and values to all who ask in this turn."""
        if self._summed[0] != turn[0]:
            rows = np.flatnonzero(self.values[:, -1])
            self._summed = int(turn[0]), [rows, self.values[rows]]
            self.values[rows] = 0
        return self._summed[1]


_shards: dict[str, Shard] = {}


def create(key: str, rows: int, columns: int, dask_worker: Any = None) -> None:
    _shards[key] = Shard(rows, columns)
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
        return {"get": shard.get, "add": shard.add, "drain": shard.drain}[request](*arrays)  # type: ignore[operator,no-any-return]


async def _handle(key: str, request: str, arrays: list[Any], relayed: bool) -> dict[str, Any]:
    answer = await asyncio.to_thread(serve, key, request, unpack(arrays))
    return {"status": "OK", "arrays": None if answer is None else pack(answer, relayed)}


def pack(arrays: list[Array], relayed: bool) -> list[Any]:
    """Between workers, Dask sends arrays without a copy. Through the scheduler they go as plain bytes."""
    return [(array.dtype.str, array.shape, array.tobytes()) if relayed else to_serialize(array) for array in arrays]


def unpack(packed: list[Any]) -> list[Array]:
    return [
        item if isinstance(item, np.ndarray) else np.frombuffer(item[2], item[0]).reshape(item[1]) for item in packed
    ]
