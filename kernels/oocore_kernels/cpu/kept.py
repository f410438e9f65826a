"""Subsamples a batch of tokens, and finds how many contexts each one that stays has on either side."""

from typing import Any, NamedTuple

import numpy as np

from oocore_kernels.arrays import Array
from oocore_kernels.compiling import inline, kernel, portable
from oocore_kernels.draws import draw_radius
from oocore_kernels.pointers import Pointer, advance, pointer
from oocore_kernels.tiles import TILE
from oocore_kernels.word2vec import Batch, Model, Settings, least_radius

_FIELDS = 5


class Kept(NamedTuple):
    """Pointers to the first kept token. On either side of the tokens lies a margin of zeros, which may be read."""

    words: Pointer
    sources: Pointer  # the token's row in the table of inputs
    offsets: Pointer  # in the batch
    before: Pointer  # the number of contexts
    after: Pointer


class Job(NamedTuple):
    """All that the steps need to know of a batch."""

    model: Model
    settings: Settings
    batch: Batch
    kept: Kept
    slope: float  # of the learning rate, from one token to the next


@inline
def job_for(model: Model, settings: Settings, batch: Batch, kept: Kept) -> Job:
    return Job(model, settings, batch, kept, (batch.last_rate - batch.first_rate) / max(len(batch.words), 1))


@inline
def rate_at(job: Job, token: int) -> Any:
    return np.float32(job.batch.first_rate + job.slope * job.kept.offsets[token])


def room_for(settings: Settings, batch: Batch, earlier: Array) -> Array:
    """An earlier batch's room is used again if it is large enough."""
    size = len(batch.words) + 2 * margin(settings.window)
    return earlier if earlier.shape[1] >= size else np.zeros((_FIELDS, size * 9 // 8), np.int32)


@portable
def margin(window: int) -> int:
    return window + 6 * TILE


@inline
def kept_in(room: Array, window: int, own_sources: bool) -> Kept:
    """Without `own_sources`, a token's source is its word."""
    first, size = advance(pointer(room), margin(window)), room.shape[1]
    sources = advance(first, size if own_sources else 0)
    return Kept(first, sources, advance(first, 2 * size), advance(first, 3 * size), advance(first, 4 * size))


@kernel
def subsample(keep: Array, settings: Settings, batch: Batch, room: Array) -> int:
    """Returns the number of kept tokens."""
    kept, count = kept_in(room, settings.window, False), 0
    for document in range(len(batch.indptr) - 1):
        first = count
        for offset in range(batch.indptr[document], batch.indptr[document + 1]):
            # Write always and advance only if the token stays, because a branch here could not be predicted.
            word = pointer(batch.words)[offset]
            radius = draw_radius(batch.window_key, batch.position + offset, pointer(keep)[word], settings.window)
            kept.words[count], kept.offsets[count], kept.before[count] = word, offset, radius
            count += radius > 0
        for token in range(first, count):
            radius = max(kept.before[token], least_radius(settings))
            kept.before[token], kept.after[token] = min(radius, token - first), min(radius, count - 1 - token)
    for token in range(count, count + margin(settings.window)):
        kept.words[token] = kept.offsets[token] = kept.before[token] = kept.after[token] = 0
    return count
