"""Edges into a graph's rows: sorted runs are set aside, merged by ranges of their keys, and written.

An entry's key is its row, then its neighbour, and then a bit that says whether the input had it the other way round.
Ranges are of keys and not of rows, so that no task needs all of a hub.
"""

from collections import Counter
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from oocore.cluster.session import Session, Shared
from oocore.store import spill
from oocore.store.corpus import OFFSETS_CHUNK, Pieces
from oocore.store.location import Location
from oocore.store.writing import ArrayWriter, Description, Draft, finish_all
from oocore_kernels.arrays import Array

EDGES_AT_ONCE = 2**19
_RANGE_ENTRIES, _SAMPLE_STEP = 2**20, 2**11
_LAST_KEY = 2**63 - 1
_EQUAL_WITHIN = 1e-9
"""The weights of an edge's two directions may be sums that were rounded differently."""


class Reading(NamedTuple):
    directed: bool
    weighted: bool
    types: int
    """This is the number of columns of node types."""


class Edges(NamedTuple):
    sources: Array
    targets: Array
    weights: Array  # empty if there are none


class Run(NamedTuple):
    """Distinct keys in order, and any weights, set aside."""

    files: Location
    rows: int  # of the input
    entries: int
    sample: Array  # evenly spaced keys, from the first


class _Range(NamedTuple):
    files: Location
    low: int
    high: int
    size: int  # about this many entries lie in it


class _Merged(NamedTuple):
    files: Location
    entries: int
    last_row: int
    counts: Counter[str]


class Written(NamedTuple):
    arrays: dict[str, Description]
    counts: dict[str, int]
    """These are what the store says of its edges."""
    unequal: int


def _distinct(keys: Array, weights: Array) -> tuple[Array, Array]:
    """Sort the keys, and add up the weights of equal ones."""
    if len(weights):
        keys, weights = keys[order := np.argsort(keys, kind="stable")], weights[order]
    else:
        keys.sort()
    is_first = np.append(True, keys[1:] != keys[:-1])[: len(keys)]
    return keys[is_first], np.add.reduceat(weights, np.flatnonzero(is_first)) if len(weights) else weights


def set_edges_aside(files: Location, edges: Edges, both_ways: bool) -> Run:
    (sources, targets), weights = (ends.astype(np.int64) for ends in edges[:2]), edges.weights
    keys = sources << 32 | targets << 1
    if both_ways:
        is_link = sources != targets
        keys = np.concatenate([keys, (targets << 32 | sources << 1 | 1)[is_link]])
        weights = np.concatenate([weights, weights[is_link]]) if len(weights) else weights
    keys, weights = _distinct(keys, weights)
    spill.put(files.with_ending("keys"), keys)
    spill.put(files.with_ending("sums"), weights)
    return Run(files, len(sources), len(keys), keys[::_SAMPLE_STEP].copy())


def _ranges(scratch: Location, runs: list[Run]) -> list[_Range]:
    sample = np.sort(np.concatenate([run.sample for run in runs]))
    cuts = np.append(np.unique(sample[:: _RANGE_ENTRIES // _SAMPLE_STEP] & -2), _LAST_KEY)
    sizes = (np.diff(np.searchsorted(sample, cuts)) * _SAMPLE_STEP).tolist()
    spans = zip(pairwise(cuts.tolist()), sizes, strict=True)
    return [_Range(scratch / f"range-{low}", low, high, size) for (low, high), size in spans]


def merge_edges(weighted: bool, own: _Range, runs: list[Run]) -> _Merged:
    found, sums = [], [np.zeros(0)]
    for files, _, entries, sample in runs:
        first, last = sample.searchsorted([own.low, own.high]).tolist()
        if not last:
            continue
        start, stop = max(first - 1, 0) * _SAMPLE_STEP, min(last * _SAMPLE_STEP, entries)
        keys = spill.get(files.with_ending("keys"), np.int64, start, stop)
        low, high = np.searchsorted(keys, [own.low, own.high]).tolist()
        found.append(keys[low:high].copy())
        sums += [spill.get(files.with_ending("sums"), np.float64, start + low, start + high)] if weighted else []
    keys, weights = _distinct(np.concatenate(found), np.concatenate(sums))
    pairs = keys >> 1
    seconds = np.flatnonzero(pairs[1:] == pairs[:-1]) + 1  # The input has these entries both ways round.
    counts = Counter(typed=len(keys) - int(np.count_nonzero(keys & 1)), mirrored=len(seconds))
    if weighted:
        one, other = weights[seconds - 1], weights[seconds]
        differs = np.abs(one - other) > _EQUAL_WITHIN * np.maximum(one, other)
        weights[seconds - 1], counts["unequal"] = (
            np.where(differs, one + other, np.maximum(one, other)),
            int(differs.sum()),
        )
        spill.put(own.files.with_ending("sums"), np.delete(weights, seconds))
    pairs = np.delete(pairs, seconds)
    counts["self_loops"] = int(np.count_nonzero(pairs >> 31 == pairs & (2**31 - 1)))
    spill.put(own.files.with_ending("pairs"), pairs)
    return _Merged(own.files, len(pairs), int(pairs[-1] >> 31), counts)


def write_range(writers: dict[str, ArrayWriter], placed: tuple[Location, int, tuple[int, int]]) -> Pieces:
    """Write a range's entries, and the offsets of the rows after `low` up to `high`."""
    files, start, (low, high) = placed
    pairs = spill.get(files.with_ending("pairs"), np.int64)
    pieces = [("indices", writers["indices"].write(start, pairs & (2**31 - 1)))]
    if "data" in writers:
        pieces.append(("data", writers["data"].write(start, spill.get(files.with_ending("sums"), np.float64))))
    for first in range(low + 1, high + 1, _RANGE_ENTRIES):
        rows = np.arange(first, min(first + _RANGE_ENTRIES, high + 1))
        pieces.append(("indptr", writers["indptr"].write(first, start + np.searchsorted(pairs, rows << 31))))
    return pieces


def write_edges(session: Session, draft: Draft, runs: list[Run], nodes: int, reading: Reading) -> Written:
    ranges, task = _ranges(draft.scratch, runs), partial(merge_edges, reading.weighted)
    merged = list(session.map_shown("Sorting", task, ranges, [own.size for own in ranges], "entries", Shared(runs)))
    *starts, entries = accumulate(sizes := [own.entries for own in merged], initial=0)
    writers = {"indptr": draft.array("indptr", (nodes + 1,), np.int64, OFFSETS_CHUNK)}
    writers["indices"] = draft.array("indices", (entries,), np.int32)
    if reading.weighted:
        writers["data"] = draft.array("data", (entries,), np.float64)
    rows = pairwise([-1, *(own.last_row for own in merged[:-1]), nodes])
    placed = list(zip((own.files for own in merged), starts, rows, strict=True))
    results = session.map_shown("Writing", partial(write_range, writers), placed, sizes, "entries")
    arrays = finish_all(writers, [piece for pieces in results for piece in pieces], session.map)
    counts = sum((own.counts for own in merged), Counter[str]())
    said = {
        "edges": entries if reading.directed else (entries + counts["self_loops"]) // 2,
        "self_loops": counts["self_loops"],
        "repeats": sum(run.rows for run in runs) - counts["typed"],
        "listed_both_ways": counts["mirrored"] // 2,
    }
    return Written(arrays, said, counts["unequal"] // 2)
