"""Using a trained topic model."""

import gc
import pickle

import dask.array
import numpy as np
import pandas as pd
import pytest
import zarr
from gensim.corpora import Dictionary
from gensim.models import CoherenceModel
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import oocore
from oocore import LDA, OocoreError
from tests.samples import THEMES, texts, theme_of, themed_documents


@pytest.fixture(scope="module")
def model(themed, client):
    return LDA(topics=4, client=client).fit(themed)


def themes(model):
    return [theme_of(words[0][0]) for words in model.top_words(1)]


def test_a_saved_or_pickled_model_gives_the_same_answers(themed, tmp_path):
    model = LDA(topics=4, epochs=8).fit(themed)
    model.save(tmp_path / "model")
    pickled, lazy, expected = pickle.dumps(model), model.doc_topic_, (model.topic_word_, model.top_documents())
    del model
    gc.collect()
    for copy in (oocore.load_model(tmp_path / "model"), pickle.loads(pickled)):
        assert isinstance(copy.doc_topic_, dask.array.Array)
        np.testing.assert_array_equal(copy.topic_word_, expected[0])
        np.testing.assert_array_equal(copy.doc_topic_.compute(), lazy.compute())
        np.testing.assert_allclose(copy.transform(themed).compute(), lazy.compute(), atol=1e-6)
        assert copy.top_documents() == expected[1]
    assert zarr.open_group(tmp_path / "model", mode="r")["doc_topic"].shape == (1200, 4)


def test_new_documents_are_matched_by_word(model, convert, processes):
    shares = model.transform(convert("new new new city3 city4 city5\n\nsky1 sky2 the\n")).compute(scheduler=processes)
    assert [themes(model)[topic] for topic in shares[[0, 2]].argmax(axis=1)] == ["city", "sky"]
    np.testing.assert_allclose(shares[1], 0.25)
    with pytest.raises(OocoreError, match="No word of"):
        model.transform(convert("unknown"))


def test_top_documents_and_shares_describe_each_topic(model):
    for theme, documents in zip(themes(model), model.top_documents(5), strict=True):
        assert [THEMES[int(name) % 4] for name, _ in documents] == [theme] * 5
    np.testing.assert_allclose(model.topic_shares_, 0.25, atol=0.01)
    arrays = model.to_pyldavis()
    assert arrays["doc_lengths"].sum() == arrays["term_frequency"].sum()
    assert arrays["topic_term_dists"].shape == (arrays["doc_topic_dists"].shape[1], len(arrays["vocab"]))


def test_relevance_demotes_words_that_all_topics_share(themed, client):
    model = LDA(topics=4, stop_words="none", client=client).fit(themed)
    assert set(themes(model)) <= {"the", "of"}
    assert {theme_of(words[0][0]) for words in model.top_words(1, relevance=0.3)} == set(THEMES)


def test_inference_writes_ids_token_counts_and_shares_in_each_format(model, tmp_path, client):
    ids = ["007", "=1+1", 'a,"b"']
    corpus = oocore.convert_documents(
        ["sea1 sea2 new", "", "sky1"], tmp_path / "new", ids=ids, min_count=1, client=client
    )
    for name in ("out.zarr", "out.parquet", "out.csv"):
        model.infer(corpus, tmp_path / name)
    expected, stored = model.transform(corpus).compute(), zarr.open_group(tmp_path / "out.zarr", mode="r")
    assert (stored["ids"][:].tolist(), stored["tokens"][:].tolist(), stored["values"][:].tolist()) == (
        ids,
        [2, 0, 1],
        expected.tolist(),
    )
    for frame, names in [
        (pd.read_parquet(tmp_path / "out.parquet"), ids),
        (pd.read_csv(tmp_path / "out.csv"), ["007", "'=1+1", ids[2]]),
    ]:
        assert (frame.id.tolist(), frame.tokens.tolist()) == (names, [2, 0, 1])
        np.testing.assert_allclose(frame.filter(like="topic_"), expected, rtol=1e-6)


def test_coherence_agrees_with_gensim(themed, client):
    model = LDA(topics=6, epochs=4, client=client).fit(themed)
    scores, documents = model.evaluate(themed, top=8), texts(themed)
    topics, words = [[word for word, _ in topic] for topic in model.top_words(8)], Dictionary(documents)
    common = {"topics": topics, "texts": documents, "dictionary": words, "processes": 1, "topn": 8}
    assert scores["topic_umass"] == pytest.approx(
        CoherenceModel(coherence="u_mass", **common).get_coherence_per_topic()
    )
    assert scores["npmi"] == pytest.approx(
        CoherenceModel(coherence="c_npmi", window_size=100, **common).get_coherence()
    )
    assert scores["diversity"] == len({word for topic in topics for word in topic}) / 48


def test_perplexity_is_right_where_it_is_known(model, themed, convert, client):
    lines = "\n".join(themed_documents(100, seed=5)) + "\n"
    once = model.evaluate(convert(lines))["perplexity"]
    assert model.evaluate(convert(lines * 2))["perplexity"] == pytest.approx(once)
    assert 20 < once < 22.5  # Each theme has twenty equally likely words.
    uniform = LDA(topics=3, epochs=1, client=client).fit(themed)
    uniform._statistics[:] = 1
    assert uniform.evaluate(themed)["perplexity"] == pytest.approx(len(uniform.words_), rel=1e-5)


def test_it_works_in_a_scikit_learn_pipeline():
    documents, labels = themed_documents(200), np.arange(200) % 4
    pipeline = make_pipeline(CountVectorizer(), LDA(topics=4, max_df=0.5), LogisticRegression())
    assert cross_val_score(pipeline, documents, labels, cv=2).min() > 0.95
    shares = pipeline.fit(documents, labels)[:2].transform(documents)
    assert (type(shares), list(pipeline[:2].get_feature_names_out())) == (np.ndarray, [f"topic_{n}" for n in range(4)])
    np.testing.assert_allclose(shares, pipeline[1].doc_topic_, atol=1e-5)
    with pytest.raises(OocoreError, match="3 columns"):
        pipeline[1].transform(np.ones((1, 3)))
