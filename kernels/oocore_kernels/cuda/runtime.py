"""The one place that imports numba-cuda."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from oocore_kernels.compiling import Function

# numba-cuda 0.30 cannot compile without this name, which NumPy 2.5 removed.
vars(np).setdefault("row_stack", np.vstack)

from numba import config, cuda  # noqa: E402

__all__ = ["WARP", "cuda", "device_function", "launchable", "multiprocessors", "problem"]

WARP = 32
"""Every block is one warp, so shared memory needs no division and no block-wide barrier."""


def device_function(function: Function) -> Function:
    return cast(Function, cuda.jit(device=True, fastmath=True)(function))


def launchable(function: Callable[..., None]) -> Any:
    return cuda.jit(fastmath=True)(function)


def problem() -> str | None:
    """Why the kernels cannot run here, if they cannot."""
    try:
        return None if cuda.is_available() else "no CUDA driver or GPU was found"
    except Exception as error:  # Driver faults come in many types.
        return f"CUDA did not start: {error}"


def multiprocessors() -> int:
    return 1 if config.ENABLE_CUDASIM else int(cuda.get_current_device().MULTIPROCESSOR_COUNT)
