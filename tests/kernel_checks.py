"""Kernels against the reference, on either device. The tests use these, and so does `make gpu-check`."""

from importlib import import_module

import numpy as np

from oocore_kernels import lda, word2vec
from oocore_kernels.arrays import as_table, padded
from oocore_kernels.subwords import Stretches, stretch_on_a_card, stretches_for_threads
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


def word2vec_problem(dim, lengths, words=30, sample=0.02):
    rng = np.random.default_rng(dim)
    counts = np.maximum(np.ceil(5000 * 0.7 ** np.arange(words)), 1)  # Steep, for paths longer than one step.
    tables = (as_table(rng.normal(0, dim**-0.25, (words, dim))) for _ in range(2))
    draws = word2vec.keep_thresholds(counts, sample), word2vec.alias_table(counts**0.3)
    model = word2vec.Model(*tables, *draws, *word2vec.tree_paths(word2vec.huffman_tree(counts)), counts)
    tokens = rng.integers(0, min(words, 24), sum(lengths), dtype=np.int32)
    keys = np.uint64(2**63 + 11), np.uint64(12)
    return model, word2vec.Batch(tokens, np.cumsum([0, *lengths]), 2**33 + 5, *keys, 0.05, 0.01, 2**31 + 7)


def with_subwords(model):
    """Each word gets a row of its own and up to five of twelve others, some of them twice."""
    rng, words = np.random.default_rng(0), len(model.keep)
    lists = [[word, *rng.integers(words, words + 12, word % 6)] for word in range(words)]
    subwords = word2vec.Subwords(np.cumsum([0, *map(len, lists)]), np.concatenate(lists).astype(np.int32))
    return model._replace(inputs=as_table(np.vstack([model.inputs, model.outputs[:12]]))), subwords


def check_word2vec(device, settings, model, batch, threads=1, composed=False):
    model, subwords = with_subwords(model) if composed else (model, None)
    stretches = Stretches(stretch_on_a_card(model), np.ones(len(model.keep), bool), 0, 0)
    if composed and device == "cpu":
        stretches = stretches_for_threads(model, subwords, threads)
    inputs, outputs, loss, examples = reference.word2vec(model, settings, batch, subwords, stretches)
    assert not np.allclose(inputs, model.inputs[:, : settings.dim], atol=1e-3)
    trainer = import_module(f"oocore_kernels.{device}.word2vec").Trainer(model, settings, threads, subwords)
    [sums] = trainer.train([batch])
    trainer.synchronize()
    np.testing.assert_allclose(sums[0], loss, rtol=1e-4)
    np.testing.assert_allclose(sums[1], examples, rtol=1e-6)
    for table, expected in ((model.inputs, inputs), (model.outputs, outputs)):
        np.testing.assert_allclose(table[:, : settings.dim], expected, atol=1e-4)
        assert not table[:, settings.dim :].any()


def check_lda(device, settings, lengths, held_out=True, learning=True, look_ahead=False):
    rng, words, topics = np.random.default_rng(settings.topics), 30, settings.topics
    word_topic, alpha = rng.gamma(0.5, 4, (words, topics)).astype(np.float32), rng.uniform(0.05, 0.5, topics)
    word_topic[3] = 0
    ids = np.concatenate([rng.permutation(words)[:length] for length in lengths]).astype(np.int32)
    counts, held = rng.choice(np.float32([0, 0.5, 1, 1, 2, 9]), (2, len(ids)))
    bags = lda.Bags(np.cumsum([0, *lengths]), ids, counts, held if held_out else held[:0])
    start = rng.uniform(0.1, 3, (len(lengths), topics))
    before = rng.gamma(0.5, 4, (words * look_ahead, topics))
    counts_seen = reference.looked_ahead(word_topic, before, 0.1) if look_ahead else word_topic
    gamma, statistics, *losses = reference.lda(counts_seen, alpha, 0.1, settings, bags, start)

    state = lda.State(as_table(word_topic), as_table(before), np.zeros((words, padded(topics))))
    model = import_module(f"oocore_kernels.{device}.topics").TopicModel(state, 0.1, settings.variational)
    model.prepare(alpha, look_ahead)
    kernels = import_module(f"oocore_kernels.{device}.lda")
    sums = lda.PartialSums.zeros(words, topics) if learning else None
    kernel, batch = kernels.Pass(model, settings, sums, learning_alpha=True), kernels.stage(bags)
    np.testing.assert_allclose(list(kernel.infer([(batch, fitted := as_table(start))])), [losses], rtol=1e-4)
    np.testing.assert_allclose(fitted[:, :topics], gamma, rtol=2e-3, atol=1e-4)
    evidence = reference.evidence(gamma, alpha, settings.variational, bags)
    np.testing.assert_allclose(kernel.flush(), evidence, rtol=2e-3, atol=1e-4)
    assert not list(kernel.infer([]))  # Nothing is left to add twice.
    assert not kernel.flush().any()
    model.synchronize()
    np.testing.assert_allclose(state.tally[:, :topics], statistics * learning, rtol=2e-3, atol=1e-4)
    np.testing.assert_allclose(state.tally.sum(), counts.sum() * learning, rtol=1e-5)

    rows, taken = model.take_tally(topics)
    assert sorted(rows) == list(np.flatnonzero(statistics.any(axis=1) & learning))
    np.testing.assert_allclose(taken, statistics[rows], rtol=2e-3, atol=1e-4)
    model.add_to_tally(rows, taken)
    model.add_to_tally(np.arange(words), np.ones((words, topics), np.float32))
    model.update(0.25)
    model.synchronize()
    np.testing.assert_allclose(state.counts[:, :topics], word_topic / 4 + statistics * learning + 1, rtol=2e-3)
    np.testing.assert_array_equal(state.previous[:, :topics], word_topic[: len(before)])
    assert not state.tally.any()
