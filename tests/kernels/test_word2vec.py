import heapq
from importlib import import_module

import numpy as np
import pytest

from oocore_kernels import word2vec
from oocore_kernels.arrays import as_table
from oocore_kernels.word2vec import Batch, Model, Settings
from tests import reference

MODES = {
    "skipgram-shared": (False, False, False, True),
    "skipgram-textbook": (False, False, False, False),
    "skipgram-tree": (False, False, True, False),
    "cbow-mean-shared": (True, True, False, True),
    "cbow-sum-shared": (True, False, False, True),
    "cbow-mean-textbook": (True, True, False, False),
    "cbow-mean-tree": (True, True, True, False),
}


def problem(dim, lengths, words=40, sample=0.02):
    rng = np.random.default_rng(dim)
    counts = np.ceil(5000 * 0.75 ** np.arange(words)).astype(np.int64)  # Steep, for paths longer than one step.
    tables = (as_table(rng.normal(0, dim**-0.25, (words, dim))) for _ in range(2))
    paths = word2vec.tree_paths(word2vec.huffman_tree(counts))
    model = Model(*tables, word2vec.keep_thresholds(counts, sample), word2vec.alias_table(counts**0.3), *paths)
    tokens = rng.integers(0, min(words, 24), sum(lengths), dtype=np.int32)
    return model, Batch(tokens, np.cumsum([0, *lengths]), 2**33 + 5, np.uint64(2**63 + 11), np.uint64(12), 0.05, 0.01)


def check(device, settings, model, batch, threads=1):
    inputs, outputs, loss, examples = reference.word2vec(model, settings, batch)
    assert not np.allclose(inputs, model.inputs[:, : settings.dim], atol=1e-3)
    trainer = import_module(f"oocore_kernels.{device}.word2vec").Trainer(model, settings, threads)
    assert trainer.train(batch) == (pytest.approx(loss, rel=1e-4), examples)
    trainer.synchronize()
    for table, expected in ((model.inputs, inputs), (model.outputs, outputs)):
        np.testing.assert_allclose(table[:, : settings.dim], expected, atol=1e-4)
        assert not table[:, settings.dim :].any()


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_matches_the_reference(device, mode):
    check(device, Settings(37, 3, 5, *MODES[mode]), *problem(37, [0, 1, 12, 2, 0, 7]))


@pytest.mark.parametrize("mode", ["skipgram-shared", "cbow-mean-shared"])
def test_wide_windows_and_many_negatives_take_several_steps(device, mode):
    check(device, Settings(5, 20, 9, *MODES[mode]), *problem(5, [24]))


def test_windows_reach_across_the_runs_of_a_long_document(device):
    check(device, Settings(3, 4, 1, *MODES["skipgram-shared"]), *problem(3, [3, 600], sample=1e-5))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("dim", "window", "negative"), [(1, 1, 1), (16, 2, 2), (100, 5, 5), (301, 9, 4), (1024, 30, 20)]
)
def test_the_cpu_kernel_takes_any_size(mode, dim, window, negative):
    model, batch = problem(dim, [300, 1, 40] if dim < 1000 else [50])
    check(
        "cpu", Settings(dim, window, negative, *MODES[mode]), model, batch._replace(first_rate=0.005, last_rate=0.002)
    )


@pytest.mark.parametrize("mode", MODES)
def test_a_threads_copies_of_hot_rows_lose_no_update(mode):
    check("cpu", Settings(20, 3, 5, *MODES[mode]), *problem(20, [150, 90], words=500), threads=2)


@pytest.mark.parametrize("weights", [[1.0], [1, 1, 1], [1e9, 1, 0, 5], np.random.default_rng(0).pareto(1, 999)])
def test_the_alias_table_gives_each_word_its_share(weights):
    weights = np.array(weights, float)
    thresholds, aliases = word2vec.alias_table(weights).T
    own = thresholds / 2**32
    shares = (own + np.bincount(aliases, 1 - own, len(weights))) / len(weights)
    np.testing.assert_allclose(shares, weights / weights.sum(), atol=1e-9)


@pytest.mark.parametrize("words", [1, 2, 3, 200])
def test_the_tree_is_an_optimal_prefix_code(words):
    counts = np.random.default_rng(words).integers(1, 1000, words)
    starts, paths = word2vec.tree_paths(word2vec.huffman_tree(counts))
    heap, cost = sorted(counts), 0
    while len(heap) > 1:
        joined = heapq.heappop(heap) + heapq.heappop(heap)
        cost += joined
        heapq.heappush(heap, joined)
    assert counts @ np.diff(starts) == cost
    assert len({tuple(path % 2) for path in np.split(paths, starts[1:-1])}) == words
    assert set(paths // 2) == set(range(words - 1))
