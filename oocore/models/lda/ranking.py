"""Each topic's top words and top documents."""

import numpy as np

from oocore.models.search import StoredDocuments, largest
from oocore_kernels.arrays import Array


def top_words(topic_word: Array, shares: Array, count: int, relevance: float) -> Array:
    """Topics x `count` word ids. A `relevance` below 1 favours words that are rare in the whole corpus."""
    penalty = (shares @ topic_word) ** (1 - relevance)
    return np.array([largest(weights / penalty, count) for weights in topic_word])


def top_documents(documents: StoredDocuments, count: int) -> list[list[tuple[int, int | str, float]]]:
    """Each one's number, its id (or else its number) and its share."""
    best, rows = np.empty((0, documents.width), np.float32), np.empty((0, documents.width), np.int64)
    for start, stop in documents.blocks():
        shares, lengths = documents.read(start, stop)
        filled = np.flatnonzero(lengths)
        best = np.concatenate([best, shares[filled]])
        rows = np.concatenate([rows, np.broadcast_to(start + filled[:, None], (len(filled), documents.width))])
        if len(best) > count:
            order = np.argpartition(-best, count, axis=0)[:count]
            best, rows = np.take_along_axis(best, order, 0), np.take_along_axis(rows, order, 0)
    names = {row: documents.name(row) for row in np.unique(rows).tolist()}
    ranked = (sorted(zip(*columns, strict=True)) for columns in zip((-best).T.tolist(), rows.T.tolist(), strict=True))
    return [[(row, names[row], -share) for share, row in topic] for topic in ranked]
