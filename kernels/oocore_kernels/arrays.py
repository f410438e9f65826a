"""Array types, and the padded tables that kernels work on."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

LINE = 16
"""Floats in a cache line. Rows start on one, so that threads that write different rows never share a line."""
LINE_BYTES = 64


def padded(columns: int) -> int:
    return -(-columns // LINE) * LINE


def aligned_bytes(size: int) -> Array:
    """Zeros that start on a cache line."""
    memory = np.zeros(size + LINE_BYTES, np.uint8)
    skip = -memory.ctypes.data % LINE_BYTES
    return memory[skip : skip + size]


def table(rows: int, columns: int) -> Array:
    """Zeros of float32, with rows padded and aligned to cache lines."""
    lines = rows * padded(columns) // LINE
    return aligned_bytes(lines * LINE_BYTES).view(np.float32).reshape(rows, padded(columns))


def as_table(values: Array) -> Array:
    result = table(*values.shape)
    result[:, : values.shape[1]] = values
    return result
