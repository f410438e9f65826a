"""The first step of converting edges: checking the rows, and setting them aside in blocks."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oocore.convert.blocks import Block, set_aside
from oocore.convert.edge_sorting import EDGES_AT_ONCE, Edges, Reading, Run, set_edges_aside
from oocore.errors import excerpt
from oocore.formats.adjacency import Adjacency
from oocore.formats.cells import Cells, decoded, is_filled, is_number
from oocore.store import spill
from oocore.store.graph import MOST_WEIGHT, NO_TYPE
from oocore.store.location import Location
from oocore_kernels.arrays import Array
from oocore_kernels.scan.word_table import Words, WordTable

_ENDS = ("source", "target")
_MOST_NAME_BYTES = 2**25
SHARED_IDS = "A node has one type. If two kinds of node share their ids, give each kind's ids a prefix."


class NamedEdges(NamedTuple):
    """A block whose tokens are all the sources and then all the targets. Its files also have any weights and types."""

    block: Block
    type_names: list[str]

    @property
    def rows(self) -> int:
        return self.block.tokens // 2


def _weights(cells: Cells) -> Array:
    column = decoded(cells.columns[2])
    if not (is_number(column.type) or pa.types.is_boolean(column.type)):
        column = pc.utf8_trim_whitespace(cells.text(2))
    if not (filled := is_filled(column)).all():
        raise cells.error(filled.argmin(), "the weight is missing.")
    weights = np.from_dlpack(cells.converted(column, _as_floats, "is no number, so it cannot be a weight"))
    if not (is_sound := (weights >= 0) & (weights <= MOST_WEIGHT)).all():
        weight = weights[row := is_sound.argmin()]
        fault = "is missing" if np.isnan(weight) else f"{weight:g} is {'negative' if weight < 0 else 'too large'}"
        raise cells.error(row, f"the weight {fault}. Weights are from 0 to {MOST_WEIGHT:g}.")
    return weights


def _as_floats(column: Any) -> Any:
    return column.cast(pa.float64(), safe=False)


class _Scanner:
    def __init__(self, reading: Reading) -> None:
        self._reading, self._nodes, self._types, self.rows = reading, WordTable(), WordTable(), 0
        self._ends: tuple[list[Array], list[Array]] = [], []
        self._weights: list[Array] = []
        self._node_types = np.zeros(0, np.int32)

    @property
    def is_full(self) -> bool:
        return self.rows >= EDGES_AT_ONCE or len(self._nodes.words.data) >= _MOST_NAME_BYTES

    def add(self, cells: Cells) -> None:
        for column, end in enumerate(_ENDS):
            names = cells.words(column)
            if (is_empty := np.diff(names.offsets) == 1).any():
                raise cells.error(is_empty.argmax(), f"the {end} is missing.")
            self._ends[column].append(self._nodes.add(names))
        self._weights += [_weights(cells)] if self._reading.weighted else []
        for column in range(self._reading.types):
            self._add_types(cells, self._ends[column][-1], cells.words(2 + self._reading.weighted + column))
        self.rows += len(cells.columns[0])

    def _add_types(self, cells: Cells, nodes: Array, names: Words) -> None:
        if (missing := self._nodes.size - len(self._node_types)) > 0:
            self._node_types = np.append(self._node_types, np.full(missing + self._nodes.size, NO_TYPE, np.int32))
        rows = np.flatnonzero(np.diff(names.offsets) > 1)
        nodes, types, known = nodes[rows], self._types.add(names.take(rows)), self._node_types
        is_new = known[nodes] == NO_TYPE
        known[nodes[is_new][::-1]] = types[is_new][::-1]
        if (differs := known[nodes] != types).any():
            at = differs.argmax()
            [node], both = self._nodes.words.take(nodes[[at]]).strings(), np.array([types[at], known[nodes[at]]])
            here, before = map(excerpt, self._types.words.take(both).strings())
            raise cells.error(
                rows[at], f"{excerpt(node)} has the type {here} here, and {before} elsewhere. {SHARED_IDS}"
            )

    def set_aside(self, files: Location) -> NamedEdges:
        block = set_aside(
            files, self._nodes.words, np.concatenate([*self._ends[0], *self._ends[1]]), np.zeros(0, np.int64)
        )
        if self._reading.weighted:
            spill.put(block.file("weights"), np.concatenate(self._weights))
        if self._reading.types:
            spill.put(block.file("types"), self._node_types[: self._nodes.size])
        return NamedEdges(block, self._types.words.strings())


def scan_named(reading: Reading, files: Location, batches: Iterator[Cells]) -> list[NamedEdges]:
    blocks: list[NamedEdges] = []
    scanner = _Scanner(reading)
    for cells in batches:
        scanner.add(cells)
        if scanner.is_full:
            blocks.append(scanner.set_aside(files.with_ending(str(len(blocks)))))
            scanner = _Scanner(reading)
    return blocks + ([scanner.set_aside(files.with_ending(str(len(blocks))))] if scanner.rows else [])


def _numbered(cells: Cells, reading: Reading, known: Adjacency) -> Edges:
    ends, (size, first, *_) = [], known.nodes
    fault = f"is not a whole number from {first} to {first + size - 1}"
    for column in cells.columns[:2]:
        numbers = np.from_dlpack(cells.converted(column, lambda some: some.cast(pa.int64()), fault))
        if (is_outside := (numbers < first) | (numbers >= first + size)).any():
            raise cells.error(is_outside.argmax(), f"{numbers[is_outside.argmax()]} {fault}.")
        ends.append(numbers - first)
    return Edges(ends[0], ends[1], _weights(cells) if reading.weighted else np.zeros(0))


def scan_numbered(reading: Reading, known: Adjacency, files: Location, batches: Iterator[Cells]) -> list[Run]:
    runs: list[Run] = []
    waiting: list[Edges] = []

    def end_run() -> None:
        edges = Edges(*map(np.concatenate, zip(*waiting, strict=True)))
        runs.append(set_edges_aside(files.with_ending(str(len(runs))), edges, known.symmetric or not reading.directed))
        waiting.clear()

    for cells in batches:
        waiting.append(_numbered(cells, reading, known))
        if sum(len(edges.sources) for edges in waiting) >= EDGES_AT_ONCE:
            end_run()
    if waiting:
        end_run()
    return runs
