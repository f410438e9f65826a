"""GraphSAGE's neighbourhoods. In each hop, the nodes that the last one added each sample some of their neighbours."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oocore_kernels.arrays import Array
from oocore_kernels.compiling import inline, kernel
from oocore_kernels.hashing import random_bits
from oocore_kernels.pointers import Pointer, advance, pointer, prefetch, prefetch_to_read

_AHEAD = 16


def sample_neighborhood(
    indptr: Array, indices: Array, seeds: Array, fanout: Sequence[int], key: int, places: Array
) -> tuple[Array, Array]:
    """Returns the nodes, and the edges as two rows of places among those: the neighbour, and who sampled it.

    A fanout of -1 takes all the neighbours. `places` has an int32 zero for each node of the graph, and is left so.
    """
    frontier = np.array(seeds, np.int64)
    nodes, edges, known = [frontier], [], len(frontier)
    places[frontier] = np.arange(1, known + 1)
    for hop, most in enumerate(fanout):
        starts = indptr.take(frontier)
        sizes = indptr.take(frontier + 1) - starts
        counts = sizes if most < 0 else np.minimum(sizes, most)
        found, added = np.empty((2, int(counts.sum())), np.int64), np.empty(int(counts.sum()), np.int64)
        _sample_entries(starts, sizes, counts, np.uint64(key), hop, known - len(frontier), found)
        frontier = added[: _number_nodes(indices, found[0], places, known, added)]
        nodes.append(frontier)
        edges.append(found)
        known += len(frontier)
    places[(result := np.concatenate(nodes))] = 0
    return result, np.concatenate(edges, axis=1)


@inline
def _below(key: Any, counter: int, limit: int) -> int:
    return int(float(np.int64(random_bits(key, counter) >> np.uint64(11))) * 2.0**-53 * limit)


@inline
def _sample_row(key: Any, start: int, size: int, count: int, into: Pointer) -> None:
    """Any `count` distinct entries of a row are as likely as any others."""
    if count == size:
        for taken in range(count):
            into[taken] = start + taken
    elif count * count <= 8 * size:  # Floyd's method takes no longer on a hub.
        for taken in range(count):
            last = size - count + taken
            entry, is_taken = start + _below(key, taken, last + 1), False
            for earlier in range(taken):
                is_taken |= into[earlier] == entry
            into[taken] = start + last if is_taken else entry
    else:
        taken = seen = 0
        while taken < count:
            into[taken] = start + seen
            taken += _below(key, seen, size - seen) < count - taken
            seen += 1


@kernel
def _sample_entries(starts: Array, sizes: Array, counts: Array, key: Any, hop: int, first: int, edges: Array) -> None:
    """Fill the first row of `edges` with entries of the graph, and the second with the samplers' places."""
    entries, samplers, hop_key = pointer(edges), advance(pointer(edges), edges.shape[1]), random_bits(key, hop)
    for row in range(len(starts)):
        _sample_row(random_bits(hop_key, row), starts[row], sizes[row], counts[row], entries)
        for taken in range(counts[row]):
            samplers[taken] = first + row
        entries, samplers = advance(entries, counts[row]), advance(samplers, counts[row])


@kernel
def _number_nodes(indices: Array, entries: Array, places: Array, known: int, added: Array) -> int:
    """Replace each entry by its node's place. Returns how many nodes are new, and lists them in `added`."""
    edges, last, new = pointer(entries), len(entries) - 1, 0
    for edge in range(len(entries)):
        prefetch_to_read(pointer(indices), edges[min(edge + 2 * _AHEAD, last)])
        edges[edge] = pointer(indices)[edges[edge]]
    for edge in range(len(entries)):
        prefetch(pointer(places), edges[min(edge + _AHEAD, last)])
        place = advance(pointer(places), edges[edge])
        pointer(added)[new], is_new = edges[edge], place[0] == 0
        new += is_new
        place[0] += is_new * (known + new)
        edges[edge] = place[0] - 1
    return new
