"""LDA's documents in the form that the card reads. They stay on the card for as long as it has room."""

import threading
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from oocore_kernels.arrays import Array
from oocore_kernels.cuda import card
from oocore_kernels.cuda.card import DeviceArray
from oocore_kernels.cuda.pointers import Floats, Ints
from oocore_kernels.errors import CardMemoryError
from oocore_kernels.lda import Bags

_FREE_SHARE = 0.1
"""The share of a card that documents leave to the driver and to other programs."""
_BUFFERED = 3
"""The buffers for streaming take up to this many times the size of a partition."""
_placing = threading.Lock()


class Entries(NamedTuple):
    indptr: Ints
    order: Ints  # The longest document comes first, so that none is left running alone at the end.
    words: Ints
    counts: Floats  # These are the occurrences to learn from.
    totals: Floats  # These include the occurrences that are only scored. If there are none, it is `counts` itself.


class Documents(NamedTuple):
    """A partition, with all that is the same in every pass worked out once. It has the methods of `Bags`."""

    entries: Entries  # on the card, or else on the host
    lengths: Array
    sums: tuple[float, float]

    @property
    def nbytes(self) -> int:
        """The bytes that it takes on the host."""
        return self.lengths.nbytes + sum(array.nbytes for array in self.distinct() if isinstance(array, np.ndarray))

    def distinct(self) -> tuple[Any, ...]:
        """The arrays of `entries`, without `totals` if that is `counts`."""
        return self.entries[:-1] if self.entries.totals is self.entries.counts else self.entries

    def tokens(self) -> tuple[float, float]:
        return self.sums

    def whole(self) -> "Documents":
        return Documents(self.entries._replace(counts=self.entries.totals), self.lengths, (sum(self.sums), 0.0))

    def whole_lengths(self) -> Array:
        return self.lengths


def entries_of(distinct: list[Any]) -> Entries:
    """The inverse of `Documents.distinct`."""
    return Entries._make([*distinct[:4], distinct[-1]])


def stage(bags: Bags) -> Documents:
    """Documents in the form that this device's passes take. Any thread may call this."""
    order = np.argsort(-np.diff(bags.indptr), kind="stable").astype(np.int32)
    entries = Entries(bags.indptr.astype(np.int32), order, bags.words, bags.counts, bags.whole().counts)
    documents = Documents(entries, bags.whole_lengths(), bags.tokens())
    with _placing, suppress(CardMemoryError):  # Another process may take the memory first.
        free, total = card.memory()
        if free - documents.nbytes >= max(card.RESERVE, _FREE_SHARE * total, _BUFFERED * documents.nbytes):
            return documents._replace(entries=entries_of([DeviceArray.of(array) for array in documents.distinct()]))
    return documents
