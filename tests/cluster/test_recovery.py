"""Runs on real worker processes, with real kills."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from distributed import Client

import oocore
from oocore import LDA, OocoreError, OocoreWarning, Word2Vec
from oocore.cluster import session, shared_memory
from oocore.models import training
from oocore.models.lda import job as lda_job
from oocore.models.word2vec import job as word2vec_job
from tests.samples import CLI, purity, run_cli

MODELS = {
    "word2vec": (Word2Vec, {"dim": 12, "sample": 0}),
    "tree": (Word2Vec, {"dim": 12, "sample": 0, "objective": "hierarchical"}),
    "lda": (LDA, {"topics": 4, "holdout": 0.1, "alpha": "learn", "warm_start": "on"}),
    "online": (LDA, {"topics": 4, "update": "online", "method": "vb"}),
}


def make(name, **options):
    kind, own = MODELS[name]
    return kind(**{"epochs": 4, "partition_size": 1500, **own, **options})


def weights(model):
    return model.vectors_ if isinstance(model, Word2Vec) else np.append(model.topic_word_, model.doc_topic_.compute())


@pytest.fixture
def at_round(monkeypatch):
    """Makes rounds short, and calls a function once the tasks of the nth round are under way."""
    for module in (lda_job, word2vec_job):
        monkeypatch.setattr(module, "PARTITIONS_PER_THREAD", 4)
    begin = training.Team.begin

    def arrange(number, action):
        count = iter(range(1, 10**6))

        def watched(*arguments, **keywords):
            begin(*arguments, **keywords)
            if next(count) == number:
                action()

        monkeypatch.setattr(training.Team, "begin", watched)

    return arrange


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("every", [0, 600])
def test_a_stopped_run_resumes_to_the_same_bits(themed, tmp_path, at_round, name, every):
    whole = make(name, threads=1).fit(themed)
    options = {"threads": 1, "checkpoint": tmp_path / "run", "checkpoint_every": every, "resume": True}
    at_round(15, interrupt)
    with pytest.raises(KeyboardInterrupt):
        make(name, **options).fit(themed)
    at_round(1, lambda: None)
    for _ in range(2):  # The second time, the run is finished already.
        resumed = make(name, **options).fit(themed)
        np.testing.assert_array_equal(weights(resumed), weights(whole))
        assert resumed.history_ == [pytest.approx(epoch, rel=1e-12) for epoch in whole.history_]


@pytest.mark.parametrize("name", ["lda", "online"])
def test_a_checkpoint_within_an_epoch_holds_every_workers_statistics_once(themed, tmp_path, at_round, processes, name):
    whole = make(name, client=processes).fit(themed)
    options = {"client": processes, "checkpoint": tmp_path / "run", "checkpoint_every": 0, "resume": True}
    at_round(6, interrupt)
    with pytest.raises(KeyboardInterrupt):
        make(name, **options).fit(themed)
    assert json.loads(next((tmp_path / "run").glob("state-*/zarr.json")).read_text())["attributes"]["oocore"]["visited"]
    at_round(1, lambda: None)
    resumed = make(name, **options).fit(themed)
    np.testing.assert_allclose(resumed._statistics.sum(), whole._statistics.sum(), rtol=1e-5)
    np.testing.assert_allclose(weights(resumed), weights(whole), atol=1e-3)


def test_a_checkpoint_is_never_used_for_another_run_or_dropped_unasked(themed, convert, tmp_path, client):
    options = {"checkpoint": tmp_path / "run", "client": client, "epochs": 1}
    make("lda", **options).fit(themed)
    for model, corpus, message in [
        (make("lda", **options), themed, "--resume to continue it, or --force"),
        (make("lda", **options, resume=True, seed=2), themed, "--seed 1, not 2"),
        (make("lda", **options, resume=True), convert("x y"), "another corpus"),
        (make("tree", **options, resume=True), themed, "a run of lda"),
        (make("lda", checkpoint=tmp_path, force=True), themed, "not an oocore checkpoint"),
    ]:
        with pytest.raises(OocoreError, match=message):
            model.fit(corpus)
    assert make("lda", **options, force=True, topics=3).fit(themed).doc_topic_.compute().shape == (1200, 3)


@pytest.mark.parametrize("replicas", ["host", "worker"])
def test_two_processes_train_one_model(themed, processes, replicas):
    segments = set(os.listdir("/dev/shm"))
    model = make("word2vec", client=processes, replicas=replicas).fit(themed)
    assert (purity(model.wv), model._provenance["picked"]["replicas"]) == (1, 1 if replicas == "host" else 2)
    assert model.history_[-1] == pytest.approx(make("word2vec", threads=1).fit(themed).history_[-1], rel=0.02)
    assert all(name.startswith("sem.") for name in set(os.listdir("/dev/shm")) - segments)
    assert not any(
        "oocore" in maps
        for maps in processes.run(
            lambda: " ".join(line for line in open("/proc/self/maps") if "memfd" in line)
        ).values()
    )


def test_without_shared_memory_each_worker_gets_a_replica(themed, processes):
    def set_room(room):
        shared_memory.real = getattr(shared_memory, "real", shared_memory.create)
        shared_memory.create = shared_memory.real if room else lambda size: shared_memory.real(-1)

    processes.run(set_room, False)
    try:
        with pytest.warns(OocoreWarning, match="cannot share memory"):
            assert purity(make("word2vec", client=processes).fit(themed).wv) == 1
    finally:
        processes.run(set_room, True)


class Cluster:
    """`dask scheduler` and `dask worker`, as a user starts them."""

    def __init__(self, folder):
        self.file, self.processes = str(folder / "scheduler.json"), []
        self.scheduler = self._start("scheduler", "--port", "0")
        self.client = Client(scheduler_file=self.file, set_as_default=False)

    def _start(self, *arguments):
        common = [
            "--scheduler-file",
            self.file,
            "--host",
            "127.0.0.1",
            "--dashboard-address",
            "127.0.0.1:0",
            "--no-dashboard",
        ]
        self.processes.append(
            subprocess.Popen([sys.executable, "-m", "dask", *arguments, *common], stderr=subprocess.DEVNULL)
        )
        return self.processes[-1]

    def add_workers(self, count):
        total = len(self.client.nthreads()) + count
        workers = [self._start("worker", "--nthreads", "1", "--no-nanny") for _ in range(count)]
        self.client.wait_for_workers(total, timeout=120)
        return workers


@pytest.fixture
def cluster(tmp_path):
    started = Cluster(tmp_path)
    yield started
    started.client.close(timeout=5)
    for process in started.processes:
        process.kill()
        process.wait()


def test_runs_finish_when_workers_die_or_join(themed, cluster, at_round):
    expected = {name: make(name, threads=1).fit(themed) for name in ("lda", "word2vec")}
    cluster.add_workers(1)
    for name, options in [("lda", {}), ("word2vec", {}), ("word2vec", {"replicas": "worker"})]:
        at_round(7, cluster.add_workers(1)[0].kill)
        with pytest.warns(OocoreWarning, match="last checkpoint"):
            model = make(name, client=cluster.client, checkpoint_every=0 if options else 600, **options).fit(themed)
        if name == "lda":
            np.testing.assert_allclose(weights(model), weights(expected[name]), atol=2e-3)
            assert model.history_ == [pytest.approx(epoch, rel=1e-5) for epoch in expected[name].history_]
        else:
            assert [epoch["examples"] for epoch in model.history_] == [
                epoch["examples"] for epoch in expected[name].history_
            ]
            assert purity(model.wv) == 1

    at_round(2, lambda: cluster.add_workers(1))
    before = len(cluster.client.get_events("oocore-loss"))
    model = make("lda", client=cluster.client).fit(themed)
    assert {event["worker"] for _, event in cluster.client.get_events("oocore-loss")[before:]} == set(
        cluster.client.nthreads()
    )
    assert model.history_[-1] == pytest.approx(expected["lda"].history_[-1], rel=1e-5)


def test_the_commands_work_on_a_running_cluster_and_fail_in_time_without_one(
    themed, cluster, tmp_path, at_round, monkeypatch
):
    [worker] = cluster.add_workers(1)
    result = run_cli("train", "lda", themed.path, tmp_path / "model", "--scheduler", cluster.client.scheduler.address)
    assert result.returncode == 0, result.stderr
    assert oocore.load_model(tmp_path / "model").doc_topic_.shape == (1200, 20)

    def runs_on_workers():
        return sum(cluster.client.run(lambda: len(sys.modules["oocore.cluster.resident"]._residences)).values())

    command = [
        *CLI,
        "train",
        "lda",
        themed.path,
        tmp_path / "long",
        "--epochs=9999",
        f"--scheduler={cluster.client.scheduler.address}",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Epoch 2/"))
        assert runs_on_workers() == 1
        process.kill()
    assert any(time.sleep(0.1) or not runs_on_workers() for _ in range(100))

    monkeypatch.setattr(session, "WORKERS_WAIT", 1)
    at_round(3, worker.kill)
    with pytest.raises(OocoreError, match="no workers"):
        make("lda", client=cluster.client).fit(themed)
    cluster.add_workers(1)
    at_round(3, lambda: cluster.scheduler.send_signal(signal.SIGKILL))
    with pytest.raises(OocoreError, match="scheduler was lost"):
        make("lda", client=cluster.client).fit(themed)
