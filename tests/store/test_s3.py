import gzip
import json
import socket
import time

import fsspec
import numpy as np
import pytest
from moto.server import ThreadedMotoServer

import oocore
from oocore import OocoreError
from oocore.convert import text
from oocore.store.location import Location
from oocore.store.staging import new_store
from tests.samples import themed_documents


@pytest.fixture(scope="module")
def s3():
    """The file system, and the storage options that reach it."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    address = "http://{}:{}".format(*server.get_host_and_port())
    options = {
        "key": "dummy",
        "secret": "dummy",
        "endpoint_url": address,
        "client_kwargs": {"region_name": "eu-west-1"},
    }
    fs = fsspec.filesystem("s3", **options, use_listings_cache=False)
    fs.mkdir("bucket")
    yield fs, options
    server.stop()


def test_the_whole_job_runs_on_s3(s3, themed, processes, monkeypatch):
    (fs, options), lines = s3, themed_documents(1200)
    monkeypatch.setattr(text, "block_size", lambda *_: 50_000)
    fs.pipe(
        {
            "bucket/in/a.txt": "\n".join(lines[:900]).encode(),
            "bucket/in/b.txt.gz": gzip.compress("\n".join(lines[900:]).encode()),
        }
    )
    work = {"storage_options": options, "client": processes}
    corpus = oocore.convert_text("s3://bucket/in/*", "s3://bucket/corpus", **work)
    assert (corpus.fingerprint, corpus.verify()) == (themed.fingerprint, [])
    assert not [path for path in fs.find("bucket/corpus") if ".oocore" in path]

    lda = oocore.LDA(topics=4, epochs=2, checkpoint="s3://bucket/run", **work).fit(corpus)
    lda.save("s3://bucket/lda")
    loaded = oocore.load_model("s3://bucket/lda", storage_options=options)
    np.testing.assert_array_equal(loaded.doc_topic_.compute(scheduler=processes), lda.doc_topic_.compute())
    lda.infer(corpus, "s3://bucket/topics.csv")
    assert fs.cat("bucket/topics.csv").count(b"\n") == 1201
    assert b"dummy" not in fs.cat("bucket/lda/zarr.json")

    with pytest.raises(OocoreError, match="cannot replace"):
        oocore.convert_text("s3://bucket/in", "s3://bucket/corpus", force=True, **work)
    fs.rm("bucket/corpus/indices/c/0")
    assert corpus.verify() == ["chunk indices/c/0 is missing"]


def test_a_failed_run_leaves_nothing_and_a_live_one_keeps_others_out(s3, client):
    fs, options = s3
    work = {"storage_options": options, "client": client}
    with pytest.raises(OocoreError, match="--min-count"):
        oocore.convert_documents(["a"], "s3://bucket/out", **work)
    assert fs.find("bucket/out") == []
    with new_store(Location.of("s3://bucket/out", options), "corpus"), pytest.raises(OocoreError, match="Another run"):
        oocore.convert_documents(["a"], "s3://bucket/out", min_count=1, **work)
    with pytest.raises(OocoreError, match="s3://absent/out"):
        oocore.convert_documents(["a"], "s3://absent/out", min_count=1, **work)


@pytest.mark.parametrize(
    "holder", [{"host": socket.gethostname(), "renewed": time.time() + 3600}, {"host": "elsewhere", "renewed": 0}]
)
def test_a_dead_runs_objects_never_open_and_the_next_run_clears_them(s3, client, holder):
    (fs, options), place = s3, f"bucket/dead-{holder['renewed']}"
    fs.pipe(
        {f"{place}/.oocore-lease": json.dumps({"run": "x", "pid": 2**30} | holder).encode(), f"{place}/data/c/7": b"x"}
    )
    with pytest.raises(OocoreError, match="not a whole one"):
        oocore.open_corpus(f"s3://{place}", storage_options=options)
    assert oocore.convert_documents(
        ["a"], f"s3://{place}", min_count=1, storage_options=options, client=client
    ).words == ["a"]
    assert not fs.exists(f"{place}/data/c/7")
