"""word2vec's quality on several replicas. They are workers in one process, which changes nothing that they compute."""

from collections.abc import Iterator

import oocore
from benchmarks import corpora
from benchmarks.clusters import fit_noting_traffic
from benchmarks.measuring import heading, row, scratch
from benchmarks.quality import shown_scores
from benchmarks.word2vec import MODES
from oocore.cluster.embedded import embedded_client


def run() -> Iterator[str]:
    with scratch() as folder:
        corpus = oocore.convert_text(corpora.dictionary(), folder / "corpus")
        yield heading("Replicas, dictionary corpus", "mode", "replicas", "merges", "MB a replica sends", "quality")
        # 32 replicas merge less often than by default, which is quicker here and a harder test.
        for count, modes, interval in [(1, 1, "auto"), (2, 1, "auto"), (4, 1, "auto"), (8, 1, "auto"), (32, 4, 2**15)]:
            with embedded_client(1, 1, 2**33, False) as client:
                client.cluster.scale(count)
                client.wait_for_workers(count)
                for mode, options in list(MODES.items())[:modes]:
                    model = oocore.Word2Vec(
                        client=client, replicas="worker", merge_every=interval, device="cpu", **options
                    )
                    _, *traffic = fit_noting_traffic(model, corpus)
                    yield row(mode, count, *traffic, shown_scores(model.wv))
