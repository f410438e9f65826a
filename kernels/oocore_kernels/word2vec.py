"""What the word2vec kernels of both devices take, and the tables behind their random choices.

The algorithm, for each token that subsampling keeps (a centre):

- Its contexts are the kept tokens of its document within a random radius.
- Its targets are output rows with signs: the centre (+) and negatives (-), or the centre's path in the Huffman tree.
- Skip-gram scores each context against each target. CBOW scores the contexts' mean or sum.
- With shared negatives, centres go in pairs that have the first one's radius and negatives. A context of both is
  then scored against each negative once, with a weight of two, which saves a third of the arithmetic.
- A step scores at most MAX_INPUTS inputs against at most MAX_TARGETS targets, and then moves both.
"""

from typing import NamedTuple

import numpy as np

from oocore_kernels.arrays import Array
from oocore_kernels.compiling import kernel

MAX_TARGETS = 8
"""One input's scores fill the narrowest vector."""

MAX_INPUTS = 12
"""A target gets the summed gradient of a step's inputs; summing many more would overshoot."""

SEGMENT = 256
"""No pair spans a multiple of this many tokens into a document, so that warps can share a long document."""


class Settings(NamedTuple):
    dim: int
    window: int
    negative: int
    cbow: bool
    mean: bool
    hierarchical: bool
    paired: bool  # negatives are shared


class Model(NamedTuple):
    inputs: Array  # (words, padded dim) float32
    outputs: Array  # (words, padded dim) float32; with a tree, a row for each inner node, the root first
    keep: Array  # (words,) uint32: a token stays if 32 random bits are no greater
    noise: Array  # (words, 2) uint32: an alias table's thresholds and aliases
    path_starts: Array  # (words + 1,) int64
    paths: Array  # int32: 2 * node + branch, from the root down
    counts: Array  # (words,) float64, in the corpus being trained on


class Batch(NamedTuple):
    words: Array  # (tokens,) int32
    indptr: Array  # (documents + 1,) int64, from 0
    position: int  # of words[0] in the corpus
    window_key: np.uint64  # for subsampling and radii
    noise_key: np.uint64
    first_rate: float
    last_rate: float


def keep_thresholds(counts: Array, sample: float) -> Array:
    """Subsampling as in the original tool: a word with share f of the corpus stays with chance sqrt(s/f) + s/f."""
    chance = np.ones(len(counts))
    if sample:
        ratio = sample * counts.sum(dtype=np.float64) / np.maximum(counts, 1)
        chance = np.minimum(np.sqrt(ratio) + ratio, 1)
    return _thresholds(chance)


def _thresholds(chance: Array) -> Array:
    return np.clip(chance * 2.0**32, 0, 2**32 - 1).astype(np.uint32)


def alias_table(weights: Array) -> Array:
    """Walker's table for drawing words in proportion to `weights`."""
    share = weights * (len(weights) / weights.sum())
    alias = np.arange(len(weights), dtype=np.uint32)
    _pair_columns(share, np.argsort(share, kind="stable"), alias)
    return np.stack([_thresholds(share), alias], axis=1)


@kernel
def _pair_columns(share: Array, order: Array, alias: Array) -> None:
    """Top up each short column from the tallest. A donor that falls short itself is topped up next."""
    low, high = 0, len(order) - 1
    while low < high:
        if share[order[high]] < 1:
            short = order[high]
            high -= 1
        else:
            short = order[low]
            low += 1
        alias[short] = order[high]
        share[order[high]] -= 1 - share[short]


def huffman_tree(counts: Array) -> Array:
    """Each node's link to its parent, as 2 * inner node + branch. Words come first, then inner nodes; the root last."""
    words = len(counts)
    weights = np.concatenate([counts.astype(np.float64), np.full(words - 1, np.inf)])
    links = np.full(2 * words - 1, -1, np.int64)
    _join_lightest(weights, np.argsort(counts, kind="stable"), links)
    return links


@kernel
def _join_lightest(weights: Array, order: Array, links: Array) -> None:
    words = len(order)
    leaf, inner = 0, words
    for parent in range(words - 1):
        weight = 0.0
        for branch in range(2):
            if leaf < words and weights[order[leaf]] <= weights[inner]:
                child = order[leaf]
                leaf += 1
            else:
                child = inner
                inner += 1
            links[child] = 2 * parent + branch
            weight += weights[child]
        weights[words + parent] = weight


def grafted_tree(links: Array, counts: Array) -> Array:
    """A new root over an old tree and a Huffman tree of further words. Paths number the old nodes one higher."""
    old, new, branch = (len(links) + 1) // 2, len(counts), huffman_tree(counts)
    root = old + new - 2
    links = np.append(links[:-1] + 2 * (new - 1), 2 * root)
    branch[-1] = 2 * root + 1
    return np.concatenate([links[:old], branch[:new], branch[new:], links[old:], [-1]])


def tree_paths(links: Array) -> tuple[Array, Array]:
    """`Model.path_starts` and `Model.paths` for a tree from `huffman_tree`. Paths number the nodes from the root."""
    words = (len(links) + 1) // 2
    depths = np.zeros(len(links), np.int64)
    _measure_depths(links, words, depths)
    starts = np.concatenate([[0], np.cumsum(depths[:words])])
    paths = np.empty(starts[-1], np.int32)
    _trace_paths(links, starts, paths)
    return starts, paths


@kernel
def _measure_depths(links: Array, words: int, depths: Array) -> None:
    for node in range(len(links) - 2, -1, -1):
        depths[node] = depths[words + links[node] // 2] + 1


@kernel
def _trace_paths(links: Array, starts: Array, paths: Array) -> None:
    words = len(starts) - 1
    for word in range(words):
        node = word
        for place in range(starts[word + 1] - 1, starts[word] - 1, -1):
            paths[place] = 2 * (words - 2 - links[node] // 2) + links[node] % 2
            node = words + links[node] // 2
