"""A corpus as gensim reads one: a stream of lists that can be passed over many times."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from oocore.corpus.matrices import count_matrix
from oocore.corpus.partitions import plan_partitions
from oocore.store.corpus import read_documents
from oocore.store.root import Store

_PARTITION = 2**20
_SENTENCE = 10_000
"""gensim's word2vec ignores the tokens of a sentence beyond this many."""


@dataclass(frozen=True, repr=False)
class WordStream:
    _store: Store

    def __iter__(self) -> Iterator[list[str]]:
        words = self._store.arrays["words"].read().astype(object)
        for partition in plan_partitions(self._store, _PARTITION):
            _, indptr, indices, _ = read_documents(self._store, partition)
            for start, stop in pairwise(indptr.tolist()):
                for at in range(start, max(stop, start + 1), _SENTENCE):
                    yield words[indices[at : min(at + _SENTENCE, stop)]].tolist()


@dataclass(frozen=True, repr=False)
class BagStream:
    _store: Store

    def __len__(self) -> int:
        return len(self._store.arrays["indptr"]) - 1

    def __iter__(self) -> Iterator[list[tuple[int, float]]]:
        for partition in plan_partitions(self._store, _PARTITION):
            matrix = count_matrix(self._store, partition)
            for start, stop in pairwise(matrix.indptr.tolist()):
                yield list(zip(matrix.indices[start:stop].tolist(), matrix.data[start:stop].tolist(), strict=True))
