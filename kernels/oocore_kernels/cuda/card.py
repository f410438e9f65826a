"""This process's card, through CUDA's driver API: its context, memory, streams and events.

Dask calls a model from any of its threads, and garbage is collected on any other. So every call here makes the card's
context current for itself. Memory is freed as soon as its array is dropped, so that it never counts as used.
"""

import ctypes
import math
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from cuda.bindings import driver
from numpy.typing import DTypeLike

from oocore_kernels.arrays import Array
from oocore_kernels.errors import CardError, CardMemoryError

RESERVE = 2**28
"""The bytes of a card that a model leaves free, for the partitions that are on their way."""
_starting = threading.Lock()


class Streams(NamedTuple):
    work: Any  # Everything runs here in order, except the copies that overlap with it.
    copies: Any


class Card(NamedTuple):
    name: str
    capability: tuple[int, int]
    multiprocessors: int
    most_threads: int  # on a multiprocessor
    uuid: str

    def __str__(self) -> str:
        return "{} (sm_{}{}, {} multiprocessors)".format(self.name, *self.capability, self.multiprocessors)


def _checked(function: Callable[..., Any], *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        kind = CardMemoryError if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY else CardError
        raise kind(f"{function.__name__} gave {status.name}")
    return results[0] if len(results) == 1 else results


def driver_version() -> tuple[int, int]:
    """The newest version of CUDA that the driver supports."""
    version = _checked(driver.cuDriverGetVersion)
    return version // 1000, version % 1000 // 10


@cache
def cards() -> list[Card]:
    """The cards that this process can see. It uses the first."""
    _checked(driver.cuInit, 0)
    return [_describe(_checked(driver.cuDeviceGet, number)) for number in range(_checked(driver.cuDeviceGetCount))]


def _describe(device: Any) -> Card:
    attributes = driver.CUdevice_attribute
    names = ["COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR"]
    major, minor, multiprocessors, most_threads = (
        _checked(driver.cuDeviceGetAttribute, getattr(attributes, f"CU_DEVICE_ATTRIBUTE_{name}"), device)
        for name in [*names, "MULTIPROCESSOR_COUNT", "MAX_THREADS_PER_MULTIPROCESSOR"]
    )
    name = _checked(driver.cuDeviceGetName, 256, device).split(b"\0")[0].decode()
    # Before CUDA 13, only the second version of this call tells the MIG instances of a card apart.
    uuid = _checked(getattr(driver, "cuDeviceGetUuid_v2", driver.cuDeviceGetUuid), device)
    return Card(name, (major, minor), multiprocessors, most_threads, uuid.bytes.hex())


@cache
def _context() -> Any:
    cards()
    return _checked(driver.cuDevicePrimaryCtxRetain, _checked(driver.cuDeviceGet, 0))


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call one of the driver's functions in the card's context. Returns its results without the status."""
    _checked(driver.cuCtxPushCurrent, _context())
    try:
        return _checked(function, *arguments)
    finally:
        driver.cuCtxPopCurrent()


def _release_with(owner: object, release: Callable[..., Any], handle: Any) -> None:
    """Release a handle when its owner is dropped, once the work that may use it is over."""

    def finalize() -> None:
        with suppress(CardError):  # After a failed launch, the driver refuses every call.
            call(driver.cuCtxSynchronize)
            call(release, handle)

    weakref.finalize(owner, finalize).atexit = False


def memory() -> tuple[int, int]:
    """The card's free bytes, and all its bytes."""
    free, total = call(driver.cuMemGetInfo)
    return free, total


def streams() -> Streams:
    """Threads that start together must get the same streams, or their work would lose its order."""
    with _starting:
        return _streams()


@cache
def _streams() -> Streams:
    return Streams(*(call(driver.cuStreamCreate, driver.CUstream_flags.CU_STREAM_NON_BLOCKING) for _ in range(2)))


def synchronize() -> None:
    """Wait for the work stream. This is where a failed launch is noticed."""
    call(driver.cuStreamSynchronize, streams().work)


class Event:
    """A point in a stream."""

    def __init__(self) -> None:
        self._handle = call(driver.cuEventCreate, driver.CUevent_flags.CU_EVENT_DEFAULT)
        _release_with(self, driver.cuEventDestroy, self._handle)

    def record(self, on: Any) -> None:
        call(driver.cuEventRecord, self._handle, on)

    def hold_back(self, waiting: Any) -> None:
        """Make a stream's further work wait for this point."""
        call(driver.cuStreamWaitEvent, waiting, self._handle, 0)

    def synchronize(self) -> None:
        call(driver.cuEventSynchronize, self._handle)

    def seconds_until(self, later: "Event") -> float:
        return float(call(driver.cuEventElapsedTime, self._handle, later._handle)) / 1000


def pinned_array(size: int, dtype: DTypeLike) -> Array:
    """Memory of the host that a card can copy while the host goes on."""
    nbytes = max(size * np.dtype(dtype).itemsize, 1)
    address = int(call(driver.cuMemHostAlloc, nbytes, 0))
    buffer: Any = (ctypes.c_char * nbytes).from_address(address)
    _release_with(buffer, driver.cuMemFreeHost, address)
    return np.frombuffer(buffer, dtype, size)


class DeviceArray:
    """Contiguous memory on the card. A copy to or from a smaller array of the host begins at an `offset`."""

    def __init__(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> None:
        self.size, self.dtype = shape if isinstance(shape, int) else math.prod(shape), np.dtype(dtype)
        self.nbytes, self.address = self.size * self.dtype.itemsize, 0
        if self.nbytes:
            self.address = int(call(driver.cuMemAlloc, self.nbytes))
            _release_with(self, driver.cuMemFree, self.address)

    @classmethod
    def of(cls, values: Array) -> "DeviceArray":
        array = cls(values.shape, values.dtype)
        array.upload(values)
        return array

    @classmethod
    def zeros(cls, shape: int | tuple[int, ...], dtype: DTypeLike) -> "DeviceArray":
        array = cls(shape, dtype)
        array.clear()
        return array

    def clear(self) -> None:
        if self.nbytes:
            call(driver.cuMemsetD8Async, self.address, 0, self.nbytes, streams().work)

    def upload(self, values: Array, on: Any = None, offset: int = 0) -> None:
        """Queue a copy. A pinned array must stay as it is until the copy has run; any other is free at once."""
        values = np.ascontiguousarray(values)
        if self._bytes_of(values, offset):
            address = self.address + offset * self.dtype.itemsize
            call(driver.cuMemcpyHtoDAsync, address, values.ctypes.data, values.nbytes, on or streams().work)

    def start_download(self, into: Array, offset: int = 0) -> None:
        if self._bytes_of(into, offset):
            address = self.address + offset * self.dtype.itemsize
            call(driver.cuMemcpyDtoHAsync, into.ctypes.data, address, into.nbytes, streams().work)

    def download(self, into: Array) -> Array:
        """Wait for the work so far, and fill the array."""
        self.start_download(into)
        synchronize()
        return into

    def _bytes_of(self, host: Array, offset: int) -> int:
        if host.dtype != self.dtype or offset + host.size > self.size or not host.flags.c_contiguous:
            raise ValueError(f"{host.shape} of {host.dtype} cannot be copied with {self.size} of {self.dtype}.")
        return host.nbytes
