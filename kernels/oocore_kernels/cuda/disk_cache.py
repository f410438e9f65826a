"""Keeping compiled kernels and self-tests' verdicts between runs. Whatever fails here costs only the work again."""

import hashlib
import os
import sys
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import locket

from oocore_kernels.compiling import sources_digest
from oocore_kernels.cuda import card
from oocore_kernels.cuda.runtime import compiler_libraries

_PATIENCE = 60
"""The seconds to wait for another process that is making the same entry."""
_DRIVER_BUILD = Path("/proc/driver/nvidia/version")


def folder() -> Path:
    base = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(base, "oocore-cuda")


@cache
def _environment() -> tuple[object, ...]:
    """What every entry depends on: the sources, the compiler, the driver and the kind of card."""
    packages = [version(name) for name in ("numba", "numba-cuda", "llvmlite", "numpy", "cuda-core", "cuda-bindings")]
    # NVVM gives the same version number in all its releases, so the libraries are known by their files.
    libraries = [(stat.st_size, stat.st_mtime) for stat in map(os.stat, filter(None, compiler_libraries()))]
    driver = card.driver_version(), _DRIVER_BUILD.read_bytes() if os.access(_DRIVER_BUILD, os.R_OK) else None
    own = card.cards()[0]
    return sources_digest(), sys.version_info[:2], packages, libraries, driver, own.name, own.capability


def cached(name: str, key: object, make: Callable[[], bytes]) -> bytes:
    """What `make` returns, or once returned for this name and key. If it raises, nothing is kept."""
    path = folder() / f"{name}-{hashlib.sha256(repr((key, _environment())).encode()).hexdigest()[:32]}"
    if (content := _read(path)) is not None:
        return content
    with ExitStack() as stack:
        # The lock only spares workers that start together from all compiling. Entries are safe without it.
        with suppress(OSError, locket.LockError):
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locket.lock_file(f"{path}.lock", timeout=_PATIENCE))
        if (content := _read(path)) is None:
            _write(path, content := make())
    return content


def _sealed(path: Path, content: bytes) -> bytes:
    """A driver may crash on a damaged binary, so an entry begins with a checksum of its name and its content."""
    return hashlib.sha256(path.name.encode() + content).digest() + content


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    content = stored[hashlib.sha256().digest_size :]
    return content if _sealed(path, content) == stored else None


def _write(path: Path, content: bytes) -> None:
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex}")
    with suppress(OSError):
        try:
            partial.write_bytes(_sealed(path, content))
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
