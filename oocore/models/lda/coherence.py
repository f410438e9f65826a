"""How well each topic's top words go together in a corpus. The measures are gensim's."""

from typing import NamedTuple, Self

import numpy as np

from oocore.store.corpus import Documents
from oocore_kernels.arrays import Array
from oocore_kernels.cooccurrence import Pairs, count_pairs

_EPSILON, _WINDOW = 1e-12, 110
"""These are gensim's, so that the scores agree with its."""
_WHOLE_DOCUMENT = 2**62

Scores = list[float | None]


class TopPairs(NamedTuple):
    """The pairs of words that are among the top words of some topic."""

    pairs: Pairs
    numbers: Array
    """This has each corpus word's number among the top words, or -1."""
    entries: Array
    """This is (topics, top, top), and has each pair's entry in `pairs`."""

    @classmethod
    def of(cls, top: Array, rows: Array, model_words: int) -> Self:
        """`top` has each topic's rows of the model, and `rows` the model's row for each word of the corpus, or -1."""
        words, local = np.unique(top, return_inverse=True)
        keys, entries = np.unique(local[:, :, None] * len(words) + local[:, None, :], return_inverse=True)
        indptr = np.searchsorted(keys, np.arange(len(words) + 1) * len(words))
        numbers = np.full(model_words + 1, -1, np.int32)
        numbers[words] = np.arange(len(words))
        return cls(Pairs(indptr, (keys % len(words)).astype(np.int32)), numbers[rows], entries)

    def counts_in(self, documents: Documents) -> Array:
        """A row of counts by document, and for text a second one by window. Each ends with its denominator."""
        tokens = self.numbers.take(documents.indices)
        windows = [_WHOLE_DOCUMENT, _WINDOW] if documents.data is None else [_WHOLE_DOCUMENT]
        return np.array([np.append(*count_pairs(self.pairs, documents.indptr, tokens, size)) for size in windows])

    def coherences(self, counts: Array) -> dict[str, Scores]:
        """Words that the corpus lacks are left out, and a topic without two others has no score."""
        by_document, *by_window = map(self._shares, counts)
        return {
            "npmi": [_npmi(joint) if len(joint) > 1 else None for joint in by_document],
            "umass": [_umass(joint) if len(joint) > 1 else None for joint in by_document],
            "c_v": [_c_v(joint) if len(joint) > 1 else None for joint in by_window[0]]
            if by_window
            else [None] * len(by_document),
        }

    def _shares(self, counts: Array) -> list[Array]:
        one_way, apart = counts[self.entries] / counts[-1], ~np.eye(self.entries.shape[1], dtype=bool)
        shares = one_way + one_way.transpose(0, 2, 1) * apart
        return [joint[seen][:, seen] for joint in shares for seen in [joint.diagonal() > 0]]


def _pointwise(joint: Array) -> Array:
    logs, alone = np.log(joint + _EPSILON), joint.diagonal()
    return (logs - np.log(alone[:, None] * alone)) / -logs  # type: ignore[no-any-return]


def _npmi(joint: Array) -> float:
    return float(_pointwise(joint)[np.tri(len(joint), k=-1, dtype=bool)].clip(-1, 1).mean())


def _umass(joint: Array) -> float:
    return float(np.log((joint + _EPSILON) / joint.diagonal())[np.tri(len(joint), k=-1, dtype=bool)].mean())


def _c_v(joint: Array) -> float:
    """Each word has a vector of its NPMI with all the others. This is their mean cosine with the sum of them."""
    vectors = _pointwise(joint)
    whole = vectors.sum(axis=0)
    return float(np.mean(vectors @ whole / np.maximum(np.linalg.norm(vectors, axis=1) * np.linalg.norm(whole), 1e-300)))
