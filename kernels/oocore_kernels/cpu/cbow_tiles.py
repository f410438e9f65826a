"""CBOW's tile step on a CPU. Each input has one positive target, so all the positives share one line of a matrix."""

from oocore_kernels.arrays import LINE
from oocore_kernels.compiling import inline
from oocore_kernels.cpu.kept import Job
from oocore_kernels.cpu.products import Band, Sums, add_to_targets, add_to_tokens, score
from oocore_kernels.cpu.simd import (
    Vector,
    absolute,
    add_to,
    keep_rolled,
    line_at,
    load,
    maximum,
    minimum,
    opaque,
    store,
    where_equal,
    zeros,
)
from oocore_kernels.cpu.tile_step import (
    LINE_VECTORS,
    Tile,
    dot_each,
    limit_rates,
    load_line,
    locate_all,
    move_targets,
    store_line,
    sum_loads,
    turn_scores_into_gradients,
)
from oocore_kernels.cpu.workspace import Tables, Workspace, prefetch_wanted_row
from oocore_kernels.pointers import Pointer, advance
from oocore_kernels.tiles import TILE, cbow_load_factor

_GOING, _COMING, _PRESENT = range(3)
"""The uses of `Tile.lines`."""


@inline
def scale_contexts(tile: Tile, mean: bool, counts: Vector) -> Vector:
    """Returns 1 for each token that has contexts.

    As in gensim, CBOW divides by the number of contexts once: going in for the mean, coming back for the sum.
    """
    ones, shares = zeros(LINE_VECTORS) + 1.0, 1.0 / maximum(counts, 1.0)
    store_line(tile.lines, _GOING, shares if mean else ones)
    store_line(tile.lines, _COMING, ones if mean else shares)
    store_line(tile.lines, _PRESENT, minimum(counts, 1.0))
    return minimum(counts, 1.0)


@inline
def _weigh(tile: Tile, words: Pointer, negatives: int, share: float, with_positives: bool) -> None:
    """The negatives are the first targets, and the tile's own words follow them."""
    present = load_line(tile.lines, _PRESENT)
    for j in range(negatives):
        keep_rolled()
        store_line(tile.weights, j, present * (share - where_equal(words, tile.target_words[j], share)))
        store_line(tile.highs, j, zeros(LINE_VECTORS))
    store_line(tile.weights, negatives, present * with_positives)
    store_line(tile.highs, negatives, present * with_positives)
    for i in range(TILE):
        tile.target_words[negatives + i] = words[i]


@inline
def _add_rows(space: Workspace, into: Pointer, factors: Pointer, rows: Pointer, replacing: bool) -> None:
    """Add a multiple of one row to another, for each of the tile's tokens."""
    for i in range(opaque(TILE)):
        keep_rolled()
        source, target, factor = advance(space.base, rows[i]), advance(space.base, into[i]), factors[i]
        for lane in range(0, space.dim, LINE):
            keep_rolled()
            if replacing:
                store(line_at(target), lane, load(line_at(source), lane) * factor)
            else:
                add_to(line_at(target), lane, load(line_at(source), lane) * factor)
        if not replacing:
            prefetch_wanted_row(space)


@inline
def train_contexts(
    space: Workspace, tile: Tile, tables: Tables, job: Job, span: Band, first: int, step: tuple[int, int, float, float]
) -> float:
    """One step, whose negatives are listed. `step` has its number, its negatives, their share and the rate.

    Returns the loss.
    """
    number, negatives, share, rate = step
    sources, band = advance(job.kept.sources, first - span.width // 2), Band(0, negatives, 0, 0)
    hidden, changes, positives = tile.copies, advance(tile.copies, TILE), advance(tile.targets.rows, negatives)
    coming, own_line = advance(tile.lines, _COMING * TILE), advance(tile.gradients, negatives * TILE)
    _weigh(tile, advance(job.kept.words, first), negatives, share, number == 0)
    locate_all(tables.inputs, sources, span.size, tile.sources.rows)
    locate_all(tables.outputs, tile.target_words, negatives + TILE, tile.targets.rows)
    for lane in range(hidden[0], changes[0], LINE):
        store(line_at(space.base), lane, zeros(LINE_VECTORS))
    add_to_tokens(space, Sums(hidden, advance(tile.lines, _GOING * TILE)), tile.contexts, span, tile.sources.rows)

    score(space, hidden, tile.targets.rows, band, tile.gradients)
    dot_each(space, tile, hidden, positives, own_line)
    loss, gradients = turn_scores_into_gradients(tile, negatives + 1), load_line(own_line, 0)
    sum_loads(tile, tile.gradients, negatives, zeros(LINE_VECTORS) + 1.0, tile.targets.loads)
    store_line(advance(tile.targets.loads, negatives), 0, absolute(gradients))
    factor = cbow_load_factor(rate, job.settings.mean, span.width // 2)
    limit_rates(tile.targets, tile.target_words, negatives + TILE, rate, factor)
    sum_loads(tile, tile.contexts, span.size, load_line(tile.token_loads, 0) * load_line(coming, 0), tile.sources.loads)
    limit_rates(tile.sources, sources, span.size, rate, factor)

    store_line(own_line, 0, gradients * load_line(coming, 0))
    _add_rows(space, changes, own_line, positives, True)
    add_to_tokens(space, Sums(changes, coming), tile.gradients, band, tile.targets.rows)
    store_line(own_line, 0, gradients * load_line(advance(tile.targets.rates, negatives), 0))
    _add_rows(space, positives, own_line, hidden, False)
    move_targets(space, tile, band)
    add_to_targets(space, Sums(tile.sources.rows, tile.sources.rates), tile.contexts, span, changes)
    return loss
