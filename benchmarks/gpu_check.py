"""`make gpu-check`: the CUDA kernels against the reference, then each model's speed and quality beside the CPU's."""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
import scipy.sparse

import oocore
from benchmarks import corpora
from benchmarks.measuring import heading, row, scratch, timed_epochs
from oocore.training.devices import check_gpu
from oocore_kernels import lda, word2vec
from tests.kernel_checks import MODES, check_lda, check_word2vec, word2vec_problem
from tests.virtual_card import events

WORDS_GOAL, PASS_GOAL = 150e6, 0.5
"""On an H100: skip-gram's words a second, and the seconds for a pass of LDA at the size of NYTimes."""
_DIM, _TOPICS, _SCORED_WORDS = 100, corpora.NYTIMES["topics"], 2000


class Sizes(NamedTuple):
    documents: int = 300_000
    text_documents: int = 120_000  # word2vec trains on the first so many
    words: int = corpora.NYTIMES["words"]
    length: int = corpora.NYTIMES["length"]
    epochs: int = 3


_FOR_THE_VIRTUAL_CARD = Sizes(documents=400, text_documents=200, words=600, length=50)


class Result(NamedTuple):
    first_epoch: float
    later_epoch: float  # the median
    loss: float
    quality: float


def bytes_per_word(depth: float | None) -> float:
    """Each row of a step is read once and written once. A tile has 54, and a window has 6 and its path."""
    return 8 * _DIM * (54 / 16 if depth is None else 6 + depth)


def _bandwidth(size: int) -> float:
    from oocore_kernels.cuda import card

    source, sink = (card.DeviceArray.zeros(size, np.uint8) for _ in range(2))
    card.synchronize()
    began = time.perf_counter()
    for _ in range(20):
        card.call(card.driver.cuMemcpyDtoDAsync, sink.address, source.address, size, card.streams().work)
    card.synchronize()
    return 20 * 2 * size / (time.perf_counter() - began)


def _check_kernels() -> None:
    for mode in MODES.values():
        check_word2vec("cuda", word2vec.Settings(_DIM, 5, 5, *mode), *word2vec_problem(_DIM, [0, 1, 267, 2]))
    skipgram = word2vec.Settings(_DIM, 5, 5, *MODES["skipgram-shared"])
    check_word2vec("cuda", skipgram, *word2vec_problem(_DIM, [0, 1, 267, 2]), composed=True)
    for variational in (False, True):
        check_lda("cuda", lda.Settings(_TOPICS, variational, 3), [0, 1, 11, 8], look_ahead=not variational)


def _neighbours_in_topic(planted: np.ndarray, model: oocore.Word2Vec) -> float:
    """Among the commonest words, the share whose nearest word belongs most to the same planted topic."""
    vectors, topics = (
        model.vectors_[:_SCORED_WORDS],
        planted.argmax(axis=0)[list(map(int, model.words_[:_SCORED_WORDS]))],
    )
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    nearest = (vectors @ vectors.T - 2 * np.eye(len(vectors))).argmax(axis=1)
    return float(np.mean(topics[nearest] == topics))


def _overlap(planted: np.ndarray, model: oocore.LDA) -> float:
    """The mean probability mass that each planted topic shares with the found topic that it is paired with."""
    planted = planted[:, list(map(int, model.words_))]
    overlaps = np.array([np.minimum(topic, model.topic_word_).sum(axis=1) for topic in planted])
    return float(overlaps[scipy.optimize.linear_sum_assignment(overlaps, maximize=True)].mean())


def _fit(model: Any, corpus: oocore.Corpus, quality: Callable[[Any], float]) -> Result:
    first, *later = timed_epochs(model, corpus)
    last = model.history_[-1]
    return Result(first, statistics.median(later), last.get("holdout_loss", last["loss"]), quality(model))


def _compare(
    name: str, make: partial, corpus: oocore.Corpus, quality: Callable[[Any], float], least_seconds: float | None
) -> tuple[Result, str]:
    """`least_seconds` is what an epoch's traffic would take at the speed of a copy, if no cache served any of it."""
    from oocore_kernels.cuda.feeding import clock

    clock.clear()
    gpu, cpu = (_fit(make(device=device), corpus, quality) for device in ("cuda", "cpu"))
    kernel, transfer = (clock[kind] / make.keywords["epochs"] for kind in ("kernel", "transfer"))
    cells = [f"{corpus.n_entries / result.later_epoch / 1e6:.1f}" for result in (gpu, cpu)]
    cells += [
        f"{gpu.first_epoch:.2f}",
        f"{gpu.loss:.4f}",
        f"{cpu.loss:.4f}",
        f"{gpu.quality:.3f}",
        f"{cpu.quality:.3f}",
    ]
    return gpu, row(
        name, *cells, f"{kernel:.3f}", f"{transfer:.3f}", f"{least_seconds / kernel:.0%}" if least_seconds else ""
    )


def _corpora(sizes: Sizes, folder: Path) -> tuple[oocore.Corpus, oocore.Corpus, np.ndarray]:
    """A text, bags of words, and the topics that both are drawn from. Words are named by their numbers."""
    counts = scipy.sparse.vstack(list(corpora.planted(sizes.documents, sizes.words, _TOPICS, sizes.length)), "csr")
    rng, names = np.random.default_rng(0), np.array(list(map(str, range(sizes.words))), object)
    with open(folder / "text.txt", "w") as file:
        for bag in counts[: sizes.text_documents]:
            print(" ".join(names[rng.permutation(np.repeat(bag.indices, bag.data))]), file=file)
    text = oocore.convert_text(folder / "text.txt", folder / "text", min_count=1)
    pools = corpora.planted_pools(sizes.words, _TOPICS)
    planted = np.array([np.bincount(pool, minlength=sizes.words) / len(pool) for pool in pools])
    return text, oocore.convert_bow(counts, folder / "bags", vocab=list(names)), planted


def run(sizes: Sizes) -> Iterator[str]:
    from oocore_kernels.cuda.card import cards

    _check_kernels()
    bandwidth = _bandwidth(min(sizes.words * 4000, 2**28))
    yield f"On {cards()[0]}, every kernel matches the reference. A copy moves {bandwidth / 1e9:.0f} GB/s."

    with scratch() as folder:
        text, bags, planted = _corpora(sizes, folder)
        columns = ["GPU M/s", "CPU M/s", "GPU's first epoch s", "GPU loss", "CPU loss", "GPU quality", "CPU quality"]
        title = "Words or entries a second after the first epoch, and the card's seconds in an epoch"
        yield heading(title, "model", *columns, "kernel s", "transfer s", "of bandwidth")
        depths = np.diff(word2vec.tree_paths(word2vec.huffman_tree(text.word_counts))[0])
        results = {}
        for architecture in ("skipgram", "cbow"):
            for objective, depth in [("negative", None), ("hierarchical", depths @ text.word_counts / text.n_entries)]:
                options = {"architecture": architecture, "objective": objective, "dim": _DIM, "sample": 0}
                name, make = f"{architecture}, {objective}", partial(oocore.Word2Vec, epochs=sizes.epochs, **options)
                least = text.n_entries * bytes_per_word(depth) / bandwidth
                results[name], line = _compare(name, make, text, partial(_neighbours_in_topic, planted), least)
                yield line
        make = partial(oocore.FastText, epochs=sizes.epochs, dim=_DIM, sample=0)
        yield _compare("FastText", make, text, partial(_neighbours_in_topic, planted), None)[1]
        for method, iterations in [("em", 6), ("vb", 10)]:
            make = partial(oocore.LDA, topics=_TOPICS, method=method, holdout=0.05, epochs=2 * sizes.epochs)
            # A word's row is read in each iteration and for the loss, and its statistics are read and written.
            least = bags.n_entries * 4 * _TOPICS * (iterations + 3) / bandwidth
            results[method], line = _compare(f"LDA, {method}", make, bags, partial(_overlap, planted), least)
            yield line

        rate, seconds = text.n_entries / results["skipgram, negative"].later_epoch, results["em"].later_epoch
        verdict = "met" if rate >= WORDS_GOAL else "missed"
        yield f"\nSkip-gram: {rate / 1e6:.2f} M words/s, against {WORDS_GOAL / 1e6:.0f} on an H100: {verdict}."
        verdict = "not settled at this size" if sizes != Sizes() else "met" if seconds <= PASS_GOAL else "missed"
        yield f"LDA: {seconds:.2f} s a pass over {bags.n_entries:,} entries, against {PASS_GOAL} on an H100: {verdict}."


if __name__ == "__main__":
    if problem := check_gpu():
        sys.exit(f"No GPU can be used: {problem}.")
    if events.is_present():
        print("This is the virtual card, so the corpora are tiny and the times say nothing of a real card.")
    for line in run(_FOR_THE_VIRTUAL_CARD if events.is_present() else Sizes()):
        print(line, flush=True)
