"""LDA on a worker. Every worker holds all the topics, and makes the same update from the same summed statistics."""

import threading
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from oocore.cluster.ledger import Sums
from oocore.cluster.team import Learner, Round, Visit
from oocore.corpus.partitions import as_bags
from oocore.models.cache import PartitionCache, paired
from oocore.models.devices import check_card, kernels
from oocore.models.inference import token_counts
from oocore.models.lda import prior, start
from oocore.models.lda.encoder import NOTHING_HELD, final_settings, proportions
from oocore.store import spill
from oocore.store.corpus import Documents, Partition, read_documents
from oocore.store.location import Location
from oocore.store.root import Store
from oocore.store.writing import ArrayWriter, Description, Draft, Written
from oocore_kernels.arrays import Array, as_table, table
from oocore_kernels.bags import hold_out
from oocore_kernels.cpu.topics import blend, extrapolate, topic_tables
from oocore_kernels.lda import Bags, Settings

_MOMENTUM, _SOFTNESS = 0.85, 0.3
_UPDATES_BEFORE_ALPHA = 4
"""Until topics differ, every document looks an even mixture, which would drive the prior up."""
_FORGETTING = 5.0


_Batch = tuple[Partition, Bags, Array]


class Setup(NamedTuple):
    """What every worker is told, once."""

    corpus: Store
    word_ids: Array  # in the corpus, of the model's words
    tokens: float  # of those words
    settings: Settings
    alpha: float
    learn_alpha: bool
    eta: float
    holdout: float
    online: bool
    seed: int
    device: str
    folder: Location
    candidates: tuple[Array, Documents]  # for the topics to start from


class Tally(NamedTuple):
    """What documents have contributed. Both are float64, and add up."""

    statistics: Array  # (words, padded topics)
    sums: Array  # the evidence for alpha, and then the tokens


def add_tallies(first: Tally, *others: Tally) -> Tally:
    return Tally(*(sum(arrays[1:], arrays[0]) for arrays in zip(first, *others, strict=True)))


class LDALearner(Learner):
    def __init__(self, state: Store | None, setup: Setup) -> None:
        self._setup, self._lock, self._topics = setup, threading.Lock(), setup.settings.topics
        self._counts = table(len(setup.word_ids), self._topics)
        check_card(setup.device, 5 * self._counts.nbytes, f"{len(self._counts):,} words and {self._topics} topics")
        self._momentum = not (setup.online or setup.settings.variational)
        self._previous = table(len(setup.word_ids) * self._momentum, self._topics)
        self._alpha, self._updates = np.full(self._topics, setup.alpha), np.zeros(1, np.int64)
        self._tally = Tally(np.zeros(self._counts.shape), np.zeros(self._topics + 2))
        self._earlier: Tally | None = None  # from this epoch's earlier rounds, on all workers
        rows = np.full(len(setup.corpus.arrays["words"]), -1, np.int32)
        rows[setup.word_ids] = np.arange(len(setup.word_ids))
        if state is None:
            numbers, documents = setup.candidates
            start.initialize(self._counts[:, : self._topics], _bags(setup, rows, documents, numbers), setup.seed)
        else:
            self._earlier = Tally(*map(np.zeros_like, self._tally)) if "round_sums" in state.arrays else None
            for name, into in self._state().items():
                into[:] = state.arrays[name].read()
        self._prepare_tables()
        self._partitions = PartitionCache(partial(_decode, setup, rows))
        self._pass = kernels(setup.device, "lda").Pass
        self._writers: dict[str, ArrayWriter] = {}
        self._written: list[tuple[str, Written]] = []

    def _state(self) -> dict[str, Array]:
        state = {"statistics": self._counts[:, : self._topics], "alpha": self._alpha, "updates": self._updates}
        if self._momentum:
            state["previous_statistics"] = self._previous[:, : self._topics]
        if self._earlier:
            state |= {"round_statistics": self._earlier.statistics[:, : self._topics], "round_sums": self._earlier.sums}
        return state

    def _prepare_tables(self, look_ahead: bool = True) -> None:
        setup, counts = self._setup, self._counts
        if self._momentum and look_ahead and self._updates[0] > 1:
            counts = table(*counts.shape)
            extrapolate(self._counts, self._previous, _MOMENTUM, _SOFTNESS * setup.eta, counts)
        self._tables: Any = None  # Freed before the next are made.
        self._tables = topic_tables(counts, self._alpha, setup.eta, setup.settings.variational)

    def train(self, round: Round, visits: Iterator[Visit]) -> Iterator[tuple[Partition, Sums]]:
        if self._writers:
            yield from self._describe(visits)
            return
        setup, sums, documents = self._setup, np.zeros(self._topics + 2), 0
        warm = setup.settings.warm and round.epoch > 0
        kernel = self._pass(self._tables, setup.settings._replace(warm=warm), True)
        weights = partial(self._last_weights, round) if warm else self._no_weights
        batches = (
            (partition, bags, weights(partition))
            for (partition, _), bags in self._partitions.decoded(visits, setup.device)
        )
        for (partition, bags, gamma), (loss, held_loss) in _inferred(kernel, batches):
            if setup.settings.warm:
                spill.put(
                    (setup.folder / f"weights-{round.epoch}").make_folder() / str(partition.number),
                    gamma[:, : self._topics],
                )
            if setup.learn_alpha:
                filled = gamma[token_counts(bags.indptr, bags.counts) > 0, : self._topics]
                sums[:-1] += prior.evidence(filled, self._alpha, setup.settings.variational)
            tokens, held = (float(counts.sum(dtype=np.float64)) for counts in (bags.counts, bags.held))
            sums[-1] += tokens
            if (documents := documents + len(gamma)) >= kernel.DOCUMENTS_PER_DRAIN:
                with self._lock:
                    kernel.drain_into(self._tally.statistics)
                documents = 0
            yield partition, Sums(loss, tokens, held_loss, held, partition.entries)
        with self._lock:
            kernel.drain_into(self._tally.statistics)
            self._tally.sums[:] += sums

    def _no_weights(self, partition: Partition) -> Array:
        return table(partition.stop_document - partition.first_document, self._topics)

    def _last_weights(self, round: Round, partition: Partition) -> Array:
        size = (partition.stop_document - partition.first_document) * self._topics
        file = self._setup.folder / f"weights-{round.epoch - 1}" / str(partition.number)
        return as_table(spill.get(file, np.float32, 0, size).reshape(-1, self._topics))

    def collect_statistics(self) -> Tally:
        tally, self._tally = self._tally, Tally(*(np.zeros(array.shape) for array in self._tally))
        return tally

    def update_topics(self, round: Round, total: Tally | None = None) -> None:
        """`total` is from all the workers; a worker that is alone uses its own."""
        setup, tally = self._setup, total or self._tally
        tally, self._earlier = add_tallies(tally, self._earlier) if self._earlier else tally, None
        if not (setup.online or round.closes_epoch):
            self._earlier = tally if total else Tally(*map(np.copy, tally))
        elif tally.sums[-1] > 0:
            rate = self._forgetting(tally.sums[-1]) if setup.online else 1.0
            if self._momentum:
                self._counts, self._previous = self._previous, self._counts
            blend(self._counts, 1 - rate, np.require(tally.statistics, requirements=["C", "W"]))
            self._updates += 1
            if setup.learn_alpha and self._updates[0] > _UPDATES_BEFORE_ALPHA:
                self._alpha += rate * (
                    prior.improved(self._alpha, tally.sums[:-1], setup.settings.variational) - self._alpha
                )
            self._prepare_tables()
        if total is None:
            for array in self._tally:
                array.fill(0)

    def _forgetting(self, tokens: float) -> float:
        """The share of the statistics that an online update drops before it adds its own.

        It falls as the topics settle, until the statistics span as many tokens as the corpus has. They are not scaled
        up to that many beforehand, which would make a few sightings of a rare word look like certainty.
        """
        floor = tokens / (self._setup.tokens * (1 - self._setup.holdout))
        return min(max(_FORGETTING / (_FORGETTING + int(self._updates[0])), floor), 1.0)

    def begin_describing(self, writers: dict[str, ArrayWriter]) -> None:
        """From now on, rounds write each document's topics, from all its tokens, and learn nothing."""
        self._writers = writers
        self._prepare_tables(look_ahead=False)

    def _describe(self, visits: Iterator[Visit]) -> Iterator[tuple[Partition, Sums]]:
        kernel = self._pass(self._tables, final_settings(*self._setup.settings[:3]), False)
        decoded = self._partitions.decoded(visits, self._setup.device)
        batches = ((partition, _whole(bags), self._no_weights(partition)) for (partition, _), bags in decoded)
        for (partition, bags, gamma), _ in _inferred(kernel, batches):
            columns = {
                "doc_topic": proportions(gamma, self._topics),
                "doc_lengths": token_counts(bags.indptr, bags.counts),
            }
            self._written.extend(
                [(name, self._writers[name].write(partition.first_document, rows)) for name, rows in columns.items()]
            )
            yield partition, Sums(entries=partition.entries)

    def take_written(self) -> list[tuple[str, Written]]:
        written, self._written = self._written, []
        return written

    def write_state(self, draft: Draft) -> dict[str, Description]:
        return draft.write(self._state())

    def result(self) -> tuple[Array, Array]:
        return self._counts[:, : self._topics].copy(), self._alpha.copy()


def _inferred(kernel: Any, batches: Iterator[_Batch]) -> Iterator[tuple[_Batch, tuple[float, float]]]:
    return paired(batches, lambda items: kernel.infer(item[1:] for item in items))


def _whole(bags: Bags) -> Bags:
    return bags._replace(counts=bags.counts + bags.held, held=NOTHING_HELD) if len(bags.held) else bags


def _decode(setup: Setup, rows: Array, partition: Partition) -> Bags:
    numbers = np.arange(partition.first_document, partition.stop_document)
    return _bags(setup, rows, read_documents(setup.corpus, partition), numbers)


def _bags(setup: Setup, rows: Array, documents: Documents, numbers: Array) -> Bags:
    indptr, words, counts = as_bags(documents, rows, len(setup.word_ids))
    if not setup.holdout:
        return Bags(indptr, words, counts.astype(np.float32), NOTHING_HELD)
    hold_out(numbers, indptr, setup.word_ids[words], counts, setup.holdout, held := np.empty_like(counts))
    return Bags(indptr, words, (counts - held).astype(np.float32), held.astype(np.float32))
