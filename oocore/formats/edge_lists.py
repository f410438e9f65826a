"""Edge lists in text: CSV or TSV that may also have comments, runs of blanks between its fields, and no header."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from oocore.errors import OocoreError, OptionError, excerpt
from oocore.formats.delimited import Delimited
from oocore.formats.doubts import Doubt, Doubts
from oocore.formats.edge_columns import are_two_kinds, choose_columns, stated_columns
from oocore.formats.edge_layouts import NUMBER, Start, Syntax, read_start
from oocore.formats.layouts import Layout, TableOptions, checked_separator
from oocore.formats.records import Columns, find_column
from oocore.formats.sources import Source
from oocore.formats.text import Text
from oocore.options import EdgeLists
from oocore_kernels.arrays import Array


def _syntax(options: EdgeLists, format: str) -> Syntax:
    if not options.comments.isascii() or re.search(r'[\s"\0]', options.comments):
        raise OptionError(f"--comments must be none or some ASCII marks, such as '#%', not {options.comments!r}.")
    return Syntax(
        " " if options.separator == "space" else checked_separator(options.separator),
        {"csv": ",", "tsv": "\t"}.get(format),
        options.header,
        options.quoting,
        options.skip_rows or 0,
        "" if options.comments == "none" else options.comments,
        tuple(stated_columns(options)),
    )


def _telling_start(texts: Sequence[Text], syntax: Syntax, doubts: Doubts) -> tuple[Source, Start]:
    """That of the first file with several edges, if there is one. A single row may be a header or an edge."""
    fallback = None
    for text in texts:
        start = read_start(text, syntax, own := Doubts())
        if len(start.edges) > 1 or (start.edges and not fallback):
            fallback = text.source, start, own
        if len(start.edges) > 1:
            break
    if fallback is None:
        raise OocoreError(f"{texts[0].source.name} has no edges. If its ids start with # or %, pass --comments none.")
    doubts.absorb(fallback[2])
    return fallback[:2]


def _note_odd_ids(start: Start, columns: Sequence[str], name: str, doubts: Doubts) -> None:
    places = [start.layout.names.index(column) for column in columns[:2]]
    sources, targets = ({row[place] for row in start.edges if place < len(row)} for place in places)
    if twins := [id for id in sources | targets if re.fullmatch(r"\d+\.0", id) and id[:-2] in sources | targets]:
        doubts.note(Doubt.TWIN_IDS, name, excerpt(min(twins)))
    is_bipartite = are_two_kinds(*columns[:2]) or any(re.match(r"% *bip\b", line) for line in start.remarks)
    if is_bipartite and sources & targets:
        doubts.note(Doubt.TWO_KINDS, name, excerpt(min(sources & targets)))


@dataclass(frozen=True)
class EdgeList(Delimited):
    syntax: Syntax

    @classmethod
    def open(
        cls, sources: list[Source], format: str, text_of: Callable[[Source], Text], options: EdgeLists, doubts: Doubts
    ) -> Self:
        syntax = _syntax(options, format)
        first, start = _telling_start(list(map(text_of, sources)), syntax, doubts)
        names, edges = start.layout.names, start.edges
        numeric = [name for at, name in enumerate(names) if all(NUMBER.fullmatch(row[at]) for row in edges if row[at:])]
        columns = choose_columns(options, names, numeric, first.name, doubts)
        _note_odd_ids(start, columns, first.name, doubts)
        return cls.laid_out(first, start.layout, columns, text_of, syntax._replace(heading=names * start.is_named))

    @classmethod
    def laid_out(
        cls, first: Source, layout: Layout, columns: Sequence[str], text_of: Callable[[Source], Text], syntax: Syntax
    ) -> Self:
        options = TableOptions(syntax.separator, False, bool(syntax.heading), syntax.quoting, syntax.skip_rows)
        return cls(Columns.without_text(columns), text_of, options, first, layout, syntax)

    def _layout(self, text: Text, doubts: Doubts) -> Layout:
        """Another file without a header has the first one's columns."""
        if text.source == self.first:
            return self.layout
        layout, edges, is_named, _ = read_start(text, self.syntax, doubts)
        is_alike = not edges or (len(layout.names) == len(self.layout.names) and not (is_named and self.options.header))
        return layout._replace(names=self.layout.names) if is_alike else layout

    def _places(self, layout: Layout, source: Source) -> list[int]:
        return [find_column(name, layout.names, source.name) for name in self.columns.names]

    def _comment_marks(self) -> Array:
        return np.isin(np.arange(256), list(self.syntax.comments.encode())).astype(np.uint8)

    def _row_fault(self, data: bytes, count: int, layout: Layout) -> str:
        hint = "If the file was misread, see --separator, --quoting, --comments and --skip-rows."
        return f"{super()._row_fault(data, count, layout)} {hint}"
