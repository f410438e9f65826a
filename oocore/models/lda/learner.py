"""LDA on a worker. Every worker holds all the topics, and makes the same update from the same summed statistics."""

import threading
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from oocore.cluster.ledger import Sums
from oocore.cluster.sharding import Sharded
from oocore.cluster.team import Learner, Round, Visit
from oocore.corpus.partitions import as_bags
from oocore.models.cache import PartitionCache
from oocore.models.devices import check_card, kernels
from oocore.models.lda import prior, start
from oocore.models.lda.encoder import final_settings, proportions
from oocore.pipelines import paired
from oocore.store import spill
from oocore.store.corpus import Documents, Partition, read_documents
from oocore.store.location import Location
from oocore.store.root import Store
from oocore.store.writing import ArrayWriter, Written
from oocore_kernels.arrays import Array, as_table, table
from oocore_kernels.bags import hold_out
from oocore_kernels.lda import NOTHING_HELD, Bags, Settings, State

_UPDATES_BEFORE_ALPHA = 4
"""Until topics differ, every document looks an even mixture, which would drive the prior up."""
_FORGETTING = 5.0


_Batch = tuple[Partition, Bags, Array | None]
"""A partition, its documents, and a table for their weights if those are needed. A GPU has its own kind of `Bags`."""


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


class LDALearner(Learner):
    def __init__(self, state: Store | None, first: bool, totals: Sharded | None, setup: Setup) -> None:
        """`totals` is where the statistics of several workers meet. The first one takes up a checkpoint's."""
        self._setup, self._totals, self._lock, self._topics = setup, totals, threading.Lock(), setup.settings.topics
        self._counts = table(len(setup.word_ids), self._topics)
        description = f"{len(self._counts):,} words and {self._topics} topics"
        check_card(setup.device, setup.settings, 6 * self._counts.nbytes, description)
        self._momentum = not (setup.online or setup.settings.variational)
        self._previous = table(len(setup.word_ids) * self._momentum, self._topics)
        self._alpha, self._updates = np.full(self._topics, setup.alpha), np.zeros(1, np.int64)
        # What documents have added since the last update. The sums are the evidence for alpha, and then the tokens.
        self._tally, self._sums = np.zeros(self._counts.shape), np.zeros(self._topics + 2)
        rows = np.full(len(setup.corpus.arrays["words"]), -1, np.int32)
        rows[setup.word_ids] = np.arange(len(setup.word_ids))
        if state is None:
            numbers, documents = setup.candidates
            start.initialize(self._counts[:, : self._topics], _bags(setup, rows, documents, numbers), setup.seed)
        else:
            for name, into in self._unpadded(first and "round_sums" in state.arrays).items():
                into[:] = state.arrays[name].read()
        self._model = kernels(setup.device, "topics").Model(
            State(self._counts, self._previous, self._tally), setup.eta, setup.settings.variational
        )
        self._prepared, self._idle = False, list[tuple[Settings, Any]]()
        self._partitions = PartitionCache(partial(_decode, setup, rows), setup.device)
        self._writers: dict[str, ArrayWriter] = {}
        self._written: list[tuple[str, Written]] = []

    def _unpadded(self, with_tally: bool) -> dict[str, Array]:
        state = {"statistics": self._counts[:, : self._topics], "alpha": self._alpha, "updates": self._updates}
        if self._momentum:
            state["previous_statistics"] = self._previous[:, : self._topics]
        if with_tally:
            state |= {"round_statistics": self._tally[:, : self._topics], "round_sums": self._sums}
        return state

    def _inferred(self, settings: Settings, batches: Iterator[_Batch]) -> Iterator[tuple[_Batch, tuple[float, float]]]:
        """The first thread after an update prepares the topics. Passes are kept, because their buffers are large."""
        learning = not self._writers
        with self._lock:
            if not self._prepared:
                self._model.prepare(self._alpha, learning and self._momentum and self._updates[0] > 1)
            self._prepared, self._idle = True, [idle for idle in self._idle if idle[0] == settings]
            kernel = self._idle.pop()[1] if self._idle else None
        learning_alpha = learning and self._setup.learn_alpha
        kernel = kernel or kernels(self._setup.device, "lda").Pass(self._model, settings, learning, learning_alpha)
        yield from paired(batches, lambda items: kernel.infer(item[1:] for item in items))
        with self._lock:
            if learning_alpha:
                self._sums[:-1] += kernel.take_evidence()
            self._idle.append((settings, kernel))

    def train(self, round: Round, visits: Iterator[Visit]) -> Iterator[tuple[Partition, Sums]]:
        if self._writers:
            yield from self._describe(visits)
            return
        setup, trained = self._setup, 0.0
        settings = setup.settings._replace(warm=setup.settings.warm and round.epoch > 0)
        decoded = self._partitions.decoded(visits)
        batches = ((partition, bags, self._first_weights(round, partition)) for (partition, _), bags in decoded)
        for (partition, bags, gamma), (loss, held_loss) in self._inferred(settings, batches):
            if gamma is not None:
                folder = (setup.folder / f"weights-{round.epoch}").make_folder()
                spill.put(folder / str(partition.number), gamma[:, : self._topics])
            tokens, held = bags.tokens()
            trained += tokens
            yield partition, Sums(loss, tokens, held_loss, held, partition.entries)
        with self._lock:
            self._sums[-1] += trained

    def _no_weights(self, partition: Partition) -> Array:
        return table(partition.stop_document - partition.first_document, self._topics)

    def _first_weights(self, round: Round, partition: Partition) -> Array | None:
        """Only warm starts keep documents' weights from one epoch to the next."""
        if not self._setup.settings.warm:
            return None
        if round.epoch == 0:
            return self._no_weights(partition)
        size = (partition.stop_document - partition.first_document) * self._topics
        file = self._setup.folder / f"weights-{round.epoch - 1}" / str(partition.number)
        return as_table(spill.get(file, np.float32, 0, size).reshape(-1, self._topics))

    def send_statistics(self) -> Array:
        """Move this worker's tally to where all meet. Returns the sums that go with it."""
        assert self._totals
        rows, values = self._model.take_tally(self._topics)
        self._totals.add(rows, values, sync=False)
        self._totals.flush()
        sums, self._sums = self._sums, np.zeros_like(self._sums)
        return sums

    def fetch_statistics(self, turn: int, sums: Array) -> None:
        """Once all workers have sent theirs, take the total as this worker's tally."""
        assert self._totals
        for rows, totals in self._totals.drain(turn):
            self._model.add_to_tally(rows, totals)
        self._sums += sums

    def update_topics(self) -> None:
        setup, evidence, tokens = self._setup, self._sums[:-1], self._sums[-1]
        if tokens > 0:
            rate, self._prepared = self._forgetting(tokens) if setup.online else 1.0, False
            self._model.update(1 - rate)
            self._updates += 1
            if setup.learn_alpha and self._updates[0] > _UPDATES_BEFORE_ALPHA:
                self._alpha += rate * (prior.improved(self._alpha, evidence, setup.settings.variational) - self._alpha)
        self._sums.fill(0)

    def _forgetting(self, tokens: float) -> float:
        """The share of the statistics that an online update drops before it adds its own.

        It falls as the topics settle, until the statistics span as many tokens as the corpus has. They are not scaled
        up to that many beforehand, which would make a few sightings of a rare word look like certainty.
        """
        floor = tokens / (self._setup.tokens * (1 - self._setup.holdout))
        return min(max(_FORGETTING / (_FORGETTING + int(self._updates[0])), floor), 1.0)

    def begin_describing(self, writers: dict[str, ArrayWriter]) -> None:
        """From now on, rounds write each document's topics, from all its tokens, and learn nothing."""
        self._writers, self._prepared, self._idle = writers, False, []

    def _describe(self, visits: Iterator[Visit]) -> Iterator[tuple[Partition, Sums]]:
        decoded = self._partitions.decoded(visits)
        batches = ((partition, bags.whole(), self._no_weights(partition)) for (partition, _), bags in decoded)
        for (partition, bags, gamma), _ in self._inferred(final_settings(*self._setup.settings[:3]), batches):
            assert gamma is not None
            columns = {"doc_topic": proportions(gamma, self._topics), "doc_lengths": bags.whole_lengths()}
            self._written.extend(
                [(name, self._writers[name].write(partition.first_document, rows)) for name, rows in columns.items()]
            )
            yield partition, Sums(entries=partition.entries)

    def take_written(self) -> list[tuple[str, Written]]:
        written, self._written = self._written, []
        return written

    def state(self) -> dict[str, Array]:
        with_tally = self._sums[-1] > 0
        self._model.synchronize(with_tally)
        return self._unpadded(with_tally)


def _decode(setup: Setup, rows: Array, partition: Partition) -> Bags:
    numbers = np.arange(partition.first_document, partition.stop_document)
    bags = _bags(setup, rows, read_documents(setup.corpus, partition), numbers)
    return kernels(setup.device, "lda").stage(bags)  # type: ignore[no-any-return]


def _bags(setup: Setup, rows: Array, documents: Documents, numbers: Array) -> Bags:
    indptr, words, counts = as_bags(documents, rows, len(setup.word_ids))
    if not setup.holdout:
        return Bags(indptr, words, counts.astype(np.float32), NOTHING_HELD)
    hold_out(numbers, indptr, setup.word_ids[words], counts, setup.holdout, held := np.empty_like(counts))
    return Bags(indptr, words, (counts - held).astype(np.float32), held.astype(np.float32))
