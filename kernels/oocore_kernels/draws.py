"""word2vec's random choices, as functions of a token's position. Both devices compile these."""

from typing import Any

from numba import njit
from numpy import int64, uint64

from oocore_kernels.hashing import random_bits

_HALF, _LOW = uint64(32), uint64(0xFFFFFFFF)
_shared = njit(forceinline=True)


@_shared  # type: ignore[untyped-decorator]
def draw_radius(key: Any, position: int, threshold: int, window: int) -> Any:
    """A token's radius, from 1 to `window`; or 0 if subsampling drops it."""
    bits = random_bits(key, position)
    radius = int64(((bits >> _HALF) * uint64(window)) >> _HALF) + 1
    return radius * int64((bits & _LOW) <= uint64(threshold))


@_shared  # type: ignore[untyped-decorator]
def draw_column(key: Any, position: int, number: int, columns: int) -> tuple[Any, Any]:
    """A column of the alias table and 32 random bits, for negative `number` of the centre at `position`.

    The negative is the column's alias if the bits reach the column's threshold, and the column itself if not.
    """
    bits = random_bits(random_bits(key, position), number)
    return int64(((bits >> _HALF) * uint64(columns)) >> _HALF), int64(bits & _LOW)
