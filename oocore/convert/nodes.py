"""A graph's nodes: their rows, their ids and their types."""

from functools import partial

import numpy as np

from oocore.cluster.session import Session
from oocore.convert.blocks import Places
from oocore.convert.edge_scanning import SHARED_IDS, NamedEdges
from oocore.convert.edge_sorting import Edges, Reading, Run, set_edges_aside
from oocore.convert.vocabulary import Selection, Shard, by_name, kept_words, merge_vocabularies, put_ranks, write_words
from oocore.errors import OocoreError, excerpt, warn
from oocore.formats.adjacency import Nodes
from oocore.store import spill
from oocore.store.corpus import MOST_WORDS
from oocore.store.graph import NO_TYPE
from oocore.store.strings import TEXT, Strings
from oocore.store.writing import Description, Draft
from oocore_kernels.arrays import Array

_ALL = Selection(1, None, frozenset(), None)


def number_nodes(
    session: Session, draft: Draft, scans: list[NamedEdges], reading: Reading
) -> tuple[dict[str, Description], list[Run]]:
    """Write the nodes, and set each block's edges aside between their rows."""
    merged = merge_vocabularies(session, draft, [scan.block for scan in scans], _ALL, rank_nodes)
    placed, sizes = list(zip(scans, merged.mappings, strict=True)), [scan.rows for scan in scans]
    runs = list(session.map_shown("Numbering", partial(number_edges, reading), placed, sizes, "edges"))
    if not reading.types:
        return merged.arrays, runs
    names = sorted({name for scan in scans for name in scan.type_names})
    types = session.start(partial(gather_types, draft, merged.arrays["nodes"], names, placed))()
    return merged.arrays | _write_types(draft, types, names), runs


def rank_nodes(draft: Draft, selection: Selection, shards: list[Shard]) -> dict[str, Description]:
    if (names := kept_words(shards)).size > MOST_WORDS:
        raise OocoreError(f"The graph has over {MOST_WORDS:,} nodes.")
    rows = np.empty(names.size, np.int32)
    rows[order := by_name(names)] = np.arange(names.size)
    put_ranks(shards, rows)
    return {"nodes": write_words(draft, "nodes", names, order)}


def number_edges(reading: Reading, placed: tuple[NamedEdges, Places]) -> Run:
    (block, _), places = placed
    sources, targets = block.merged_ids(places).take(spill.get(block.file("tokens"), np.int32)).reshape(2, -1)
    weights = spill.get(block.file("weights"), np.float64) if reading.weighted else np.zeros(0)
    return set_edges_aside(block.files, Edges(sources, targets, weights), not reading.directed)


def gather_types(draft: Draft, nodes: Description, names: list[str], placed: list[tuple[NamedEdges, Places]]) -> Array:
    types, numbers = np.full(nodes["shape"], NO_TYPE, np.int32), {name: number for number, name in enumerate(names)}
    for (block, own_names), places in placed:
        own = np.array([*map(numbers.__getitem__, own_names), NO_TYPE])[spill.get(block.file("types"), np.int32)]
        rows, own = block.merged_ids(places)[own != NO_TYPE], own[own != NO_TYPE]
        if (differs := (types[rows] != NO_TYPE) & (types[rows] != own)).any():
            row = int(rows[at := differs.argmax()])
            node, both = draft.read_row("nodes", row), f"{excerpt(names[types[row]])} and {excerpt(names[own[at]])}"
            raise OocoreError(f"The node {excerpt(node)} has the types {both}. {SHARED_IDS}")
        types[rows] = own
    return types


def _write_types(draft: Draft, types: Array, names: list[str]) -> dict[str, Description]:
    if not names:
        raise OocoreError("The column of --type is empty.")
    if untyped := int(np.count_nonzero(types == NO_TYPE)):
        hint = "In a table, the first --type is the source's column and a second the target's."
        warn(
            f"{untyped:,} of the nodes {'has' if untyped == 1 else 'have'} no type, so no metapath reaches them. {hint}"
        )
    return draft.write({"node_types": types, "type_names": np.array(names, TEXT)})


def write_given_nodes(draft: Draft, nodes: Nodes) -> dict[str, Description]:
    def names(start: int, stop: int) -> Strings:
        numbers = range(nodes.first + start, nodes.first + stop)
        return Strings.of(nodes.names[start:stop] if nodes.names else list(map(str, numbers)))

    arrays = {"nodes": draft.array("nodes", (nodes.size,), TEXT).fill(names)}
    if nodes.types is None:
        return arrays
    numbers = {name: number for number, name in enumerate(sorted(set(nodes.types) - {""}))}
    types = np.array([numbers.get(name, NO_TYPE) for name in nodes.types], np.int32)
    return arrays | _write_types(draft, types, list(numbers))
