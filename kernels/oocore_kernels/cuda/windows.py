"""word2vec's windows on a GPU: the tokens that subsampling keeps, and each centre's contexts and negatives."""

from typing import Any, NamedTuple

from numpy import float32, int32, int64, uint32

from oocore_kernels.cuda.pointers import Int, Ints, Key, Long, Unsigneds, advance
from oocore_kernels.cuda.runtime import cuda, device_function
from oocore_kernels.cuda.warp import WARP, lanes_above, own_columns
from oocore_kernels.draws import draw_column, draw_radius


class Tokens(NamedTuple):
    """A batch's tokens, and what decides their radii."""

    words: Ints
    keep: Unsigneds
    position: Long  # of the first token, in the corpus
    key: Key


class Kept(NamedTuple):
    """The kept tokens of a segment and of its margins, in shared memory."""

    words: Ints
    offsets: Ints  # in the batch
    radii: Ints


@device_function
def collect(tokens: Tokens, window: int, span: Any, limit: int, kept: Kept, first: Int) -> Any:
    """Note up to `limit` kept tokens from place `first` on. Returns their number.

    `span` is (the first token, the number of tokens, 1 or -1). The tokens and the places both go in that direction.
    """
    start, length, direction = span
    found, walked = int32(0), int32(0)
    while found < limit and walked < length:
        offset, radius = int32(start + (walked + cuda.laneid) * direction), int32(0)
        if cuda.laneid < int32(length - walked):
            threshold = tokens.keep[tokens.words[offset]]
            radius = int32(draw_radius(tokens.key, tokens.position + offset, threshold, window))
        votes = lanes_above(radius, 0)
        rank = int32(found + cuda.popc(uint32(votes & cuda.lanemask_lt())))
        if radius > 0 and rank < limit:
            place = int32(first + rank * direction)
            kept.words[place], kept.offsets[place], kept.radii[place] = tokens.words[offset], offset, radius
        found, walked = int32(found + cuda.popc(votes)), int32(walked + min(WARP, length - walked))
    cuda.syncwarp()
    return min(found, int32(limit))


@device_function
def list_contexts(kept: Kept, span: Any, rows: Ints, members: Any) -> None:
    """The words in a window, and whether each belongs to its first centre and to its second."""
    centre, pair, radius, low, count = span
    for i in own_columns(count):
        token, member = int32(low + i + (1 if int32(low + i) >= centre and pair == 0 else 0)), advance(members, 2 * i)
        rows[i], distance = kept.words[token], int32(token - centre)
        member[0] = float32(1) if distance != 0 and distance <= radius else float32(0)
        member[1] = float32(1) if pair == 1 and distance != 1 and distance > int32(-radius) else float32(0)
    cuda.syncwarp()


@device_function
def noise_target(centres: Any, noise: Any, position: int, first_draw: int, j: Int) -> Any:
    """Target j's row and two signs. `noise` is (the alias table, its rows, the key)."""
    first, last, pair = centres
    table, columns, key = noise
    if j <= pair:
        return last if j else first, float32(int32(1 - j)), float32(j)
    column, coin = draw_column(key, position, first_draw + j - pair - 1, columns)
    word = int32(table[2 * column + 1]) if coin >= int64(table[2 * column]) else int32(column)
    return word, float32(-1) if word != first else float32(0), float32(-1) if word != last else float32(0)
