"""How both devices train input vectors that are made of subwords, on word2vec's own steps.

A word's input vector is the mean of some rows, and each of those gets the vector's whole gradient. So the vector
moves just as a row of its own would, and a batch is trained a piece at a time:

1. Each word that the piece or its margins have is composed once, into a table of its own.
2. word2vec's steps train that table.
3. Each word's change is added to all its rows.

A word with many tokens in the piece thus reads and writes its rows only once. But words that share a row have each
corrected their common error, without seeing the others do it, and their sum would overshoot. So a row's load is the
sum of its words' `correction`, and `row_share` cuts down what a row with a high load gets.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32, int64

from oocore_kernels.arrays import Array
from oocore_kernels.compiling import portable
from oocore_kernels.tiles import TILE
from oocore_kernels.word2vec import Model, Settings, Subwords, kept_counts

_PIECES_PER_EPOCH = 128
"""In each thread. With fewer, the words would learn too seldom from each other."""
_SMALLEST_PIECE, _LARGEST_PIECE = 2**9, 2**16
_CORRECTION_PER_RATE = float32(4)
_USUAL_RATE = 0.025
_MOST_LOAD = float32(1.5)
"""A load of two would turn an error into its opposite."""


class Composing(NamedTuple):
    """The settings of a model that has subwords, for a card's self-test."""

    steps: Settings


def piece_size(model: Model, threads: int) -> int:
    """The tokens in a piece, before subsampling."""
    share = min(int(model.counts.sum()) // _PIECES_PER_EPOCH, _LARGEST_PIECE) // threads
    return max(share, _SMALLEST_PIECE)


@portable
def count_pieces(tokens: int, size: int) -> int:
    return (tokens + size - 1) // size


@portable
def piece_of(kept: Any, piece: Any, pieces: Any) -> tuple[Any, Any]:
    """The first of the kept tokens in a piece, and the one after its last. A piece has whole tiles."""
    tiles = (int64(kept) + TILE - 1) // TILE
    return tiles * piece // pieces * TILE, min(tiles * (piece + 1) // pieces * TILE, int64(kept))


@portable
def correction(tokens: Any, rate: Any) -> Any:
    """About how much of its error a word corrects in so many tokens."""
    return min(float32(tokens) * float32(rate) * _CORRECTION_PER_RATE, float32(1))


@portable
def row_share(load: Any) -> Any:
    return _MOST_LOAD / max(float32(load), _MOST_LOAD)


def loads_of_others(model: Model, subwords: Subwords, threads: int) -> Array:
    """The load on each row that is expected of the pieces that other threads are training at the same time."""
    if threads == 1:
        return np.zeros(len(model.inputs), np.float32)
    tokens = kept_counts(model) * (piece_size(model, threads) / max(model.counts.sum(), 1))
    corrections = np.repeat(np.minimum(tokens * _USUAL_RATE * _CORRECTION_PER_RATE, 1), np.diff(subwords.starts))
    return ((threads - 1) * np.bincount(subwords.rows, corrections, len(model.inputs))).astype(np.float32)
