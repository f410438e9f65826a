"""The rows of a sharded table that one worker holds, and the requests that reach them."""

import asyncio
import threading
from collections.abc import Sequence
from enum import StrEnum, auto
from typing import Any

import numpy as np

from oocore.cluster import dask_internals
from oocore_kernels.arrays import Array

HANDLER = "oocore_table"
_ROWS_IN_CACHE = 1024
"""Rows are added in pieces of this size, so that NumPy's temporary array stays in the cache."""


class Request(StrEnum):
    ADD = auto()
    READ = auto()


class _Shard:
    """Rows of float32 to read and to add to. A shard serves one request at a time."""

    def __init__(self, rows: int, columns: int) -> None:
        self._values, self._lock = np.zeros((rows, columns), np.float32), threading.Lock()

    def add(self, rows: Array, deltas: Array) -> None:
        """Add to some rows, which must be distinct."""
        with self._lock:
            for start in range(0, len(rows), _ROWS_IN_CACHE):
                self._values[rows[start : start + _ROWS_IN_CACHE]] += deltas[start : start + _ROWS_IN_CACHE]

    def read(self, rows: Array) -> Array:
        with self._lock:
            return self._values[rows]


_shards: dict[str, _Shard] = {}


def create(key: str, shape: tuple[int, int], dask_worker: Any = None) -> None:
    """Make a shard in this process."""
    _shards[key] = _Shard(*shape)
    if dask_worker is not None:
        dask_internals.add_handler(dask_worker, HANDLER, _handle)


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
    if request is Request.READ:
        return [shard.read(*arrays)]
    shard.add(*arrays)
    return []


async def _handle(key: str, request: str, arrays: list[Any], relayed: bool) -> dict[str, Any]:
    answer = await asyncio.to_thread(serve, key, Request(request), unpack(arrays))
    return {"status": "OK", "arrays": None if answer is None else pack(answer, relayed)}


def pack(arrays: Sequence[Array], relayed: bool = False) -> list[Any]:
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
