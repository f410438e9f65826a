"""CSV and TSV, as spreadsheets and scripts write them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from oocore.errors import OocoreError, excerpt
from oocore.formats.records import BadRecordError, Columns, Record, find_column, guess_column, loosely
from oocore.formats.text import LINES, MOST_RECORD_BYTES, Text

_SAMPLE_ROWS, _SAMPLE_BYTES, _TITLE_ROWS = 200, 2**20, 30


class _Shape(NamedTuple):
    """One reading of the start of a file."""

    delimiter: str
    quoted: bool
    names: list[str]
    skip: int  # rows before the first record
    rows: list[list[str]]

    @property
    def regularity(self) -> float:
        return (1 + sum(len(row) == len(self.names) for row in self.rows)) / (1 + len(self.rows))


@dataclass(frozen=True)
class Delimited:
    tabs: bool
    header: bool
    quoting: str

    def choose_columns(self, text: Text, columns: Columns) -> Columns:
        if columns.text:
            return columns
        shape = self._shape(text, columns)
        rows = [row for row in shape.rows if len(row) == len(shape.names)]
        sample = {name: [row[place] for row in rows] for place, name in enumerate(shape.names)}
        if self.header and (prose := [name for name in shape.names if len(name.split()) > 3]):
            hint = "Pass --no-header if the file has none, or name the column with --column."
            raise OocoreError(f"{text.source.name}: {excerpt(prose[0])} looks like data, not a column's name. {hint}")
        return columns._replace(text=(guess_column(sample, columns.id, text.source.name),))

    def read(self, text: Text, columns: Columns) -> Iterator[Record]:
        shape = self._shape(text, columns)
        if not shape.names:
            return
        places, width = [find_column(name, shape.names, text.source.name) for name in columns.names], len(shape.names)
        lines = (line for piece in text.pieces(LINES) for line in io.StringIO(text.decode(piece), newline=""))
        reader, line = _reader(lines, shape.delimiter, shape.quoted), 1
        try:
            for number, row in enumerate(reader):
                # With several columns, even an empty record has its delimiters.
                if number >= shape.skip and (width == 1 or not _is_blank(row)):
                    try:
                        if len(row or [""]) < width or any(row[width:]):
                            raise BadRecordError(f"it has {len(row)} fields, where {width} were expected")
                        yield columns.record([(row or [""])[place] for place in places])
                    except BadRecordError as fault:
                        yield columns.refuse(fault, f"{text.source.name}, line {line}")
                line = reader.line_num + 1
        except csv.Error as fault:
            # Where the record ends is unknown, so it cannot be skipped.
            hint = "If quotation marks are only text here, pass --quoting off."
            raise OocoreError(f"{text.source.name}, line {line}: bad quoting ({fault}). {hint}") from None

    def _shape(self, text: Text, columns: Columns) -> _Shape:
        head = text.head(_SAMPLE_BYTES)
        hint = re.match(r"sep=(.)[\r\n]", head)  # Excel's
        delimiters = hint[1] if hint else "\t" if self.tabs else ",;\t|"
        shapes = [self._try(head, delimiter, columns, bool(hint)) for delimiter in delimiters]
        wanted = set(map(loosely, columns.names))

        def merit(shape: _Shape) -> tuple[bool, bool, float]:
            return wanted <= set(map(loosely, shape.names)), len(shape.names) > 1, shape.regularity

        return max(shapes, key=merit)

    def _try(self, head: str, delimiter: str, columns: Columns, hinted: bool) -> _Shape:
        quoted = self.quoting == "on" or (self.quoting == "auto" and (delimiter != "\t" or _quotes_fields(head)))
        rows: list[list[str]] = []
        with suppress(csv.Error):
            for row in islice(_reader(io.StringIO(head, newline=""), delimiter, quoted, False), _SAMPLE_ROWS):
                rows.append(row)
        if len(rows) > 2 and len(head) > _SAMPLE_BYTES // 4:
            rows.pop()  # It may be cut short.
        filled = [(number, row) for number, row in enumerate(rows) if not _is_blank(row) and number >= hinted]
        if not filled:
            return _Shape(delimiter, quoted, [], 0, [])
        # Title rows are short, so a tie goes to the wider.
        width = max(Counter(len(row) for _, row in filled).items(), key=lambda pair: pair[::-1])[0]
        if not self.header:
            names = [str(place + 1) for place in range(width)]
            return _Shape(delimiter, quoted, names, hinted, [row for _, row in filled])
        wanted, early = set(map(loosely, columns.names)), filled[:_TITLE_ROWS]
        by_name = (pair for pair in early if wanted and wanted <= set(map(loosely, pair[1])))
        by_width = (pair for pair in early if len(pair[1]) == width and any(pair[1][min(1, width - 1) :]))
        number, names = next(by_name, None) or next(by_width, filled[0])
        return _Shape(delimiter, quoted, names, number + 1, [row for later, row in filled if later > number])


def _is_blank(row: list[str]) -> bool:
    return len(row) < 2 and not "".join(row).strip()


def _quotes_fields(head: str) -> bool:
    """In TSV, a quotation mark is often only text. It is taken for quoting unless the start of the file forbids it."""
    try:
        for _ in _reader(io.StringIO(head, newline=""), "\t", True):
            pass
    except csv.Error as error:
        return "end of data" in str(error) and len(head) > _SAMPLE_BYTES // 4
    return True


def _reader(lines: Iterable[str], delimiter: str, quoted: bool, strict: bool = True) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), MOST_RECORD_BYTES))
    return csv.reader(
        lines, delimiter=delimiter, quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE, strict=strict
    )
