"""Which rows an exchange in the background sends."""

import numpy as np
import pytest

from oocore.tables.tiers import CYCLE, Tiers, spans_of
from oocore_kernels.arrays import table
from oocore_kernels.cpu.replicas import Merger, change_width, changes, take_steps


@pytest.mark.parametrize("rows", [1, 1499, 1501, 5000, 50_000])
def test_any_cycle_sends_every_row_and_frequent_rows_more_often(rows):
    ranks = np.random.default_rng(0).permutation(rows)
    tiers = Tiers(1 / (1 + ranks))
    times = np.bincount(np.concatenate([tiers.due(number) for number in range(7, 7 + CYCLE)]), minlength=rows)
    np.testing.assert_array_equal(times, 16 >> np.digitize(ranks, [1500, 3000, 6000, 12000]))


def test_rows_that_settle_between_merges_do_not_swing_when_every_merge_is_late():
    """Training puts each row at its optimum, zero, with noise of size 1. A merge is applied just before the next."""
    rows, dim, rng = 20, 16, np.random.default_rng(0)
    tiers, replicas = Tiers(np.ones(rows)), [(table(rows, dim), table(rows, dim)) for _ in range(8)]
    for number in range(200):
        due, merger = tiers.due(number), Merger(rows, change_width(dim))
        sent = [changes(current, base, due, dim) for current, base in replicas]
        for own in sent:
            merger.add(*own)
        merged = merger.take()
        for (current, base), own in zip(replicas, sent, strict=True):
            current[:, :dim] = rng.standard_normal((rows, dim))
            take_steps(current, base, due, own, merged)
    assert 0 < replicas[0][1][:, :dim].std() < 2


def test_rows_in_order_of_use_lie_in_a_few_spans():
    due = Tiers(-np.arange(50_000)).due(3)
    spans = spans_of(due)
    assert len(spans) <= 5
    np.testing.assert_array_equal(np.r_[tuple(spans)], due)
    assert (spans_of(np.arange(4, 400, 2)), spans_of(np.arange(0))) == ([slice(4, 399)], [])
