"""The arithmetic of word2vec's window step: logistic regression of a few input rows against a few targets."""

from typing import Any, NamedTuple

from oocore_kernels.compiling import inline
from oocore_kernels.cpu.functions import exp, log
from oocore_kernels.cpu.simd import (
    LANES,
    Vector,
    absolute,
    add_to,
    exchange,
    keep_rolled,
    load,
    minimum,
    rows_at,
    splat,
    store,
    totals,
    where_positive,
    zeros,
)
from oocore_kernels.cpu.workspace import Workspace, prefetch_some
from oocore_kernels.pointers import Pointer, advance
from oocore_kernels.word2vec import MAX_INPUTS, MAX_TARGETS


class Inputs(NamedTuple):
    rows: Pointer
    gradients: Pointer  # room for a vector for each input of a step, with a lane for each target
    size: int


class Targets(NamedTuple):
    rows: Pointer
    signs: Pointer  # +1 for a score that should be high, -1 for a low one, 0 for neither
    size: int


@inline
def _score(space: Workspace, inputs: Inputs, rows: tuple[Pointer, ...], size: int) -> None:
    for i in range(inputs.size):
        source, sums = advance(space.base, inputs.rows[i]), zeros(size)
        prefetch_some(space)
        for lane in range(0, space.dim, LANES):
            keep_rolled()
            sums += load(source, lane) * load(rows, lane)
        store(inputs.gradients, i * LANES, totals(sums))


@inline
def _turn_scores_into_gradients(space: Workspace, inputs: Inputs, targets: Targets, rate: float) -> Vector:
    """Returns losses, to be summed."""
    signs = where_positive(targets.size - load(space.lane_numbers, 0), load(targets.signs, 0), 0.0)
    wrong, product = zeros(1), splat(1.0)
    for i in range(inputs.size):
        keep_rolled()
        scores = load(inputs.gradients, i * LANES)
        margins, tail = scores * signs, exp(0.0 - absolute(scores))
        store(inputs.gradients, i * LANES, where_positive(margins, tail, 1.0) * (signs * rate) / (1.0 + tail))
        # The loss is log(1 + tail) - min(0, margin). Multiplying first saves a logarithm per input.
        product *= 1.0 + tail * absolute(signs)
        wrong -= minimum(0.0, margins)
    return wrong + log(product)


@inline
def _apply_gradients(space: Workspace, inputs: Inputs, rows: tuple[Pointer, ...], size: int) -> None:
    for lane in range(0, space.dim, LANES):
        outputs, changes, column = load(rows, lane), zeros(size), advance(space.base, lane)
        for i in range(inputs.size):
            keep_rolled()
            row = inputs.rows[i]
            moved, changes = exchange(load(column, row), advance(inputs.gradients, i * LANES), outputs, changes)
            store(column, row, moved)
        add_to(rows, lane, changes)
        prefetch_some(space)


@inline
def _step(space: Workspace, inputs: Inputs, targets: Targets, rate: float, size: int) -> Vector:
    rows = rows_at(space.base, 1, targets.rows, size)
    _score(space, inputs, rows, size)
    losses = _turn_scores_into_gradients(space, inputs, targets, rate)
    _apply_gradients(space, inputs, rows, size)
    return losses


@inline
def _sized_step(space: Workspace, inputs: Inputs, targets: Targets, rate: float) -> Vector:
    """Each number of targets has code of its own, which keeps a sum for each target in a register."""
    if targets.size == 8:
        return _step(space, inputs, targets, rate, 8)
    if targets.size == 7:
        return _step(space, inputs, targets, rate, 7)
    if targets.size == 6:
        return _step(space, inputs, targets, rate, 6)
    if targets.size == 5:
        return _step(space, inputs, targets, rate, 5)
    if targets.size == 4:
        return _step(space, inputs, targets, rate, 4)
    if targets.size == 3:
        return _step(space, inputs, targets, rate, 3)
    if targets.size == 2:
        return _step(space, inputs, targets, rate, 2)
    return _step(space, inputs, targets, rate, 1)


@inline
def some_inputs(inputs: Inputs, first: int, size: int) -> Inputs:
    return Inputs(advance(inputs.rows, first), inputs.gradients, min(size, inputs.size - first))


@inline
def some_targets(targets: Targets, first: int, size: int) -> Targets:
    return Targets(advance(targets.rows, first), advance(targets.signs, first), min(size, targets.size - first))


@inline
def regress(space: Workspace, inputs: Inputs, targets: Targets, rate: Any) -> Vector:
    """Train the inputs against the targets. Returns losses, to be summed."""
    losses = zeros(1)
    for i in range(0, inputs.size, MAX_INPUTS):
        for j in range(0, targets.size, MAX_TARGETS):
            losses += _sized_step(
                space, some_inputs(inputs, i, MAX_INPUTS), some_targets(targets, j, MAX_TARGETS), rate
            )
    return losses
