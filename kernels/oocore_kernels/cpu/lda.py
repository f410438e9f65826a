"""LDA's pass over documents on the CPU."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from oocore_kernels.arrays import LINE, Array, table
from oocore_kernels.bags import token_counts
from oocore_kernels.compiling import inline, kernel
from oocore_kernels.cpu.evidence import evidence
from oocore_kernels.cpu.functions import digamma, exp, log
from oocore_kernels.cpu.simd import (
    LANES,
    Vector,
    absolute,
    add_to,
    combine,
    keep_rolled,
    largest,
    load,
    maximum,
    rows_at,
    splat,
    splat_each,
    store,
    total,
    totals,
    where_positive,
    zeros,
)
from oocore_kernels.cpu.tallies import count_terms
from oocore_kernels.cpu.topics import TopicModel
from oocore_kernels.lda import DISCOUNT, FLOOR, Bags, PartialSums, Settings, Topics
from oocore_kernels.pointers import Pointer, advance, pointer, prefetch

_GROUP = 8
"""Entries taken together: their dots are summed across lanes, and divided, as one vector."""
_MOST_TERMS = 2**15
"""A float32 sum stays accurate for this many terms, and for those of one more batch."""


class _Scratch(NamedTuple):
    rows: Array
    ratios: Array
    lane_numbers: Array
    group_rows: Array


class _Space(NamedTuple):
    stride: int
    topics: int
    real: Pointer  # 1 for each topic, 0 for padding
    weights: Pointer  # the document's
    sums: Pointer
    shares: Pointer  # a row for each entry of a group
    ratios: Pointer  # each entry's count over its dot
    lane_numbers: Pointer  # 0, 1, 2, ... as floats
    group_rows: Pointer  # the same as integers


class _Document(NamedTuple):
    words: Pointer
    counts: Pointer
    size: int


def stage(bags: Bags) -> Bags:
    """Documents in the form that this device's passes take."""
    return bags


class Pass:
    """One thread's passes over documents, with a model's topics fixed.

    With `sums`, the pass learns: its statistics collect there, and `flush` moves them to the model's tally. If
    `learning_alpha`, the evidence for alpha collects there too.
    """

    def __init__(
        self, model: TopicModel, settings: Settings, sums: PartialSums | None = None, learning_alpha: bool = False
    ) -> None:
        self._model, self._settings, self._learning_alpha = model, settings, learning_alpha
        self._learning = sums is not None
        self._statistics, self._terms, self._evidence = sums or PartialSums.zeros(0, settings.topics)

    def infer(self, batches: Iterable[tuple[Bags, Array | None]]) -> Iterator[tuple[float, float]]:
        """Yields the loss of each batch's counts and of its held-out counts.

        A batch's table of gamma, with a row for each document, is filled. It is None if the caller has no use for it.
        """
        topics, variational = self._settings[:2]
        for bags, wanted in batches:
            gamma = table(len(bags.indptr) - 1, topics) if wanted is None else wanted
            losses = self._infer_one(bags, gamma)
            if self._learning_alpha:
                filled = gamma[token_counts(bags.indptr, bags.counts) > 0, :topics]
                self._evidence += evidence(filled, self._model.alpha, variational)
            yield losses
            if self._learning:
                count_terms(bags.words, self._terms)
                self._model.absorb(self._statistics, self._terms, _MOST_TERMS)

    def flush(self) -> Array:
        """Move all statistics to the model's tally. Clear the evidence for alpha, and return it."""
        if self._learning:
            self._model.absorb(self._statistics, self._terms, 1)
        taken = self._evidence.copy()
        self._evidence.fill(0)
        return taken

    def _infer_one(self, bags: Bags, gamma: Array) -> tuple[float, float]:
        scratch = _Scratch(
            table(3 + _GROUP, self._settings.topics),
            np.zeros(np.diff(bags.indptr).max(initial=0) + 2 * LINE, np.float32),
            np.arange(LANES, dtype=np.float32),
            np.arange(_GROUP),
        )
        scratch.rows[0, : self._settings.topics] = 1
        # Whole groups are read past a document's end, and masked.
        words, counts, held = (_with_slack(array) for array in bags[1:])
        bags = Bags(bags.indptr, words, counts, held[: len(bags.held)])
        return _infer(self._model.topics, self._settings, bags, gamma, self._statistics, scratch)


def _with_slack(array: Array) -> Array:
    return np.concatenate([array, np.zeros(2 * LINE, array.dtype)])


@inline
def _dots(space: _Space, table: Pointer, document: _Document, first: int) -> Vector:
    rows, sums = rows_at(table, space.stride, advance(document.words, first), _GROUP), zeros(_GROUP)
    for lane in range(0, space.topics, LANES):
        keep_rolled()
        sums += load(space.weights, lane) * load(rows, lane)
    return totals(sums)


@inline
def _present(space: _Space, document: _Document, first: int) -> Vector:
    """Positive in the lanes that hold one of the group's entries."""
    return np.float32(min(_GROUP, document.size - first)) - load(space.lane_numbers, 0)


@inline
def _store_ratios(space: _Space, document: _Document, first: int, dots: Vector) -> None:
    ratios = load(document.counts, first) / dots
    store(space.ratios, first, where_positive(_present(space, document, first), ratios, 0.0))


@inline
def _iterate(space: _Space, table: Pointer, document: _Document, upcoming: _Document) -> None:
    """Sum the words' rows, each times its ratio. Meanwhile prefetch the rows of `upcoming`."""
    for lane in range(0, space.topics, LANES):
        store(space.sums, lane, zeros(1))
    _store_ratios(space, document, 0, _dots(space, table, document, 0))
    for first in range(0, document.size, _GROUP):
        # The next group's dots come first, to fill the wait for this group's division.
        if first + _GROUP < document.size:
            _store_ratios(space, document, first + _GROUP, _dots(space, table, document, first + _GROUP))
        if first < upcoming.size:
            _prefetch_group(space, table, upcoming, first)
        rows = rows_at(table, space.stride, advance(document.words, first), _GROUP)
        ratios = splat_each(space.ratios, first, _GROUP)
        for lane in range(0, space.topics, LANES):
            keep_rolled()
            store(space.sums, lane, combine(load(space.sums, lane), ratios, load(rows, lane)))


@inline
def _prefetch_group(space: _Space, table: Pointer, document: _Document, first: int) -> None:
    # The hardware takes over in a longer row.
    for offset in range(0, min(space.stride, 4 * LINE), LINE):
        for entry in range(first, first + _GROUP):
            prefetch(table, document.words[entry] * space.stride + offset)


@inline
def _update_gamma(space: _Space, alpha: Pointer, gamma: Pointer) -> tuple[float, float]:
    """Returns the tokens that changed topic, and the sum of gamma."""
    change, mass = zeros(1), zeros(1)
    for lane in range(0, space.topics, LANES):
        new = load(space.weights, lane) * load(space.sums, lane) + load(alpha, lane)
        change += absolute(new - load(gamma, lane))
        mass += new
        store(gamma, lane, new)
    return total(change) / 2, total(mass)


@inline
def _use_shares(space: _Space, gamma: Pointer, mass: float) -> None:
    scale = np.float32(1) / mass
    for lane in range(0, space.topics, LANES):
        store(space.weights, lane, maximum(FLOOR, load(gamma, lane) * scale) * load(space.real, lane))


@inline
def _use_weights(space: _Space, settings: Settings, gamma: Pointer, mass: float) -> None:
    if not settings.variational:
        _use_shares(space, gamma, mass)
        return
    peak = splat(-np.inf)
    for lane in range(0, space.topics, LANES):
        logs = where_positive(load(space.real, lane), digamma(load(gamma, lane)), -np.inf)
        store(space.weights, lane, logs)
        peak = maximum(peak, logs)
    top = largest(peak)
    for lane in range(0, space.topics, LANES):
        store(space.weights, lane, maximum(FLOOR, exp(load(space.weights, lane) - top)) * load(space.real, lane))


@inline
def _start(
    space: _Space, settings: Settings, alpha: Pointer, document: _Document, gamma: Pointer
) -> tuple[float, float]:
    """Set the first weights. Returns the document's tokens and the sum of gamma."""
    lengths, mass = zeros(1), zeros(1)
    for first in range(0, document.size, _GROUP):
        lengths += where_positive(_present(space, document, first), load(document.counts, first), 0.0)
    tokens = total(lengths)
    warm = settings.warm and tokens > 0
    for lane in range(0, space.topics, LANES):
        if not warm:
            store(gamma, lane, load(alpha, lane) + load(space.real, lane) * (tokens / space.topics))
            store(space.weights, lane, load(space.real, lane))
        mass += load(gamma, lane)
    if warm:
        _use_weights(space, settings, gamma, total(mass))
    return tokens, total(mass)


@inline
def _add_shares(space: _Space, table: Pointer, statistics: Pointer, document: _Document, first: int) -> None:
    words = advance(document.words, first)
    _store_ratios(space, document, first, _dots(space, table, document, first))
    rows, into = rows_at(table, space.stride, words, _GROUP), rows_at(statistics, space.stride, words, _GROUP)
    ratios = splat_each(space.ratios, first, _GROUP)
    for lane in range(0, space.topics, LANES):
        keep_rolled()
        add_to(into, lane, ratios * load(space.weights, lane) * load(rows, lane))


@inline
def _add_discounted_shares(
    space: _Space, topics: Topics, statistics: Pointer, document: _Document, first: int, dots: Vector, mass: float
) -> None:
    words, sums = advance(document.words, first), zeros(_GROUP)
    rows = rows_at(pointer(topics.weights), space.stride, words, _GROUP)
    shares = rows_at(space.shares, space.stride, space.group_rows, _GROUP)
    store(space.ratios, first, dots)
    for lane in range(0, space.topics, LANES):
        keep_rolled()
        weights, word_weights = load(space.weights, lane), load(rows, lane)
        own = splat_each(document.counts, first, _GROUP) * (weights * load(pointer(topics.scale), lane) * DISCOUNT)
        discounted = (
            weights * word_weights / (splat_each(space.ratios, first, _GROUP) + own + word_weights * (DISCOUNT / mass))
        )
        store(shares, lane, discounted)
        sums += discounted
    _store_ratios(space, document, first, totals(sums))
    into, ratios = rows_at(statistics, space.stride, words, _GROUP), splat_each(space.ratios, first, _GROUP)
    for lane in range(0, space.topics, LANES):
        keep_rolled()
        add_to(into, lane, ratios * load(shares, lane))


@kernel
def _infer(
    topics: Topics, settings: Settings, bags: Bags, gammas: Array, statistics: Array, scratch: _Scratch
) -> tuple[float, float]:
    stride, real = scratch.rows.shape[1], pointer(scratch.rows)
    space = _Space(
        stride,
        settings.topics,
        real,
        advance(real, stride),
        advance(real, 2 * stride),
        advance(real, 3 * stride),
        pointer(scratch.ratios),
        pointer(scratch.lane_numbers),
        pointer(scratch.group_rows),
    )
    weights, means, alpha = pointer(topics.weights), pointer(topics.means), pointer(topics.alpha)
    loss, held_loss, documents = 0.0, 0.0, len(bags.indptr) - 1
    for index in range(documents):
        start, stop, gamma = bags.indptr[index], bags.indptr[index + 1], advance(pointer(gammas), index * stride)
        document = _Document(advance(pointer(bags.words), start), advance(pointer(bags.counts), start), stop - start)
        following = bags.indptr[min(index + 2, documents)] - stop
        tokens, mass = _start(space, settings, alpha, document, gamma)
        for iteration in range(settings.iterations if tokens > 0 else 0):
            upcoming = _Document(advance(document.words, document.size), document.counts, following * (iteration == 1))
            _iterate(space, weights, document, upcoming)
            moved, mass = _update_gamma(space, alpha, gamma)
            _use_weights(space, settings, gamma, mass)
            if moved < settings.tolerance * tokens:
                break
        learning = len(statistics) > 0 and tokens > 0
        if learning and settings.variational:
            for first in range(0, document.size, _GROUP):
                _prefetch_group(space, pointer(statistics), document, first + _GROUP)
                _prefetch_group(space, means, document, first)
                _add_shares(space, weights, pointer(statistics), document, first)
        _use_shares(space, gamma, mass)
        losses, held_losses = zeros(1), zeros(1)
        for first in range(0, document.size, _GROUP):
            dots = _dots(space, means, document, first)
            if learning and not settings.variational:  # `em` scores and learns with the same dots.
                _prefetch_group(space, pointer(statistics), document, first)
                _add_discounted_shares(space, topics, pointer(statistics), document, first, dots, mass)
            logs = where_positive(_present(space, document, first), log(dots), 0.0)
            losses += logs * load(document.counts, first)
            if len(bags.held):
                held_losses += logs * load(pointer(bags.held), start + first)
        loss -= total(losses)
        held_loss -= total(held_losses)
    return loss, held_loss
