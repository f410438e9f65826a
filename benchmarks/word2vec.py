"""word2vec beside gensim and fastText."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import gensim
import numpy as np
from threadpoolctl import threadpool_limits

import oocore
from benchmarks import corpora
from benchmarks.measuring import THREADS, beside, heading, in_fresh_process, once, row, scratch
from benchmarks.quality import scores, shown_scores
from oocore_kernels.cpu import word2vec as kernels
from oocore_kernels.cpu.simd import LANES

MODES = {
    "skip-gram, negative sampling": {},
    "CBOW, negative sampling": {"architecture": "cbow"},
    "skip-gram, hierarchical softmax": {"objective": "hierarchical"},
    "CBOW, hierarchical softmax": {"architecture": "cbow", "objective": "hierarchical"},
    "skip-gram, 300 dimensions, 10 negatives": {"dim": 300, "negative": 10},
}
_SEEDS = (1, 2, 3)


def fit(corpus: oocore.Corpus, **options: object) -> oocore.Word2Vec:
    return oocore.Word2Vec(**{"threads": THREADS, "device": "cpu"} | options).fit(corpus)


def gensim_training(text: Path, options: dict, seed: int = 1) -> Callable[[], gensim.models.KeyedVectors]:
    """Its vocabulary scan is not timed, and it computes no loss."""
    ours = oocore.Word2Vec(**options)
    tree = ours.objective == "hierarchical"
    model = gensim.models.Word2Vec(
        vector_size=ours.dim,
        sg=int(ours.architecture == "skipgram"),
        hs=int(tree),
        negative=0 if tree else ours.negative,
        workers=THREADS,
        seed=seed,
    )
    model.build_vocab(corpus_file=str(text))

    def train() -> gensim.models.KeyedVectors:
        model.train(corpus_file=str(text), total_words=model.corpus_total_words, epochs=ours.epochs)
        return model.wv

    return train


def beside_gensim(text: Path, corpus: oocore.Corpus, words: float, modes: dict) -> Iterator[str]:
    yield heading("word2vec", "mode", "gensim s", "oocore s", "M words/s", "ratio", "gensim quality", "oocore quality")
    for name, options in modes.items():
        ours, theirs = beside(partial(fit, corpus, **options), gensim_training(text, options))
        rates = f"{words / ours.seconds:.1f}", f"{theirs.seconds / ours.seconds:.1f}x"
        quality = shown_scores(theirs.result), shown_scores(ours.result.wv)
        yield row(name, f"{theirs.seconds:.1f}", f"{ours.seconds:.1f}", *rates, *quality)


def _quality(folder: Path) -> Iterator[str]:
    yield heading("The mean of three seeds", "corpus", "mode", "gensim", "oocore")
    for text in (corpora.dictionary(), corpora.reviews()):
        corpus = oocore.convert_text(text, folder / text.stem, threads=THREADS)
        for name, options in list(MODES.items())[:4]:
            theirs = [scores(gensim_training(text, options, seed)()) for seed in _SEEDS]
            ours = [scores(fit(corpus, seed=seed, **options).wv) for seed in _SEEDS]
            yield row(text.stem, name, *(" / ".join(map("{:.3f}".format, np.mean(each, 0))) for each in (theirs, ours)))


def run() -> Iterator[str]:
    text = corpora.dictionary()
    with scratch() as folder:
        corpus = oocore.convert_text(text, folder / "corpus", threads=THREADS)
        words = 5 * (corpus.n_entries + corpus.dropped_tokens) / 1e6
        fit(corpus, epochs=1)
        yield from beside_gensim(text, corpus, words, MODES)
        yield from _quality(folder)
        yield heading("Skip-gram, otherwise", "run", "seconds", "M words/s", "quality")
        one_line = oocore.convert_text(corpora.one_line(), folder / "line", threads=THREADS)
        jobs = {
            "two threads": lambda: fit(corpus).wv,
            "one thread": lambda: fit(corpus, threads=1).wv,
            "the corpus as one line": lambda: fit(one_line).wv,
            "`--no-share-negatives`": lambda: fit(corpus, share_negatives=False).wv,
        }
        for name, job in jobs.items():
            seconds, vectors = once(job)
            yield row(name, f"{seconds:.1f}", f"{words / seconds:.2f}", shown_scores(vectors))
        code = f"oocore.Word2Vec(threads={THREADS}, epochs=1).fit({corpus.path!r})"
        cold = in_fresh_process(code, NUMBA_CACHE_DIR=str(folder / "cache"))["seconds"]
        yield f"\nVectors of {LANES} floats. A cold epoch, with imports and compiling: {cold:.1f} s."
        yield from _efficiency(corpus)
        yield heading(
            "Away from the defaults, one epoch", "options", "M words/s", "G multiply-adds/s of the textbook's"
        )
        for options in [{"dim": size} for size in (50, 96, 97, 128, 512, 1024)] + [
            {"window": 15},
            {"negative": 7},
            {"negative": 20},
        ]:
            seconds, model = once(partial(fit, corpus, epochs=1, **options))
            yield row(options, f"{words / 5 / seconds:.2f}", f"{_products(model) / seconds / 1e9:.0f}")


def _products(model: oocore.Word2Vec) -> float:
    """The textbook does three multiply-adds a dimension for each example and each of its targets."""
    return 3 * model.dim * (model.negative + 1) * sum(epoch["examples"] for epoch in model.history_)


def _efficiency(corpus: oocore.Corpus) -> Iterator[str]:
    spans, train = [], kernels._train

    def clocked(*arguments: object) -> tuple[float, float]:
        began = time.perf_counter()
        sums = train(*arguments)
        spans.append(time.perf_counter() - began)
        return sums

    with patch.object(kernels, "_train", clocked):
        seconds, model = once(partial(fit, corpus))
    square, kernel = np.ones((2048, 2048), np.float32), sum(spans) / THREADS
    with threadpool_limits(THREADS):
        peak = len(square) ** 3 / min(once(lambda: square @ square).seconds for _ in range(20))
    yield f"Outside the kernel (reading, scheduling, summing the loss): {1 - kernel / seconds:.0%} of `fit`."
    rate = _products(model) / kernel
    yield f"Kernel: {rate / 1e9:.0f} G multiply-adds/s, {rate / peak:.0%} of a matrix product's {peak / 1e9:.0f} G."
