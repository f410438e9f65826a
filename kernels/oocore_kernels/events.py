"""Sorting a log's rows by their group's name, then by time, and then by their position in the input.

Names that are all digits come first, the shorter before the longer, which is the order of whole numbers. The others
follow in code point order.
"""

from typing import NamedTuple

import numpy as np

from oocore_kernels.arrays import Array
from oocore_kernels.compiling import inline, kernel
from oocore_kernels.pointers import Pointer, advance, pointer
from oocore_kernels.scan.word_table import Words

_NO_NUMBER = 2**40
_SORTED_BY_INSERTION = 16
_ZERO, _NINE = b"09"


class Keys(NamedTuple):
    """What decides the order of some rows."""

    groups: Words
    times: Array
    positions: Array


def digit_counts(names: Words) -> Array:
    """The first part of each name's place in the order: its length if it is all digits, and else a huge number."""
    _count_digits(names, counts := np.empty(names.size, np.int64))
    return counts


@kernel
def _count_digits(names: Words, counts: Array) -> None:
    for name in range(len(counts)):
        text, size = advance(pointer(names.text), pointer(names.offsets)[name]), 0
        while _ZERO <= text[size] <= _NINE:
            size += 1
        counts[name] = _NO_NUMBER if text[size] else size


def ranges_of(rows: Keys, cuts: Keys) -> Array:
    """For each row, the number of the sorted cuts that do not come after it."""
    ranges = np.empty(len(rows.times), np.uint16 if len(cuts.times) < 2**16 else np.int64)
    _find_ranges(rows, digit_counts(rows.groups), cuts, digit_counts(cuts.groups), ranges)
    return ranges


@inline
def _compare_names(one: Pointer, other: Pointer) -> int:
    at = 0
    while one[at] == other[at] and one[at]:
        at += 1
    return int(np.int64(one[at]) - np.int64(other[at]))


@kernel
def _find_ranges(rows: Keys, row_digits: Array, cuts: Keys, cut_digits: Array, ranges: Array) -> None:
    for row in range(len(ranges)):
        name, low, high = advance(pointer(rows.groups.text), pointer(rows.groups.offsets)[row]), 0, len(cuts.times)
        while low < high:
            cut = (low + high) >> 1
            sign = pointer(row_digits)[row] - pointer(cut_digits)[cut]
            if sign == 0:
                sign = _compare_names(name, advance(pointer(cuts.groups.text), pointer(cuts.groups.offsets)[cut]))
            if sign == 0:
                is_tie = rows.times[row] == cuts.times[cut]
                is_before = rows.positions[row] < cuts.positions[cut] if is_tie else rows.times[row] < cuts.times[cut]
                sign = -int(is_before)
            low, high = (low, cut) if sign < 0 else (cut + 1, high)
        ranges[row] = low


def sort_rows(groups: Array, times: Array, items: Array) -> tuple[Array, Array, Array]:
    """Sort stably by the groups' numbers and then by time. Returns where each group ends, the times and the items.

    The arrays of times and of items that are given are used as scratch space.
    """
    counts, result = np.bincount(groups), (np.empty_like(times), np.empty_like(items))
    _sort_rows(groups, ends := np.cumsum(counts) - counts, (times, items), result)
    return ends, *result


@inline
def _insert_each(times: Pointer, items: Pointer, start: int, stop: int) -> None:
    for row in range(start + 1, stop):
        time, item, at = times[row], items[row], row
        while at > start and times[at - 1] > time:
            times[at], items[at] = times[at - 1], items[at - 1]
            at -= 1
        times[at], items[at] = time, item


@inline
def _merge(times: Pointer, items: Pointer, spare: tuple[Array, Array], start: int, middle: int, stop: int) -> None:
    first_times, first_items, left, right = pointer(spare[0]), pointer(spare[1]), start, middle
    for row in range(start, middle):
        first_times[row], first_items[row] = times[row], items[row]
    while left < middle and right < stop:
        is_later, at = first_times[left] > times[right], left + right - middle
        times[at], items[at] = min(first_times[left], times[right]), items[right] if is_later else first_items[left]
        left, right = left + 1 - is_later, right + is_later
    for row in range(left, middle):
        times[row + stop - middle], items[row + stop - middle] = first_times[row], first_items[row]


@kernel
def _sort_rows(groups: Array, places: Array, given: tuple[Array, Array], result: tuple[Array, Array]) -> None:
    """`places` has where each group starts, and is left with where it ends."""
    times, items = pointer(result[0]), pointer(result[1])
    for row in range(len(groups)):
        place = advance(pointer(places), groups[row])
        times[place[0]], items[place[0]] = given[0][row], given[1][row]
        place[0] += 1
    for group in range(len(places)):
        start, stop, size = places[group - 1] if group else 0, places[group], _SORTED_BY_INSERTION
        for first in range(start, stop, size):
            _insert_each(times, items, first, min(first + size, stop))
        while size < stop - start:
            for middle in range(start + size, stop, 2 * size):
                if times[middle - 1] > times[middle]:
                    _merge(times, items, given, middle - size, middle, min(middle + size, stop))
            size *= 2
