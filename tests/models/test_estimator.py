"""What scikit-learn and Python expect of an estimator."""

import copy
import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from oocore import LDA
from tests.runs import make, weights
from tests.samples import planted_topics


@pytest.fixture(scope="module", params=["word2vec", "lda"])
def model(request, themed, client):
    return make(request.param, client=client, epochs=1).fit(themed)


def test_a_clone_is_untrained_and_shares_the_client(model, client):
    twin = clone(model)
    assert (twin.get_params(), twin.__sklearn_is_fitted__()) == (model.get_params(), False)
    assert twin.client is client


def test_a_clone_keeps_its_pretrained_model(themed, client):
    pretrained = make("word2vec", client=client, epochs=1).fit(themed)
    twin = clone(make("word2vec", client=client, pretrained=pretrained, lr=0, epochs=1)).fit(themed)
    np.testing.assert_array_equal(twin.vectors_, pretrained.vectors_)


def test_a_pickle_has_the_model_but_not_the_client(model, client):
    restored = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(weights(restored), weights(model))
    assert (restored.client, model.client) == (None, client)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_has_the_model_and_shares_the_client(model, client, duplicate):
    twin = duplicate(model)
    np.testing.assert_array_equal(weights(twin), weights(model))
    assert (twin.client is client, twin.history_ is model.history_) == (True, duplicate is copy.copy)


def test_a_grid_search_runs_on_the_client(client):
    before = client.get_events("oocore-loss")[-1:]
    search = GridSearchCV(LDA(epochs=8, client=client), {"topics": [2, 5]}, cv=2).fit(planted_topics(400)[0])
    assert search.best_params_ == {"topics": 5}
    assert client.get_events("oocore-loss")[-1:] != before


def test_a_second_fit_forgets_what_the_first_one_cached(themed, client):
    model = make("word2vec", client=client, epochs=1).fit(themed)
    assert model.wv["sea1"].shape == (12,)
    assert model.set_params(dim=5).fit(themed).wv["sea1"].shape == (5,)
