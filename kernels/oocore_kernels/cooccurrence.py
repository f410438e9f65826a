"""Counting the windows that have both words of a pair, for some chosen pairs.

Words enter and leave a sliding window, and a pair's count grows when the first of its two words leaves. So the cost is
for each token, not for each window.
"""

from typing import NamedTuple

import numpy as np

from oocore_kernels.arrays import Array
from oocore_kernels.compiling import inline, kernel
from oocore_kernels.pointers import pointer

_SCANNED_PER_SEARCH = 6
"""Looking at this many of a word's partners costs as much as one binary search among them."""


class Pairs(NamedTuple):
    """A symmetric CSR pattern with its diagonal."""

    indptr: Array  # (words + 1,) int64
    partners: Array  # int32, ascending in each row


class _Window(NamedTuple):
    since: Array  # (words,) int64: the first window that has had the word without a break, or -1 if it is absent
    present: Array  # (words,) int32: the words that are there
    places: Array  # (words,) int32: where each is in `present`


def count_pairs(pairs: Pairs, indptr: Array, tokens: Array, window: int) -> tuple[Array, int]:
    """A count for each entry of `pairs`, and the number of windows. Tokens of other words are -1.

    A pair's two entries must be added up. A document that is no longer than the window is one window. As in gensim,
    a word is absent from when one of its tokens leaves the window until another enters, whatever lies between.
    """
    words, counts = len(pairs.indptr) - 1, np.zeros(len(pairs.partners), np.int64)
    state = _Window(np.full(words, -1, np.int64), np.empty(words, np.int32), np.empty(words, np.int32))
    return counts, _count_pairs(pairs, indptr, tokens, window, state, counts)


@inline
def _enter(state: _Window, size: int, word: int, now: int) -> int:
    if word < 0 or pointer(state.since)[word] >= 0:
        return size
    pointer(state.since)[word], pointer(state.present)[size], pointer(state.places)[word] = now, word, size
    return size + 1


@inline
def _entry_of(pairs: Pairs, low: int, high: int, partner: int) -> int:
    """The last entry in a range whose partner is not above this one, or else the first."""
    size = high - low
    while size > 1:
        half = size >> 1
        low += half * (pointer(pairs.partners)[low + half] <= partner)
        size -= half
    return low


@inline
def _leave(pairs: Pairs, state: _Window, size: int, word: int, now: int, counts: Array) -> int:
    since, partners, present = pointer(state.since), pointer(pairs.partners), pointer(state.present)
    if word < 0 or since[word] < 0:
        return size
    low, high = pointer(pairs.indptr)[word], pointer(pairs.indptr)[word + 1]
    if high - low <= _SCANNED_PER_SEARCH * size:
        for entry in range(low, high):
            other = since[partners[entry]]
            pointer(counts)[entry] += (now - max(since[word], other)) * (other >= 0)
    else:
        for place in range(size):
            entry = _entry_of(pairs, low, high, present[place])
            shared = now - max(since[word], since[present[place]])
            pointer(counts)[entry] += shared * (partners[entry] == present[place])
    last, place = present[size - 1], pointer(state.places)[word]
    since[word], present[place], pointer(state.places)[last] = -1, last, place
    return size - 1


@kernel
def _count_pairs(pairs: Pairs, indptr: Array, tokens: Array, window: int, state: _Window, counts: Array) -> int:
    total = 0
    for document in range(len(indptr) - 1):
        start, stop, size = indptr[document], indptr[document + 1], 0
        windows = max(stop - start - window, 0) + 1
        for token in range(start, start + min(window, stop - start)):
            size = _enter(state, size, pointer(tokens)[token], 0)
        for now in range(1, windows):
            size = _leave(pairs, state, size, pointer(tokens)[start + now - 1], now, counts)
            size = _enter(state, size, pointer(tokens)[start + now - 1 + window], now)
        while size:
            size = _leave(pairs, state, size, pointer(state.present)[size - 1], windows, counts)
        total += windows
    return total
