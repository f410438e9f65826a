"""The jobs on which this checkout is compared with the release. They use only what both have.

As a program, it runs each job that its input names, and answers with the seconds and a hash of the result.
"""

import hashlib
import json
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from typing import Any

import numpy as np

import oocore
from oocore.cluster.embedded import embedded_client

_clusters = ExitStack()


@cache
def _two_processes() -> Any:
    return _clusters.enter_context(embedded_client(2, 1, 2**33, False))


def _fit(kind: type, corpus: str, on_processes: bool = False, **options: Any) -> Any:
    workers = {"client": _two_processes()} if on_processes else {"threads": 2}
    return kind(device="cpu", **workers | options).fit(corpus)


def _job(kind: type, corpus: str, **options: Any) -> Callable[[], Any]:
    return partial(_fit, kind, corpus, **options)


def _command(*arguments: str) -> Callable[[], Any]:
    command = [sys.executable, "-c", "from oocore.commands import main; main()", *arguments, "--force"]
    return partial(subprocess.run, command, capture_output=True, check=True)


_vectors, _topics = partial(_job, oocore.Word2Vec, "text"), partial(_job, oocore.LDA, "entries", topics=50)

WHOLE_FITS = {
    "skip-gram, negative sampling": _vectors(),
    "CBOW, negative sampling": _vectors(architecture="cbow"),
    "skip-gram, hierarchical softmax, 2 epochs": _vectors(epochs=2, objective="hierarchical"),
    "CBOW, hierarchical softmax, 2 epochs": _vectors(epochs=2, objective="hierarchical", architecture="cbow"),
}
TIMED = {
    "`em`, 3 epochs": _topics(epochs=3),
    "`em`, 20 epochs": _topics(epochs=20),
    "`em`, 20 epochs, warm": _topics(epochs=20, warm_start="on"),
    "`em`, 200 topics, 12 epochs": _topics(epochs=12, topics=200),
    "`vb`, 10 epochs": _topics(epochs=10, method="vb"),
    "online LDA, 12 M entries, 1 epoch": _job(oocore.LDA, "generated", topics=50, epochs=1, update="online"),
    "two processes: skip-gram in shared memory": _vectors(epochs=2, on_processes=True),
    "two processes: skip-gram on separate replicas": _vectors(epochs=2, on_processes=True, replicas="worker"),
    "two processes: batch LDA on the dictionary": _job(
        oocore.LDA, "text", topics=50, epochs=4, stop_words="english", on_processes=True
    ),
    "converting dictionary x10": lambda: oocore.convert_text("large.txt", "converted", threads=2, force=True),
    "five epochs of the loader": lambda: [
        sum(1 for _ in oocore.Loader("text", batch_size=256, shuffle=True)) for _ in range(5)
    ],
    "`oocore convert text`": _command("convert", "text", "small.txt", "small"),
    "`oocore train word2vec`": _command("train", "word2vec", "small", "vectors"),
    "`oocore train lda`": _command("train", "lda", "small", "topics", "--stop-words", "english"),
}

_METHODS = [
    {"method": method, **options}
    for method in ("em", "vb")
    for options in [{}, {"update": "online"}, {"warm_start": "on"}, {"alpha": "learn", "holdout": 0.1}]
]
EXACT = {
    "CBOW with a tree": _job(oocore.Word2Vec, "small", threads=1, architecture="cbow", objective="hierarchical"),
    "word2vec, textbook": _job(oocore.Word2Vec, "small", threads=1, share_negatives=False),
    **{f"LDA {options}": _topics(threads=1, epochs=7, **options) for options in _METHODS},
    "LDA, many rounds": _topics(threads=1, epochs=7, alpha="learn", partition_size=2000),
    # Checkpoints cut rounds short, which must not show.
    "LDA, checkpoints": _topics(threads=1, epochs=2, checkpoint="run", checkpoint_every=0, force=True),
}


def _hash(model: Any) -> str:
    names = (
        ["topic_word_", "alpha_", "doc_topic_"] if isinstance(model, oocore.LDA) else ["vectors_", "output_vectors_"]
    )
    arrays = b"".join(np.asarray(getattr(model, name)).tobytes() for name in names)
    return hashlib.sha256(arrays + repr(model.history_).encode()).hexdigest()


if __name__ == "__main__":
    with _clusters:
        print(json.dumps(oocore.__file__), flush=True)
        for name in map(json.loads, sys.stdin):
            began = time.perf_counter()
            result = (WHOLE_FITS | TIMED | EXACT)[name]()
            print(json.dumps([time.perf_counter() - began, _hash(result) if name in EXACT else None]), flush=True)
