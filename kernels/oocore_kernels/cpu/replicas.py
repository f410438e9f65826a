"""Merging replicas of a table. A change is a row of deltas, and then their squared norm."""

import numpy as np

from oocore_kernels.arrays import Array
from oocore_kernels.compiling import kernel
from oocore_kernels.cpu.simd import LANES, absolute, load, total, zeros
from oocore_kernels.pointers import advance, pointer


def changes(current: Array, base: Array, dim: int) -> tuple[Array, Array]:
    """The rows in which two padded tables differ, and their changes."""
    rows, result = np.empty(len(base), np.int64), np.empty((len(base), dim + 1), np.float32)
    count = _changes(current, base, rows, result)
    return rows[:count], result[:count]


@kernel
def _changes(current: Array, base: Array, rows: Array, result: Array) -> int:
    count, dim, stride = 0, result.shape[1] - 1, base.shape[1]
    for row in range(len(base)):
        now, before = advance(pointer(current), row * stride), advance(pointer(base), row * stride)
        squares, sizes = zeros(1), zeros(1)
        for lane in range(0, stride, LANES):
            delta = load(now, lane) - load(before, lane)
            squares += delta * delta
            sizes += absolute(delta)
        if total(sizes) != 0:
            into = advance(pointer(result), count * (dim + 1))
            for column in range(dim):
                into[column] = now[column] - before[column]
            rows[count], into[dim] = row, max(total(squares), 1e-30)
            count += 1
    return count


def damping(summed: Array, boldness: float) -> Array:
    """min(1, c Q / |S|^2) for summed changes: deltas that disagree add up, and those that agree are damped."""
    agreed = np.einsum("ij,ij->i", summed[:, :-1], summed[:, :-1])
    return np.minimum(1, boldness * summed[:, -1] / np.maximum(agreed, 1e-30))  # type: ignore[no-any-return]


@kernel
def take_steps(current: Array, base: Array, rows: Array, summed: Array, factors: Array) -> None:
    """Move rows of `base` by their damped changes, and make `current` the same."""
    for index in range(len(rows)):
        start, step = rows[index] * base.shape[1], advance(pointer(summed), index * summed.shape[1])
        now, before, factor = advance(pointer(current), start), advance(pointer(base), start), factors[index]
        for column in range(summed.shape[1] - 1):
            before[column] += step[column] * factor
        for column in range(summed.shape[1] - 1):
            now[column] = before[column]
