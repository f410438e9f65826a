"""An edge list, a matrix or a NetworkX graph into a graph."""

from functools import partial
from typing import Any, NamedTuple

import scipy.sparse

from oocore.convert.edge_scanning import scan_named, scan_numbered
from oocore.convert.edge_sorting import Reading, Run, Written, write_edges
from oocore.convert.nodes import number_nodes, write_given_nodes
from oocore.convert.rows import Files, Rows, scanned
from oocore.errors import OocoreError, warn
from oocore.formats import adjacency, frames
from oocore.formats.adjacency import Adjacency
from oocore.formats.doubts import Doubts
from oocore.formats.edge_columns import choose_columns
from oocore.formats.edge_layouts import Syntax
from oocore.formats.edge_lists import EdgeList
from oocore.formats.sources import unchanged
from oocore.graph.core import Graph
from oocore.options import EdgeLists, PathLike, checked, repeated, takes
from oocore.store.graph import commit_graph
from oocore.store.location import Location
from oocore.store.staging import NewStore, new_store


class _Input(NamedTuple):
    rows: Rows
    columns: tuple[str, ...] = ()
    adjacency: Adjacency | None = None
    """With this, the edges name the nodes by number."""


@takes(EdgeLists)
def convert_edges(inputs: Any, output: PathLike, **options: Any) -> Graph:
    """Convert edge lists, a Matrix Market file, a data frame, a SciPy matrix or a NetworkX graph into a graph.

    The options are those of `oocore convert edges`. NetworkX's directed graphs stay directed.
    """
    chosen, doubts = checked(EdgeLists, options), Doubts()
    target = Location.of(output, chosen.storage_options)
    with new_store(target, "graph", chosen.force) as new:
        rows, columns, known = _open(inputs, chosen, new, target, doubts)
        types = 0 if known else len(repeated(chosen.type))
        directed = bool(chosen.directed or (adjacency.is_networkx(inputs) and inputs.is_directed()))
        reading = Reading(directed, known.weighted if known else len(columns) - types > 2, types)
        scan: Any = (
            partial(scan_numbered, reading, known._replace(nodes=known.nodes.bare))
            if known
            else partial(scan_named, reading)
        )
        with scanned(rows, scan, chosen, new, doubts) as (session, results):
            found: list[Any] = [each for result in results for each in result]
            _check_count(sum(each.rows for each in found), rows, known)
            runs: list[Run] = found
            if known:
                arrays = write_given_nodes(new.draft, known.nodes)
            else:
                arrays, runs = number_nodes(session, new.draft, found, reading)
            written = write_edges(session, new.draft, runs, arrays["nodes"]["shape"][0], reading)
        _warn_of(written, reading)
        roles = ["source", "target", *["weight"] * reading.weighted, "source_type", "target_type"]
        origin = rows.origin | dict(zip(roles, columns, strict=False))
        commit_graph(new, arrays | written.arrays, {"directed": directed, **written.counts, "origin": origin})
    return Graph(target)


def _open(inputs: Any, options: EdgeLists, new: NewStore, target: Location, doubts: Doubts) -> _Input:
    if scipy.sparse.issparse(inputs) or adjacency.is_networkx(inputs):
        opener: Any = adjacency.open_scipy if scipy.sparse.issparse(inputs) else adjacency.open_networkx
        known, parts = opener(inputs, options)
        return _Input(Rows(parts=([part] for part in parts)), adjacency=known)
    if frames.is_frame(inputs):
        inputs = frames.with_index(inputs)
        columns = choose_columns(options, frames.column_names(inputs), [], "The frame", doubts)
        return _Input(Rows(parts=frames.frame_parts(inputs, columns)), columns)
    files = Files.of(inputs, options, new, target)
    with unchanged([files.first]):
        if files.is_text:
            table = EdgeList.open(files.sources, files.format, files.text_of, options, doubts)
            return _Input(Rows(files, table), table.columns.names)
        if files.format != "mm":
            columns = choose_columns(options, files.column_names(), [], files.first.name, doubts)
            return _Input(Rows(files, files.table(columns)), columns)
        if len(files.sources) > 1:
            raise OocoreError(f"{files.first.name} is Matrix Market, so it must be the only input.")
        known, layout = adjacency.open_matrix_market(files.text_of(files.first), options)
    syntax = Syntax(" ", None, False, "off", 0, "%", ())
    return _Input(Rows(files, EdgeList.laid_out(files.first, layout, layout.names, files.text_of, syntax)), (), known)


def _check_count(count: int, rows: Rows, known: Adjacency | None) -> None:
    if known and known.entries not in (None, count):
        hint = "Is it cut off?" if count < (known.entries or 0) else "Mend the header."
        raise OocoreError(f"{rows.names[0]} has {count:,} entries, but its header promises {known.entries:,}. {hint}")
    if not count:
        raise OocoreError("The input has no edges.")


def _warn_of(written: Written, reading: Reading) -> None:
    if repeats := written.counts["repeats"]:
        what = "their weights were added up" if reading.weighted else "each edge counts once"
        warn(f"{repeats:,} of the rows repeat{'s' * (repeats == 1)} an earlier one, and {what}.")
    if written.unequal:
        what = f"{written.unequal:,} of the edges weigh{'s' * (written.unequal == 1)} differently in the two directions"
        warn(f"{what}, and those weights were added up. To keep them apart, pass --directed.")
