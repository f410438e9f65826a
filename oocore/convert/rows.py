"""Tables of edges or events, in files or in a data frame, and the tasks that go through their rows."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeVar

import dask

from oocore.cluster.connecting import connect
from oocore.cluster.session import Session
from oocore.cluster.worker_state import stop_if_closed
from oocore.convert.inputs import check_inputs_visible
from oocore.convert.parts import FileReader, first_filled, text_reader
from oocore.errors import OocoreError, OptionError
from oocore.formats import datasets
from oocore.formats.cells import Cells
from oocore.formats.detection import detect_format, is_parquet
from oocore.formats.doubts import Doubts
from oocore.formats.edge_layouts import MATRIX_MARKET
from oocore.formats.jsonl import JsonArrays, JsonLines
from oocore.formats.listing import find_sources
from oocore.formats.parquet import Parquet
from oocore.formats.records import Columns
from oocore.formats.sources import Source, unchanged
from oocore.formats.text import Text
from oocore.options import EdgeLists, EventLogs
from oocore.store.location import Location
from oocore.store.staging import NewStore

Result = TypeVar("Result")
Scan = Callable[[Location, Iterator[Cells]], Result]
"""It goes through one task's rows. The names of the files that it sets aside start with the location's."""

_PART_BYTES = 2**24
"""This does not depend on the workers, so that neither does the order in which weights are summed."""


class Files(NamedTuple):
    sources: list[Source]
    format: str
    text_of: Callable[[Source], Text]

    @classmethod
    def of(cls, inputs: Any, options: EdgeLists | EventLogs, new: NewStore, target: Location) -> "Files":
        paths = list(inputs) if isinstance(inputs, Iterable) and not isinstance(inputs, str) else [inputs]
        if not all(isinstance(path, str | os.PathLike) for path in paths):
            raise OocoreError(f"Expected paths or a data frame, not {inputs!r:.60}.")
        found, text_of = find_sources(paths, options.storage_options, new.draft.scratch, target), text_reader(options)
        typical = [source for sources in found for source in datasets.typical(sources)]
        format = _format_of(first_filled(typical), text_of) if options.format == "auto" else options.format
        if format not in ("text", "csv", "tsv") and (options.separator is not None or options.skip_rows is not None):
            raise OptionError(f"--separator and --skip-rows are for text, CSV and TSV, and the format is {format}.")
        return cls([source for sources in found for source in datasets.tables(sources, format)], format, text_of)

    @property
    def first(self) -> Source:
        return first_filled(self.sources)

    @property
    def is_text(self) -> bool:
        return self.format in ("text", "csv", "tsv")

    def column_names(self) -> list[str]:
        """For Parquet and JSON."""
        if self.format == "parquet":
            return Parquet.names_in(self.first)
        return (JsonArrays if self.format == "json" else JsonLines).names_in(self.text_of(self.first))

    def table(self, names: Sequence[str]) -> Any:
        """For Parquet and JSON."""
        if self.format == "parquet":
            return Parquet.of(self.first, Columns.without_text(names))
        return (JsonArrays if self.format == "json" else JsonLines).of(
            self.first, Columns.without_text(names), self.text_of
        )


def _format_of(first: Source, text_of: Callable[[Source], Text]) -> str:
    named = datasets.EXTENSIONS.get(first.extension)
    if is_parquet(first):
        return "parquet"
    if MATRIX_MARKET.match(head := text_of(first).head()) or first.extension in (".mtx", ".mm"):
        return "mm"
    if named == "jsonl" or re.match(r'\s*(\[\s*)?\{\s*"|\s*<\?xml', head):
        return detect_format([first], text_of, True, Doubts())
    return named or "text"


class Rows(NamedTuple):
    """An input whose columns are chosen. It has either files and their table's reader, or parts in memory."""

    files: Files | None = None
    table: Any = None
    parts: Iterable[Any] = ()
    """Each is a list of things that have `cells()`."""

    @property
    def names(self) -> list[str]:
        return [source.name for source in self.files.sources] if self.files else []

    @property
    def origin(self) -> dict[str, Any]:
        return {"format": self.files.format if self.files else "python"} | getattr(self.table, "decisions", {})


def scan_rows(table: Any, scan: Scan[Result], scratch: Location, part: tuple[int, Any]) -> tuple[Result, Doubts]:
    (number, spans), doubts = part, Doubts()

    def batches() -> Iterator[Cells]:
        for span in spans:
            for cells in table.cells(span, doubts) if table else [span.cells()]:
                stop_if_closed()
                yield from [cells] if len(cells.columns[0]) else []

    with unchanged([span.source for span in spans] if table else []):
        return scan(scratch / f"rows-{number}", batches()), doubts


@contextmanager
def scanned(
    rows: Rows, scan: Scan[Result], options: EdgeLists | EventLogs, new: NewStore, doubts: Doubts
) -> Iterator[tuple[Session, list[Result]]]:
    """Open a session, scan all the rows, and warn of the doubts."""
    task, sources = partial(scan_rows, rows.table, scan, new.draft.scratch), rows.files.sources if rows.files else []
    with connect(options) as session:
        check_inputs_visible(session, sources, new)
        with unchanged([source for source in sources if source.location.local]):
            results = list(_results(session, rows, task, doubts))
        for _, found in results:
            doubts.absorb(found)
        if judge := getattr(rows.table, "judge", None):
            judge(doubts)
        doubts.warn()
        yield session, [result for result, _ in results]


def _results(session: Session, rows: Rows, task: Callable[[Any], Result], doubts: Doubts) -> Iterator[Result]:
    if rows.files:
        reader = FileReader(rows.files.format, rows.table.columns, rows.files.text_of, rows.table)
        parts = reader.parts(rows.files.sources, _PART_BYTES, session.map, doubts)
        sizes = [sum(span.size for span in part) for part in parts]
        return session.map_shown("Scanning", task, list(enumerate(parts)), sizes, "B")
    if isinstance(rows.parts, list):
        return session.map_lazy(task, list(map(dask.delayed, enumerate(rows.parts))))
    return session.stream(task, enumerate(rows.parts))
