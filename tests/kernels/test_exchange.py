"""What workers send each other: replicas' changes and LDA's statistics."""

import numpy as np
import pytest

from oocore_kernels.arrays import as_table, table
from oocore_kernels.cpu import lda, replicas
from oocore_kernels.cpu.tallies import Tally
from oocore_kernels.cpu.topics import TopicModel
from oocore_kernels.lda import Bags, PartialSums, Settings, State


def merged(base, deltas):
    dim = base.shape[1]
    merger, currents = replicas.Merger(len(base), replicas.change_width(dim)), [as_table(base + d) for d in deltas]
    every_row = np.arange(len(base))
    sent = [replicas.changes(current, as_table(base), every_row, dim) for current in currents]
    for own in sent:
        merger.add(*own)
    rows, steps = merger.take()
    assert not len(merger.take()[0])
    for current, own in zip(currents, sent, strict=True):
        replicas.take_steps(current, new_base := as_table(base), every_row, own, (rows, steps))
        np.testing.assert_array_equal(current, new_base)
        assert not current[:, dim:].any()
    return rows, currents[0][:, :dim]


@pytest.mark.parametrize("dim", [1, 7, 16, 100])
@pytest.mark.parametrize("count", [2, 8])
def test_replicas_merge_by_the_rule_and_send_only_changed_rows(dim, count):
    rng = np.random.default_rng(dim)
    base = rng.normal(size=(200, dim)).astype(np.float32)
    agreed = rng.normal(size=(200, dim)) * rng.choice([0, 3], (200, 1))
    deltas = (rng.normal(size=(count, 200, dim)) + agreed) * (rng.random((count, 200, 1)) < 0.6)
    deltas *= 10 ** rng.uniform(-2, 1, (200, 1)) * (np.arange(200) % 5 > 0)[:, None]
    summed, squares = deltas.sum(axis=0), (deltas**2).sum(axis=(0, 2))
    factors = np.minimum(1, replicas.BOLDNESS * squares / np.maximum((summed**2).sum(axis=1), 1e-300))
    assert 20 < (factors[squares > 0] < 0.95).sum() < 140

    rows, result = merged(base, deltas)
    np.testing.assert_array_equal(rows, np.flatnonzero(squares))
    rounding = 2 * np.abs(deltas).max(axis=2).sum(axis=0) / 254
    assert (np.abs(result - base - summed * factors[:, None]).max(axis=1) <= rounding + 1e-6 * (squares > 0)).all()


def test_a_late_merge_replaces_the_change_that_was_sent_and_keeps_what_was_trained_since():
    rng, due = np.random.default_rng(0), np.array([1, 2, 4, 5])
    start, sent, theirs, since = rng.normal(size=(4, 6, 20)).astype(np.float32)
    sent[2] = theirs[4] = since[5] = 0
    current, base, merger = as_table(start + sent), as_table(start), replicas.Merger(4, replicas.change_width(20))
    merger.add(*(own := replicas.changes(current, base, due, 20)))
    merger.add(*replicas.changes(as_table(start + theirs), base, due, 20))
    current[:, :20] += since
    replicas.take_steps(current, base, due, own, merger.take())

    is_due = np.isin(np.arange(6), due)[:, None]
    np.testing.assert_allclose(base[:, :20], start + is_due * (sent + theirs), atol=0.04)
    np.testing.assert_allclose(current[:, :20], start + sent + is_due * theirs + since, atol=0.04)
    assert due[replicas.changes(current, base, due, 20)[0]].tolist() == [1, 2, 4]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_replica_that_diverged_is_not_rounded_back_to_numbers(value):
    deltas = np.zeros((2, 3, 20))
    deltas[1, 2, 9] = value
    assert np.isfinite(merged(np.ones((3, 20)), deltas)[1]).all(axis=1).tolist() == [True, True, False]


def test_a_tally_sums_in_float64_and_gives_up_its_filled_rows():
    tally, rows = Tally(5, 3), np.array([3, 1])
    tally.add(rows, np.float32([[2**24, 0, 0], [0, 0, 1]]))
    for _ in range(4):
        tally.add(rows, np.float32([[1, 0, 0], [0, 0, 0]]))
    assert [part.tolist() for part in tally.take()] == [[1, 3], [[0, 0, 1], [2**24 + 4, 0, 0]]]
    assert not tally.values.any()


def test_a_word_in_millions_of_documents_keeps_its_count():
    documents, batches = 2**14, 200
    bags = Bags(
        np.arange(documents + 1), np.zeros(documents, np.int32), *np.split(np.full(documents, 0.6, "f"), [documents])
    )
    state = State(as_table(np.ones((2, 2))), table(0, 2), np.zeros((2, 16)))
    model = TopicModel(state, 0.1, False)
    model.prepare(np.ones(2), look_ahead=False)
    one_pass = lda.Pass(model, Settings(2, False, 1, 0.0, False), PartialSums.zeros(2, 2))
    list(one_pass.infer([(bags, table(documents, 2))] * batches))
    one_pass.flush()
    np.testing.assert_allclose(state.tally[0, :2], 0.3 * documents * batches, rtol=1e-3)
