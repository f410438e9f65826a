"""A thread's own copies of a table's most used rows.

Cores that write the same rows spend their time passing cache lines to and fro. So each thread trains its own copy
of the first rows (the commonest words, or the top of the tree), and keeps merging them with the shared ones.
"""

from typing import NamedTuple

from oocore_kernels.arrays import Array, table
from oocore_kernels.compiling import inline
from oocore_kernels.cpu.simd import LANES, add_to, keep_rolled, load, store, total, zeros
from oocore_kernels.pointers import Pointer, advance, distance, pointer


class Rows(NamedTuple):
    """A table as one thread sees it. Offsets count from a common base."""

    shared: int
    own: int
    last: int  # the copies as they were when last merged
    stride: int
    levels: int  # the first 2**levels - 1 rows have copies


def room_for_copies(shared: Array, threads: int) -> Array:
    """Room for two copies of the hot rows of a table. A thread that trains alone needs none.

    More threads get fewer: merging slows a row's learning as threads are added, and only the commonest can spare it.
    """
    levels = min(max(1023 // threads, 31), 255, len(shared) // 32).bit_length() if threads > 1 else 0
    return table(2 * (2**levels - 1), shared.shape[1])


@inline
def rows_of(base: Pointer, shared: Array, copies: Array) -> Rows:
    levels = 0
    while 2 * ((1 << levels) - 1) < len(copies):
        levels += 1
    own = distance(base, pointer(copies))
    return Rows(distance(base, pointer(shared)), own, own + copies.size // 2, shared.shape[1], levels)


@inline
def is_hot(rows: Rows, index: int) -> bool:
    return index < (1 << rows.levels) - 1


@inline
def locate(rows: Rows, index: int) -> int:
    return index * rows.stride + rows.shared + (rows.own - rows.shared) * is_hot(rows, index)


@inline
def due(rows: Rows, turn: int) -> int:
    """The row to merge at a turn. Row r comes up in proportion to 1/r, which by Zipf's law is how often it is used."""
    size = 1 << (turn % rows.levels)
    return size - 1 + (turn // rows.levels & size - 1)


@inline
def merge(base: Pointer, rows: Rows, index: int) -> None:
    """Add this thread's change to the shared row, and take up the other threads' changes.

    Threads that correct the same error would overshoot together, so the part of the change that the others have
    already made is left out.
    """
    start = advance(base, index * rows.stride)
    shared, own, last = advance(start, rows.shared), advance(start, rows.own), advance(start, rows.last)
    agreement, size = zeros(1), zeros(1)
    for lane in range(0, rows.stride, LANES):
        keep_rolled()
        theirs = load(shared, lane) - load(last, lane)
        agreement += theirs * (load(own, lane) - load(last, lane))
        size += theirs * theirs
    made = min(max(total(agreement) / (total(size) + 1e-30), 0.0), 1.0)
    for lane in range(0, rows.stride, LANES):
        keep_rolled()
        add_to(shared, lane, (load(own, lane) - load(last, lane)) - (load(shared, lane) - load(last, lane)) * made)
        merged = load(shared, lane)
        store(own, lane, merged)
        store(last, lane, merged)


@inline
def copy_all(base: Pointer, rows: Rows) -> None:
    for lane in range(0, ((1 << rows.levels) - 1) * rows.stride, LANES):
        values = load(base, rows.shared + lane)
        store(base, rows.own + lane, values)
        store(base, rows.last + lane, values)


@inline
def merge_all(base: Pointer, rows: Rows) -> None:
    for index in range((1 << rows.levels) - 1):
        merge(base, rows, index)
