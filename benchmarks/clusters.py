"""Several processes against one, over a slow link and beside a slow worker, and the tables' throughput."""

import math
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
from distributed import Client

import oocore
from benchmarks import corpora
from benchmarks.links import Link
from benchmarks.measuring import heading, once, row, scratch
from benchmarks.traffic import take_traffic
from oocore.cluster.embedded import embedded_client
from tests.cluster.nodes import Nodes

SEPARATE = "word2vec, separate replicas"
JOBS = {
    SEPARATE: partial(oocore.Word2Vec, epochs=1, replicas="worker"),
    "word2vec, shared memory": partial(oocore.Word2Vec, epochs=1),
    "LDA, batch": partial(oocore.LDA, topics=50, epochs=2, update="batch"),
    "LDA, online": partial(oocore.LDA, topics=50, epochs=2, update="online"),
}


def _fit(name: str, client: Client, corpus: oocore.Corpus) -> float:
    return once(partial(JOBS[name](client=client, device="cpu").fit, corpus)).seconds


def _in_turns(turns: int, *sides: Callable[[], float]) -> list[float]:
    """Each side's median seconds. They take turns, because the machine's speed drifts."""
    return [
        statistics.median(seconds) for seconds in zip(*([side() for side in sides] for _ in range(turns)), strict=True)
    ]


def scaling(small: oocore.Corpus, large: oocore.Corpus, names: list[str], turns: int) -> Iterator[str]:
    start = partial(embedded_client, threads=1, memory_limit=2**33, dashboard=False)
    with start(1) as one, start(2) as two:
        for name in names:
            for client in (one, two):
                _fit(name, client, small)
            take_traffic(two)
            sides = [partial(_fit, name, one, large), partial(_fit, name, two, large)]
            alone, both = _in_turns(turns, *sides)
            exchanges, sent, _ = take_traffic(two)
            traffic = (exchanges, f"{sent / turns:.0f}") if exchanges else ("", "")
            yield row(name, f"{alone:.1f}", f"{both:.1f}", f"{alone / both:.2f}x", *traffic)


def slow_link(small: oocore.Corpus, large: oocore.Corpus, folder: Path, names: list[str], turns: int) -> Iterator[str]:
    with closing(Nodes(folder)) as nodes:
        link = Link(nodes)

        def fit(name: str, bits_per_second: float) -> float:
            link.bits_per_second = bits_per_second
            return _fit(name, nodes.client, large)

        for name in names:
            _fit(name, nodes.client, small)
            fast, slow = _in_turns(turns, partial(fit, name, math.inf), partial(fit, name, 1e9))
            yield row(name, f"{fast:.1f}", f"{slow:.1f}", f"{fast / slow:.2f}x")


def slow_worker(
    small: oocore.Corpus, large: oocore.Corpus, folder: Path, names: list[str], turns: int
) -> Iterator[str]:
    with closing(Nodes(folder)) as one, closing(Nodes(folder)) as two, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Slow workers")
        *_, slow = one.add_worker(), two.add_worker(), two.add_worker()

        def beside_the_slow_one(name: str) -> float:
            with slow.throttled(0.1):
                return _fit(name, two.client, large)

        for name in names:
            for nodes in (one, two):
                _fit(name, nodes.client, small)
            alone, both = _in_turns(turns, partial(_fit, name, one.client, large), partial(beside_the_slow_one, name))
            yield row(name, f"{alone:.1f}", f"{both:.1f}", f"{alone / both:.2f}x")


def _throughput(table: oocore.MatrixTable) -> tuple[float, float]:
    rows = np.random.default_rng(0).permutation(table.shape[0])[:50_000]
    delta, began = np.ones((len(rows), table.shape[1]), np.float32), time.perf_counter()
    for _ in range(20):
        table.add(delta, rows)
    table.flush()
    adding = time.perf_counter() - began
    getting = once(lambda: sum(len(table.get(rows)) for _ in range(20))).seconds
    return 20 * delta.nbytes / 1e6 / adding, 20 * delta.nbytes / 1e6 / getting


def table_throughput() -> Iterator[str]:
    with embedded_client(2, 1, 2**33, False) as two, oocore.MatrixTable(200_000, 100, client=two) as table:
        for name, rates in [("a task", two.submit(_throughput, table).result()), ("the client", _throughput(table))]:
            yield row(name, *(f"{rate:.0f}" for rate in rates))


def run() -> Iterator[str]:
    with scratch() as folder:
        texts = corpora.dictionary(), corpora.dictionary_x10()
        small, large = (oocore.convert_text(text, folder / text.stem) for text in texts)
        columns = "job", "one s", "two s", "ratio", "exchanges", "MB a worker sends"
        yield heading("Processes of one thread, dictionary x10", *columns)
        yield from scaling(small, large, list(JOBS), turns=3)
        yield heading("Two workers on a link of 1 Gbit/s", "job", "fast link s", "slow link s", "ratio")
        yield from slow_link(small, large, folder, [SEPARATE], turns=3)
        yield heading("A second worker at a tenth of the speed", "job", "alone s", "with it s", "ratio")
        yield from slow_worker(small, large, folder, list(JOBS), turns=3)
    yield heading(
        "A table of 200,000 x 100 on two processes, 50,000 random rows a call", "from", "add MB/s", "get MB/s"
    )
    yield from table_throughput()
