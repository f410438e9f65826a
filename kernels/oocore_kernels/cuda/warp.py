"""Reductions across the lanes of a warp. Every lane must call them together."""

from typing import Any

from numpy import float32

from oocore_kernels.cuda.runtime import cuda, device_function

ALL_LANES = 0xFFFFFFFF


@device_function
def warp_sum(value: Any) -> Any:
    for step in range(5):
        value += cuda.shfl_xor_sync(ALL_LANES, value, 1 << step)
    return value


@device_function
def warp_max(value: Any) -> Any:
    for step in range(5):
        value = max(value, cuda.shfl_xor_sync(ALL_LANES, value, 1 << step))
    return value


@device_function
def _fold(values: Any, half: int) -> None:
    """Halve the values that each lane holds, by trading one half for a partner's other half."""
    upper = cuda.laneid & half != 0
    for j in range(half):
        low, high = values[j], values[j + half]
        values[j] = (high if upper else low) + cuda.shfl_xor_sync(ALL_LANES, low if upper else high, half)


@device_function
def sum_eight(values: Any) -> Any:
    """Give each lane the warp's sum of `values[lane % 8]`, in 9 shuffles rather than 40. Overwrites `values`."""
    _fold(values, 4)
    _fold(values, 2)
    _fold(values, 1)
    value = values[0] + cuda.shfl_xor_sync(ALL_LANES, values[0], 8)
    return float32(value + cuda.shfl_xor_sync(ALL_LANES, value, 16))
