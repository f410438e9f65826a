"""Workers are killed, frozen, retired and added at random, through a conversion and every kind of training.

`CHAOS_SEEDS=100 pytest tests/cluster/test_chaos.py` tries more seeds. A seed decides the events and their spacing, but
not exactly where in the work each one falls.
"""

import os
import random
import threading
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

import oocore
from tests.runs import assert_same_history, examples, make, weights
from tests.samples import purity, themed_documents

pytestmark = pytest.mark.filterwarnings("ignore::oocore.OocoreWarning")
EVENTS_PER_JOB = 3


@contextmanager
def chaos(nodes, workers, generator):
    """Yields the list of events so far. A worker that goes is replaced when it was the last."""
    done, events = threading.Event(), []

    def disturb():
        while len(events) < EVENTS_PER_JOB and not done.wait(generator.uniform(0.05, 0.8)):
            events.append(event := generator.choice(["kill", "freeze", "retire", "add"]))
            if event != "add":
                victim = workers.pop(generator.randrange(len(workers)))
                {"kill": victim.kill, "freeze": victim.freeze, "retire": partial(nodes.retire, victim)}[event]()
                if event == "freeze":  # It may wake before or after it is given up.
                    threading.Timer(generator.uniform(0.5, 6), victim.thaw).start()
            if event == "add" or not workers:
                workers.append(nodes.add_worker())

    (thread := threading.Thread(target=disturb)).start()
    try:
        yield events
    finally:
        done.set()
        thread.join()


@pytest.fixture(scope="module")
def calm(tmp_path_factory, client):
    folder = tmp_path_factory.mktemp("calm")
    (folder / "text").write_text("\n".join(themed_documents(16_000)))
    corpus = oocore.convert_text(folder / "text", folder / "corpus", client=client)
    return folder / "text", corpus, *(model(name, client=client).fit(corpus) for name in ("word2vec", "lda", "online"))


def model(name, **options):
    return make(name, partition_size=20_000, **options)


@pytest.mark.parametrize("seed", range(int(os.environ.get("CHAOS_SEEDS", "1"))))
def test_the_results_are_those_of_a_calm_cluster(calm, nodes, tmp_path, seed):
    (text, calm_corpus, calm_vectors, calm_topics, calm_online), generator = calm, random.Random(seed)
    workers, options = [nodes.add_worker() for _ in range(3)], {"client": nodes.client, "worker_timeout": 3}
    with chaos(nodes, workers, generator) as events:
        corpus = oocore.convert_text(text, tmp_path / "corpus", **options)
    assert (corpus.fingerprint, oocore.verify(corpus.path)) == (calm_corpus.fingerprint, []), events

    options["checkpoint_every"] = generator.choice([0.3, 600])
    with chaos(nodes, workers, generator) as events:
        vectors = model("word2vec", replicas=generator.choice(["host", "worker"]), **options).fit(corpus)
    assert (examples(vectors), purity(vectors.wv)) == (examples(calm_vectors), 1), events
    assert vectors.history_[-1]["loss"] == pytest.approx(calm_vectors.history_[-1]["loss"], rel=0.02), events

    with chaos(nodes, workers, generator) as events:
        topics = model("lda", **options).fit(corpus)
    assert_same_history(topics, calm_topics, 1e-5)
    np.testing.assert_allclose(weights(topics), weights(calm_topics), atol=2e-3, err_msg=str(events))

    with chaos(nodes, workers, generator) as events:
        online = model("online", **options).fit(corpus)
    assert online.history_[-1]["loss"] == pytest.approx(calm_online.history_[-1]["loss"], rel=0.02), events
