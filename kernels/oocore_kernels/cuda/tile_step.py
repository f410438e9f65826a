"""The arithmetic of word2vec's tile step on a GPU, once its targets and weights are chosen.

A block is one warp, and takes one tile at a time. Lane i and lane i + 16 both stand for token i of the tile.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from numpy import float32, int32, uint32

from oocore_kernels.cuda.arguments import Job, Table
from oocore_kernels.cuda.pointers import Floats, Int, Ints, advance, load_four, store_four
from oocore_kernels.cuda.products import products_for
from oocore_kernels.cuda.runtime import cuda, device_function
from oocore_kernels.cuda.warp import WARP, own_columns, warp_sum, with_other_half
from oocore_kernels.tiles import QUAD, TILE, cbow_load_factor, skipgram_load_factor, whole_quads
from oocore_kernels.word2vec import Settings


class Side(NamedTuple):
    """The rows of one table that a step moves."""

    words: Ints
    loads: Floats
    rates: Floats  # A row with no gradients has a rate of zero, and is left alone.


class Tile(NamedTuple):
    """A block's shared memory."""

    rows: Floats
    sources: Side  # The input rows: the tile's tokens, or CBOW's span.
    targets: Side
    gradients: Floats
    weights: Floats  # A matrix of the weights of the targets that meet every token,
    highs: Floats  # and in a tree, the part of each that wants a high score.
    bounds: Ints  # CBOW: each token's first and last context in the span, and then each context's tokens as bits.
    token_loads: Floats


class Token(NamedTuple):
    """What a lane knows of its token."""

    number: Any
    before: Any
    after: Any
    pairs: Any  # the sum of the weights of its positives


@device_function
def pair_weight(token: Token, gap: Int, slope: Any) -> Any:
    """The weight of skip-gram's context that lies `gap` tokens after a token."""
    inside = gap != 0 and int32(-gap) <= token.before and gap <= token.after
    return (float32(1) + slope) - abs(float32(gap)) * slope if inside else float32(0)


@device_function
def _plus(start: Any, four: Any, factor: Any) -> Any:
    return (
        start[0] + four[0] * factor,
        start[1] + four[1] * factor,
        start[2] + four[2] * factor,
        start[3] + four[3] * factor,
    )


@device_function
def _gradient(score: Any, weight: Any, high: Any) -> tuple[Any, Any]:
    """Returns the gradient and the loss."""
    tail = float32(math.exp(-abs(score)))
    total = float32(1) + tail
    gradient = high - weight * (float32(1) if score > float32(0) else tail) / total
    return gradient, weight * (max(score, float32(0)) + float32(math.log(total))) - high * score


@device_function
def _set_rate(side: Side, j: Int, load: Any, rate: Any, table: Table) -> None:
    limited = rate[0] * table.damping[side.words[j]] / max(load * rate[1], float32(1))
    side.rates[j] = float32(0) if side.loads[j] == float32(0) else limited


@device_function
def _limit_rates(side: Side, count: Int, rate: Any, table: Table) -> None:
    """Give each of some quads of rows its rate, from the loads of all the places that have its word.

    `rate` is the full rate and the load factor. A lane takes two rows at once, which is all it has at the defaults.
    """
    for j in range(cuda.laneid, count, int32(2 * WARP)):
        other = min(int32(j + WARP), int32(count - 1))
        words, first_load, second_load, first = (side.words[j], side.words[other]), float32(0), float32(0), int32(0)
        while first < count:
            four, loads = load_four(advance(side.words, first)), load_four(advance(side.loads, first))
            for k in range(QUAD):
                first_load += loads[k] if four[k] == words[0] else float32(0)
                second_load += loads[k] if four[k] == words[1] else float32(0)
            first = int32(first + QUAD)
        _set_rate(side, j, first_load, rate, table)
        if int32(j + WARP) < count:
            _set_rate(side, other, second_load, rate, table)


def tile_step_for(settings: Settings, most_targets: int) -> Callable[..., Any]:
    chunks, columns, _, row_at, width_of, load_rows, score, exchange, add_to_quad = products_for(settings.dim)
    cbow, mean, hierarchical, slope = settings.cbow, settings.mean, settings.hierarchical, float32(1 / settings.window)

    @device_function
    def sum_of(sums: Floats, start: Int, stop: Int, count: Int) -> Any:
        """The sum of a range of some rows, from their running sums."""
        low = load_four(row_at(sums, int32(QUAD - 1 + min(max(start, int32(0)), count))))
        high = load_four(row_at(sums, int32(QUAD - 1 + min(max(stop, int32(0)), count))))
        return high[0] - low[0], high[1] - low[1], high[2] - low[2], high[3] - low[3]

    @device_function
    def gather(tile: Tile, table: Floats, span: Int, chunk: Int) -> None:
        """CBOW's inputs. The span's rows pass through the targets' place. Each lane keeps to its own four columns."""
        column, reach, zero = int32(4 * cuda.laneid), int32((span - TILE) >> 1), float32(0)
        inputs, sums = advance(tile.rows, column), advance(row_at(tile.rows, TILE), column)
        for first in range(int32(0), span if column < width_of(chunk) else int32(0), int32(most_targets)):
            count = min(int32(most_targets), whole_quads(span - first))
            load_rows(table, advance(tile.sources.words, first), count, chunk, row_at(tile.rows, TILE + QUAD))
            running = zero, zero, zero, zero
            store_four(row_at(sums, QUAD - 1), running)
            for quad in range(int32(QUAD), int32(QUAD + count), int32(QUAD)):
                for r in range(QUAD):
                    running = _plus(running, load_four(row_at(row_at(sums, quad), r)), float32(1))
                    store_four(row_at(row_at(sums, quad), r), running)
            for i in range(int32(0), int32(TILE)):
                low, high, own = (
                    int32(tile.bounds[i] - first),
                    int32(tile.bounds[TILE + i] - first),
                    int32(i + reach - first),
                )
                share = float32(1) / max(float32(int32(high - low)), float32(1)) if mean else float32(1)
                total = _plus(
                    sum_of(sums, low, int32(high + 1), count), sum_of(sums, own, int32(own + 1), count), float32(-1)
                )
                earlier = load_four(row_at(inputs, i)) if first else (zero, zero, zero, zero)
                store_four(row_at(inputs, i), _plus(earlier, total, share))

    @device_function
    def load(tile: Tile, job: Job, band: Any, span: Int, chunk: Int) -> None:
        cuda.syncwarp()
        if cbow:
            gather(tile, job.inputs.values, span, chunk)
        else:
            load_rows(job.inputs.values, tile.sources.words, int32(TILE), chunk, tile.rows)
        load_rows(job.outputs.values, tile.targets.words, band[1], chunk, row_at(tile.rows, TILE))
        cuda.syncwarp()

    @device_function
    def half_a_square(tile: Tile, token: Token, chunk: Int) -> Any:
        """This lane's part of the squared length of its token's input."""
        row, column, square = row_at(tile.rows, token.number), int32(cuda.laneid >> 4 << 2), float32(0)
        while column < width_of(chunk):
            four, column = load_four(advance(row, column)), int32(column + 8)
            for k in range(4):
                square = cuda.fma(four[k], four[k], square)
        return square

    @device_function
    def turn_scores_into_gradients(tile: Tile, token: Token, band: Any) -> tuple[Any, Any]:
        """Returns this lane's part of the loss, and its token's load."""
        (banded, size, shift, reach), half = band, int32(cuda.laneid >> 4)
        loss, load, cells = float32(0), float32(0), advance(tile.gradients, token.number)
        own = int32(token.number + (reach >> 1) - shift)  # the token's own place among the targets
        # Of a token's two lanes, one takes the contexts before it and the other those after it.
        low, high = (int32(own + 1), int32(own + token.after)) if half else (int32(own - token.before), int32(own - 1))
        if cbow:
            low, high = (own, own) if half and token.pairs else (own, int32(own - 1))
        j, last = max(low, int32(0)), min(high, int32(banded - 1))
        while j <= last:
            weight = float32(1) if cbow else (float32(1) + slope) - abs(float32(int32(j - own))) * slope
            gradient, part = _gradient(cells[int32(j * TILE)], weight, weight)
            cells[int32(j * TILE)], loss, load, j = gradient, loss + part, load + abs(gradient), int32(j + 1)
        j, last = (max(int32(high + 1), int32(0)), banded) if half else (int32(0), min(low, banded))
        while j < last:
            cells[int32(j * TILE)], j = float32(0), int32(j + 1)
        if not (cbow or half) and uint32(own) < uint32(banded):
            cells[int32(own * TILE)] = float32(0)
        cuda.syncwarp()
        cells = advance(cells, int32(banded * TILE))
        for at in range(int32(half * TILE), int32((size - banded) * TILE), int32(2 * TILE)):
            wanted = advance(tile.highs, token.number)[at] if hierarchical else float32(0)
            gradient, part = _gradient(cells[at], advance(tile.weights, token.number)[at], wanted)
            cells[at], loss, load = gradient, loss + part, load + abs(gradient)
        return loss, with_other_half(load)

    @device_function
    def sum_target_loads(tile: Tile, size: Int) -> None:
        for j in own_columns(size):
            load = float32(0)
            for quad in range(0, TILE, QUAD):
                four = load_four(advance(tile.gradients, int32(j * TILE + quad)))
                for i in range(QUAD):
                    load += abs(four[i])
            tile.targets.loads[j] = load

    @device_function
    def sum_context_loads(tile: Tile, span: Int) -> None:
        """Also notes each context's tokens."""
        for j in own_columns(whole_quads(span)):
            load, tokens, own = float32(0), int32(0), int32(j - ((span - TILE) >> 1))
            for quad in range(0, TILE, QUAD):
                lows, highs = load_four(advance(tile.bounds, quad)), load_four(advance(tile.bounds, TILE + quad))
                loads = load_four(advance(tile.token_loads, quad))
                for i in range(QUAD):
                    if lows[i] <= j and j <= highs[i] and own != int32(quad + i):
                        load, tokens = load + loads[i], int32(tokens | 1 << (quad + i))
            tile.sources.loads[j], tile.bounds[2 * TILE + j] = load, tokens

    @device_function
    def scatter(tile: Tile, table: Floats, span: Int, chunk: Int, changes: Any) -> None:
        """Add the changes of CBOW's inputs to their contexts."""
        sums = cuda.local.array((QUAD, columns), float32)
        for i in range(0 if mean else TILE):
            share = float32(1) / max(float32(tile.bounds[TILE + i] - tile.bounds[i]), float32(1))
            for c in range(columns):
                changes[i, c] *= share
        for j in range(int32(0), span, int32(QUAD)):
            tokens = load_four(advance(tile.bounds, int32(2 * TILE + j)))
            for r in range(QUAD):
                for c in range(columns):
                    sums[r, c] = float32(0)
                for quad in range(0, TILE, QUAD):
                    if int32(tokens[r] & 15 << quad):
                        for i in range(quad, quad + QUAD):
                            share = float32(1) if int32(tokens[r] & 1 << i) else float32(0)
                            for c in range(columns):
                                sums[r, c] = cuda.fma(share, changes[i, c], sums[r, c])
            add_to_quad(table, advance(tile.sources.words, j), advance(tile.sources.rates, j), chunk, sums, 0)
            cuda.syncwarp()

    @device_function
    def step(tile: Tile, job: Job, token: Token, band: Any, span: Int, rate: Any) -> Any:
        """Returns this lane's part of the loss."""
        changes = cuda.local.array((TILE, columns), float32)
        square = float32(0)
        for chunk in range(int32(0), int32(chunks)):
            load(tile, job, band, span, chunk)
            score(tile.rows, band, chunk, tile.gradients)
            square += float32(0) if cbow else half_a_square(tile, token, chunk)
        cuda.syncwarp()
        loss, token_load = turn_scores_into_gradients(tile, token, band)
        limits = rate, cbow_load_factor(rate, mean, int32((span - TILE) >> 1))
        if not cbow:
            square = warp_sum(square * token_load) / max(warp_sum(token_load) * float32(0.5), float32(1e-30))
            limits = rate, skipgram_load_factor(rate, square)
        if cbow and not mean:
            token_load /= max(float32(token.before + token.after), float32(1))
        if cuda.laneid < TILE:
            (tile.token_loads if cbow else tile.sources.loads)[token.number] = token_load
        cuda.syncwarp()
        sum_target_loads(tile, band[1])
        if cbow:
            sum_context_loads(tile, span)
        cuda.syncwarp()
        _limit_rates(tile.targets, band[1], limits, job.outputs)
        _limit_rates(tile.sources, whole_quads(span) if cbow else int32(TILE), limits, job.inputs)
        cuda.syncwarp()
        targets = job.outputs.values, tile.targets.words, tile.targets.rates
        for chunk in range(int32(chunks - 1), int32(-1), int32(-1)):
            if chunk < chunks - 1:  # The last chunk is still there.
                load(tile, job, band, span, chunk)
            exchange(tile.rows, band, chunk, tile.gradients, targets, changes)
            if cbow:
                scatter(tile, job.inputs.values, span, chunk, changes)
            for i in range(0, 0 if cbow else TILE, QUAD):
                words, rates = advance(tile.sources.words, i), advance(tile.sources.rates, i)
                add_to_quad(job.inputs.values, words, rates, chunk, changes, i)
        cuda.syncwarp()
        return loss

    return step
