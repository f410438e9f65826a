"""Graphs whose nodes are known beforehand: Matrix Market files, SciPy's matrices and NetworkX's graphs.

Their edges name the nodes by number.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse

from oocore.errors import OocoreError, OptionError, excerpt
from oocore.formats.cells import Cells, spelled
from oocore.formats.framing import Dialect
from oocore.formats.layouts import Layout
from oocore.formats.text import Piece, Text
from oocore.options import EdgeLists, repeated
from oocore.store.corpus import MOST_WORDS, UNBACKED
from oocore_kernels.arrays import Array

_BANNER = (
    rb"\s*%%?matrixmarket\s+matrix\s+coordinate\s+(real|double|(?:unsigned-)?integer|pattern)\s+(general|symmetric)\s*"
)
_EDGES_AT_ONCE = 2**20


class Nodes(NamedTuple):
    size: int
    first: int = 0
    """Edges number the nodes from this. Without `names`, a node's number is its name."""
    names: list[str] | None = None
    types: list[str] | None = None
    """A node without a type has an empty one."""

    @property
    def bare(self) -> "Nodes":
        """This is all that tasks need."""
        return Nodes(self.size, self.first)


class Adjacency(NamedTuple):
    nodes: Nodes
    weighted: bool
    symmetric: bool = False
    """Whether each edge stands for both directions."""
    entries: int | None = None
    """A header promised this many."""


def _check_options(options: EdgeLists, noun: str, *allowed: str) -> None:
    given = {"source": options.source, "target": options.target, "type": options.type or None}
    for name, value in (given | {"weight": None if options.weight == "none" else options.weight}).items():
        if value is not None and name not in allowed:
            raise OptionError(f"--{name} names a column, and {noun} has none.")


def _check_square(rows: int, columns: int, name: str) -> None:
    if rows != columns:
        hint = "For two kinds of node, give an edge list whose ids differ between the kinds."
        raise OocoreError(f"{name} has {rows:,} rows and {columns:,} columns, but a graph's matrix is square. {hint}")
    if rows > MOST_WORDS:
        raise OocoreError(f"{name} has {rows:,} nodes, and the limit is {MOST_WORDS:,}.")


def open_matrix_market(text: Text, options: EdgeLists) -> tuple[Adjacency, Layout]:
    _check_options(options, "Matrix Market")
    lines = (line for line in text.lines() if line.data.strip())
    first = next(lines, Piece(0, b""))
    if not (banner := re.fullmatch(_BANNER, first.data.lower())):
        expected = "a coordinate Matrix Market file that is real, integer or pattern, and general or symmetric"
        raise text.error(first.offset, f"expected {expected}, not {excerpt(first.data.strip())}.")
    sizes = next((line for line in lines if not line.data.lstrip().startswith(b"%")), Piece(first.offset, b""))
    if not re.fullmatch(rb"(\s*\d{1,15}\b){3}\s*", sizes.data):
        raise text.error(
            sizes.offset, f"expected the numbers of rows, columns and entries, not {excerpt(sizes.data.strip())}."
        )
    (rows, columns, entries), is_valued = map(int, sizes.data.split()), banner[1] != b"pattern"
    _check_square(rows, columns, text.source.name)
    if rows > max(UNBACKED, 10 * entries):
        raise text.error(sizes.offset, f"{rows:,} nodes are too many for only {entries:,} entries.")
    names, returns_end_lines = ["row", "column", "value"][: 2 + is_valued], "\n" not in text.head()
    layout = Layout(Dialect(" ", "off", returns_end_lines), names, len(names), sizes.offset + len(sizes.data))
    return Adjacency(Nodes(rows, 1), is_valued and options.weight != "none", banner[2] == b"symmetric", entries), layout


class Entries(NamedTuple):
    """Some of a matrix's entries."""

    columns: list[Array]

    def cells(self) -> Cells:
        rows, columns = self.columns[:2]
        return Cells(
            list(map(pa.array, self.columns)), lambda at: f"Row {rows[at]}, column {columns[at]} of the matrix"
        )


def open_scipy(matrix: Any, options: EdgeLists) -> tuple[Adjacency, Iterator[Entries]]:
    """A zero is no edge, and a matrix of ones has no weights."""
    _check_options(options, "a matrix")
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise OocoreError(f"A graph's matrix has two axes and real numbers, not {matrix.ndim} and {matrix.dtype}.")
    _check_square(matrix.shape[0], matrix.shape[1], "The matrix")
    matrix = scipy.sparse.csr_array(matrix)
    weighted = options.weight != "none" and not (matrix.has_canonical_format and np.isin(matrix.data, (0, 1)).all())

    def parts() -> Iterator[Entries]:
        for start in range(0, matrix.nnz, _EDGES_AT_ONCE):
            entries = start + np.flatnonzero(matrix.data[start : start + _EDGES_AT_ONCE] != 0)
            ends = [np.searchsorted(matrix.indptr, entries, "right") - 1, matrix.indices[entries]]
            yield Entries([*ends, *[matrix.data[entries].astype(np.float64)] * weighted])

    return Adjacency(Nodes(matrix.shape[0]), weighted), parts()


class Links(NamedTuple):
    """Some of a NetworkX graph's edges: the two nodes' numbers, their names, and any weight."""

    rows: list[tuple[int, int, str, str, Any]]
    weighted: bool

    def cells(self) -> Cells:
        sources, targets, _, _, weights = zip(*self.rows, strict=True)
        weighing = [spelled(weights, self._place)] if self.weighted else []
        return Cells([pa.array(sources), pa.array(targets), *weighing], self._place)

    def _place(self, row: int) -> str:
        return "The edge from {} to {}".format(*map(excerpt, self.rows[row][2:4]))


def is_networkx(value: Any) -> bool:
    return any(kind.__module__.startswith("networkx.") for kind in type(value).__mro__) and hasattr(value, "edges")


def open_networkx(graph: Any, options: EdgeLists) -> tuple[Adjacency, Iterator[Links]]:
    """`weight` names an attribute of the edges, and `type` one of the nodes."""
    _check_options(options, "a NetworkX graph", "weight", "type")
    numbers, names, types = {node: number for number, node in enumerate(graph)}, list(map(str, graph)), None
    if len(set(names)) < len(names) or any(not name or "\0" in name for name in names):
        raise OocoreError("As text, each node must differ from the others, and must not be empty or have a NUL.")
    for attribute in repeated(options.type)[:1]:
        types = ["" if value is None else str(value) for _, value in graph.nodes(data=attribute)]
        if not any(types):
            raise OocoreError(f"No node of the graph has the attribute {attribute!r}.")
    attribute = "weight" if options.weight is None else str(options.weight)
    has_weights = any(weight is not None for *_, weight in graph.edges(data=attribute))
    weighted = options.weight != "none" and (has_weights or options.weight is not None)

    def parts() -> Iterator[Links]:
        edges = ((numbers[source], numbers[target], weight) for source, target, weight in graph.edges(data=attribute))
        while some := list(islice(edges, _EDGES_AT_ONCE // 16)):
            yield Links([(one, other, names[one], names[other], weight) for one, other, weight in some], weighted)

    return Adjacency(Nodes(len(names), 0, names, types), weighted, not graph.is_directed()), parts()
