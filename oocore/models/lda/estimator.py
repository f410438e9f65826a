"""The LDA estimator."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import dask.array
import numpy as np

from oocore.cluster.connecting import connect
from oocore.cluster.session import Session
from oocore.convert.runs import write_matrix
from oocore.corpus.core import Corpus
from oocore.errors import OocoreError, OptionError
from oocore.formats.csr import as_counts, open_scipy
from oocore.models.estimator import Estimator
from oocore.models.inference import Inference
from oocore.models.lda import defaults, evaluation, ranking
from oocore.models.lda.algorithm import LDAAlgorithm
from oocore.models.lda.documents import has_ids_of
from oocore.models.lda.encoder import TopicEncoder, final_settings
from oocore.models.lda.options import LDAOptions
from oocore.models.lda.start import candidates
from oocore.models.lda.vocabulary import choose_words, words_input
from oocore.models.lda.warm_start import WarmWeights
from oocore.models.lda.worker import LDASetup
from oocore.models.matching import match
from oocore.options import check
from oocore.store.arrays import StoredArray
from oocore.store.location import Location
from oocore.store.root import Store
from oocore.store.staging import new_store
from oocore.store.strings import TEXT
from oocore.training.identity import Input, Options
from oocore.training.run import Run
from oocore_kernels.arrays import Array
from oocore_kernels.lda import Settings

_ROWS_AT_ONCE = 2**15
_THREADS_TO_COME = 8
"""Partitions are sized once for the whole run, so on an adaptive cluster they are sized for at least this many."""


def _is_matrix(source: Any) -> bool:
    return not isinstance(source, Corpus | str | os.PathLike)


@dataclass(kw_only=True, eq=False, repr=False)
class LDA(Estimator, LDAOptions):
    """Topics. The options are those of `oocore train lda`.

    After `fit`: `words_`, `word_counts_`, `topic_word_`, `doc_topic_`, `topic_shares_`, `alpha_`, `eta_`,
    `dropped_words_`, `history_` and `device_`.
    """

    _FORMAT, _OPTIONS = "lda", LDAOptions

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train on a corpus, the path of one, or a documents x words matrix of counts."""
        check(self)
        if self.patience and not self.holdout:
            raise OptionError("--patience watches the held-out loss, so it needs --holdout, such as 0.05.")
        source = as_counts(X) if _is_matrix(X) else self._corpus(X)
        with connect(self) as session:
            corpus = self._stored(session, source)
            kept = choose_words(corpus, self.get_params(), self.storage_options, session.progress)
            with self._open_run(session, corpus, [words_input(corpus, kept)]) as run:
                trained = run.train(self._algorithm(run, corpus, kept))
        self._take_run(trained, corpus)
        self._statistics, self.alpha_, self._word_ids = trained.tables["statistics"], trained.tables["alpha"], kept
        self.words_, self.word_counts_ = [corpus.words[word] for word in kept], corpus.word_counts[kept]
        self.dropped_words_ = [corpus.words[word] for word in np.delete(np.arange(corpus.n_words), kept)]
        self._documents: dict[str, Any] = dict(trained.stored)
        if _is_matrix(X):
            self._documents = {name: array.read() for name, array in self._documents.items()}
            self.doc_topic_ = self._documents["doc_topic"]
        return self

    def _stored(self, session: Session, source: Any) -> Corpus:
        """The corpus itself, or a temporary one that holds a matrix."""
        if isinstance(source, Corpus):
            return source
        folder = Location.temporary()
        session.check_visible(folder, "Convert the matrix with oocore.convert_bow, to storage that they share.")
        with new_store(folder / "matrix", "corpus") as new:
            write_matrix(session, new, open_scipy(source), None)
        return Corpus(folder / "matrix")

    def _algorithm(self, run: Run, corpus: Corpus, kept: Array) -> LDAAlgorithm:
        workers, topics = run.workers(), int(self.topics)
        threads = sum(worker.threads for worker in workers)
        if run.session.may_grow:
            threads = max(threads, _THREADS_TO_COME)
        picked = run.picked or defaults.pick(
            self._plain_options(), corpus.n_entries, len(kept), threads, len(workers), run.device
        )
        setup = LDASetup(
            corpus=corpus._store,
            word_ids=kept,
            tokens=float(corpus.word_counts[kept].sum()),
            settings=self._kernel_settings()._replace(iterations=picked["iterations"]),
            alpha=1 / topics if self.alpha in (None, "learn") else float(self.alpha),
            learn_alpha=self.alpha == "learn",
            eta=picked["eta"],
            holdout=float(self.holdout),
            online=picked["update"] == "online",
            seed=int(self.seed),
            device=run.device,
            warm_weights=WarmWeights(run.files, topics) if picked["warm_start"] == "on" else None,
            candidates=candidates(corpus._store, topics, int(self.seed)),
        )
        return LDAAlgorithm(setup, self, picked, run.files)

    def _kernel_settings(self) -> Settings:
        return Settings(int(self.topics), self.method == "vb", tolerance=float(self.tolerance))

    def _meaning(self, corpus: Corpus, options: Options) -> Options:
        return defaults.resolve(corpus.n_entries, options)

    def _read_inputs(self, corpus: Corpus) -> list[Input]:
        return [words_input(corpus, choose_words(corpus, self.get_params(), self.storage_options))]

    def _check_same_run(self, store: Store, corpus: Corpus) -> None:
        super()._check_same_run(store, corpus)
        if not has_ids_of(corpus._store, store.arrays):
            raise OocoreError(f"{store.location} is from a corpus with other document ids. --force trains it again.")

    @property
    def eta_(self) -> float:
        return float(self._provenance["picked"]["eta"])

    @cached_property
    def topic_word_(self) -> Array:
        """Topics x words. Each row sums to 1."""
        weights = np.add(self._statistics.T, self.eta_, dtype=np.float64, order="C")
        weights /= weights.sum(axis=1, keepdims=True)
        return weights

    @cached_property
    def topic_shares_(self) -> Array:
        """Each topic's share of the training tokens."""
        totals = self._statistics.sum(axis=0, dtype=np.float64)
        return totals / totals.sum()  # type: ignore[no-any-return]

    @cached_property
    def doc_topic_(self) -> Any:
        """Training documents x topics, as a Dask array; NumPy if they were a matrix. Each row sums to 1."""
        values = self._documents["doc_topic"]
        rows = 8 * values.chunk_rows if isinstance(values, StoredArray) else _ROWS_AT_ONCE
        return dask.array.from_array(values, (rows, -1), name=False, fancy=False, meta=np.empty((0, 0), np.float32))

    def transform(self, X: Any) -> Any:
        """Documents x topics: a Dask array for a corpus, whose words are matched by spelling; NumPy for a matrix."""
        if not _is_matrix(X):
            return super().transform(X)
        counts, encoder = self._own_columns(as_counts(X)), self._encoder()
        blocks = (counts[start : start + _ROWS_AT_ONCE] for start in range(0, max(counts.shape[0], 1), _ROWS_AT_ONCE))
        return np.concatenate(
            [encoder.encode(rows.indptr.astype(np.int64), rows.indices.astype(np.int32), rows.data) for rows in blocks]
        )

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return self.fit(X).doc_topic_

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        return np.array([f"topic_{topic}" for topic in range(len(self.alpha_))], object)

    def top_words(self, count: int = 10, *, relevance: float = 1.0) -> list[list[tuple[str, float]]]:
        """Each topic's words, with their probabilities. A `relevance` below 1 favours words that are rare elsewhere."""
        ranked = zip(self._top(count, relevance).tolist(), self.topic_word_, strict=True)
        return [[(self.words_[word], float(weights[word])) for word in words] for words, weights in ranked]

    def top_documents(self, count: int = 3) -> list[list[tuple[int | str, float]]]:
        """The training documents (ids, or else numbers) with the greatest share of each topic, and that share."""
        return [[(name, share) for _, name, share in topic] for topic in self._top_documents(count)]

    def _top_documents(self, count: int) -> list[list[tuple[int, int | str, float]]]:
        return ranking.top_documents(self._documents, count)

    def evaluate(self, X: Any, *, top: int = 10) -> dict[str, Any]:
        """`perplexity`, `npmi`, `umass` and `diversity` on a corpus or matrix, by each topic's `top` words."""
        source = self._own_columns(as_counts(X)) if _is_matrix(X) else self._corpus(X)
        with connect(self) as session:
            corpus = self._stored(session, source)
            own = Inference(self._encoder(), corpus._store, np.arange(corpus.n_words, dtype=np.int32))
            return evaluation.evaluate(session, own if _is_matrix(X) else self._inference(corpus), self._top(top, 1.0))

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the held-out loss per token, so that scikit-learn's searches prefer the better model."""
        return -float(np.log(self.evaluate(X, top=2)["perplexity"]))

    def to_pyldavis(self) -> dict[str, Any]:
        """The keywords for `pyLDAvis.prepare`. This reads every document's topics into memory."""
        shares = self._documents["doc_topic"][:].astype(np.float64)
        return {
            "topic_term_dists": self.topic_word_,
            "doc_topic_dists": shares / shares.sum(axis=1, keepdims=True),
            "doc_lengths": self._documents["doc_lengths"][:],
            "vocab": self.words_,
            "term_frequency": self.word_counts_,
        }

    def __getstate__(self) -> dict[str, Any]:
        """A pickle outlives the temporary folder that holds an unsaved model's documents, so it takes them along."""
        state = super().__getstate__()
        if documents := state.get("_documents"):
            state["_documents"] = {name: array[:] for name, array in documents.items()}
            if not isinstance(state.get("doc_topic_"), np.ndarray):
                state.pop("doc_topic_", None)
        return state

    def _glimpse(self) -> dict[str, str]:
        words, shares = self.top_words(8), self.topic_shares_
        return {
            f"topic {topic} ({shares[topic]:.1%})": " ".join(dict(words[topic])) for topic in np.argsort(-shares)[:20]
        }

    def _top(self, count: int, relevance: float) -> Array:
        if not (count >= 1 and 0 <= relevance <= 1):
            raise OptionError("The number of words must be 1 or more, and --relevance from 0 to 1.")
        return ranking.top_words(self.topic_word_, self.topic_shares_, count, relevance)

    def _own_columns(self, counts: Any) -> Any:
        if counts.shape[1] not in (len(self.words_), trained := self._provenance["corpus"]["words"]):
            raise OptionError(f"The matrix has {counts.shape[1]:,} columns, but the model was trained on {trained:,}.")
        counts = counts.copy() if counts.shape[1] == len(self.words_) else counts[:, self._word_ids]
        counts.sum_duplicates()
        return counts

    def _encoder(self) -> TopicEncoder:
        variational = self._provenance["options"]["method"] == "vb"
        settings = final_settings(len(self.alpha_), variational, self._provenance["picked"]["iterations"])
        return TopicEncoder(self._statistics, self.alpha_, self.eta_, settings)

    def _inference(self, corpus: Corpus) -> Inference:
        return Inference(self._encoder(), corpus._store, match(corpus, self.words_, self.tokenizer_))

    def _arrays(self) -> dict[str, Array | StoredArray]:
        own = {"statistics": self._statistics, "alpha": self.alpha_, "word_ids": self._word_ids}
        return own | {"dropped_words": np.array(self.dropped_words_, TEXT)} | self._documents

    def _take_arrays(self, arrays: dict[str, StoredArray]) -> None:
        self._statistics, self.alpha_, self._word_ids = (
            arrays[name].read_whole() for name in ("statistics", "alpha", "word_ids")
        )
        self.dropped_words_ = arrays["dropped_words"].read_whole().tolist()
        self._documents = {name: array for name, array in arrays.items() if name.startswith("doc_")}
