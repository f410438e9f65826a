"""Dividing a corpus into partitions with about the same number of entries."""

import itertools
from collections.abc import Iterator

import numpy as np

from oocore.errors import OocoreError
from oocore.store.corpus import Documents, Partition, check_offsets
from oocore.store.root import Store
from oocore_kernels.arrays import Array
from oocore_kernels.bags import count_words

_OFFSETS_AT_ONCE = 2**20
_SHORTEST_PIECE = 256
"""A document is never cut into pieces shorter than this, since no window spans a cut."""
_NO_COUNTS = np.zeros(0)


def plan_partitions(
    store: Store, size: int, most_documents: int = 2**18, cut_documents: bool = False
) -> list[Partition]:
    """Partitions end at the first document boundary at or after each multiple of `size` entries.

    With `cut_documents`, a document of twice that size or more is divided.
    """
    indptr, entries = store.arrays["indptr"], len(store.arrays["indices"])
    documents, cuts = len(indptr) - 1, {0: 0}
    for first in range(0, documents, _OFFSETS_AT_ONCE):
        offsets = check_offsets(store, indptr.read(first, min(first + _OFFSETS_AT_ONCE, documents) + 1))
        crossing = np.diff(offsets // size) > 0
        crossing[-(first + 1) % most_documents :: most_documents] = True
        crossing[-1] |= first + len(crossing) == documents
        if cut_documents:  # A long document stands alone.
            crossing[:-1] |= np.diff(offsets)[1:] > max(size, _SHORTEST_PIECE)
        ends = np.flatnonzero(crossing) + 1
        cuts.update(zip((first + ends).tolist(), offsets[ends].tolist(), strict=True))
    if indptr.read(0, 1)[0] != 0 or cuts[documents] != entries:
        raise OocoreError(f"{store.location} is damaged: indptr does not span the entries. Convert it again.")
    spans = _spans(list(cuts.items()), max(size, _SHORTEST_PIECE) if cut_documents else entries)
    return [Partition(number, *span) for number, span in enumerate(spans)]


def _spans(cuts: list[tuple[int, int]], size: int) -> Iterator[tuple[int, int, int, int]]:
    for (first, start), (after, stop) in itertools.pairwise(cuts):
        pieces = max((stop - start) // max(size, 1), 1) if after == first + 1 else 1
        for piece in range(pieces):
            yield first, after, start + (stop - start) * piece // pieces, start + (stop - start) * (piece + 1) // pieces


def as_bags(documents: Documents, mapping: Array, size: int) -> tuple[Array, Array, Array]:
    """Offsets, words and float64 counts, each word once in a document, under the id `mapping[id]` or dropped."""
    counts = _NO_COUNTS if documents.data is None else documents.data
    return count_words(documents.indptr, documents.indices, counts, mapping, size)
