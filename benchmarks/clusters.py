"""Several processes against one, and the tables' throughput."""

import time
from collections.abc import Iterator
from functools import cache, partial

import numpy as np

import oocore
from benchmarks import corpora
from benchmarks.measuring import heading, once, row, scratch
from oocore.cluster.embedded import embedded_client
from oocore.tables.sharding import Sharded


class _Traffic:
    """Counts, in a worker's process, the bytes that are added to tables and the turns in which they are drained."""

    def __init__(self) -> None:
        self.bytes, self.turns, add, drain = [], set(), Sharded.add, Sharded.drain
        Sharded.add = lambda table, rows, deltas, sync: (
            self.bytes.append(rows.nbytes + deltas.nbytes) or add(table, rows, deltas, sync)
        )
        Sharded.drain = lambda table, turn: self.turns.add(turn) or drain(table, turn)

    def take(self) -> tuple[int, int]:
        counted = sum(self.bytes), len(self.turns)
        self.bytes.clear()
        self.turns.clear()
        return counted


_traffic = cache(_Traffic)


def _take_traffic() -> tuple[int, int]:
    return _traffic().take()


def fit_noting_traffic(model: oocore.Word2Vec | oocore.LDA, corpus: oocore.Corpus) -> tuple[float, object, str]:
    """The seconds of a fit, its exchanges, and the MB that a worker sent in each."""
    model.client.run(_take_traffic)
    seconds = once(partial(model.fit, corpus)).seconds
    sizes, turns = zip(*model.client.run(_take_traffic).values(), strict=True)
    return (
        (seconds, max(turns), f"{sum(sizes) / max(turns) / len(sizes) / 1e6:.1f}") if any(turns) else (seconds, "", "")
    )


def _throughput(table: oocore.MatrixTable) -> tuple[float, float]:
    rows = np.random.default_rng(0).permutation(table.shape[0])[:50_000]
    delta, began = np.ones((len(rows), table.shape[1]), np.float32), time.perf_counter()
    for _ in range(20):
        table.add(delta, rows)
    table.flush()
    adding = time.perf_counter() - began
    getting = once(lambda: sum(len(table.get(rows)) for _ in range(20))).seconds
    return 20 * delta.nbytes / 1e6 / adding, 20 * delta.nbytes / 1e6 / getting


def run() -> Iterator[str]:
    with scratch() as folder:
        small, large = (
            oocore.convert_text(text, folder / text.stem) for text in (corpora.dictionary(), corpora.dictionary_x10())
        )
        jobs = {
            "word2vec, shared memory": partial(oocore.Word2Vec, epochs=1),
            "word2vec, separate replicas": partial(oocore.Word2Vec, epochs=1, replicas="worker"),
            "LDA, 50 topics, batch": partial(oocore.LDA, topics=50, epochs=4, update="batch"),
        }
        yield heading(
            "Processes of one thread, dictionary x10",
            "job",
            "one s",
            "two s",
            "ratio",
            "exchanges",
            "MB a worker sends in each",
        )
        with embedded_client(1, 1, 2**33, False) as one, embedded_client(2, 1, 2**33, False) as two:
            for name, job in jobs.items():
                for client in (one, two):
                    job(client=client, epochs=1, device="cpu").fit(small)
                # In turns, because the machine's speed drifts.
                runs = [fit_noting_traffic(job(client=client, device="cpu"), large) for client in (one, two) * 3]
                (alone, *_), (both, *traffic) = (sorted(runs[side::2])[1] for side in (0, 1))
                yield row(name, f"{alone:.1f}", f"{both:.1f}", f"{alone / both:.2f}x", *traffic)
            with oocore.MatrixTable(200_000, 100, client=two) as table:
                yield heading(
                    "A table of 200,000 x 100 on two processes, 50,000 random rows a call",
                    "from",
                    "add MB/s",
                    "get MB/s",
                )
                for name, rates in [
                    ("a task", two.submit(_throughput, table).result()),
                    ("the client", _throughput(table)),
                ]:
                    yield row(name, *(f"{rate:.0f}" for rate in rates))
