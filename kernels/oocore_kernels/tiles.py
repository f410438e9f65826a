"""The sizes and the rules of word2vec's tile step, which `oocore_kernels.word2vec` describes. Both devices use them."""

from typing import Any

from numpy import float32, int32

from oocore_kernels.compiling import portable

TILE = 16
"""The kept tokens in a tile. Their scores against one target fill a cache line."""
QUAD = 4
"""Products work on blocks of this many inputs by this many targets."""
STEP_POSITIVES, STEP_NEGATIVES = 32, 16
"""The most targets of each kind in one step. With these, a step's rows fit in a CPU's first cache."""
STEP_TARGETS = STEP_POSITIVES + STEP_NEGATIVES
TOP_NODES = 16
"""The nodes at the top of a tree that skip-gram trains a tile at a time."""

_MOST_LOAD = float32(0.8)
"""Rows that push each other to and fro grow without end if the rate times their load is above the root of two."""
_USUAL_SQUARE = float32(5)
"""A step changes a score in proportion to the rows' squared length. Much more would make a wrong score worse."""
_HIGHEST_HELD_RATE = float32(0.1)
"""A higher rate is not held back in full. If it is too high, the run then fails rather than learn nothing."""


@portable
def _parts(count: Any, size: Any) -> Any:
    """`count / size`, rounded up. For these small numbers floats are exact enough, and far quicker on a GPU."""
    return int32((float32(count) + float32(size) - float32(0.5)) / float32(size))


@portable
def whole_quads(count: Any) -> Any:
    return int32(count + QUAD - 1) & int32(-QUAD)


@portable
def tile_steps(negative: int, cbow: bool, reach: Any) -> tuple[Any, Any, Any]:
    """A tile's number of steps, and the most positives and the negatives in each. Those two are whole quads.

    A tile has 12 negatives for every 5 of `negative`. Skip-gram has more in proportion to a span of over 26.
    """
    positives = int32(TILE if cbow else TILE + 2 * reach)
    negatives = _parts(negative * max(positives, int32(26)) * 6, 65)
    steps = max(_parts(positives, STEP_POSITIVES), _parts(negatives, STEP_NEGATIVES))
    return steps, int32(QUAD * _parts(positives, QUAD * steps)), int32(QUAD * _parts(negatives, QUAD * steps))


@portable
def fewest_negatives(negative: int, cbow: bool) -> Any:
    """The number that a tile has if its span is narrow."""
    steps, _, negatives = tile_steps(negative, cbow, 0)
    return steps * negatives


@portable
def _load_factor(rate: Any, weight: Any) -> Any:
    """A row moves at `rate / max(1, load * factor)`."""
    return min(float32(rate), _HIGHEST_HELD_RATE) * float32(weight) * (float32(1) / _MOST_LOAD)


@portable
def skipgram_load_factor(rate: Any, square: Any) -> Any:
    """`square` is the mean of the inputs' squared lengths, weighted by their loads."""
    return _load_factor(rate, max(float32(square) * (float32(1) / _USUAL_SQUARE), float32(1)))


@portable
def cbow_load_factor(rate: Any, mean: bool, reach: Any) -> Any:
    """CBOW's inputs are long by nature, and its outputs short. A sum is worth about as many rows as the reach."""
    return _load_factor(rate, 1 if mean else reach + 1)
