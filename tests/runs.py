"""Small runs of each model at the engine's real settings, and a way to act in the middle of one."""

from contextlib import contextmanager
from itertools import count
from unittest.mock import patch

import numpy as np
import pytest

from oocore import LDA, FastText, Word2Vec
from oocore.training.group import WorkerGroup

MODELS = {
    "word2vec": (Word2Vec, {"dim": 12, "sample": 0}),
    "tree": (Word2Vec, {"dim": 12, "sample": 0, "objective": "hierarchical"}),
    "fasttext": (FastText, {"dim": 12, "sample": 0, "buckets": 500}),
    "lda": (LDA, {"topics": 4, "holdout": 0.1, "alpha": "learn", "warm_start": "on"}),
    "online": (LDA, {"topics": 4, "update": "online", "method": "vb", "alpha": "learn"}),
}


def make(name, **options):
    """On the `themed` corpus, an epoch has 24 partitions."""
    kind, own = MODELS[name]
    return kind(**{"epochs": 4, "partition_size": 1500, "device": "cpu", **own, **options})


def weights(model):
    if isinstance(model, Word2Vec):
        return np.append(model.vectors_, model.output_vectors_)
    return np.concatenate([model.topic_word_.ravel(), model.alpha_, model.doc_topic_.compute().ravel()])


def examples(model):
    return [epoch["examples"] for epoch in model.history_]


def assert_same_history(found, expected, tolerance):
    assert found.history_ == [pytest.approx(epoch, rel=tolerance) for epoch in expected.history_]


@contextmanager
def before_each_round(action):
    """Calls `action(group, round)` before the tasks of each round are started."""
    train = WorkerGroup.train

    def act_and_train(group, round, **options):
        action(group, round)
        return train(group, round, **options)

    with patch.object(WorkerGroup, "train", act_and_train):
        yield


@contextmanager
def during_epoch(epoch, action, round_number=1):
    """Calls `action` once, when the tasks of one of an epoch's rounds are under way. Epochs count from 0."""
    train, numbers = WorkerGroup.train, count(1)

    def train_and_act(group, round, **options):
        tasks = train(group, round, **options)
        if round.epoch == epoch and next(numbers) == round_number:
            action()
        return tasks

    with patch.object(WorkerGroup, "train", train_and_act):
        yield


def interrupt():
    raise KeyboardInterrupt


def stop(model, corpus, epoch=2, round_number=1):
    """Fit, and press Ctrl-C during an epoch."""
    with during_epoch(epoch, interrupt, round_number), pytest.raises(KeyboardInterrupt):
        model.fit(corpus)
