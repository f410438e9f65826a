"""Memory that the processes of a host share. It has no name, so the kernel frees it however they end."""

import ctypes
import mmap
import os
import uuid
import weakref
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oocore_kernels.arrays import Array

_CLOSE_ON_EXEC = 1
"""This is Linux's `MFD_CLOEXEC`."""


class Handle(NamedTuple):
    path: str
    name: str


def host_identity() -> str:
    """A text that is the same for processes that can share memory."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {os.stat('/proc/self/ns/pid').st_ino} {os.getuid()}"
    except OSError:
        return uuid.uuid4().hex


def _memfd_create(name: str) -> int:
    """conda-forge's Python lacks `os.memfd_create`, so the C library is called directly."""
    try:
        descriptor = int(ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _CLOSE_ON_EXEC))
    except AttributeError:
        raise OSError("the C library has no memfd_create") from None
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def create(size: int) -> tuple[Array, Handle]:
    """Make zeroed bytes, to which others can attach while this array lives. Raise OSError if there is no room."""
    name = f"oocore-{uuid.uuid4().hex}"
    descriptor = _memfd_create(name)
    try:
        os.posix_fallocate(descriptor, 0, size)  # Fail now, rather than with a bus error on first touch.
        memory = mmap.mmap(descriptor, size)
    except OSError:
        os.close(descriptor)
        raise
    weakref.finalize(memory, os.close, descriptor)
    return np.frombuffer(memory, np.uint8), Handle(f"/proc/{os.getpid()}/fd/{descriptor}", name)


def attach(handle: Handle) -> Array:
    if handle.name not in os.readlink(handle.path):
        raise FileNotFoundError(handle.path)
    with open(handle.path, "rb+") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0), np.uint8)
