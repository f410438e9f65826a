"""The one place that imports numba-cuda."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from oocore_kernels.compiling import Function

# numba-cuda 0.30 cannot compile without this name, which NumPy 2.5 removed.
vars(np).setdefault("row_stack", np.vstack)

from numba import config, cuda  # noqa: E402

__all__ = ["WARP", "cards", "cuda", "device_function", "free_memory", "launchable", "multiprocessors", "problem"]

# A small corpus makes small launches, which is no fault of the user's.
config.CUDA_LOW_OCCUPANCY_WARNINGS = False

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


def free_memory() -> int:
    return 2**62 if config.ENABLE_CUDASIM else int(cuda.current_context().get_memory_info()[0])


def cards() -> list[str]:
    if config.ENABLE_CUDASIM:
        return ["Numba's simulator"]
    names = [(card.name.decode() if isinstance(card.name, bytes) else card.name, card) for card in cuda.gpus]
    return [
        "{} (sm_{}{}, {} multiprocessors)".format(name, *card.compute_capability, card.MULTIPROCESSOR_COUNT)
        for name, card in names
    ]
