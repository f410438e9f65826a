"""A projection of word2vec's time on many hosts, from costs that are measured on two worker processes."""

import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from distributed import get_worker

import oocore
from benchmarks import corpora
from benchmarks.measuring import heading, once, row, scratch
from oocore.store.location import Location
from oocore.store.staging import new_store
from oocore.tables.declaration import Combine, Table
from oocore.tables.exchange import Exchange, Turn, row_bytes
from oocore.tables.local import LocalTables, TableHolder, block_size
from oocore.tables.tiers import Tiers
from oocore_kernels.arrays import aligned_bytes
from tests.cluster.nodes import Nodes

_TOKENS, _WORDS, _CORES, _WORDS_PER_SECOND, _MERGES = 10**11, 10**6, 32, 112e6, 400
_BITS_PER_SECOND = 1e10
_TABLES = [Table(name, _WORDS, 100, np.float32, Combine.DAMPED_SUM) for name in ("vectors", "output_vectors")]


class Costs(NamedTuple):
    """These are seconds, on one thread."""

    merge_packing: float
    """This covers applying the answer too."""
    merge_transfer: float
    whole_packing: float
    whole_transfer: float
    checkpoint: float
    scheduler_per_partition: float
    client_per_partition: float


def _exchange_seconds(leaders: list[str], folder: Path) -> list[float]:
    """On each of two workers: a merge in the background, a whole one and a checkpoint, when every row has changed."""
    holder = TableHolder(LocalTables(_TABLES, 1, aligned_bytes(block_size(_TABLES))))
    exchange, rng, seconds = Exchange(holder, get_worker(), "projection", 1), np.random.default_rng(), []
    change = rng.standard_normal((_WORDS, 100), np.float32)
    while not all((folder / str(place)).exists() for place in range(2)):  # Both must be ready for the first message.
        (folder / str(leaders.index(get_worker().address))).touch()
        time.sleep(0.05)
    for number, whole in enumerate([False] * 6 + [True] * 3, 1):
        for table in _TABLES:
            holder.tables.values(table)[:] += change
        transfers = []

        def wait(transfer: Future, transfers: list[float] = transfers) -> object:
            transfers.append(once(transfer.result).seconds - transfer.result()[0].seconds_waited)
            return transfer.result()

        seconds.append((exchange.run(Turn(number, leaders, whole), wait) - transfers[0], transfers[0]))
    began = time.perf_counter()
    if get_worker().address == leaders[0]:
        with new_store(Location.of(folder / "state"), "checkpoint") as new:
            new.commit(new.draft.write({table.name: holder.tables.values(table) for table in _TABLES}), {})
    return [*np.median(seconds[1:6], axis=0), *np.median(seconds[6:], axis=0), time.perf_counter() - began]


def measure(folder: Path, corpus: oocore.Corpus) -> Costs:
    with closing(Nodes(folder)) as nodes:
        leaders = [nodes.add_worker(nthreads=_CORES).address for _ in range(2)]
        tasks = [nodes.client.submit(_exchange_seconds, leaders, folder, workers=[one], pure=False) for one in leaders]
        exchanges = map(max, zip(*nodes.client.gather(tasks), strict=True))
        model = oocore.Word2Vec(dim=1, epochs=1, client=nodes.client, device="cpu")
        processes = psutil.Process(nodes.scheduler.process.pid), psutil.Process()

        def spent(partition_size: int) -> np.ndarray:
            before = np.array([sum(process.cpu_times()[:2]) for process in processes])
            model.set_params(partition_size=partition_size).fit(corpus)
            return np.array([sum(process.cpu_times()[:2]) for process in processes]) - before

        _, few, many = spent(2**16), spent(2**16), spent(256)
        return Costs(*exchanges, *(many - few) / (corpus.n_entries / 256))


def project(costs: Costs, hosts: int) -> str:
    """Merges, training and the scheduler's work go on side by side. The rest comes on top of the longest of them."""
    remote = 2 * (hosts - 1) / hosts  # With two hosts, half of a replica's pieces stay at home.
    wire_per_word = 8 * remote * len(_TABLES) * (row_bytes(_TABLES[0]) + 4) / _BITS_PER_SECOND
    merge = costs.merge_packing + remote * costs.merge_transfer
    merging = _MERGES * (merge + wire_per_word * len(Tiers(np.ones(_WORDS)).due(0)))
    training = _TOKENS / _WORDS_PER_SECOND / hosts + _MERGES * merge / _CORES
    # Each thread gets one partition between two merges, unless those would have over a million tokens.
    partitions = max(_MERGES * hosts * _CORES, _TOKENS / 2**20)
    scheduler, client = partitions * costs.scheduler_per_partition, partitions * costs.client_per_partition
    whole = costs.whole_packing + remote * costs.whole_transfer + wire_per_word * _WORDS
    rest = whole + costs.checkpoint + client
    total, alone = max(training, merging, scheduler) + rest, _TOKENS / _WORDS_PER_SECOND + costs.checkpoint
    return row(hosts, *(f"{part:.0f}" for part in (training, merging, scheduler, rest, total)), f"{alone / total:.1f}x")


def run() -> Iterator[str]:
    with scratch() as folder:
        costs = measure(folder, oocore.convert_text(corpora.dictionary(), folder / "corpus"))
    yield heading("Measured costs", *(f"{name.replace('_', ' ')} ms" for name in Costs._fields))
    yield row(*(f"{1000 * cost:.4g}" for cost in costs))
    yield heading("A projection", "hosts", "training s", "merges s", "scheduler s", "the rest s", "total s", "ratio")
    yield from (project(costs, hosts) for hosts in (16, 32))
