"""Several processes against one, and the tables' throughput."""

import time
from collections.abc import Iterator
from functools import partial
from unittest.mock import patch

import numpy as np

import oocore
from benchmarks import corpora
from benchmarks.measuring import heading, once, row, scratch
from oocore.cluster.embedded import embedded_client
from oocore.cluster.team import Team


def fit_noting_traffic(model: oocore.Word2Vec, corpus: oocore.Corpus) -> tuple[oocore.Word2Vec, list[int]]:
    """Also returns the bytes of changes that the replicas sent in each round."""
    sent, wait = [], Team.wait

    def noting(*arguments: object) -> list:
        results = wait(*arguments)
        sent.extend(result for result in results if isinstance(result, int))
        return results

    with patch.object(Team, "wait", noting):
        return model.fit(corpus), sent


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
            "Processes of one thread, dictionary x10", "job", "one s", "two s", "ratio", "rounds", "MB sent a round"
        )
        with embedded_client(1, 1, 2**33, False) as one, embedded_client(2, 1, 2**33, False) as two:
            for name, job in jobs.items():
                for client in (one, two):
                    job(client=client, epochs=1, device="cpu").fit(small)
                alone, both = (
                    once(partial(fit_noting_traffic, job(client=client, device="cpu"), large)) for client in (one, two)
                )
                traffic = (len(sent), f"{np.mean(sent) / 1e6:.0f}") if (sent := both.result[1]) else ("", "")
                yield row(
                    name,
                    f"{alone.seconds:.1f}",
                    f"{both.seconds:.1f}",
                    f"{alone.seconds / both.seconds:.2f}x",
                    *traffic,
                )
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
