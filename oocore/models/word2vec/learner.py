"""word2vec on a worker."""

import math
from collections.abc import Iterator
from itertools import starmap
from typing import NamedTuple

import numpy as np

from oocore.cluster import shared_memory
from oocore.cluster.ledger import Sums
from oocore.cluster.sharding import Sharded
from oocore.cluster.team import Learner, Round, Visit
from oocore.errors import DivergenceError
from oocore.models.cache import PartitionCache
from oocore.models.devices import check_card, kernels
from oocore.models.word2vec.merging import Replica
from oocore.models.word2vec.start import Given
from oocore.options import Word2VecOptions
from oocore.pipelines import paired
from oocore.store.corpus import Partition, read_documents
from oocore.store.root import Store
from oocore_kernels import word2vec
from oocore_kernels.arrays import Array, padded, table

_ROWS_AT_ONCE = 2**14


class Setup(NamedTuple):
    """What every worker is told, once."""

    corpus: Store
    options: Word2VecOptions
    device: str
    rows: Array  # the model's row for each word of the corpus
    counts: Array  # of the model's words in this corpus
    tree: Array | None
    inputs: Given | None
    outputs: Given | None


class Seat(NamedTuple):
    """A worker's place in its replica."""

    threads: int  # of the whole replica
    shared: bool  # among processes
    merges: Sharded | None  # where the changes of replicas meet, if there are several


class _Decoded(NamedTuple):
    words: Array
    indptr: Array

    @property
    def nbytes(self) -> int:
        return self.words.nbytes + self.indptr.nbytes


def kernel_settings(options: Word2VecOptions) -> word2vec.Settings:
    cbow, hierarchical = options.architecture == "cbow", options.objective == "hierarchical"
    sizes, shared = (int(options.dim), int(options.window), int(options.negative)), bool(options.share_negatives)
    return word2vec.Settings(*sizes, cbow, options.combine == "mean", hierarchical, shared and not hierarchical)


class Word2VecLearner(Learner):
    """Both tables lie in one array: the input vectors, and then the output vectors."""

    def __init__(
        self, seat: Seat, state: Store | None, setup: Setup, leader: shared_memory.Handle | None = None
    ) -> None:
        self._setup, options, words = setup, setup.options, len(setup.counts)
        self._handle, shape = None, (2 * words, padded(options.dim))
        if seat.shared:
            memory, self._handle = (
                (shared_memory.attach(leader), None) if leader else shared_memory.create(4 * math.prod(shape))
            )
            self._tables = memory.view(np.float32).reshape(shape)
        else:
            self._tables = table(*shape)
        self._inputs, self._outputs = self._tables[:words], self._tables[words:]
        if leader is None:
            self._restore(state) if state else self._initialize()
        self._replica = seat.merges and Replica(self._tables, options.dim, seat.merges)
        settings = kernel_settings(options)
        paths = (
            (np.zeros(1, np.int64), np.zeros(0, np.int32)) if setup.tree is None else word2vec.tree_paths(setup.tree)
        )
        weights = np.maximum(setup.counts, 1.0) ** options.noise_exponent * (setup.counts > 0)
        keep, noise = word2vec.keep_thresholds(setup.counts, options.sample), word2vec.alias_table(weights)
        model = word2vec.Model(self._inputs, self._outputs, keep, noise, paths[0], paths[1], setup.counts)
        description = f"{words:,} words and {options.dim} dimensions"
        check_card(setup.device, settings, sum(array.nbytes for array in model), description)
        self._trainer = kernels(setup.device, "word2vec").Trainer(model, settings, seat.threads)
        # The loss of a model that knows nothing, a hundred times over.
        self._hopeless = 100 * math.log(2) * (math.log2(2 * words) if settings.hierarchical else options.negative + 1)
        self._partitions = PartitionCache(_Decoder(setup), setup.device)

    def _initialize(self) -> None:
        options = self._setup.options
        generator, reach = np.random.default_rng(options.seed), np.float32(options.dim**-0.5)
        for start in range(0, len(self._inputs), _ROWS_AT_ONCE):
            rows = self._inputs[start : start + _ROWS_AT_ONCE, : options.dim]
            rows[:] = generator.random(rows.shape, np.float32) * (2 * reach) - reach
        for given, into in [(self._setup.inputs, self._inputs), (self._setup.outputs, self._outputs)]:
            if given:
                into[given.rows, : options.dim] = given.values

    def _restore(self, state: Store) -> None:
        for name, into in self._unpadded().items():
            for start, stop in state.arrays[name].chunk_ranges():
                into[start:stop] = state.arrays[name].read(start, stop)

    def _unpadded(self) -> dict[str, Array]:
        dim, nodes = self._setup.options.dim, len(self._outputs) - (self._setup.tree is not None)
        return {"vectors": self._inputs[:, :dim], "output_vectors": self._outputs[:nodes, :dim]}

    def state(self) -> dict[str, Array]:
        self._trainer.synchronize()
        if not np.isfinite([self._tables.min(), self._tables.max()]).all():
            raise self._diverged()
        return self._unpadded()

    def _diverged(self) -> DivergenceError:
        return DivergenceError(f"Training diverged: the loss ran away. Lower --lr from {self._setup.options.lr:g}.")

    def handle(self) -> shared_memory.Handle | None:
        return self._handle

    def train(self, round: Round, visits: Iterator[Visit]) -> Iterator[tuple[Partition, Sums]]:
        options, entries = self._setup.options, len(self._setup.corpus.arrays["indices"])
        keys = np.random.SeedSequence([options.seed, round.epoch, 1]).generate_state(2, np.uint64)
        fall = (options.lr - min(options.final_lr, options.lr)) / (options.epochs * entries)

        def batch(visit: Visit, decoded: _Decoded) -> word2vec.Batch:
            rate = float(options.lr - fall * (round.epoch * entries + visit.before))
            last_rate = float(rate - fall * visit.partition.entries)
            return word2vec.Batch(*decoded, visit.partition.start, keys[0], keys[1], rate, last_rate)

        decoded = self._partitions.decoded(visits)
        for ((partition, _), _), (loss, examples) in paired(
            decoded, lambda items: self._trainer.train(starmap(batch, items))
        ):
            if not math.isfinite(loss) or (options.lr and loss > self._hopeless * max(examples, 100)):
                raise self._diverged()
            yield partition, Sums(loss, examples, entries=partition.entries)

    def send_changes(self) -> None:
        assert self._replica
        self._trainer.synchronize()
        self._replica.send_changes()

    def merge_changes(self, round: Round) -> None:
        assert self._replica
        self._replica.merge_changes(round.number)
        self._trainer.refresh()


class _Decoder:
    def __init__(self, setup: Setup) -> None:
        self._corpus = setup.corpus
        self._rows = None if np.array_equal(setup.rows, np.arange(len(setup.rows))) else setup.rows

    def __call__(self, partition: Partition) -> _Decoded:
        _, indptr, words, _ = read_documents(self._corpus, partition)
        return _Decoded(words if self._rows is None else self._rows[words], indptr)
