"""Merging replicas of a padded table.

A change travels as a row of int8: four bytes of a float32 step size, and then each dimension in whole steps. The
rounding is at most 1/254 of the row's largest delta, far below the noise of the training that made it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oocore_kernels.arrays import Array, table
from oocore_kernels.compiling import inline, kernel
from oocore_kernels.cpu.simd import LANES, absolute, largest, load, maximum, store, total, zeros
from oocore_kernels.pointers import Pointer, advance, pointer, row_of

BOLDNESS = 1.5
"""How far replicas that agree may move a row, as a multiple of their mean change."""

_HEAD = 4
_LEAST: Any = np.float32(1e-30)
_ROUNDING = 0.51
"""Packing errs by half a step at most, apart from the rounding of float32 itself."""


def change_width(dim: int) -> int:
    return _HEAD + dim + -dim % 4


def changes(current: Array, base: Array, rows: Array, dim: int) -> tuple[Array, Array]:
    """The places among `rows` at which two tables differ, and the changes there."""
    places, packed = np.empty(len(rows), np.int32), np.empty((len(rows), change_width(dim)), np.int8)
    count = _changes(current, base, rows, table(1, dim), places, packed, packed.view(np.float32))
    return places[:count], packed[:count]


def take_steps(current: Array, base: Array, rows: Array, own: Sequence[Array], merged: Sequence[Array]) -> None:
    """Move rows of `base` by the merged changes, and in `current` put those in place of this replica's own.

    `own` is what `changes` returned, and `merged` is what a `Merger` made of it and of the other replicas' changes.
    Whatever training has done to `current` since then is kept, and training may go on meanwhile.
    """
    own_steps, merged_steps = ((places, packed, packed.view(np.float32)) for places, packed in (own, merged))
    _take_steps(current, base, rows, own_steps, merged_steps, table(2, base.shape[1]))


class Merger:
    """For each row, the sum S of replicas' changes and the sum Q of their squared norms."""

    def __init__(self, rows: int, width: int) -> None:
        self._sums, self._squares, self._width = table(rows, width - _HEAD), np.zeros(rows, np.float32), width

    def add(self, rows: Array, packed: Array) -> None:
        _add(self._sums, self._squares, rows, packed, packed.view(np.float32), table(1, self._width))

    def take(self) -> tuple[Array, Array]:
        """Clear the rows that changed, and return them with the changes S * min(1, BOLDNESS * Q / |S|^2).

        So deltas that disagree add up, and those that agree are damped.
        """
        rows = np.flatnonzero(self._squares).astype(np.int32)
        packed = np.empty((len(rows), self._width), np.int8)
        _take(self._sums, self._squares, rows, packed, packed.view(np.float32))
        return rows, packed


@inline
def _measure(values: Pointer, stride: int) -> tuple[float, float]:
    """The largest magnitude, and the squared norm. Only the second is sure to show a NaN."""
    peaks, squares = zeros(1), zeros(1)
    for lane in range(0, stride, LANES):
        value = load(values, lane)
        peaks = maximum(absolute(value), peaks)
        squares += value * value
    return largest(peaks), total(squares)


@inline
def _pack(values: Pointer, peak: Any, squared: float, packed: Array, index: int) -> Any:
    """Write a row's steps, and return their size; NaN if the row has diverged."""
    size, steps = max(peak, _LEAST) / np.float32(127), advance(row_of(packed, index), _HEAD)
    inverse = np.float32(1) / size
    for column in range(packed.shape[1] - _HEAD):
        steps[column] = np.int32(np.rint(values[column] * inverse))
    return size if squared < np.inf else np.float32(np.nan)


@kernel
def _changes(
    current: Array, base: Array, rows: Array, scratch: Array, places: Array, packed: Array, sizes: Array
) -> int:
    count, delta = 0, pointer(scratch)
    for place, row in enumerate(rows):
        for lane in range(0, base.shape[1], LANES):
            store(delta, lane, load(row_of(current, row), lane) - load(row_of(base, row), lane))
        peak, squared = _measure(delta, base.shape[1])
        if peak > 0 or squared != 0:
            places[count], sizes[count, 0] = place, _pack(delta, peak, squared, packed, count)
            count += 1
    return count


@inline
def _unpack(packed: Array, sizes: Array, index: int, values: Pointer) -> None:
    steps, size = advance(row_of(packed, index), _HEAD), sizes[index, 0]
    for column in range(packed.shape[1] - _HEAD):
        values[column] = np.float32(steps[column]) * size


@kernel
def _add(sums: Array, squares: Array, rows: Array, packed: Array, sizes: Array, scratch: Array) -> None:
    delta = pointer(scratch)
    for index in range(len(rows)):
        into = row_of(sums, rows[index])
        _unpack(packed, sizes, index, delta)
        for lane in range(0, sums.shape[1], LANES):
            store(into, lane, load(into, lane) + load(delta, lane))
        squares[rows[index]] += _measure(delta, sums.shape[1])[1] + _LEAST


@kernel
def _take(sums: Array, squares: Array, rows: Array, packed: Array, sizes: Array) -> None:
    for index in range(len(rows)):
        summed = row_of(sums, rows[index])
        peak, squared = _measure(summed, sums.shape[1])
        damping = min(1.0, BOLDNESS * squares[rows[index]] / (squared + _LEAST))
        sizes[index, 0], squares[rows[index]] = _pack(summed, peak, squared, packed, index) * damping, 0
        for lane in range(0, sums.shape[1], LANES):
            store(summed, lane, zeros(1))


@kernel
def _take_steps(current: Array, base: Array, rows: Array, own: Any, merged: Any, scratch: Array) -> None:
    (own_places, own_packed, own_sizes), (places, packed, sizes) = own, merged
    step, since, stride, own_index = row_of(scratch, 0), row_of(scratch, 1), base.shape[1], 0
    for index, place in enumerate(places):
        now, before = row_of(current, rows[place]), row_of(base, rows[place])
        for lane in range(0, stride, LANES):
            store(since, lane, load(now, lane) - load(before, lane))
        if own_index < len(own_places) and own_places[own_index] == place:
            _unpack(own_packed, own_sizes, own_index, step)
            for lane in range(0, stride, LANES):
                store(since, lane, load(since, lane) - load(step, lane))
            # If mere rounding were kept, the row would look changed, and be sent again in every exchange.
            if _measure(since, stride)[0] <= _ROUNDING * own_sizes[own_index, 0]:
                for lane in range(0, stride, LANES):
                    store(since, lane, zeros(1))
            own_index += 1
        _unpack(packed, sizes, index, step)
        for lane in range(0, stride, LANES):
            moved = load(before, lane) + load(step, lane)
            store(before, lane, moved)
            store(now, lane, moved + load(since, lane))
