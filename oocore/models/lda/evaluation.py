"""Scoring topics on a corpus: held-out perplexity, coherence and diversity."""

import math
from typing import Any

import numpy as np
import scipy.sparse

from oocore.cluster.session import Session, Shared
from oocore.errors import OocoreError
from oocore.models.inference import Inference
from oocore.models.lda.encoder import TopicEncoder
from oocore.store.corpus import Partition
from oocore_kernels.arrays import Array
from oocore_kernels.bags import hold_out
from oocore_kernels.lda import Bags

_EPSILON = 1e-12  # gensim's, so that the scores agree with its


def score_partition(partition: Partition, inference: Inference, top: Array) -> tuple[float, float, Array]:
    """The loss and number of the held-out tokens, and for each topic the documents that have each pair of top words."""
    assert isinstance(inference.encoder, TopicEncoder)
    indptr, words, counts = inference.bags(partition)
    # A document is split by its content, so that it gets the same score wherever it stands.
    contents = np.diff(np.append(0, np.cumsum((words.astype(np.int64) + 1) ** 3))[indptr])
    hold_out(contents, indptr, words, counts, 0.5, held := np.empty_like(counts))
    _, loss = inference.encoder.fit(Bags(indptr, words, (counts - held).astype(np.float32), held.astype(np.float32)))
    shape = len(indptr) - 1, inference.encoder.words
    present = scipy.sparse.csr_array((np.ones(len(words), np.int64), words, indptr), shape).tocsc()
    return loss, float(held.sum()), np.array([(present[:, chosen].T @ present[:, chosen]).toarray() for chosen in top])


def evaluate(session: Session, inference: Inference, top: Array) -> dict[str, Any]:
    """`top` has each topic's top words, the heaviest first."""
    partitions, loss, tokens, together = inference.partitions(), 0.0, 0.0, np.zeros((*top.shape, top.shape[1]))
    documents = partitions[-1].stop_document
    session.check_visible(inference.corpus.location)
    with session.progress.bar("Scoring", documents, "documents") as show:
        results = session.stream(score_partition, partitions, Shared(inference), Shared(top))
        for partition, result in zip(partitions, results, strict=True):
            loss, tokens, together = loss + result[0], tokens + result[1], together + result[2]
            show(partition.stop_document, "")
    if not tokens:
        raise OocoreError(f"{inference.corpus.location} has too few of the model's words to score it.")
    npmi, umass = _coherences(together / documents)
    return {
        "perplexity": math.exp(loss / tokens),
        "npmi": _mean(npmi),
        "umass": _mean(umass),
        "diversity": len(np.unique(top)) / top.size,
        "documents": documents,
        "scored_tokens": tokens,
        "topic_npmi": npmi,
        "topic_umass": umass,
    }


def _mean(scores: list[float | None]) -> float | None:
    known = [score for score in scores if score is not None]
    return float(np.mean(known)) if known else None


def _coherences(shares: Array) -> tuple[list[float | None], list[float | None]]:
    """Pairs with a word that the corpus lacks are left out; a topic without any pair has no score."""
    npmi, umass = [], []
    for joint in shares:
        alone = joint.diagonal()
        later, earlier = np.nonzero(np.tril(np.outer(alone, alone), -1))
        logs = np.log(joint[later, earlier] + _EPSILON)
        npmi.append(_mean(((logs - np.log(alone[later] * alone[earlier])) / -logs).clip(-1, 1).tolist()))
        umass.append(_mean((logs - np.log(alone[earlier])).tolist()))
    return npmi, umass
