"""Finding and joining phrases.

A candidate runs from a word that is no connector to the next such word of its document. It is known by its spelling,
with an underscore between its tokens, so `new_york times` and `new york_times` are one candidate.
"""

import numpy as np
from numpy import uint64

from oocore_kernels.arrays import Array
from oocore_kernels.compiling import inline, kernel
from oocore_kernels.hashing import random_bits
from oocore_kernels.pointers import pointer
from oocore_kernels.scan.bits import SLACK, copy_word
from oocore_kernels.scan.word_table import Words

UNDERSCORE = ord("_")
_SCRAMBLE = 0x9E3779B97F4A7C15
"""A pair's two ids are multiplied by this, so that its key's top bits are a hash. It is odd, and can be undone."""
_HALF = uint64(32)
_SIEVE_SLOTS_PER_PHRASE = 16


def find_candidates(is_connector: Array, tokens: Array, ends: Array) -> Array:
    """The places of each candidate's first token and its last. Any tokens after the last end are one more document."""
    places = np.empty((len(tokens), 2), np.int32)
    return places[: _find_candidates(is_connector.view(np.uint8), tokens, ends, places)]


@kernel
def _find_candidates(is_connector: Array, tokens: Array, ends: Array, into: Array) -> int:
    places = pointer(into)
    count = start = 0
    for document in range(len(ends) + 1):
        stop, previous = ends[document] if document < len(ends) else len(tokens), -1
        for token in range(start, stop):
            is_word = pointer(is_connector)[pointer(tokens)[token]] == 0
            places[2 * count], places[2 * count + 1] = previous, token
            count += is_word & (previous >= 0)
            previous = token if is_word else previous
        start = stop
    return count


def spell(words: Words, tokens: Array, places: Array) -> Words:
    offsets = np.zeros(len(places) + 1, np.int64)
    _measure(words.offsets, tokens, places, offsets)
    spelled = Words(np.empty(offsets[-1] + SLACK, np.uint8), offsets)
    _spell(words, tokens, places, spelled.text)
    return spelled


@kernel
def _measure(offsets: Array, tokens: Array, places: Array, into: Array) -> None:
    size = 0
    for candidate in range(len(places)):
        for token in range(places[candidate, 0], places[candidate, 1] + 1):
            size += pointer(offsets)[pointer(tokens)[token] + 1] - pointer(offsets)[pointer(tokens)[token]]
        into[candidate + 1] = size


@kernel
def _spell(words: Words, tokens: Array, places: Array, into: Array) -> None:
    text, size = pointer(into), 0
    for candidate in range(len(places)):
        for token in range(places[candidate, 0], places[candidate, 1] + 1):
            source = pointer(words.offsets)[pointer(tokens)[token]]
            length = pointer(words.offsets)[pointer(tokens)[token] + 1] - source
            copy_word(pointer(words.text), source, length, text, size)
            size += length
            text[size - 1] = UNDERSCORE
        text[size - 1] = 0


def take_pairs(is_compound: Array, tokens: Array, places: Array) -> tuple[Array, Array]:
    """The keys of the candidates that are two words without underscores, and the others' places, which it overwrites.

    Such a pair is the only candidate with its spelling, so it need not be spelled to be counted.
    """
    keys = np.empty(len(places), np.uint64)
    pairs = _take_pairs(is_compound.view(np.uint8), tokens, places, keys)
    return keys[:pairs], places[: len(places) - pairs]


@kernel
def _take_pairs(is_compound: Array, tokens: Array, rows: Array, keys: Array) -> int:
    places, pairs = pointer(rows), 0
    for candidate in range(len(rows)):
        start, stop = places[2 * candidate], places[2 * candidate + 1]
        first, last = pointer(tokens)[start], pointer(tokens)[stop]
        pointer(keys)[pairs] = (uint64(first) << _HALF | uint64(last)) * uint64(_SCRAMBLE)
        places[2 * (candidate - pairs)], places[2 * (candidate - pairs) + 1] = start, stop
        pairs += (stop == start + 1) & (pointer(is_compound)[first] | pointer(is_compound)[last] == 0)
    return pairs


def pair_keys(first: Array, last: Array) -> Array:
    return np.asarray((first.astype(np.uint64) << _HALF | last.astype(np.uint64)) * uint64(_SCRAMBLE))


def pair_words(keys: Array) -> Array:
    """The ids of each pair's two words."""
    both = keys * uint64(pow(_SCRAMBLE, -1, 2**64))
    return np.stack([both >> _HALF, both], axis=1).astype(np.int32)


class Sieve:
    """Passes every candidate that is one of some phrases, and few others, without spelling any.

    It goes by what comes before the first underscore and after the last, which every way to split a phrase agrees on.
    """

    def __init__(self, words: Words, phrases: Words) -> None:
        self._words, own = _outer_hashes(words), _outer_hashes(phrases)
        self._slots = np.zeros(2 ** (_SIEVE_SLOTS_PER_PHRASE * phrases.size).bit_length(), np.uint8)
        self._slots[(own[:, 0] ^ own[:, 1]) % len(self._slots)] = 1

    def passing(self, tokens: Array, places: Array) -> Array:
        numbers = np.empty(len(places), np.int32)
        return numbers[: _sift(self._words, self._slots, tokens, places, numbers)]


def _outer_hashes(words: Words) -> Array:
    hashes = np.empty((words.size, 2), np.uint32)
    _hash_outer_parts(words, hashes)
    return hashes


@inline
def _hash_to_underscore(text: Array, start: int, stop: int, step: int) -> uint64:
    digest = uint64(step)
    for at in range(start, stop, step):
        if text[at] == UNDERSCORE:
            break
        digest = random_bits(digest, uint64(text[at]))
    return digest


@kernel
def _hash_outer_parts(words: Words, into: Array) -> None:
    for word in range(len(into)):
        start, stop = words.offsets[word], words.offsets[word + 1] - 1
        into[word, 0] = _hash_to_underscore(words.text, start, stop, 1)
        into[word, 1] = _hash_to_underscore(words.text, stop - 1, start - 1, -1)


@kernel
def _sift(hashes: Array, slots: Array, tokens: Array, rows: Array, into: Array) -> int:
    places, count = pointer(rows), 0
    for candidate in range(len(rows)):
        first, last = pointer(tokens)[places[2 * candidate]], pointer(tokens)[places[2 * candidate + 1]]
        pointer(into)[count] = candidate
        count += pointer(slots)[(pointer(hashes)[2 * first] ^ pointer(hashes)[2 * last + 1]) & (len(slots) - 1)]
    return count


@kernel
def join(tokens: Array, ends: Array, places: Array, ids: Array) -> int:
    """Replace the candidates at `places` by `ids`, in place and from the left, passing over any that overlap.

    `ends` is moved to match. Returns the number of tokens that are left.
    """
    kept = token = upcoming = 0
    for document in range(len(ends) + 1):
        stop = ends[document] if document < len(ends) else len(tokens)
        while token < stop:
            while upcoming < len(ids) and places[upcoming, 0] < token:
                upcoming += 1
            plain = min(places[upcoming, 0], stop) if upcoming < len(ids) else stop
            for at in range(plain - token):
                pointer(tokens)[kept + at] = pointer(tokens)[token + at]
            kept, token = kept + plain - token, plain
            if token < stop:
                pointer(tokens)[kept] = ids[upcoming]
                kept, token = kept + 1, places[upcoming, 1] + 1
        if document < len(ends):
            ends[document] = kept
    return kept
