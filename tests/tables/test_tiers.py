"""Which rows an exchange in the background sends."""

import numpy as np
import pytest

from oocore.tables.tiers import CYCLE, Tiers, spans_of


@pytest.mark.parametrize("rows", [1, 749, 751, 5000, 50_000])
def test_any_cycle_sends_every_row_and_frequent_rows_more_often(rows):
    ranks = np.random.default_rng(0).permutation(rows)
    tiers = Tiers(1 / (1 + ranks))
    times = np.bincount(np.concatenate([tiers.due(number) for number in range(7, 7 + CYCLE)]), minlength=rows)
    np.testing.assert_array_equal(times, (32 >> np.digitize(ranks, [750, 1500, 3000, 6000, 12000])))


def test_rows_in_order_of_use_lie_in_a_few_spans():
    due = Tiers(-np.arange(50_000)).due(3)
    spans = spans_of(due)
    assert len(spans) <= 6
    np.testing.assert_array_equal(np.r_[tuple(spans)], due)
    assert (spans_of(np.arange(4, 400, 2)), spans_of(np.arange(0))) == ([slice(4, 399)], [])
