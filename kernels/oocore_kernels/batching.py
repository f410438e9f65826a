"""Batches for users' own models."""

import numpy as np

from oocore_kernels.arrays import Array
from oocore_kernels.compiling import kernel
from oocore_kernels.draws import draw_negative, draw_radius
from oocore_kernels.pointers import advance, pointer


def gather(values: Array, starts: Array, indptr: Array) -> Array:
    """Runs of values, from each start and as long as `indptr` says, one after another."""
    result = np.empty(indptr[-1], values.dtype)
    _copy_runs(values, starts, indptr, result, indptr)
    return result


def pad(values: Array, indptr: Array, filler: float) -> Array:
    """A row for each run."""
    rows, width = len(indptr) - 1, int((indptr[1:] - indptr[:-1]).max(initial=0))
    result = np.full(rows * width, filler, values.dtype)
    _copy_runs(values, indptr, indptr, result, np.arange(rows) * width)
    return result.reshape(rows, width)


@kernel
def _copy_runs(values: Array, starts: Array, indptr: Array, result: Array, places: Array) -> None:
    for run in range(len(indptr) - 1):
        source, sink = advance(pointer(values), starts[run]), advance(pointer(result), places[run])
        for offset in range(indptr[run + 1] - indptr[run]):
            sink[offset] = source[offset]


def cut_by_budget(lengths: Array, budget: int, most_documents: int, padded: bool) -> Array:
    """Where batches start, and the end. Padding counts against the budget. A longer document is a batch of its own."""
    cuts = np.zeros(len(lengths) + 1, np.int64)
    return cuts[: _cut_by_budget(lengths, budget, most_documents, padded, cuts) + 1]


@kernel
def _cut_by_budget(lengths: Array, budget: int, most_documents: int, padded: bool, cuts: Array) -> int:
    batches, longest, total = 0, 0, 0
    for index in range(len(lengths)):
        count, longest, total = index + 1 - cuts[batches], max(longest, lengths[index]), total + lengths[index]
        if count > 1 and (count > most_documents or (count * longest if padded else total) > budget):
            batches += 1
            cuts[batches], longest, total = index, lengths[index], lengths[index]
    cuts[batches + 1] = len(lengths)
    return batches + 1


def skipgram_pairs(words: Array, indptr: Array, keep: Array, window: int, key: np.uint64) -> Array:
    """Two rows: each token that subsampling keeps, beside each kept token of its document within the window."""
    kept, offsets = np.empty_like(words), np.zeros_like(indptr)
    _subsample(words, indptr, keep, key, kept, offsets)
    lengths = np.diff(offsets)
    reach = np.minimum(window, lengths)
    pairs = np.empty((2, int((reach * (2 * lengths - reach - 1)).sum())), np.int32)
    _list_pairs(kept, offsets, window, pairs)
    return pairs


@kernel
def _subsample(words: Array, indptr: Array, keep: Array, key: np.uint64, kept: Array, offsets: Array) -> None:
    size = 0
    for document in range(len(indptr) - 1):
        for token in range(indptr[document], indptr[document + 1]):
            kept[size] = words[token]
            size += draw_radius(key, token, keep[words[token]], 1)
        offsets[document + 1] = size


@kernel
def _list_pairs(words: Array, indptr: Array, window: int, pairs: Array) -> None:
    size = 0
    for document in range(len(indptr) - 1):
        start, stop = indptr[document], indptr[document + 1]
        for centre in range(start, stop):
            for context in range(max(start, centre - window), min(stop, centre + window + 1)):
                if context != centre:
                    pairs[0, size], pairs[1, size] = words[centre], words[context]
                    size += 1


@kernel
def draw_negatives(noise: Array, key: np.uint64, negatives: Array) -> None:
    """Fill a matrix from an alias table."""
    for row in range(len(negatives)):
        for number in range(negatives.shape[1]):
            negatives[row, number] = draw_negative(pointer(noise), len(noise), key, row, number)
