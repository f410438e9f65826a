"""A graph as walkers see it: for each node and each type that a walk may ask for, the neighbours to choose among."""

from typing import Any, NamedTuple

from numpy import int64, uint64

from oocore_kernels.arrays import Array
from oocore_kernels.compiling import inline, kernel
from oocore_kernels.pointers import advance, pointer, prefetch_to_read

_HALF, _LOW = uint64(32), uint64(0xFFFFFFFF)


class Choices(NamedTuple):
    """Row `node * types + type` has the node's neighbours of that type. Without a metapath, all have the type 0."""

    offsets: Array  # (nodes * types + 1,) int64
    neighbors: Array  # int32, ascending in each row
    aliases: Array  # (entries, 2) uint32: each row's alias table, as a threshold and a node; empty without weights
    shares: Array  # float32: each entry's share of its row's weight; empty unless there are weights and p or q
    types: int


class Rows(NamedTuple):
    """Some consecutive rows of the stored graph."""

    first: int
    indptr: Array  # from 0
    indices: Array
    weights: Array  # empty if there are none


@inline
def draw_entry(choices: Choices, start: int, size: int, bits: Any) -> tuple[int, int]:
    """An entry of a row and 32 further random bits, which `chosen_node` takes. What that reads is prefetched."""
    place = (bits >> _HALF) * uint64(size) + (((bits & _LOW) * uint64(size)) >> _HALF)
    entry = start + int(int64(place >> _HALF))
    prefetch_to_read(pointer(choices.neighbors), entry)
    if len(choices.aliases):
        prefetch_to_read(pointer(choices.aliases), 2 * entry)
    return entry, int(int64(place & _LOW))


@inline
def chosen_node(choices: Choices, entry: int, coin: int) -> int:
    node = int(pointer(choices.neighbors)[entry])
    if len(choices.aliases):
        threshold, alias = pointer(choices.aliases)[2 * entry], pointer(choices.aliases)[2 * entry + 1]
        node = node if coin < threshold else int(int64(alias))
    return node


@inline
def find_entry(choices: Choices, start: int, size: int, node: int) -> int:
    """The entry of a row that has a node, or -1. The search has no branch that depends on the values."""
    neighbors = pointer(choices.neighbors)
    while size > 1:
        half = size >> 1
        start += half * (neighbors[start + half] <= node)
        size -= half
    return start if size and neighbors[start] == node else -1


@inline
def _fill_aliases(choices: Choices, start: int, heights: Array, stack: Array, size: int) -> None:
    """Vose's method. `heights` has the row's weights, and `stack` holds the short columns below and the tall above."""
    total, short, tall, table = 0.0, 0, size, advance(pointer(choices.aliases), 2 * start)
    for column in range(size):
        total += heights[column]
    for column in range(size):
        if len(choices.shares):
            choices.shares[start + column] = heights[column] / total
        heights[column] = heights[column] / total * size
        table[2 * column], table[2 * column + 1] = 0, choices.neighbors[start + column]
        if heights[column] < 1:
            stack[short], short = column, short + 1
        else:
            stack[tall - 1], tall = column, tall - 1
    while short and tall < size:
        column, donor, short = stack[short - 1], stack[tall], short - 1
        table[2 * column], table[2 * column + 1] = int(heights[column] * 2.0**32), choices.neighbors[start + donor]
        heights[donor] -= 1 - heights[column]
        if heights[donor] < 1:
            stack[short], short, tall = donor, short + 1, tall + 1


@kernel
def fill_choices(rows: Rows, node_types: Array, choices: Choices, heights: Array, stack: Array) -> None:
    """Append some nodes' rows. Edges that weigh nothing are left out, and so are neighbours whose type is -1.

    `node_types` is empty without a metapath. The last two arrays must be as long as the longest row.
    """
    for row in range((len(rows.indptr) - 1) * choices.types):
        node, wanted, size = row // choices.types, row % choices.types, 0
        start = choices.offsets[rows.first * choices.types + row]
        for entry in range(rows.indptr[node], rows.indptr[node + 1]):
            neighbor, weight = rows.indices[entry], rows.weights[entry] if len(rows.weights) else 1.0
            if weight > 0 and (len(node_types) == 0 or node_types[neighbor] == wanted):
                choices.neighbors[start + size], heights[size] = neighbor, weight
                size += 1
        choices.offsets[rows.first * choices.types + row + 1] = start + size
        if len(choices.aliases):
            _fill_aliases(choices, start, heights, stack, size)
