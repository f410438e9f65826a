"""One scorer for every tool's vectors, and one for every tool's topics."""

import numpy as np
import scipy.sparse
from gensim.models import KeyedVectors
from gensim.test.utils import datapath

import oocore
from benchmarks import corpora


def scores(vectors: "KeyedVectors | oocore.WordVectors") -> list[float]:
    """WordSim-353, SimLex-999 and analogies, on gensim's files. Tests show that the scorer agrees with gensim's."""
    scored = oocore.WordVectors(vectors.index_to_key[:30000], vectors.vectors[:30000])
    pairs = [scored.evaluate_word_pairs(datapath(name))[1][0] for name in ("wordsim353.tsv", "simlex999.txt")]
    return [*pairs, scored.evaluate_word_analogies(datapath("questions-words.txt"))[0]]


def rare_words(vectors: oocore.WordVectors) -> float:
    """Spearman's correlation on all 2,034 pairs of rare words, with subwords for those that the vocabulary lacks."""
    return float(vectors.evaluate_word_pairs(corpora.rare_words())[1][0])


def shown_scores(vectors: "KeyedVectors | oocore.WordVectors") -> str:
    return " / ".join(f"{score:.3f}" for score in scores(vectors))


class TopicScorer:
    """Holds out the last tenth of the documents, and scores a topics x words matrix on them."""

    def __init__(self, counts: scipy.sparse.csr_matrix) -> None:
        cut = counts.shape[0] * 9 // 10
        self.training, self._test = counts[:cut], counts[cut:]
        self._seen = np.random.default_rng(0).binomial(self._test.data, 0.5)
        self._present = (counts > 0).astype(np.float64).tocsc()

    def perplexity(self, topics: np.ndarray) -> float:
        """Fit each document's proportions on half of its tokens, and predict the other half."""
        table = (topics / topics.sum(axis=1, keepdims=True, dtype=np.float64)).T
        test, loss = self._test, 0.0
        unseen = test.data - self._seen
        for span in map(slice, test.indptr[:-1], test.indptr[1:]):
            rows, shares = table[test.indices[span]], np.full(len(topics), 1 / len(topics))
            for _ in range(50):
                shares = shares * ((self._seen[span] / (rows @ shares)) @ rows) + 0.1
                shares /= shares.sum()
            loss -= unseen[span] @ np.log(rows @ shares)
        return float(np.exp(loss / unseen.sum()))

    def npmi(self, topics: np.ndarray) -> float:
        """Mean normalised mutual information of each topic's ten top words, by document."""
        scores = []
        for top in np.argsort(-topics, axis=1)[:, :10]:
            columns = self._present[:, top]
            joint = (columns.T @ columns).toarray() / columns.shape[0] + 1e-12
            pairs = np.log(joint / np.outer(joint.diagonal(), joint.diagonal())) / -np.log(joint)
            scores.append(pairs[np.triu_indices(len(top), 1)].mean())
        return float(np.mean(scores))
