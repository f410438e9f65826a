"""From text with its separators blanked to word ids and counts."""

import numpy as np

from oocore_kernels.arrays import Array
from oocore_kernels.compiling import kernel
from oocore_kernels.pointers import advance, pointer
from oocore_kernels.scan.bits import bytes_equal, count_bits, lowest_bit

COUNT, DOCUMENTS, FIRST, LAST = range(4)
"""The columns of a tally: a word's tokens, the documents that have it, and the first and last of those."""


@kernel
def split(array: Array, start: int, stop: int, spans: Array, line_ends: Array) -> tuple[int, int]:
    """Fill `spans` with each token's start and stop, and `line_ends` with the tokens before each line feed.

    Both need room for 64 more than the most there could be. Returns the numbers of tokens and of line feeds.
    """
    text, edges, lines, carry = pointer(array), 0, 0, 0
    for at in range(start, stop + 1, 64):
        inside = -1 if stop - at >= 64 else (1 << (stop - at)) - 1
        feeds = bytes_equal(text, at, 10) & inside
        letters = ~(feeds | bytes_equal(text, at, 32)) & inside
        changes = letters ^ (letters << 1 | carry)
        carry = int(letters < 0)
        while feeds:
            pointer(line_ends)[lines] = (edges + count_bits(changes & (feeds ^ (feeds - 1)))) >> 1
            lines += 1
            feeds &= feeds - 1
        into, found = advance(pointer(spans), edges), count_bits(changes)
        edges += found
        # A fixed number is written whether or not there are as many: the count of a loop could not be predicted.
        for i in range(28):
            into[i] = at + lowest_bit(changes)
            changes &= changes - 1
        for i in range(28, found):
            into[i] = at + lowest_bit(changes)
            changes &= changes - 1
    return edges >> 1, lines


def tally(ids: Array, line_ends: Array, words: int) -> Array:
    """Count tokens by word. The tokens after the last line end are one more document."""
    result = np.zeros((words, 4), np.int32)
    result[:, LAST], result[:, FIRST] = -1, len(line_ends)
    _tally(ids, line_ends, result)
    return result


@kernel
def _tally(ids: Array, line_ends: Array, result: Array) -> None:
    start = 0
    for document in range(len(line_ends) + 1):
        stop = line_ends[document] if document < len(line_ends) else len(ids)
        for token in range(start, stop):
            row = advance(pointer(result), 4 * pointer(ids)[token])
            row[COUNT] += 1
            row[DOCUMENTS] += row[LAST] != document
            row[FIRST], row[LAST] = min(row[FIRST], document), document
        start = stop


@kernel
def renumber(ids: Array, line_ends: Array, mapping: Array) -> int:
    """Replace ids by `mapping[ids]` in place, closing up over those that map to -1. Returns how many are left."""
    start, kept = 0, 0
    for document in range(len(line_ends) + 1):
        stop = line_ends[document] if document < len(line_ends) else len(ids)
        for token in range(start, stop):
            word = pointer(mapping)[pointer(ids)[token]]
            pointer(ids)[kept] = word
            kept += word >= 0
        if document < len(line_ends):
            line_ends[document] = kept
        start = stop
    return kept
