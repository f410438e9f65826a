"""Random walks. A step waits for two reads from memory, so many walkers take turns, and each prefetches its next one.

A step goes to a neighbour with a chance in proportion to the edge's weight. A metapath allows only the neighbours of
the next type. From the second step on, node2vec multiplies the weight by a factor: 1/p for the node just left, 1 for
that node's neighbours, and 1/q for the rest. A walk ends early at a node that has no step to take.

Every random number is a function of the key, the walk's number and the draw's number within the walk.
"""

from typing import Any, NamedTuple

import numpy as np

from oocore_kernels.arrays import Array
from oocore_kernels.compiling import inline, kernel
from oocore_kernels.graphs.choices import Choices, chosen_node, draw_entry, find_entry
from oocore_kernels.hashing import random_bits
from oocore_kernels.pointers import Pointer, advance, pointer, prefetch, prefetch_to_read, row_of, stack_array

_WALKERS = 64
_KEY, _DRAWS, _REJECTED, _ENTRY, _COIN, _FIELDS = range(6)
_STATE = _WALKERS * _FIELDS
_FEWEST_TRIES, _ENTRIES_IN_A_TRY = 16, 2
"""A walker gives up on trying once that has cost as much as going through the row."""
_TOKENS_AHEAD = 24


class Steps(NamedTuple):
    """How walkers choose."""

    path: Array  # int64: the type of each node of a walk, as far as the walk is long
    back: float  # 1/p
    away: float  # 1/q
    is_mutual: bool  # Every step can be taken back, and all edges weigh the same.
    key: np.uint64


class Walks(NamedTuple):
    """Consecutive walks."""

    first: int  # the number of the first one
    nodes: Array  # (walks, length) int32, with the starting nodes in the first column
    lengths: Array  # int64, all 1 to begin with


def walk(choices: Choices, steps: Steps, first: int, starts: Array) -> tuple[Array, Array]:
    """Returns the nodes of all the walks, one walk after another, and where each walk ends."""
    walks = Walks(first, np.empty((len(starts), len(steps.path)), np.int32), np.ones(len(starts), np.int64))
    walks.nodes[:, 0] = starts
    (_walk_by_weight if steps.back == steps.away == 1 else _walk_by_rejection)(choices, steps, walks)
    ends = np.cumsum(walks.lengths)
    is_full = ends[-1] == walks.nodes.size
    return walks.nodes.ravel() if is_full else walks.nodes[np.arange(len(steps.path)) < walks.lengths[:, None]], ends


@inline
def _offsets(choices: Choices, steps: Steps, node: int, step: int) -> Pointer:
    """Where the row starts and stops from which a walker at a node would take a step."""
    return advance(pointer(choices.offsets), node * choices.types + pointer(steps.path)[min(step, len(steps.path) - 1)])


@kernel
def _walk_by_weight(choices: Choices, steps: Steps, walks: Walks) -> None:
    state, length = stack_array(np.int64(0), _STATE), len(steps.path)
    for first in range(0, len(walks.nodes), _WALKERS):
        count, lengths = min(_WALKERS, len(walks.nodes) - first), advance(pointer(walks.lengths), first)
        for i in range(count):
            state[i * _FIELDS + _KEY] = random_bits(steps.key, walks.first + first + i)
        for step in range(1, length):
            nodes, moving = advance(row_of(walks.nodes, first), step), 0
            for i in range(count):
                own = advance(state, i * _FIELDS)
                if lengths[i] == step:
                    row = _offsets(choices, steps, nodes[i * length - 1], step)
                    bits = random_bits(own[_KEY], step)
                    own[_ENTRY], own[_COIN] = draw_entry(choices, row[0], row[1] - row[0], bits)
                    lengths[i] += row[1] > row[0]
            for i in range(count):
                if lengths[i] > step:
                    nodes[i * length] = chosen_node(choices, state[i * _FIELDS + _ENTRY], state[i * _FIELDS + _COIN])
                    prefetch_to_read(_offsets(choices, steps, nodes[i * length], step + 1), 0)
                    moving += 1
            if not moving:
                break


@inline
def _bits(own: Pointer) -> Any:
    own[_DRAWS] += 1
    return random_bits(own[_KEY], own[_DRAWS])


@inline
def _fraction(own: Pointer) -> float:
    return float(np.int64(_bits(own) >> np.uint64(11))) * 2.0**-53


@inline
def _share(choices: Choices, entry: int, size: int) -> float:
    return float(choices.shares[entry]) if len(choices.shares) else 1 / size


@inline
def _factor(choices: Choices, steps: Steps, before: int, behind: Pointer, node: int) -> float:
    """`behind` is the row of the node just left."""
    if node == before:
        return steps.back
    return 1.0 if find_entry(choices, behind[0], behind[1] - behind[0], node) >= 0 else steps.away


@inline
def _choose_exactly(choices: Choices, steps: Steps, before: int, behind: Pointer, row: Pointer, coin: float) -> int:
    """Go through the whole row twice: for the total, and then to where the coin falls."""
    size, total, last = row[1] - row[0], 0.0, row[0]
    for is_choosing in (False, True):
        reached = 0.0
        for entry in range(row[0], row[1]):
            mass = _share(choices, entry, size) * _factor(choices, steps, before, behind, choices.neighbors[entry])
            reached, last = reached + mass, entry if mass else last
            if is_choosing and reached > coin * total:
                break
        total = reached
    return int(choices.neighbors[last])


@inline
def _try_step(choices: Choices, steps: Steps, own: Pointer, nodes: Pointer, step: int) -> int:
    """Judge the entry that was drawn by its weight. Returns the next node, or -1 to draw again.

    It is accepted with the chance factor / ceiling. Whatever the way back has above the ceiling is a chance of its
    own, or else a small p would reject nearly everything. If that happens anyway, the step is made the slow way. No
    try depends on the earlier ones, so giving up on them does not change the distribution.
    """
    node = chosen_node(choices, own[_ENTRY], own[_COIN])
    if step == 1:
        return node
    before, row = int(nodes[step - 2]), _offsets(choices, steps, nodes[step - 1], step)
    behind, size, ceiling, excess = _offsets(choices, steps, before, step), row[1] - row[0], max(steps.away, 1.0), 0.0
    if own[_REJECTED] > _FEWEST_TRIES + size // _ENTRIES_IN_A_TRY:
        return _choose_exactly(choices, steps, before, behind, row, _fraction(own))
    if steps.back > ceiling:
        entry = 0 if steps.is_mutual else find_entry(choices, row[0], size, before)
        excess = (steps.back - ceiling) * _share(choices, entry, size) if entry >= 0 else 0.0
    height = _fraction(own) * (ceiling + excess)
    if height >= ceiling:
        return before
    if height < min(steps.away, 1.0) and node != before:  # This spares the search.
        return node
    return node if height < _factor(choices, steps, before, behind, node) else -1


@kernel
def _walk_by_rejection(choices: Choices, steps: Steps, walks: Walks) -> None:
    """Walkers need different numbers of tries, so `moving` lists those that have not finished."""
    state, moving, length = stack_array(np.int64(0), _STATE), stack_array(np.int64(0), _WALKERS), len(steps.path)
    for first in range(0, len(walks.nodes), _WALKERS):
        count, lengths = min(_WALKERS, len(walks.nodes) - first), advance(pointer(walks.lengths), first)
        for i in range(count):
            own, moving[i] = advance(state, i * _FIELDS), i
            own[_KEY], own[_DRAWS], own[_REJECTED] = random_bits(steps.key, walks.first + first + i), 0, 0
        while count:
            listed, count = count, 0
            for place in range(listed):
                i = moving[place]
                row = _offsets(choices, steps, row_of(walks.nodes, first + i)[lengths[i] - 1], lengths[i])
                if lengths[i] < length and row[1] > row[0]:
                    own, moving[count], count = advance(state, i * _FIELDS), i, count + 1
                    own[_ENTRY], own[_COIN] = draw_entry(choices, row[0], row[1] - row[0], _bits(own))
                    prefetch_to_read(pointer(choices.neighbors), (row[0] + row[1]) >> 1)  # The next step searches here.
            for place in range(count):
                i = moving[place]
                own, nodes = advance(state, i * _FIELDS), row_of(walks.nodes, first + i)
                node = _try_step(choices, steps, own, nodes, lengths[i])
                own[_REJECTED] = (own[_REJECTED] + 1) * (node < 0)
                if node >= 0:
                    nodes[lengths[i]] = node
                    lengths[i] += 1
                    prefetch_to_read(_offsets(choices, steps, node, lengths[i]), 0)


@kernel
def count_visits(nodes: Array, ends: Array, first: int, tally: Array) -> None:
    """Add to each node's row of the tally: its visits, its walks, and the number of the last of those, from 1."""
    start = 0
    for number in range(len(ends)):
        for token in range(start, ends[number]):
            prefetch(row_of(tally, pointer(nodes)[min(token + _TOKENS_AHEAD, len(nodes) - 1)]), 0)
            row = row_of(tally, pointer(nodes)[token])
            row[0] += 1
            row[1] += row[2] != first + number + 1
            row[2] = first + number + 1
        start = ends[number]
