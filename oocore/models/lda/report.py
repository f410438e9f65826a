"""What a report shows of topics."""

from contextlib import suppress
from typing import Any

import numpy as np

from oocore.corpus.core import Corpus
from oocore.errors import OocoreError, warn
from oocore.models.layout import neighbour_map
from oocore.models.lda.estimator import LDA
from oocore.pages import Report, script
from oocore.store.location import Location

_TOPIC_WORDS, _DOCUMENTS, _DOCUMENT_WORDS = 18, 5, 24
"""The page shows this many words and documents of a topic, and this many words of a document."""
_MAP_NEIGHBOURS = 5


def report(model: LDA, corpus: Any) -> Report:
    """Coherence is scored on `corpus`, or else on the training corpus if that is still there."""
    given = None if corpus is None else model._corpus(corpus)
    training, count = _training_corpus(model, given), len(model.alpha_)
    summary, coherences = f"{count} topics over {len(model.words_):,} words", [None] * count
    if (scored := given or training) is None:
        warn("The training corpus is not at hand, so the report has no coherence. Pass --corpus.")
    else:
        scores = model.evaluate(scored)
        coherences = scores["topic_npmi"]
        summary += f" · perplexity {scores['perplexity']:,.0f} on {scored._store.location.name}"
        summary += f" · diversity {scores['diversity']:.2f}"
    weights, shares = model.topic_word_, model.topic_shares_
    overall, places = shares @ weights, neighbour_map(np.sqrt(weights, dtype=np.float32), _MAP_NEIGHBOURS)
    # The words that any setting of the page's slider can bring to the top.
    candidates = np.hstack([model._top(_TOPIC_WORDS, relevance) for relevance in np.linspace(1, 0, 11)])
    documents, topics = model._top_documents(_DOCUMENTS), []
    for topic in np.argsort(-shares, kind="stable").tolist():
        rows = np.unique(candidates[topic]).tolist()
        topics.append(
            {
                "number": topic,
                "share": float(shares[topic]),
                "x": float(places[topic, 0]),
                "y": float(places[topic, 1]),
                "npmi": coherences[topic],
                "label": " ".join(model.words_[row] for row in candidates[topic, : min(10, len(model.words_))]),
                "words": [
                    (model.words_[row], *(float(f"{p:.4g}") for p in (weights[topic, row], overall[row])))
                    for row in rows
                ],
                "documents": [(str(name), share, _opening(training, row)) for row, name, share in documents[topic]],
            }
        )
    return Report(
        "Topics",
        script("oocore.models.lda", "report.js"),
        {"summary": summary, "topics": topics, "shown": _TOPIC_WORDS},
    )


def _training_corpus(model: LDA, given: Corpus | None) -> Corpus | None:
    origin = model._provenance["corpus"]
    if given is not None and given.fingerprint == origin["fingerprint"]:
        return given
    with suppress(OocoreError):
        # A model's stored path is followed only on a disk, so that opening a report makes no request.
        if (
            Location.of(origin["path"]).local
            and (found := model._corpus(origin["path"])).fingerprint == origin["fingerprint"]
        ):
            return found
    return None


def _opening(corpus: Corpus | None, row: int) -> str:
    if corpus is None:
        return ""
    words = corpus.document(row)
    opening = " ".join(corpus.words[word] for word in words[:_DOCUMENT_WORDS])
    return f"{opening} …" if len(words) > _DOCUMENT_WORDS else opening
