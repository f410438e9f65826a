"""How CPU kernels are compiled, and cached between runs."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.core import caching
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they do without reference counting, whose atomics would sit in the inner loops.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


@cache
def sources_digest() -> str:
    """A kernel may call functions of any file, so every cache is keyed on them all."""
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's cache, but stale after an edit to any kernel source, and safe for processes that compile at once.

    Numba numbers the entries of one index without a lock, so each signature and CPU gets an index of its own.
    """

    def _select(self, signature: Any, codegen: Any) -> None:
        key = hashlib.sha256(repr((signature, codegen.magic_tuple())).encode()).hexdigest()[:16]
        name = f"{self._impl.filename_base}.{key}"
        self._cache_file = caching.IndexDataCacheFile(self.cache_path, name, sources_digest())

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        self._select(sig, target_context.codegen())
        return super().load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        self._select(sig, data.codegen)
        with suppress(OSError):
            super().save_overload(sig, data)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL."""
    compiled = njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # No writable cache folder: compile in each process.
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile a step of a kernel into its callers."""
    return cast(Function, njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def primitive(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Define an operation in LLVM's terms. `typer` sees constant arguments as literals."""
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(typer))
