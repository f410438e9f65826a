"""Array types, and the padded tables that kernels work on."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

LINE = 16
"""Floats in a cache line. Rows start on one, so that threads that write different rows never share a line."""


def padded(columns: int) -> int:
    return -(-columns // LINE) * LINE


def table(rows: int, columns: int) -> Array:
    """Zeros of float32, with rows padded and aligned to cache lines."""
    size = rows * padded(columns)
    memory = np.zeros(size + LINE, np.float32)
    skip = -memory.ctypes.data // 4 % LINE
    return memory[skip : skip + size].reshape(rows, padded(columns))


def as_table(values: Array) -> Array:
    result = table(*values.shape)
    result[:, : values.shape[1]] = values
    return result
