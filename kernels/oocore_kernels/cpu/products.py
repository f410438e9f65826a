"""The three matrix products of a tile step, in blocks that stay in registers.

A matrix has a line for each target, with a lane for each of the tile's tokens. Rows are named by their offsets.
"""

from typing import NamedTuple

from oocore_kernels.compiling import inline, subroutine
from oocore_kernels.cpu.simd import (
    LANES,
    add_to,
    cross,
    keep_rolled,
    load,
    opaque,
    rows_at,
    store_fours,
    totals,
    vectors_at,
    zeros,
)
from oocore_kernels.cpu.workspace import Workspace, prefetch_some
from oocore_kernels.pointers import Pointer, advance
from oocore_kernels.tiles import QUAD, TILE

_SCORED_AT_ONCE = LANES // QUAD
"""The scores of this many targets against a quad of tokens fill a vector."""
_WIDEST = 4 if LANES == 16 else 3
"""The sums of a quad of rows, this many vectors wide, leave just enough of the registers for their factors."""


class Band(NamedTuple):
    """The part of a matrix that is not zero. Token i meets the targets j with 0 <= j + shift - i <= width."""

    banded: int  # That holds for this many targets,
    size: int  # and those from there to here meet every token. Both are whole quads.
    shift: int
    width: int


class Sums(NamedTuple):
    """Rows to add to."""

    rows: Pointer
    scales: Pointer  # a factor for what each one gets


@inline
def targets_of(band: Band, token: int, tokens: int) -> tuple[int, int]:
    """The banded targets that some consecutive tokens meet."""
    return max(token - band.shift, 0), min(token + tokens + band.width - band.shift, band.banded)


@inline
def _score_blocks(space: Workspace, quad: Pointer, targets: Pointer, scores: Pointer, span: tuple[int, int]) -> None:
    inputs = rows_at(space.base, 1, quad, QUAD)
    for j in range(span[0], span[1], _SCORED_AT_ONCE):
        keep_rolled()
        outputs, sums = rows_at(space.base, 1, advance(targets, j), _SCORED_AT_ONCE), zeros(LANES)
        for lane in range(0, space.dim, LANES):
            keep_rolled()
            sums += cross(load(outputs, lane), load(inputs, lane))
        store_fours(advance(scores, j * TILE), TILE, totals(sums))
        if j & _SCORED_AT_ONCE:
            prefetch_some(space)


@subroutine
def score(space: Workspace, tokens: Pointer, targets: Pointer, band: Band, scores: Pointer) -> None:
    """Fill the band of a matrix with the rows' dot products."""
    for i in range(0, opaque(TILE), QUAD):
        keep_rolled()
        _score_blocks(space, advance(tokens, i), targets, advance(scores, i), targets_of(band, i, QUAD))
        _score_blocks(space, advance(tokens, i), targets, advance(scores, i), (band.banded, band.size))


class _Terms(NamedTuple):
    """Row r of a quad gets `factors[r * across + k * along]` times row k, for each k of two ranges."""

    rows: Pointer
    factors: Pointer
    across: int
    along: int
    ranges: tuple[tuple[int, int], tuple[int, int]]


@inline
def _add_block(space: Workspace, into: Sums, terms: _Terms, lane: int, size: int) -> None:
    column, across = vectors_at(advance(space.base, lane), size), terms.across
    first, second, third, fourth = zeros(size), zeros(size), zeros(size), zeros(size)
    for start, stop in terms.ranges:
        for k in range(start, stop):
            keep_rolled()
            row, factors = load(column, terms.rows[k]), advance(terms.factors, k * terms.along)
            first += row * factors[0]
            second += row * factors[across]
            third += row * factors[2 * across]
            fourth += row * factors[3 * across]
    add_to(column, into.rows[0], first * into.scales[0])
    add_to(column, into.rows[1], second * into.scales[1])
    add_to(column, into.rows[2], third * into.scales[2])
    add_to(column, into.rows[3], fourth * into.scales[3])


@inline
def _add_to_quad(space: Workspace, sums: Sums, first: int, terms: _Terms) -> None:
    into, lane = Sums(advance(sums.rows, first), advance(sums.scales, first)), 0
    while lane < space.dim:
        left = (space.dim - lane + LANES - 1) // LANES
        size = min(left, _WIDEST - (left == _WIDEST + 1))  # A block of one vector would wait for its loads.
        if size == _WIDEST:
            _add_block(space, into, terms, lane, _WIDEST)
        elif size == 3:
            _add_block(space, into, terms, lane, 3)
        elif size == 2:
            _add_block(space, into, terms, lane, 2)
        else:
            _add_block(space, into, terms, lane, 1)
        lane += size * LANES
        prefetch_some(space)


@subroutine
def add_to_tokens(space: Workspace, tokens: Sums, matrix: Pointer, band: Band, targets: Pointer) -> None:
    """Add the targets' rows to the tokens', weighted by a matrix."""
    for i in range(0, opaque(TILE), QUAD):
        keep_rolled()
        ranges = targets_of(band, i, QUAD), (band.banded, band.size)
        _add_to_quad(space, tokens, i, _Terms(targets, advance(matrix, i), 1, TILE, ranges))


@subroutine
def add_to_targets(space: Workspace, targets: Sums, matrix: Pointer, band: Band, tokens: Pointer) -> None:
    """Add the tokens' rows to the targets', weighted by a matrix."""
    for j in range(0, band.size, QUAD):
        start, stop = 0, TILE
        if j < band.banded:
            start, stop = max(j + band.shift - band.width, 0), min(j + band.shift + QUAD, TILE)
        _add_to_quad(space, targets, j, _Terms(tokens, advance(matrix, j * TILE), TILE, 1, ((start, stop), (0, 0))))
