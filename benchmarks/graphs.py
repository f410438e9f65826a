"""Walks beside fastnode2vec's, and the whole way from an edge list to vectors beside it and PecanPy."""

import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import fastnode2vec
import numba
import numpy as np
from fastnode2vec.graph import _random_walk
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier

import oocore
from benchmarks import networks
from benchmarks.measuring import THREADS, heading, in_fresh_process, once, row, scratch

LENGTH, WALKS, WINDOW, DIM = 80, 10, 10, 128
_WORK = {"threads": THREADS, "force": True}
_SPLITS = 5


@numba.njit(nogil=True)
def _fill(indptr: np.ndarray, indices: np.ndarray, p: float, q: float, starts: np.ndarray, into: np.ndarray) -> None:
    for number, start in enumerate(starts):
        walk = _random_walk(indptr, indices, LENGTH, p, q, start)
        into[number, : len(walk)] = walk


def peer_walks(matrix: Any, p: float, q: float, starts: np.ndarray) -> np.ndarray:
    """fastnode2vec's kernel in a compiled loop, which spares it Python and the nodes' names."""
    walks = np.empty((len(starts), LENGTH), np.int32)
    with ThreadPoolExecutor(THREADS) as pool:
        parts = np.array_split(starts, 4 * THREADS), np.array_split(walks, 4 * THREADS)
        list(pool.map(partial(_fill, matrix.indptr, matrix.indices, p, q), *parts))
    return walks


def _walks(graph: oocore.Graph, folder: Path) -> Iterator[str]:
    yield heading("Walks", "walks", "oocore s", "M steps/s", "fastnode2vec M steps/s", "ratio")
    matrix, starts = graph.to_scipy(), np.random.default_rng(0).permutation(graph.n_nodes)[: graph.n_nodes // 2]
    for name, (p, q) in {"uniform": (1.0, 1.0), "p 0.25, q 4": (0.25, 4.0)}.items():
        graph.walk(folder / "walks", p=p, q=q, walks=1, length=3, **_WORK)
        peer_walks(matrix, p, q, starts[:100])
        before = once(peer := partial(peer_walks, matrix, p, q, starts))
        ours = once(partial(graph.walk, folder / "walks", p=p, q=q, **_WORK))
        theirs = len(starts) * (LENGTH - 1) / ((before.seconds + once(peer).seconds) / 2)
        rate = (ours.result.n_entries - ours.result.n_documents) / ours.seconds
        yield row(name, f"{ours.seconds:.1f}", f"{rate / 1e6:.1f}", f"{theirs / 1e6:.2f}", f"{rate / theirs:.1f}x")


def _memory(folder: Path) -> Iterator[str]:
    graph, walks = str(folder / "graph"), str(folder / "walks")
    jobs = {
        "converting 100 M edges": f"convert_edges({str(networks.edges_x10())!r}, {graph!r}, **{_WORK})",
        "converting 10 M edges": f"convert_edges({str(networks.edges())!r}, {graph!r}, **{_WORK})",
        "1 walk from each node": f"open_graph({graph!r}).walk({walks!r}, walks=1, **{_WORK})",
        "10 walks from each node": f"open_graph({graph!r}).walk({walks!r}, **{_WORK})",
    }
    yield heading("In a fresh process", "job", "seconds", "peak MB")
    for name, job in jobs.items():
        result = in_fresh_process(f"oocore.{job}", PYTHONWARNINGS="ignore")
        yield row(name, f"{result['seconds']:.1f}", f"{result['peak']:.0f}")


def _by_oocore(edges: Path, folder: Path, seed: int = 1) -> Any:
    walks = oocore.convert_edges(edges, folder / "blogs", **_WORK).walk(folder / "walks", seed=seed, **_WORK)
    return oocore.Word2Vec(dim=DIM, window=WINDOW, epochs=1, seed=seed, threads=THREADS, device="cpu").fit(walks).wv


def _by_fastnode2vec(edges: Path) -> Any:
    graph = fastnode2vec.Graph((line.split(",") for line in edges.read_text().split()), False, False, verbose=False)
    model = fastnode2vec.Node2Vec(graph, DIM, LENGTH, WINDOW, workers=THREADS)
    model.train(WALKS, verbose=False)
    return model.wv


def _by_pecanpy(edges: Path) -> Any:
    sys.modules.setdefault("nptyping", MagicMock())  # It serves only annotations, and cannot be imported with NumPy 2.
    from pecanpy.pecanpy import FirstOrderUnweighted

    (graph := FirstOrderUnweighted(workers=THREADS)).read_edg(str(edges), False, False, ",")
    return dict(zip(graph.nodes, graph.embed(DIM, WALKS, LENGTH, WINDOW), strict=True))


def f1_scores(vectors: Any) -> np.ndarray:
    """DeepWalk's test: learn from half of the blogs, and give each of the others as many groups as it has."""
    groups, scores = networks.blog_groups(), []
    features = np.array([vectors[str(blog + 1)] for blog in range(len(groups))])
    for seed in range(_SPLITS):
        known, unknown = np.array_split(np.random.default_rng(seed).permutation(len(groups)), 2)
        classifier = OneVsRestClassifier(LogisticRegression(solver="liblinear")).fit(features[known], groups[known])
        ranks = np.argsort(np.argsort(-classifier.decision_function(features[unknown])))
        guesses = ranks < groups[unknown].sum(axis=1, keepdims=True)
        scores.append(
            [f1_score(groups[unknown], guesses, average=mean, zero_division=0) for mean in ("micro", "macro")]
        )
    return np.mean(scores, axis=0)


def _blogs(folder: Path) -> Iterator[str]:
    yield heading("BlogCatalog", "tool", "seconds", "oocore s", "ratio", "micro / macro F1", "oocore's")
    (ours := partial(_by_oocore, networks.blogs(), folder))()
    peers: dict[str, Callable[[Path], Any]] = {"fastnode2vec": _by_fastnode2vec}
    peers |= {"PecanPy": _by_pecanpy} if find_spec("pecanpy") else {}
    (tiny := folder / "tiny.csv").write_text("1,2\n2,3\n")
    for number, (name, peer) in enumerate(peers.items()):
        peer(tiny)
        jobs = partial(ours, 2 * number + 1), partial(peer, networks.blogs()), partial(ours, 2 * number + 2)
        before, theirs, after = map(once, jobs)
        seconds = (before.seconds + after.seconds) / 2
        scores = f1_scores(theirs.result), (f1_scores(before.result) + f1_scores(after.result)) / 2
        times = f"{theirs.seconds:.1f}", f"{seconds:.1f}", f"{theirs.seconds / seconds:.1f}x"
        yield row(name, *times, *("{:.3f} / {:.3f}".format(*each) for each in scores))


def run() -> Iterator[str]:
    with scratch() as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* repeat", oocore.OocoreWarning)
        yield from _walks(oocore.convert_edges(networks.edges(), folder / "graph", **_WORK), folder)
        yield from _memory(folder)
        yield from _blogs(folder)
