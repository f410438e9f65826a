"""The buckets of words' character n-grams, as fastText finds them."""

from collections.abc import Sequence

import numpy as np

from oocore_kernels.arrays import Array
from oocore_kernels.compiling import inline, kernel

_END_OF_SENTENCE = b"</s>"
_FNV_START, _FNV_PRIME, _BITS = 2166136261, 16777619, 2**32 - 1


def ngram_buckets(words: Sequence[bytes], shortest: int, longest: int, buckets: int) -> tuple[Array, Array]:
    """The offsets of each word's n-grams, and the bucket of each. The words are in UTF-8.

    The n-grams are those of `<word>`, in code points, without a lone `<` or `>`. One that occurs twice counts twice.
    """
    marked = [b"<%b>" % word if buckets and word != _END_OF_SENTENCE else b"" for word in words]
    text, ends = np.frombuffer(b"".join(marked), np.uint8), np.cumsum([0, *map(len, marked)], dtype=np.int64)
    sizes, starts = (int(shortest), int(longest), int(buckets)), np.zeros(len(ends), np.int64)
    _hash_ngrams(text, ends, sizes, starts, np.zeros(0, np.int32))  # This only counts them.
    _hash_ngrams(text, ends, sizes, starts, found := np.empty(starts[-1], np.int32))
    return starts, found


@inline
def _continues(byte: int) -> bool:
    return byte & 0xC0 == 0x80


@kernel
def _hash_ngrams(text: Array, ends: Array, sizes: tuple[int, int, int], starts: Array, found: Array) -> None:
    (shortest, longest, buckets), count = sizes, 0
    for word in range(len(ends) - 1):
        start, stop = ends[word], ends[word + 1]
        for first in range(start, stop):
            at, length, code = first, 0, _FNV_START
            while at < stop and length < longest and not _continues(text[first]):
                # fastText's FNV-1a takes each byte with a sign.
                code, at = (code ^ int(np.int8(text[at])) & _BITS) * _FNV_PRIME & _BITS, at + 1
                if at < stop and _continues(text[at]):
                    continue
                length += 1
                if length >= shortest and (length > 1 or (first > start and at < stop)):
                    if len(found):
                        found[count] = code % buckets
                    count += 1
        starts[word + 1] = count
