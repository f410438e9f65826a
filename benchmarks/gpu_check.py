"""`make gpu-check`: the CUDA kernels against the reference, then each model on the card and on all CPU cores."""

import sys
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse

import oocore
from benchmarks import corpora
from benchmarks.measuring import heading, once, row, scratch
from oocore.models.devices import check_gpu
from oocore_kernels import lda, word2vec
from tests.kernel_checks import MODES, check_lda, check_word2vec, word2vec_problem


class Sizes(NamedTuple):
    dim: int = 128
    topics: int = 50
    documents: int = 60_000
    words: int = 100_000
    length: int = 250
    epochs: int = 3
    modes: int = len(MODES)  # to check against the reference


def bytes_per_word(dim: int, window: int, targets: float, paired: bool) -> float:
    """For a token that subsampling keeps: each context row and target row is read once and written once."""
    return 8 * dim * (window + 1 + 2 * paired + targets) / (1 + paired)


def bytes_per_entry(topics: int, iterations: int) -> float:
    """A word's row is read in each iteration and for the loss, and its statistics are read and written."""
    return 4 * topics * (iterations + 3)


def _bandwidth(size: int) -> float:
    from oocore_kernels.cuda.runtime import cuda

    source, sink = (cuda.to_device(np.zeros(size, np.float32)) for _ in range(2))
    began = time.perf_counter()
    for _ in range(20):
        sink.copy_to_device(source)
    cuda.synchronize()
    return 20 * 8 * size / (time.perf_counter() - began)


def _compare(
    name: str, model: partial, corpus: oocore.Corpus, tiny: oocore.Corpus, traffic: float, bandwidth: float
) -> str:
    from oocore_kernels.cuda.feeding import clock

    runs = {}
    for device in ("cpu", "cuda"):
        model(device=device, epochs=1).fit(tiny)  # Compiles.
        clock.clear()
        runs[device] = once(partial(model(device=device).fit, corpus))
    work, kernel = corpus.n_entries * len(runs["cpu"].result.history_), clock["kernel"] / 1e6
    rates = (f"{work / runs[device].seconds / 1e6:.1f}" for device in ("cuda", "cpu"))
    losses = (runs[device].result.history_[-1] for device in ("cuda", "cpu"))
    share = f"{work * traffic / kernel / bandwidth:.0%}" if kernel else "-"
    quality = (f"{epoch.get('holdout_loss', epoch['loss']):.4f}" for epoch in losses)
    return row(name, *rates, *quality, f"{kernel:.2f}", f"{clock['transfer'] / 1e6:.2f}", share)


def run(sizes: Sizes) -> Iterator[str]:
    from oocore_kernels.cuda.runtime import cards

    # The sizes are those trained below, so that each kernel is compiled once.
    for mode in list(MODES.values())[: sizes.modes]:
        check_word2vec(
            "cuda", word2vec.Settings(sizes.dim, 5, 5, *mode), *word2vec_problem(sizes.dim, [0, 1, sizes.length + 9, 2])
        )
    for variational in (False, True):
        check_lda(
            "cuda", lda.Settings(sizes.topics, variational, 3, 0.0, False), [0, 1, 11, 8], look_ahead=not variational
        )
    bandwidth = _bandwidth(min(sizes.words * 1000, 2**26))
    yield f"On {cards()[0]}, every kernel matches the reference. A copy moves {bandwidth / 1e9:.0f} GB/s."

    counts = scipy.sparse.vstack(list(corpora.planted(sizes.documents, sizes.words, sizes.topics, sizes.length)), "csr")
    rng = np.random.default_rng(0)
    with scratch() as folder:
        documents = (rng.permutation(np.repeat(bag.indices, bag.data)) for bag in counts)
        text = oocore.convert_documents(documents, folder / "text", min_count=1)
        bags, tiny = (
            oocore.convert_bow(counts, folder / "bags"),
            oocore.convert_documents(["u v w u v w u v"], folder / "tiny", min_count=1),
        )
        columns = "GPU M/s", "CPU M/s", "GPU loss", "CPU loss", "kernel s", "transfer s", "of bandwidth"
        yield heading("Whole fits: words or entries a second, and the last epoch's loss", "model", *columns)
        depth = (
            np.diff(word2vec.tree_paths(word2vec.huffman_tree(text.word_counts))[0]) @ text.word_counts / text.n_entries
        )
        for architecture in ("skipgram", "cbow"):
            for objective, targets in [("negative", 7), ("hierarchical", depth)]:
                options = {"architecture": architecture, "objective": objective, "dim": sizes.dim, "sample": 0}
                traffic = bytes_per_word(sizes.dim, 5, targets, objective == "negative")
                model = partial(oocore.Word2Vec, epochs=sizes.epochs, **options)
                yield _compare(f"{architecture}, {objective}", model, text, tiny, traffic, bandwidth)
        for method in ("em", "vb"):
            options = {"topics": sizes.topics, "iterations": 10, "tolerance": 0, "update": "batch", "holdout": 0.3}
            model = partial(oocore.LDA, method=method, epochs=3 * sizes.epochs, **options)
            yield _compare(f"LDA, {method}", model, bags, tiny, bytes_per_entry(sizes.topics, 10), bandwidth)


if __name__ == "__main__":
    if problem := check_gpu():
        sys.exit(f"No GPU can be used: {problem}.")
    for line in run(Sizes()):
        print(line, flush=True)
