"""Stores written by each format version still open whole. The samples are never regenerated."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

import oocore
from oocore.store.root import VERSIONS
from tests.samples import texts

DOCUMENTS = ["sea ship sea sail", "", "farm cow hay farm", "ship sail sea"]


@pytest.fixture
def folder(tmp_path):
    zipfile.ZipFile(Path(__file__).parent / "data" / "version-1.zip").extractall(tmp_path)
    return tmp_path


def test_every_format_version_has_a_sound_sample(folder):
    assert set(VERSIONS.values()) == {1}
    stores = [path.parent for path in folder.rglob("zarr.json") if '"oocore"' in path.read_text()]
    assert (len(stores), [oocore.verify(store) for store in stores]) == (8, [[]] * 8)


def test_corpora_and_tables_hold_what_was_written(folder, client):
    corpus = oocore.open_corpus(folder / "text")
    assert (texts(corpus), corpus.ids) == ([line.split() for line in DOCUMENTS], ["01", "02", "03", "04"])
    assert (
        oocore.convert_documents(DOCUMENTS, folder / "again", min_count=1, client=client).fingerprint
        == corpus.fingerprint
    )
    assert oocore.open_corpus(folder / "bow").to_scipy().toarray().tolist() == [[0.5, 0], [0, 2]]
    assert oocore.MatrixTable.load(folder / "table").get().tolist() == [[1, 2], [3, 4]]


def test_models_answer_and_go_on_training(folder, client):
    lda, vectors = oocore.load_model(folder / "lda"), oocore.load_model(folder / "word2vec")
    assert sorted(words[0][0] for words in lda.top_words(1)) == ["farm", "sea"]
    assert sorted(documents[0][0] for documents in lda.top_documents(1)) == ["01", "03"]
    np.testing.assert_allclose(lda.transform(folder / "text").compute(), lda.doc_topic_.compute(), atol=0.01)
    options = {"dim": 3, "objective": "hierarchical", "sample": 0, "client": client}
    np.testing.assert_array_equal(
        oocore.Word2Vec(**options, pretrained=vectors, lr=0).fit(folder / "text").vectors_, vectors.vectors_
    )
    resumed = oocore.Word2Vec(**options, checkpoint=folder / "stopped", resume=True).fit(folder / "text")
    assert [epoch["loss"] for epoch in resumed.history_] == pytest.approx(
        [epoch["loss"] for epoch in vectors.history_], rel=1e-4
    )
    topics = oocore.LDA(topics=2, epochs=5, checkpoint=folder / "stopped-lda", resume=True, client=client).fit(
        folder / "text"
    )
    np.testing.assert_allclose(topics.topic_word_, lda.topic_word_, atol=0.01)
