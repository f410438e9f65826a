"""word2vec's tiles on a GPU: their shared memory, and the targets and the weights of each step."""

from collections.abc import Callable
from typing import Any

from numpy import float32, int32, uint32

from oocore_kernels.cuda.arguments import Job
from oocore_kernels.cuda.kept import COUNT, Kept
from oocore_kernels.cuda.pointers import Int, advance, load_four, pointer
from oocore_kernels.cuda.products import products_for
from oocore_kernels.cuda.runtime import cuda, device_function
from oocore_kernels.cuda.tile_step import Side, Tile, Token, pair_weight, tile_step_for
from oocore_kernels.cuda.warp import WARP, lanes_above, own_columns, warp_max
from oocore_kernels.draws import draw_shared_negative
from oocore_kernels.tiles import QUAD, STEP_NEGATIVES, TILE, TOP_NODES, fewest_negatives, tile_steps, whole_quads
from oocore_kernels.word2vec import Settings

_NODES_PER_LANE = TOP_NODES // 2


def _most_targets(settings: Settings) -> int:
    if settings.hierarchical:
        return TOP_NODES
    divisions = (tile_steps(settings.negative, settings.cbow, reach) for reach in range(settings.window + 1))
    return max(int(negatives + (TILE if settings.cbow else positives)) for _, positives, negatives in divisions)


def _shared_tile_for(settings: Settings) -> Callable[[], Tile]:
    targets = _most_targets(settings)
    sources = int(whole_quads(TILE + 2 * settings.window)) if settings.cbow else TILE
    floats, cells = products_for(settings.dim).floats_for(TILE + targets + QUAD * settings.cbow), targets * TILE
    weights, highs = STEP_NEGATIVES * TILE, TOP_NODES * TILE if settings.hierarchical else 4
    bounds = 2 * TILE + sources if settings.cbow else 4

    @device_function
    def shared_tile() -> Tile:
        return Tile(
            pointer(cuda.shared.array(floats, float32, alignment=16)),
            Side(
                pointer(cuda.shared.array(sources, int32, alignment=16)),
                pointer(cuda.shared.array(sources, float32, alignment=16)),
                pointer(cuda.shared.array(sources, float32, alignment=16)),
            ),
            Side(
                pointer(cuda.shared.array(targets, int32, alignment=16)),
                pointer(cuda.shared.array(targets, float32, alignment=16)),
                pointer(cuda.shared.array(targets, float32, alignment=16)),
            ),
            pointer(cuda.shared.array(cells, float32, alignment=16)),
            pointer(cuda.shared.array(weights, float32)),
            pointer(cuda.shared.array(highs, float32)),
            pointer(cuda.shared.array(bounds, int32, alignment=16)),
            pointer(cuda.shared.array(TILE, float32, alignment=16)),
        )

    return shared_tile


@device_function
def _field(values: Any, token: Int, count: Int) -> Any:
    """Zero outside the kept tokens."""
    return values[token] if uint32(token) < uint32(count) else int32(0)


def tile_trainer_for(settings: Settings) -> Callable[..., Any]:
    """A device function that trains a tile with shared negatives. It returns a lane's part of the loss and examples."""
    shared_tile, step = _shared_tile_for(settings), tile_step_for(settings, _most_targets(settings))
    cbow, negative, slope = settings.cbow, settings.negative, float32(1 / settings.window)
    fewest = int(fewest_negatives(negative, cbow))
    # At the defaults, every tile has the same negatives in one step, which the compiler can then make use of.
    one_step = tile_steps(negative, cbow, settings.window)[::2] == (1, fewest)

    @device_function
    def weigh_negatives(tile: Tile, kept: Kept, token: Token, first: Int, band: Any, share: Any) -> None:
        """A negative's weight leaves out the positives that are the same word."""
        (banded, size, _, width), count = band, kept.bounds[COUNT]
        negatives, half, weights = (
            advance(tile.targets.words, banded),
            cuda.laneid >> 4,
            advance(tile.weights, token.number),
        )
        own_word = _field(kept.words, int32(first + token.number), count) if cbow else int32(-1)
        for n in range(int32(half), int32(size - banded), int32(2)):
            weights[int32(n * TILE)] = float32(0) if cbow and negatives[n] == own_word else token.pairs * share
        # Few of skip-gram's negatives are also in the span, so those are found first.
        for start in range(int32(first - (width >> 1)), int32(first + TILE + (width >> 1)), int32(WARP)):
            if cbow:
                break
            word, matches = _field(kept.words, int32(start + cuda.laneid), count), int32(0)
            for n in range(int32(0), int32(size - banded), int32(QUAD)):
                four = load_four(advance(negatives, n))
                matches |= int32((four[0] == word) | (four[1] == word) | (four[2] == word) | (four[3] == word))
            same = lanes_above(int32(matches), 0)
            while same:
                lowest = uint32(same & uint32(-int32(same)))
                place, same = int32(start + cuda.popc(uint32(lowest - uint32(1)))), uint32(same ^ lowest)
                word = _field(kept.words, place, count)
                weight = pair_weight(token, int32(place - first - token.number), slope) * share
                for n in range(int32(half), int32(size - banded), int32(2)):
                    if negatives[n] == word:
                        weights[int32(n * TILE)] -= weight

    @device_function
    def train_tile(job: Job, kept: Kept, first: Int) -> tuple[Any, Any]:
        tile, count, number = shared_tile(), kept.bounds[COUNT], int32(cuda.laneid & (TILE - 1))
        before, after = (
            _field(kept.before, int32(first + number), count),
            _field(kept.after, int32(first + number), count),
        )
        reach, loss = int32(warp_max(float32(max(before, after)))), float32(0)
        pairs = float32(before + after) - float32(before * (before - 1) + after * (after - 1)) * (slope * float32(0.5))
        token = Token(number, before, after, min(float32(before + after), float32(1)) if cbow else pairs)
        span, rate = int32(TILE + 2 * reach), job.rates.first + job.rates.slope * float32(kept.offsets[first])
        for j in own_columns(whole_quads(span) if cbow else TILE):
            tile.sources.words[j] = _field(kept.words, int32(first + j - (reach if cbow else 0)), count)
        if cbow and cuda.laneid < TILE:
            tile.bounds[number], tile.bounds[TILE + number] = reach + number - before, reach + number + after
        steps, positives, negatives = (
            (int32(1), whole_quads(span), int32(fewest)) if one_step else tile_steps(negative, cbow, reach)
        )
        share, width = float32(negative) / float32(steps * negatives), int32(0 if cbow else 2 * reach)
        for turn in range(int32(0), steps):
            if reach == 0:
                break
            shift = int32(0 if cbow else turn * positives)
            banded = max(min(int32(whole_quads(span) - shift), positives), int32(0))
            if cbow:
                banded = int32(0 if turn else TILE)
            if cuda.laneid < banded:
                tile.targets.words[cuda.laneid] = _field(
                    kept.words, int32(first - (width >> 1) + shift + cuda.laneid), count
                )
            if cuda.laneid < negatives:
                table, words, key, _, tiles_before = job.noise
                tile.targets.words[banded + cuda.laneid] = draw_shared_negative(
                    table, words, key, tiles_before + (first >> 4), turn * negatives + cuda.laneid, fewest
                )
            cuda.syncwarp()
            band = banded, int32(banded + negatives), shift, width
            weigh_negatives(tile, kept, token, first, band, share)
            loss += step(tile, job, token, band, span, rate)
        return loss, token.pairs * float32(0.5)  # Two lanes have each token.

    return train_tile


def top_trainer_for(settings: Settings) -> Callable[..., Any]:
    """A device function that trains a tile against the top of the tree. It returns a lane's part of the loss."""
    shared_tile, step, window = _shared_tile_for(settings), tile_step_for(settings, TOP_NODES), settings.window

    @device_function
    def train_top(job: Job, kept: Kept, first: Int) -> Any:
        tile, count, number = shared_tile(), kept.bounds[COUNT], int32(cuda.laneid & (TILE - 1))
        weights, highs = cuda.local.array(_NODES_PER_LANE, int32), cuda.local.array(_NODES_PER_LANE, int32)
        token, first_node = int32(first + number), int32((cuda.laneid >> 4) * _NODES_PER_LANE)
        for n in range(_NODES_PER_LANE):
            weights[n] = highs[n] = 0
        for gap in range(int32(-window), int32(window + 1)):
            centre = int32(token + gap)
            if gap != 0 and abs(gap) <= _field(kept.before if gap > 0 else kept.after, centre, count):
                nodes = uint32(job.tree.tops[kept.words[centre]] >> uint32(first_node))
                for n in range(_NODES_PER_LANE):
                    weights[n] += int32(nodes >> uint32(n) & uint32(1))
                    highs[n] += int32(nodes >> uint32(TOP_NODES + n) & uint32(1))
        for n in range(_NODES_PER_LANE):
            at = int32(first_node * TILE + number)
            advance(tile.weights, at)[n * TILE], advance(tile.highs, at)[n * TILE] = weights[n], highs[n]
        if cuda.laneid < TILE:
            tile.sources.words[number] = _field(kept.words, token, count)
            tile.targets.words[number] = min(number, int32(job.noise.words - 1))
        band = int32(0), int32(TOP_NODES), int32(0), int32(0)
        rate = job.rates.first + job.rates.slope * float32(kept.offsets[first])
        return step(tile, job, Token(number, int32(0), int32(0), float32(0)), band, int32(TILE), rate)

    return train_top
