"""Edge lists in text: CSV or TSV that may also have comments, runs of blanks between its fields, and no header."""

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from oocore.errors import OocoreError, OptionError, excerpt
from oocore.formats import headings
from oocore.formats.delimited import Delimited
from oocore.formats.doubts import Doubt, Doubts
from oocore.formats.edge_columns import ends_by_name, is_weight_name
from oocore.formats.framing import Dialect
from oocore.formats.layouts import Layout, checked_separator, first_lines, fits
from oocore.formats.records import find_column, loosely
from oocore.formats.sources import Source
from oocore.formats.text import Piece, Text
from oocore_kernels.arrays import Array

MATRIX_MARKET = re.compile(r"\s*%%?matrixmarket", re.IGNORECASE)
_SEPARATORS = "\t,;| "
_SAMPLE_ROWS, _FEWEST_TO_JUDGE = 200, 10
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


class Syntax(NamedTuple):
    """What the user said of the files."""

    separator: str | None
    likely_separator: str | None
    header: bool | None
    quoting: str
    skip_rows: int
    comments: str
    columns: tuple[str, ...]


def checked_edge_separator(typed: str | None) -> str | None:
    return " " if typed in ("space", "spaces", "whitespace") else checked_separator(typed)


def checked_comments(typed: str) -> str:
    if not typed.isascii() or re.search(r'[\s"\0]', typed):
        raise OptionError(f"--comments must be none or some ASCII marks, such as '#%', not {typed!r}.")
    return "" if typed == "none" else typed


class _Reading(NamedTuple):
    """One way to split the first lines."""

    separator: str
    rows: list[list[str]]

    @property
    def width(self) -> int:
        return headings.usual_width([row[: headings.filled(row)] for row in self.rows])

    @property
    def regularity(self) -> int:
        return (
            sum(fits(row, ["-"] * self.width) or len(row) == self.width for row in self.rows) if self.width > 1 else 0
        )


def _split(line: str, separator: str, syntax: Syntax) -> list[str]:
    """The fields of one line, as the kernel finds them."""
    if separator != " ":
        quoting: Any = csv.QUOTE_NONE if syntax.quoting == "off" else csv.QUOTE_MINIMAL
        return [field.strip() for field in next(csv.reader([line[: 2**16]], delimiter=separator, quoting=quoting))]
    fields = re.findall(r"[^ \t]+" if syntax.quoting == "off" else r'"(?:[^"]|"")*"|[^ \t]+', line)
    rest = (place for place, field in enumerate(fields) if place > 1 and field[0] in syntax.comments + "{")
    return [field.strip('"') for field in fields[: next(rest, None)]]


def _best_reading(lines: list[str], syntax: Syntax, name: str, doubts: Doubts) -> _Reading:
    separators = syntax.separator or dict.fromkeys([syntax.likely_separator or "\t", *_SEPARATORS])
    readings = [_Reading(each, [_split(line, each, syntax) for line in lines]) for each in separators]
    most = max(reading.regularity for reading in readings)
    best, *rivals = [reading for reading in readings if reading.regularity == most]
    for reading in (best, *rivals):
        first, *others = reading.rows
        if ends_by_name(first) or (syntax.columns and headings.has_names(first, syntax.columns)):
            return reading
        if reading.width > best.width and all(_NUMBER.fullmatch(field) for row in others or [first] for field in row):
            return reading
    # Ids may well have spaces, so only another separator raises a doubt, unless it gives each row more fields.
    if most and best.separator not in ("\t", syntax.likely_separator):
        for rival in rivals:
            if rival.separator != " " or (rival.width > best.width and f"{best.separator} " not in lines[0]):
                doubts.note(Doubt.SEPARATOR, name, repr(rival.separator))
    return best


def _has_header(rows: list[list[str]], sample: bytes, syntax: Syntax, name: str, doubts: Doubts) -> bool:
    first, *others = rows
    shown, below = excerpt(" ".join(first)), {field for row in others for field in row}
    if _names_any(first, syntax.columns):
        return True
    if below.intersection(first[:2]) or not any(first[1:2]):
        return False
    if ends_by_name(first) or not first[0]:  # pandas leaves its index without a name.
        return bool(ends_by_name(first)) or len(first) > 2
    columns = [[row[place] for row in others if place < len(row) and row[place]] for place in range(len(first))]
    is_word = [not re.search(r"\d", field) and loosely(field) not in headings.NO_VALUES for field in first]
    over_numbers = [
        bool(values) and not _NUMBER.fullmatch(field) and all(map(_NUMBER.fullmatch, values))
        for field, values in zip(first, columns, strict=True)
    ]
    over_codes = [bool(values) and all(re.search(r"\d", value) for value in values) for values in columns]
    if all(over_numbers[:2]) or any(map(is_weight_name, first[2:])):
        return True
    if all(is_word[:2]) and any(over_numbers[:2]) + all(over_codes[:2]):
        doubts.note(Doubt.EDGE_AS_HEADING, name, shown)
        return True
    # An edge between two nodes that never come again is odd where the other rows' nodes do.
    is_alone = [all(sample.count(field.encode()) == 1 for field in row[:2]) for row in rows[: _FEWEST_TO_JUDGE + 1]]
    is_numbered = first == list(map(str, range(len(first)))) and not any(map(str.isdigit, columns[0] + columns[1]))
    if (is_numbered and others) or is_alone == [True] + [False] * _FEWEST_TO_JUDGE:
        doubts.note(Doubt.HEADING_AS_EDGE, name, shown)
    return False


def _dialect(sample: bytes, separator: str, syntax: Syntax, text: Text) -> Dialect:
    quoting = syntax.quoting
    if quoting == "auto":
        is_sound = {
            way: Dialect(separator, way, True).frame(sample).findings.bad_quote < 0 for way in ("on", "backslash")
        }
        quoting = "backslash" if b'\\"' in sample and is_sound["backslash"] and not is_sound["on"] else "on"
        if separator in " \t" and not (is_sound[quoting] and re.search(rb'(^|[\r\n])"', sample)):
            quoting = "off"
    found = Dialect(separator, quoting, True).frame(sample).findings
    return Dialect(separator, quoting, text.decide_returns(found.returns, found.feeds))


def find_layout(text: Text, syntax: Syntax, doubts: Doubts) -> tuple[Layout, list[list[str]], bool]:
    """The layout, the first edges, and whether the columns have names. Without any edge, the layout has two columns."""
    (sample, is_whole), name = first_lines(text), text.source.name
    lines = [
        (line, line.data.decode(errors="replace").strip("\r\n"))
        for line in islice(sample.lines(), syntax.skip_rows, None)
    ]
    if lines and (hint := re.fullmatch(r"sep=(.)", lines[0][1])):  # Excel writes this line.
        syntax, lines = syntax._replace(separator=syntax.separator or hint[1]), lines[1:]
    if lines and MATRIX_MARKET.match(lines[0][1]):
        raise OocoreError(f"{name} is Matrix Market, so it must be the only input, with no other --format than mm.")
    is_edge = [bool(line.strip(_SEPARATORS)) and line.lstrip()[0] not in syntax.comments for _, line in lines]
    if not any(is_edge):
        if not is_whole:
            raise OocoreError(f"{name} has no edge in its first MiB. If ids start with # or %, pass --comments none.")
        start = lines[0][0].offset if lines else sample.offset + len(sample.data)
        return Layout(_dialect(b"", syntax.separator or " ", syntax, text), ["1", "2"], 2, start), [], False
    edges = [line for line, wanted in zip(lines, is_edge, strict=True) if wanted][:_SAMPLE_ROWS]
    reading = _best_reading([line for _, line in edges], syntax, name, doubts)
    (separator, rows), first = reading, edges[0][0]
    has_header = _has_header(rows, sample.data, syntax, name, doubts) if syntax.header is None else syntax.header
    # Without a header, the comments are read too, so that any which look like edges are noticed.
    start, names = first.offset + len(first.data) if has_header else lines[0][0].offset, rows[0]
    if has_header:
        text.decode(Piece(*first))
    else:
        wanted = [int(column) for column in syntax.columns if column.isdigit() and int(column) <= max(map(len, rows))]
        names = [str(place + 1) for place in range(max([2, reading.width, *wanted]))]
        remarks = [(piece, line) for piece, line in lines[: is_edge.index(True)] if line.strip()][-1:]
        for piece, line in remarks:  # SNAP's files name their columns in the last comment.
            said = (
                _split(line.lstrip(syntax.comments + " "), separator, syntax)
                if line.strip(syntax.comments + " ")
                else []
            )
            if len(said) == len(names) and (ends_by_name(said) or _names_any(said, syntax.columns)):
                start, names = piece.offset + len(piece.data), said
    dialect = _dialect(sample.data[first.offset - sample.offset :], separator, syntax, text)
    return Layout(dialect, names, len(names), start, syntax.skip_rows), rows[has_header:], has_header or names[0] != "1"


def numeric_columns(layout: Layout, rows: list[list[str]]) -> list[str]:
    return [name for at, name in enumerate(layout.names) if all(_NUMBER.fullmatch(row[at]) for row in rows if row[at:])]


def _names_any(row: Sequence[str], columns: Collection[str]) -> bool:
    return any(not column.isdigit() and headings.has_names(row, [column]) for column in columns)


@dataclass(frozen=True)
class EdgeList(Delimited):
    syntax: Syntax

    def _layout(self, text: Text, doubts: Doubts) -> Layout:
        """A later file without a header has the first one's columns."""
        if text.source == self.first:
            return self.layout
        layout, edges, is_named = find_layout(text, self.syntax, doubts)
        is_alike = not edges or (len(layout.names) == len(self.layout.names) and not (is_named and self.options.header))
        return layout._replace(names=self.layout.names) if is_alike else layout

    def _places(self, layout: Layout, source: Source) -> list[int]:
        return [find_column(name, layout.names, source.name) for name in self.columns.names]

    def _comment_marks(self) -> Array:
        return np.isin(np.arange(256), list(self.syntax.comments.encode())).astype(np.uint8)

    def _row_fault(self, data: bytes, count: int, layout: Layout) -> str:
        hint = "If the file was misread, see --separator, --comments and --skip-rows."
        return f"{super()._row_fault(data, count, layout)} {hint}"
