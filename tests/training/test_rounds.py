"""Each partition is trained once in an epoch, and counts once in its loss."""

import math
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oocore import OocoreError, OocoreWarning
from oocore.cluster import ledger
from oocore.models.word2vec.worker import Word2VecWorker
from oocore.store.corpus import Partition
from oocore.training import group as group_module
from oocore.training.schedule import CheckpointTimer, rounds
from oocore.training.worker import AttemptLostError
from tests.runs import assert_same_history, before_each_round, examples, make, weights


@given(
    sizes=st.lists(st.integers(0, 50), min_size=1, max_size=60),
    length=st.integers(1, 20),
    threads=st.integers(1, 4),
    allowance=st.sampled_from([0, 30, 200, math.inf]),
    data=st.data(),
)
def test_rounds_cover_an_epoch_and_end_where_they_would_without_checkpoints(sizes, length, threads, allowance, data):
    starts = np.cumsum([0, *sizes]).tolist()
    order = [Partition(number, 0, 0, *starts[number : number + 2]) for number in range(len(sizes))]
    visited, timer = data.draw(st.integers(0, len(sizes) - 1)), CheckpointTimer(math.inf)
    timer.entries_until_due = lambda: allowance
    found = list(rounds(0, order, visited, length, threads, timer))
    assert [visit for round in found for visit in round.visits] == list(zip(order, starts, strict=False))[visited:]
    ends = [round.visits[-1].partition.number + 1 for round in found if not round.cut_short]
    assert ends == [end for end in range(visited + 1, len(sizes) + 1) if end % length == 0 or end == len(sizes)]
    assert [round.closes_epoch for round in found] == [False] * (len(found) - 1) + [True]
    assert all(len(round.visits) % threads == 0 for round in found if round.cut_short)


def test_word2vec_visits_the_partitions_in_another_order_in_each_epoch(themed):
    orders = []
    with before_each_round(lambda _, round: orders.append(tuple(visit.partition.number for visit in round.visits))):
        make("word2vec", threads=2).fit(themed)
    assert (len(set(orders)), set(map(tuple, map(sorted, orders)))) == (4, {tuple(range(24))})


def test_the_learning_rate_falls_over_the_whole_run(themed, client, monkeypatch):
    rates, batches = [], Word2VecWorker._batches

    def noted(*arguments):
        for batch in batches(*arguments):
            rates.extend([batch.first_rate, batch.last_rate])
            yield batch

    monkeypatch.setattr(Word2VecWorker, "_batches", noted)
    make("word2vec", client=client, threads=1, lr=0.04, final_lr=0.01, partition_size=150).fit(themed)
    np.testing.assert_allclose(rates, np.repeat(np.linspace(0.04, 0.01, 4 * 240 + 1), 2)[1:-1])


@pytest.mark.parametrize("name", ["word2vec", "lda"])
def test_a_task_that_dask_runs_twice_trains_nothing_twice(themed, client, monkeypatch, name):
    expected = make(name, client=client, threads=1).fit(themed)
    monkeypatch.setattr(group_module, "train_partitions", train_twice)
    repeated = make(name, client=client, threads=1).fit(themed)
    np.testing.assert_array_equal(weights(repeated), weights(expected))
    assert_same_history(repeated, expected, 1e-12)


_first_tasks = {}


def train_twice(session, attempt, task, train=group_module.train_partitions):
    """Repeats the task at once, and then the very first one, whose round is long over."""
    train(session, attempt, task)
    train(session, attempt, task)
    if (first := _first_tasks.setdefault(session, task)) is not task:
        train(session, attempt, first._replace(queue=9))  # It may be of a thread that this round does not have.


def mishandling(monkeypatch, change, times):
    """Has word2vec's worker train on `change(visits)`, in its first few rounds."""
    train, calls = Word2VecWorker.train, Counter()

    def wrong(worker, assignment, visits):
        calls.update(["train"])
        return train(worker, assignment, iter(change(list(visits))) if calls["train"] <= times else visits)

    monkeypatch.setattr(Word2VecWorker, "train", wrong)


@pytest.mark.parametrize(
    "change",
    [lambda visits: visits[1:], lambda visits: [*visits, visits[0]]],
    ids=["one is skipped", "one is trained twice"],
)
def test_a_round_that_mishandles_a_partition_is_thrown_away(themed, client, monkeypatch, change):
    expected = make("word2vec", client=client, threads=1).fit(themed)
    mishandling(monkeypatch, change, times=1)
    with pytest.warns(OocoreWarning, match="not each trained exactly once"):
        np.testing.assert_array_equal(
            weights(make("word2vec", client=client, threads=1).fit(themed)), weights(expected)
        )


def test_a_run_that_keeps_reaching_checkpoints_survives_many_failures(themed, client):
    failed = set()

    def fail_once_in_each_epoch(group, round):
        if round.epoch not in failed:
            failed.add(round.epoch)
            raise AttemptLostError("Planted.")

    with before_each_round(fail_once_in_each_epoch), pytest.warns(OocoreWarning, match="Planted"):
        assert len(make("word2vec", client=client, epochs=7).fit(themed).history_) == len(failed) == 7


def test_a_run_that_never_gets_a_round_right_gives_up(themed, client, monkeypatch):
    mishandling(monkeypatch, lambda visits: visits[1:], times=math.inf)
    with pytest.warns(OocoreWarning), pytest.raises(OocoreError, match="5 times without progress"):
        make("word2vec", client=client, threads=1).fit(themed)


@pytest.mark.parametrize("every", [0, 600])
def test_a_loss_that_lacks_a_partition_is_never_stored(themed, client, monkeypatch, every):
    expected, report = make("word2vec", client=client, threads=1).fit(themed), ledger.report

    def lose_one(session, attempt, epoch, partition, sums):
        if (attempt, epoch, partition) != (1, 1, 5):
            report(session, attempt, epoch, partition, sums)

    monkeypatch.setattr(ledger, "report", lose_one)
    with pytest.warns(OocoreWarning, match="ledger does not cover"):
        assert examples(make("word2vec", client=client, threads=1, checkpoint_every=every).fit(themed)) == examples(
            expected
        )


WRONG_CALLS = """
from oocore.cluster.roster import Worker
from oocore.models.lda.documents import infer_partitions
from oocore.models.lda.worker import LDAWorker
from oocore.models.word2vec.worker import Word2VecWorker
from oocore.training.group import WorkerGroup
from oocore.training.replicas import Replicas

def calls(group: WorkerGroup[LDAWorker], replicas: Replicas[Word2VecWorker], worker: Worker) -> None:
    group.call(worker, LDAWorker.end_training)
    group.call(worker, LDAWorker.end_training, 1)  # wrong
    group.call(worker, Word2VecWorker.divergence_error)  # wrong
    group.map([], infer_partitions, {})
    group.map([], infer_partitions, "writers")  # wrong
    replicas.update(LDAWorker.update_topics, {})  # wrong
    count: int = group.wait([group.call(worker, LDAWorker.end_training)])[0]  # wrong
"""


def test_mypy_refuses_a_wrong_call_to_a_worker(tmp_path):
    (tmp_path / "calls.py").write_text(WRONG_CALLS)
    command = [sys.executable, "-m", "mypy", "--no-error-summary", tmp_path / "calls.py"]
    root = Path(__file__).parents[2]
    said = subprocess.run(command, cwd=root, env=os.environ | {"MYPYPATH": str(root)}, capture_output=True, text=True)
    refused = {int(line.split(":")[1]) for line in said.stdout.splitlines() if ": error:" in line}
    assert refused == {number for number, line in enumerate(WRONG_CALLS.splitlines(), 1) if line.endswith("# wrong")}
