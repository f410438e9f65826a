"""What a report shows of each kind of model."""

import base64
from contextlib import suppress
from typing import Any

import numpy as np

from oocore.corpus.core import Corpus
from oocore.errors import OocoreError, OptionError, warn
from oocore.formats.word_lists import are_stop_words, stop_words
from oocore.models.lda.estimator import LDA
from oocore.models.word2vec.estimator import Word2Vec
from oocore.options import PathLike
from oocore.pages import page
from oocore.report.layout import neighbour_map
from oocore.store.location import Location
from oocore.store.staging import new_file

_TOPIC_WORDS, _DOCUMENTS, _DOCUMENT_WORDS = 18, 5, 24
_MAPPED_WORDS, _SEARCHED_VALUES = 600, 3_000_000


def write_report(model: LDA | Word2Vec, path: PathLike, *, corpus: Any = None, force: bool = False) -> None:
    """Write one HTML page that works offline. Topics' coherence is scored on `corpus`, or else on the training one."""
    if corpus is not None and isinstance(model, Word2Vec):
        raise OptionError("--corpus is for topics' coherence. A report on vectors needs none.")
    origin = model._provenance["corpus"]["path"].rsplit("/", 1)[-1]
    with new_file(Location.of(path, model.storage_options), force) as file:
        kind, data = ("topics", _topics(model, corpus)) if isinstance(model, LDA) else ("vectors", _vectors(model))
        title = f"{'Topics' if kind == 'topics' else 'Word vectors'} of {origin}"
        file.write(page(kind, title, data | {"history": model.history_}).encode())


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


def _topics(model: LDA, corpus: Any) -> dict[str, Any]:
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
    overall, places = shares @ weights, neighbour_map(np.sqrt(weights, dtype=np.float32), 5)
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
    return {"summary": summary, "topics": topics, "shown": _TOPIC_WORDS}


def _opening(corpus: Corpus | None, row: int) -> str:
    if corpus is None:
        return ""
    words = corpus.document(row)
    return " ".join(corpus.words[word] for word in words[:_DOCUMENT_WORDS]) + " …" * (len(words) > _DOCUMENT_WORDS)


def _vectors(model: Word2Vec) -> dict[str, Any]:
    dim = model.vectors_.shape[1]
    rows = np.argsort(-model.word_counts_, kind="stable")[: min(_SEARCHED_VALUES // dim, 50_000)]
    words, vectors = [model.words_[row] for row in rows], model.vectors_[rows]
    telling = ~are_stop_words(words, stop_words("english", None))
    mapped = np.flatnonzero(telling | (telling.sum() < 10))[:_MAPPED_WORDS]
    units = vectors[mapped] / np.maximum(np.linalg.norm(vectors[mapped], axis=1, keepdims=True), 1e-30)
    # A byte for each value moves a cosine by less than the page shows.
    small = np.rint(127 * vectors / np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-30)).astype(np.int8)
    mode = "{architecture}, {objective}".format_map(model._provenance["options"])
    return {
        "summary": f"{len(model.words_):,} words · {dim} dimensions · {mode}",
        "words": words,
        "dim": dim,
        "vectors": base64.b64encode(small.tobytes()).decode(),
        "map": [
            (round(x, 3), round(y, 3), row)
            for (x, y), row in zip(neighbour_map(units, 25).tolist(), mapped.tolist(), strict=True)
        ],
    }
