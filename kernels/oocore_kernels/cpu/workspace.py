"""What word2vec's steps share on a CPU: where the rows are, and which rows to fetch for the next step."""

from typing import NamedTuple

from oocore_kernels.arrays import LINE
from oocore_kernels.compiling import inline
from oocore_kernels.cpu.hot_rows import Rows, due, merge
from oocore_kernels.cpu.simd import LANES
from oocore_kernels.pointers import Pointer, advance, prefetch

CACHED_ROWS = 128
"""The commonest words and the top of the tree are not worth prefetching."""
_FLOATS_IN_A_REQUEST = LINE * LANES // 2
"""Wider vectors do the arithmetic in fewer blocks, so each block must ask for more."""


class Workspace(NamedTuple):
    base: Pointer  # Rows are named by their offset from here, whichever array they lie in.
    dim: int
    lane_numbers: Pointer  # 0, 1, 2, ...
    wanted: Pointer  # a count, and then that many rows to prefetch
    requested: Pointer  # how many floats of the last of those have been asked for


class Tables(NamedTuple):
    inputs: Rows
    outputs: Rows


@inline
def want(space: Workspace, row: int, needed: bool) -> None:
    """The first line is asked for at once. A CPU stalls while it looks up a page, but can look up several together."""
    prefetch(space.base, row)
    space.wanted[space.wanted[0] + 1] = row
    space.wanted[0] += needed


@inline
def prefetch_some(space: Workspace) -> None:
    """Called throughout the arithmetic. All at once, the requests would fill the CPU's queue and stall it."""
    left = space.wanted[0]
    if left:
        row, start = advance(space.base, space.wanted[left]), space.requested[0]
        for offset in range(0, _FLOATS_IN_A_REQUEST, LINE):
            prefetch(row, min(start + offset, space.dim - 1))
        is_done = start + _FLOATS_IN_A_REQUEST >= space.dim
        space.wanted[0], space.requested[0] = left - is_done, 0 if is_done else start + _FLOATS_IN_A_REQUEST


@inline
def prefetch_the_rest(space: Workspace) -> None:
    while space.wanted[0]:
        prefetch_some(space)


@inline
def want_hot_row(space: Workspace, rows: Rows, turn: int) -> None:
    """Ask for the shared copy of the row that is merged at a turn."""
    if rows.levels:
        want(space, rows.shared + due(rows, turn) * rows.stride, True)


@inline
def merge_hot_row(space: Workspace, rows: Rows, turn: int) -> None:
    if rows.levels:
        merge(space.base, rows, due(rows, turn))
