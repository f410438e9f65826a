"""What word2vec's steps share on a CPU: where the rows are, and which rows to fetch for the next step."""

from typing import NamedTuple

from oocore_kernels.arrays import LINE
from oocore_kernels.compiling import inline
from oocore_kernels.cpu.hot_rows import Rows, due, merge
from oocore_kernels.cpu.simd import keep_rolled
from oocore_kernels.pointers import Pointer, advance, prefetch


class Workspace(NamedTuple):
    base: Pointer  # Rows are named by their offset from here, whichever array they lie in.
    dim: int
    lane_numbers: Pointer  # 0, 1, 2, ...
    wanted: Pointer  # a count, and then that many rows to prefetch


class Tables(NamedTuple):
    inputs: Rows
    outputs: Rows


@inline
def want(space: Workspace, row: int, needed: bool) -> None:
    space.wanted[space.wanted[0] + 1] = row
    space.wanted[0] += needed


@inline
def take_wanted_row(space: Workspace, otherwise: int) -> Pointer:
    """A row for a loop over the dimensions to prefetch as it goes."""
    left = space.wanted[0]
    space.wanted[0] = max(left - 1, 0)
    return advance(space.base, space.wanted[left] if left else otherwise)


@inline
def prefetch_wanted_row(space: Workspace) -> None:
    """Called throughout the arithmetic. All at once, the requests would fill the CPU's queue and stall it."""
    if space.wanted[0]:
        row = take_wanted_row(space, 0)
        for offset in range(0, space.dim, LINE):
            keep_rolled()
            prefetch(row, offset)


@inline
def prefetch_wanted_rows(space: Workspace) -> None:
    while space.wanted[0]:
        prefetch_wanted_row(space)


@inline
def want_hot_row(space: Workspace, rows: Rows, turn: int) -> None:
    """Ask for the shared copy of the row that is merged at a turn."""
    if rows.levels:
        want(space, rows.shared + due(rows, turn) * rows.stride, True)


@inline
def merge_hot_row(space: Workspace, rows: Rows, turn: int) -> None:
    if rows.levels:
        merge(space.base, rows, due(rows, turn))
