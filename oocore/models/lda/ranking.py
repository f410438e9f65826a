"""Each topic's top words and top documents."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from oocore.store.arrays import StoredArray
from oocore_kernels.arrays import Array

_VALUES_AT_ONCE = 2**22


def top_words(topic_word: Array, shares: Array, count: int, relevance: float) -> Array:
    """Topics x `count` word ids. A `relevance` below 1 favours words that are rare in the whole corpus."""
    penalty = (shares @ topic_word) ** (1 - relevance)
    return np.array([_largest(weights / penalty, count) for weights in topic_word])


def _largest(scores: Array, count: int) -> Array:
    """Their places, in falling order and then by place."""
    least = np.partition(scores, max(len(scores) - count, 0))[max(len(scores) - count, 0)]
    places = np.flatnonzero(scores >= least)
    return places[np.argsort(-scores[places], kind="stable")[:count]]


def top_documents(documents: Mapping[str, Any], count: int) -> list[list[tuple[int, int | str, float]]]:
    """Each one's number, its id (or else its number) and its share. `documents` has a model's `doc_*` arrays."""
    shares, lengths, topics = documents["doc_topic"], documents["doc_lengths"], documents["doc_topic"].shape[1]
    best, rows = np.empty((0, topics), np.float32), np.empty((0, topics), np.int64)
    for start in range(0, len(shares), step := max(_VALUES_AT_ONCE // topics, 1)):
        filled = np.flatnonzero(lengths[start : start + step])
        best = np.concatenate([best, shares[start : start + step][filled]])
        rows = np.concatenate([rows, np.broadcast_to(start + filled[:, None], (len(filled), topics))])
        if len(best) > count:
            order = np.argpartition(-best, count, axis=0)[:count]
            best, rows = np.take_along_axis(best, order, 0), np.take_along_axis(rows, order, 0)
    names = {row: _name(documents.get("doc_ids"), row) for row in np.unique(rows).tolist()}
    ranked = (sorted(zip(*columns, strict=True)) for columns in zip((-best).T.tolist(), rows.T.tolist(), strict=True))
    return [[(row, names[row], -share) for share, row in topic] for topic in ranked]


def _name(ids: Array | StoredArray | None, row: int) -> int | str:
    if ids is None:
        return row
    return str(ids.read_nearby(row, row + 1)[0] if isinstance(ids, StoredArray) else ids[row])
