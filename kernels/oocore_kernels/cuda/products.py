"""The three matrix products of a tile step on a GPU, for one warp, on rows that lie in shared memory.

Shared memory holds one chunk of the dimensions at a time: the tile's inputs, and then the step's targets. A matrix has
TILE floats for each target. A band is (banded, size, shift, width), as on the CPU.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from numpy import float32, int32, uint32

from oocore_kernels.arrays import padded
from oocore_kernels.cuda import card
from oocore_kernels.cuda.pointers import (
    Floats,
    Int,
    Ints,
    add_atomically,
    add_four_atomically,
    advance,
    load_four,
    row_in,
    store_four,
)
from oocore_kernels.cuda.runtime import cuda, device_function
from oocore_kernels.cuda.warp import WARP
from oocore_kernels.tiles import QUAD, TILE

_WIDEST_CHUNK = 4 * WARP


class Products(NamedTuple):
    """Device functions for one number of dimensions, and the sizes that go with them."""

    chunks: int
    columns: int  # that each lane has in a chunk
    floats_for: Callable[[int], int]
    row_at: Callable[..., Any]
    width_of: Callable[..., Any]
    load_rows: Callable[..., None]
    score: Callable[..., None]
    exchange: Callable[..., None]
    add_to_quad: Callable[..., None]


@cache
def products_for(dim: int) -> Products:
    """A lane has four neighbouring columns if the card can add to four at once, and otherwise one in every 32."""
    wide_atomics = card.cards()[0].capability >= (9, 0)
    chunks, row_bytes = -(-dim // _WIDEST_CHUNK), 4 * padded(dim)
    width = 4 * -(-dim // 4) if chunks == 1 else WARP * -(-dim // (WARP * chunks))
    columns = 4 if wide_atomics else -(-width // WARP)
    # Four floats after each quad of rows put eight quads in different banks.
    quad_floats = QUAD * width + 4

    def floats_for(rows: int) -> int:
        """Lanes past the end of a row may read on, but they never use what they find."""
        return rows // QUAD * quad_floats + _WIDEST_CHUNK

    @device_function
    def row_at(rows: Floats, row: Int) -> Any:
        return advance(rows, int32(row * width + (row & -QUAD)))

    @device_function
    def width_of(chunk: Int) -> Any:
        return int32(dim) if chunks == 1 else min(int32(width), int32(dim - chunk * width))

    def loader_of(rows: int) -> Callable[..., None]:
        @device_function
        def load(source: Floats, words: Ints, target: Floats) -> None:
            """All the rows are asked for before the first is stored, to wait only once for them."""
            held = cuda.local.array((rows, 4), float32)
            for r in range(rows):
                values = load_four(row_in(source, load_four(advance(words, r & -QUAD))[r & 3], row_bytes))
                for k in range(4):
                    held[r, k] = values[k]
            for r in range(rows):
                store_four(row_at(target, r), (held[r, 0], held[r, 1], held[r, 2], held[r, 3]))

        return load

    load_many, load_quad = loader_of(TILE), loader_of(QUAD)

    @device_function
    def load_rows(table: Floats, words: Ints, count: Int, chunk: Int, into: Floats) -> None:
        """Copy whole quads of rows, with four columns for each lane."""
        column, first = int32(4 * cuda.laneid), int32(0)
        if column < width_of(chunk):
            source, target = advance(table, int32(chunk * width + column)), advance(into, column)
            while int32(first + TILE) <= count:
                load_many(source, advance(words, first), row_at(target, first))
                first = int32(first + TILE)
            while first < count:
                load_quad(source, advance(words, first), row_at(target, first))
                first = int32(first + QUAD)

    @device_function
    def score(rows: Floats, band: Any, chunk: Int, scores: Floats) -> None:
        """Add a chunk's part of the dot products to the band of a matrix. Each lane takes blocks of 4 by 4."""
        banded, size, shift, reach = band
        sums = cuda.local.array((QUAD, QUAD), float32)
        token = int32(QUAD * (cuda.laneid & 3))
        low = max(int32(token - shift), int32(0))
        near = max(int32((min(int32(token + QUAD + reach - shift), banded) - low + QUAD - 1) & -QUAD), int32(0))
        for slot in range(int32(cuda.laneid & -QUAD), int32(near + size - banded), int32(WARP)):
            j = int32(low + slot if slot < near else banded + slot - near)
            inputs, outputs = row_at(rows, token), row_at(rows, int32(TILE + j))
            block = advance(scores, int32(j * TILE + token))
            for r in range(QUAD):
                start = (
                    load_four(advance(block, r * TILE)) if chunk else (float32(0), float32(0), float32(0), float32(0))
                )
                for i in range(QUAD):
                    sums[r, i] = start[i]
            column = int32(0)
            while column < width_of(chunk):
                x, y, column = advance(inputs, column), advance(outputs, column), int32(column + 4)
                xs = load_four(x), load_four(row_at(x, 1)), load_four(row_at(x, 2)), load_four(row_at(x, 3))
                for r in range(QUAD):
                    ys = load_four(row_at(y, r))
                    for i in range(QUAD):
                        for k in range(4):
                            sums[r, i] = cuda.fma(xs[i][k], ys[k], sums[r, i])
            for r in range(QUAD):
                store_four(advance(block, r * TILE), (sums[r, 0], sums[r, 1], sums[r, 2], sums[r, 3]))

    @device_function
    def own_part(row: Floats) -> Any:
        return advance(row, int32(cuda.laneid * 4) if wide_atomics else cuda.laneid)

    @device_function
    def read_row(part: Floats, into: Any, r: int) -> None:
        """Read this lane's columns of a row in shared memory."""
        for c in range(columns):
            into[r, c] = load_four(part)[c] if wide_atomics else part[c * WARP]

    @device_function
    def add_to_quad(table: Floats, words: Ints, rates: Floats, chunk: Int, values: Any, first: int) -> None:
        """Add this lane's columns of a chunk to four rows of a table, from `values[first]` on."""
        part, four, factors = own_part(advance(table, int32(chunk * width))), load_four(words), load_four(rates)
        if wide_atomics and int32(4 * cuda.laneid) >= width_of(chunk):
            return
        for r in range(QUAD):
            row, x, factor = row_in(part, four[r], row_bytes), first + r, factors[r]
            if factor == float32(0):
                continue
            if wide_atomics:
                a, b, c, d = values[x, 0], values[x, 1], values[x, 2], values[x, 3]
                add_four_atomically(row, (a * factor, b * factor, c * factor, d * factor))
            for k in range(0 if wide_atomics else columns):
                if (chunks == 1 and (k + 1) * WARP <= dim) or int32(k * WARP + cuda.laneid) < width_of(chunk):
                    add_atomically(row, k * WARP, values[x, k] * factor)

    @device_function
    def exchange_block(quad: int, met: Any, gradients: Floats, tokens: Any, targets: Any) -> None:
        """Sum the changes that a quad of tokens and a quad of targets make to each other, if they meet."""
        (inputs, changes), (outputs, sums) = tokens, targets
        if met[0] < int32(quad + QUAD) and met[1] >= int32(quad):
            for r in range(QUAD):
                four = load_four(advance(gradients, r * TILE + quad))
                for i in range(QUAD):
                    for c in range(columns):
                        sums[r, c] = cuda.fma(four[i], inputs[quad + i, c], sums[r, c])
                        changes[quad + i, c] = cuda.fma(four[i], outputs[r, c], changes[quad + i, c])

    @device_function
    def exchange(rows: Floats, band: Any, chunk: Int, gradients: Floats, targets: Any, changes: Any) -> None:
        """Move the targets, and leave the inputs' changes in registers. `targets` is (the table, words, rates)."""
        (banded, size, shift, reach), (table, words, rates), part = band, targets, own_part(rows)
        inputs = cuda.local.array((TILE, columns), float32)
        outputs, sums = cuda.local.array((QUAD, columns), float32), cuda.local.array((QUAD, columns), float32)
        for i in range(TILE):
            read_row(row_at(part, i), inputs, i)
            for c in range(columns):
                changes[i, c] = float32(0)
        part, j = row_at(part, TILE), int32(0)
        while j < size:
            met = (
                (int32(j + shift - reach), int32(j + shift)) if uint32(j) < uint32(banded) else (int32(0), int32(TILE))
            )
            for r in range(QUAD):
                read_row(row_at(part, r), outputs, r)
                for c in range(columns):
                    sums[r, c] = float32(0)
            # NVVM does not unroll a loop over so much code, and the arrays would then leave the registers.
            exchange_block(0, met, gradients, (inputs, changes), (outputs, sums))
            exchange_block(4, met, gradients, (inputs, changes), (outputs, sums))
            exchange_block(8, met, gradients, (inputs, changes), (outputs, sums))
            exchange_block(12, met, gradients, (inputs, changes), (outputs, sums))
            add_to_quad(table, advance(words, j), advance(rates, j), chunk, sums, 0)
            part, gradients, j = row_at(part, QUAD), advance(gradients, QUAD * TILE), int32(j + QUAD)

    return Products(chunks, columns, floats_for, row_at, width_of, load_rows, score, exchange, add_to_quad)
