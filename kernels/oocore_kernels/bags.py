"""Turns partitions into what models read: words renumbered, repeats counted, some occurrences held out."""

import numpy as np

from oocore_kernels.arrays import Array
from oocore_kernels.compiling import kernel
from oocore_kernels.hashing import random_bits
from oocore_kernels.pointers import pointer

_SAMPLED = 1024
"""Beyond this many occurrences in one entry, the rest are held out in the same proportion."""


def token_counts(indptr: Array, counts: Array) -> Array:
    """The sum of each document's counts."""
    return np.bincount(np.repeat(np.arange(len(indptr) - 1), np.diff(indptr)), counts, len(indptr) - 1)


def count_words(indptr: Array, words: Array, counts: Array, mapping: Array, size: int) -> tuple[Array, Array, Array]:
    """Bags with the word ids `mapping[words]`, which are below `size`, or -1 to drop the word.

    Empty `counts` means one for each token. Returns offsets, words in order of first use, and float64 counts.
    """
    offsets, distinct, totals = np.zeros_like(indptr), np.empty(len(words), np.int32), np.empty(len(words))
    ends = np.zeros(size + 1, np.int64)  # one past each word's last entry; the first is for dropped words
    _count_words(indptr, words, counts.astype(np.float64), mapping, ends, offsets, distinct, totals)
    return offsets, distinct[: offsets[-1]].copy(), totals[: offsets[-1]]


@kernel
def _count_words(
    indptr: Array,
    words: Array,
    counts: Array,
    mapping: Array,
    ends: Array,
    offsets: Array,
    distinct: Array,
    totals: Array,
) -> None:
    size = 0
    for document in range(len(indptr) - 1):
        first = size
        for entry in range(indptr[document], indptr[document + 1]):
            # Begin an entry always and keep it only if it is new, because a branch here could not be predicted.
            word = pointer(mapping)[pointer(words)[entry]]
            end, kept = pointer(ends)[word + 1], int(word >= 0)
            new = int(end <= first)
            place = end - 1 + new * (size + 1 - end)
            pointer(distinct)[size], pointer(totals)[size] = word, 0
            pointer(totals)[place] += pointer(counts)[entry] if len(counts) else 1
            pointer(ends)[word + 1] = (place + 1) * kept
            size += new & kept
        offsets[document + 1] = size


@kernel
def hold_out(documents: Array, indptr: Array, words: Array, counts: Array, share: float, held: Array) -> None:
    """Fill `held` by a hash of (document, word, occurrence), which no seed or partitioning changes.

    `documents` has a number that stands for each. A count's fraction is one more occurrence.
    """
    threshold = np.uint64(share * 2.0**64)
    for document in range(len(indptr) - 1):
        document_key = random_bits(0, documents[document] + 1)
        for entry in range(indptr[document], indptr[document + 1]):
            key, sampled, chosen = random_bits(document_key, words[entry]), min(counts[entry], _SAMPLED), 0.0
            for occurrence in range(int(np.ceil(sampled))):
                chosen += min(1.0, sampled - occurrence) * (random_bits(key, occurrence) < threshold)
            held[entry] = chosen if counts[entry] <= _SAMPLED else chosen * counts[entry] / _SAMPLED
