"""A GPU's concurrency, emulated on the CPU: does word2vec keep its quality with thousands of warps?

In each tick, every warp takes one step from the same state of the model, and then all the steps are added. The
arithmetic, the number of warps and the damping are the product's own.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from numba import njit

import oocore
from benchmarks import corpora
from benchmarks.measuring import THREADS, heading, row, scratch
from benchmarks.quality import shown_scores
from benchmarks.word2vec import MODES
from oocore.corpus.partitions import plan_partitions
from oocore.store.corpus import read_documents
from oocore_kernels import concurrency, word2vec
from oocore_kernels.arrays import table
from oocore_kernels.cpu.logistic import Inputs, Targets, Workspace, regress
from oocore_kernels.cpu.simd import LANES
from oocore_kernels.cpu.windows import CENTRE, CENTRES, HIGH, LOW, RADIUS, choose_windows
from oocore_kernels.draws import draw_column
from oocore_kernels.pointers import pointer

CARDS = {"T4": 40 * 16, "H100": 132 * 24}
"""Multiprocessors, times the most warps that the `kernels` suite finds on one for any mode of word2vec."""
_TARGETS, _HIDDEN, _ROWS = 16, 80, 84  # Places in a warp's copy of its rows. Contexts come first.


@njit(nogil=True, fastmath=True)
def _emulate(tables, model, settings, kept, windows, rates, key, factors, warps, local, pending):
    words, stride, dim = len(model.keep), tables.shape[1], settings.dim
    rows, offsets = np.zeros(_ROWS, np.int64), np.arange(_ROWS) * stride
    members, signs = np.zeros((_TARGETS, 2), np.float32), np.zeros((2, _ROWS), np.float32)
    identity, gradients = np.eye(2, dtype=np.float32), np.zeros(word2vec.MAX_INPUTS * LANES, np.float32)
    lanes, nothing = np.arange(LANES).astype(np.float32), np.zeros(8, np.int64)
    space = Workspace(pointer(local), dim, pointer(gradients), pointer(lanes), pointer(nothing))
    touched, ticks = np.zeros(len(tables), np.bool_), -(-len(windows) // warps)
    changed = np.zeros(len(tables) + 1, np.int64)
    for tick in range(ticks):
        rate, waiting = np.float32(rates[0] + (rates[1] - rates[0]) * tick / ticks), 0
        for index in range(tick, len(windows), ticks):
            window = windows[index]
            centre, pair, radius = window[CENTRE], window[CENTRES] - 1, window[RADIUS]
            contexts, size, first, last = window[HIGH] - window[LOW] - 1 + pair, 0, kept[centre], kept[centre + pair]
            if contexts == 0:
                continue
            totals = np.float32(0), np.float32(0)
            for i in range(contexts):
                token = window[LOW] + i + (window[LOW] + i >= centre and not pair)
                rows[i], members[i, 0] = kept[token], token != centre and token <= centre + radius
                members[i, 1] = pair > 0 and token != centre + 1 and token > centre - radius
                totals = totals[0] + members[i, 0], totals[1] + members[i, 1]
            if settings.hierarchical:
                for place in range(model.path_starts[first], model.path_starts[first + 1]):
                    link = model.paths[place]
                    rows[_TARGETS + size], signs[0, size], signs[1, size] = words + (link >> 1), 1 - 2 * (link & 1), 0
                    size += 1
            else:
                size = pair + 1 + settings.negative
                for j in range(size):
                    column, coin = draw_column(key, index, j, words)
                    word = (
                        kept[centre + j]
                        if j <= pair
                        else model.noise[column, 1]
                        if coin >= model.noise[column, 0]
                        else column
                    )
                    rows[_TARGETS + j] = words + word
                    signs[0, j] = j == 0 if j <= pair else -int(word != first)
                    signs[1, j] = j == 1 if j <= pair else -int(word != last)
            for j in range(contexts + size):
                place = j if j < contexts else _TARGETS + j - contexts
                source, copy = tables[rows[place]], local[place]
                for d in range(stride):
                    copy[d] = source[d]
            sources = Inputs(pointer(offsets), pointer(members), np.int64(contexts))
            if settings.cbow:
                for side in range(pair + 1):
                    hidden, before = local[_HIDDEN + side], local[_HIDDEN + 2 + side]
                    hidden[:] = 0
                    for i in range(contexts):
                        weight, context = members[i, side] / max(totals[side], np.float32(1)), local[i]
                        for d in range(stride):
                            hidden[d] += weight * context[d]
                    for d in range(stride):
                        before[d] = hidden[d]
                sources = Inputs(pointer(offsets[_HIDDEN:]), pointer(identity), np.int64(pair + 1))
            regress(
                space,
                sources,
                Targets(pointer(offsets[_TARGETS:]), pointer(signs[0]), pointer(signs[1]), np.int64(size)),
                rate,
            )
            for side in range((pair + 1) * settings.cbow):
                hidden, before = local[_HIDDEN + side], local[_HIDDEN + 2 + side]
                for i in range(contexts):
                    weight, context = members[i, side], local[i]
                    for d in range(stride):
                        context[d] += weight * (hidden[d] - before[d])
            for j in range(contexts + size):
                place = j if j < contexts else _TARGETS + j - contexts
                source, copy, steps = tables[rows[place]], local[place], pending[rows[place]]
                for d in range(stride):
                    steps[d] += copy[d] - source[d]
                changed[waiting] = rows[place]
                waiting += not touched[rows[place]]
                touched[rows[place]] = True
        for at in changed[:waiting]:
            source, steps, factor, touched[at] = tables[at], pending[at], factors[at], False
            for d in range(stride):
                source[d] += factor * steps[d]
                steps[d] = 0


def emulated(corpus: oocore.Corpus, options: oocore.Word2Vec, resident_warps: int, damped: bool) -> str:
    counts, dim, tree = corpus.word_counts.astype(float), options.dim, options.objective == "hierarchical"
    settings = word2vec.Settings(
        dim, options.window, options.negative, options.architecture == "cbow", True, tree, not tree
    )
    tables, rng, words = table(2 * len(counts), dim), np.random.default_rng(0), len(counts)
    tables[:words, :dim] = rng.uniform(-1, 1, (words, dim)) * dim**-0.5
    draws = word2vec.keep_thresholds(counts, options.sample), word2vec.alias_table(counts**0.75)
    model = word2vec.Model(
        tables[:words],
        tables[words:],
        *draws,
        *word2vec.tree_paths(options._tree if tree else word2vec.huffman_tree(counts)),
        counts,
    )
    warps = concurrency.warps_for(words, resident_warps)
    factors = np.concatenate(concurrency.damping(model, settings, warps if damped else 1))
    partitions, done, pending = plan_partitions(corpus._store, 2**22), 0, np.zeros_like(tables)
    for partition in partitions * options.epochs:
        _, indptr, tokens, _ = read_documents(corpus._store, partition)
        keys = rng.integers(0, 2**63, 2).astype(np.uint64)
        rates = options.lr * (1 - np.array([done, done := done + len(tokens)]) / (options.epochs * corpus.n_entries))
        windows = choose_windows(model.keep, settings, word2vec.Batch(tokens, indptr, 0, *keys, 0.0, 0.0))
        _emulate(tables, model, settings, *windows, rates, keys[1], factors, warps, table(_ROWS, dim), pending)
        if not np.abs(tables).max() < 1e3:
            return "diverges"
    return shown_scores(oocore.WordVectors(corpus.words, tables[:words, :dim]))


def run() -> Iterator[str]:
    with scratch() as folder:
        lines = corpora.dictionary().read_text().splitlines()
        for name, documents, epochs in [("The dictionary corpus", lines, 5), ("A tenth of it", lines[::10], 10)]:
            corpus = oocore.convert_documents(documents, folder / "corpus", force=True)
            cards = [f"{card}, {concurrency.warps_for(corpus.n_words, size):,} warps" for card, size in CARDS.items()]
            yield heading(f"{name}, {epochs} epochs", "mode", "CPU", *cards, "H100 without damping")
            for mode, options in list(MODES.items())[:4]:
                model = oocore.Word2Vec(epochs=epochs, device="cpu", **options).fit(corpus)
                with ThreadPoolExecutor(THREADS) as pool:
                    results = pool.map(
                        partial(emulated, corpus, model), [*CARDS.values(), CARDS["H100"]], [True, True, False]
                    )
                    yield row(mode, shown_scores(model.wv), *results)
