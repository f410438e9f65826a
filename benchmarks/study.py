"""What comes before and after training: phrases, filters, queries, scores, and continuing on new documents."""

import itertools
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse
from gensim.models.phrases import ENGLISH_CONNECTOR_WORDS, Phrases

import oocore
from benchmarks import corpora
from benchmarks.measuring import THREADS, heading, in_fresh_process, in_turns, once, row, scratch
from benchmarks.quality import TopicScorer

_TURNS, _SLICES, _SEEDS = 3, 10, (1, 2, 3)


def _words_of(corpus: oocore.Corpus) -> list[list[str]]:
    return [[corpus.words[word] for word in corpus.document(number).tolist()] for number in range(len(corpus))]


def _gensim_phrases(documents: list[list[str]], connectors: frozenset[str]) -> list[list[str]]:
    frozen = Phrases(documents, connector_words=connectors).freeze()
    return [frozen[document] for document in documents]


def phrases(corpus: oocore.Corpus, folder: Path) -> Iterator[str]:
    """gensim is given its documents as lists in memory, and keeps its result there."""
    yield heading("Phrases, learning and applying", "--connectors", "gensim s", "oocore s", "ratio", "phrases")
    documents, names = _words_of(corpus), (folder / f"joined-{number}" for number in itertools.count())
    corpus.phrases(next(names))
    for name, connectors in [("none", frozenset()), ("english", ENGLISH_CONNECTOR_WORDS)]:
        (ours, joined), (theirs, expected) = in_turns(
            _TURNS,
            lambda name=name: corpus.phrases(next(names), connectors=name, threads=THREADS),
            partial(_gensim_phrases, documents, connectors),
        )
        if _words_of(joined) != expected:
            raise SystemExit("oocore's documents differ from gensim's.")
        yield row(name, f"{theirs:.1f}", f"{ours:.2f}", f"{theirs / ours:.1f}x", len({*joined.words} - {*corpus.words}))


def peaks(folder: Path) -> Iterator[str]:
    yield heading("Peak MB of each job in a fresh process", "job", "dictionary x10", "x100")
    text, cells = str(corpora.dictionary_x10()), {}
    for times in (1, 10):
        kept, options, texts = str(folder / "kept"), f"force=True, threads={THREADS}", [text] * times
        derive = f"oocore.open_corpus({kept!r}).{{}}({str(folder / 'derived')!r}, {{}}, {options})"
        jobs = {
            "convert, with --keep-text": f"oocore.convert_text({texts!r}, {kept!r}, keep_text=True, {options})",
            "filter": derive.format("filter", "stop_words='english', min_length=3"),
            "phrases": derive.format("phrases", f"min_count={50 * times}"),
        }
        for name, code in jobs.items():
            cells.setdefault(name, []).append(f"{in_fresh_process(code)['peak']:.0f}")
    yield from (row(name, *own) for name, own in cells.items())


def neighbors(vectors: oocore.WordVectors) -> Iterator[str]:
    yield heading("Ten neighbours of every key", "keys", "gensim s", "oocore s", "ratio")
    peer = vectors.to_gensim()
    (ours, (_, found)), (theirs, expected) = in_turns(
        _TURNS,
        partial(vectors.neighbors, threads=THREADS),
        lambda: [peer.most_similar(key) for key in peer.index_to_key],
    )
    if not np.allclose(found, [[score for _, score in ranking] for ranking in expected], atol=1e-5):
        raise SystemExit("oocore's similarities differ from gensim's.")
    yield row(len(vectors), f"{theirs:.1f}", f"{ours:.2f}", f"{theirs / ours:.1f}x")


def queries(corpus: oocore.Corpus, folder: Path) -> Iterator[str]:
    lines = corpora.dictionary().read_text().splitlines()
    short = [" ".join(words[:20]) for words in map(str.split, lines[:20_000]) if len(words) >= 20][:2000]
    joined = corpus.phrases(folder / "bigrams").phrases(folder / "trigrams")
    models = {
        "LDA, 50 topics": oocore.LDA(topics=50, epochs=2).fit(corpus),
        "LDA, 50 topics, two passes of phrases": oocore.LDA(topics=50, epochs=2).fit(joined),
        "LDA, 1,000 topics": oocore.LDA(topics=1000, epochs=1).fit(corpus),
        "word2vec": oocore.Word2Vec(epochs=1).fit(corpus),
    }
    columns = "transform of 20 words, median ms", "99th percentile ms", "similar_documents s", "infer s", "evaluate s"
    yield heading("Queries", "model", *columns)
    for name, model in models.items():
        model.transform(short[:1])
        times = 1000 * np.array([once(partial(model.transform, [text])).seconds for text in short])
        jobs, own = [partial(model.similar_documents, short[0])], joined if "phrases" in name else corpus
        if isinstance(model, oocore.LDA):
            jobs += [partial(model.infer, own, folder / "rows.zarr", force=True), partial(model.evaluate, own)]
        seconds = [f"{each.seconds:.2f}" for each in in_turns(_TURNS, *jobs)]
        yield row(name, f"{np.median(times):.2f}", f"{np.percentile(times, 99):.2f}", *[*seconds, "", ""][:3])


def _in_slices(counts: scipy.sparse.csr_matrix, folder: Path, **options: object) -> np.ndarray:
    """Each slice has only the words that occur in it. Returns topics over all the matrix's columns."""
    model, order = oocore.LDA(**options), np.random.default_rng(0).permutation(counts.shape[0])
    for rows in np.array_split(order, _SLICES):
        used = np.unique(counts[rows].indices)
        model.partial_fit(oocore.convert_bow(counts[rows][:, used], folder / "slice", vocab=map(str, used), force=True))
    topics = np.repeat(model.topic_word_.min(axis=1, keepdims=True), counts.shape[1], axis=1)
    topics[:, list(map(int, model.words_))] = model.topic_word_
    return topics


def continuing(folder: Path, topic_counts: tuple[int, ...] = (20, 50)) -> Iterator[str]:
    scorer = TopicScorer(corpora.entries())
    yield heading("Perplexity after ten slices", "topics", "method", "one online fit", "partial_fit", "ratio")
    for topics, method in itertools.product(topic_counts, ["em", "vb"]):
        runs = [{"topics": topics, "method": method, "seed": seed} for seed in _SEEDS]
        whole = [oocore.LDA(update="online", **options).fit(scorer.training).topic_word_ for options in runs]
        sliced = [_in_slices(scorer.training, folder, **options) for options in runs]
        one, ten = (statistics.mean(map(scorer.perplexity, found)) for found in (whole, sliced))
        yield row(topics, method, f"{one:.0f}", f"{ten:.0f}", f"{ten / one:.3f}")


def run() -> Iterator[str]:
    with scratch() as folder:
        corpus = oocore.convert_text(corpora.dictionary(), folder / "dictionary")
        yield from phrases(corpus, folder)
        yield from neighbors(oocore.Word2Vec(epochs=1).fit(corpus).wv)
        yield from queries(corpus, folder)
        yield from continuing(folder)
        yield from peaks(folder)
