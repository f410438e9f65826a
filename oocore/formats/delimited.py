"""CSV and TSV, as spreadsheets and scripts write them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from oocore.errors import OocoreError, excerpt
from oocore.formats import columnar, framing
from oocore.formats.cells import Cells, lines_of, text_column
from oocore.formats.doubts import Doubt, Doubts
from oocore.formats.framing import NO_SEPARATOR, Frame
from oocore.formats.headings import filled
from oocore.formats.layouts import Layout, Sample, TableOptions, fits, is_blank
from oocore.formats.records import BadRecordError, Batch, Columns, Record, find_column, guess_column
from oocore.formats.sources import Source
from oocore.formats.text import LINES, MOST_RECORD_BYTES, Text
from oocore.store.writing import Mapper
from oocore_kernels.arrays import Array
from oocore_kernels.scan import fields


class Rows(NamedTuple):
    """A file, or some whole records of one."""

    text: Text
    layout: Layout | None
    """If this is None, the task that reads the file works it out."""
    is_first: bool = True

    @property
    def source(self) -> Source:
        return self.text.source

    @property
    def size(self) -> int:
        return self.text.size


@dataclass(frozen=True)
class Delimited:
    columns: Columns
    text_of: Callable[[Source], Text]
    options: TableOptions
    first: Source
    layout: Layout
    """This is the first file's. Each other file has a heading of its own, and may differ."""

    @classmethod
    def of(
        cls, first: Source, columns: Columns, text_of: Callable[[Source], Text], options: TableOptions, doubts: Doubts
    ) -> Self:
        layout, rows = Sample(text_of(first), options, columns.names).layout(doubts)
        if columns.has_text and not columns.text and layout.names:
            whole = [row for row in rows if fits(row, layout.names)]
            sample = {name: [row[at] for row in whole if at < len(row)] for at, name in enumerate(layout.names)}
            columns = columns._replace(text=(guess_column(sample, columns.id, first.name),))
        return cls(columns, text_of, options, first, layout)

    @property
    def decisions(self) -> dict[str, Any]:
        dialect = self.layout.dialect
        return {
            "header": self.layout.names if self.options.header else False,
            "title_rows": self.layout.title_rows,
            "separator": "none" if dialect.separator == NO_SEPARATOR else dialect.separator,
            "quoting": dialect.quoting,
        }

    def _layout(self, text: Text, doubts: Doubts) -> Layout:
        if text.source == self.first:
            return self.layout
        return Sample(text, self.options, self.columns.names).layout(doubts, self.layout)[0]

    def spans(self, source: Source, size: int, mapper: Mapper, doubts: Doubts) -> list[Rows]:
        """A line end may lie inside quotation marks, so tasks first find where it can be cut."""
        whole = self.text_of(source)
        if source.size <= size or not whole.is_seekable():
            return [Rows(whole, None)]
        layout = self._layout(whole, doubts)
        body = _body(whole, layout)
        # Bytes that were replaced in the heading would have moved the first record's offset.
        if whole.errors == "replace" and not source.location.read(0, layout.start).decode(errors="replace").isascii():
            return [Rows(body, layout)]
        ranges = body.split(size)
        if layout.dialect.quoting != "off" and len(ranges) > 1:
            starts = framing.record_starts(layout.dialect, ranges, mapper)
            cuts = [body.start, *(start for start in starts if start < source.size), source.size]
            ranges = [replace(body, start=start, stop=stop) for start, stop in pairwise(cuts)]
        return [Rows(text, layout, number == 0) for number, text in enumerate(ranges)]

    def read(self, span: Rows, doubts: Doubts) -> Iterator[Batch | Record]:
        for layout, text, offset, frame in self._framed(span, doubts):
            places = self._places(layout, text.source)
            if batch := self._by_arrow(frame, layout, places):
                yield batch
            else:
                yield from self._row_by_row(frame, layout, places, text, offset)

    def cells(self, span: Rows, doubts: Doubts) -> Iterator[Cells]:
        for layout, text, offset, frame in self._framed(span, doubts):
            places, dialect = self._places(layout, text.source), layout.dialect
            distinct, widths = sorted(set(places)), (filled(layout.names), len(layout.names))
            rules = fields.Rules(ord(dialect.separator), dialect.quoting != "off", *widths, self._comment_marks())
            split, found = fields.split_fields(frame.data, frame.ends, rules, distinct)
            if found.bad >= 0:
                raise text.error(offset + found.bad, self._row_fault(frame.data[found.bad :], found.fields, layout))
            for doubt, at, times in [
                (Doubt.PADDED, found.padded, 1),
                (Doubt.COMMENTED_EDGES, found.first_lookalike, found.lookalikes),
                (Doubt.ATTRIBUTES, found.attributes, 1),
                (Doubt.REPEATED_HEADING, self._find_heading(frame.data, layout), 1),
            ]:
                if at >= 0:
                    doubts.note(doubt, partial(text.place, offset + at), times=times)
            columns = dict(zip(distinct, map(text_column, split.data, split.offsets), strict=True))
            yield Cells([columns[place] for place in places], lines_of(text, offset + split.starts))

    def _find_heading(self, data: bytes, layout: Layout) -> int:
        """The offset of a line that spells the header again, or -1."""
        heading = layout.dialect.separator.join(layout.names).encode()
        at = data.find(heading) if self.options.header else -1
        return at if at >= 0 and heading in data[max(at - 1, 0) : at + len(heading) + 1].splitlines() else -1

    def _comment_marks(self) -> Array:
        return np.zeros(256, np.uint8)

    def _row_fault(self, data: bytes, count: int, layout: Layout) -> str:
        row, found = excerpt(data[:100].splitlines()[0]), f"{count} field{'s' * (count != 1)}"
        return f"{row} has {found}, where {len(layout.names)} were expected. Mend or remove the row."

    def _framed(self, span: Rows, doubts: Doubts) -> Iterator[tuple[Layout, Text, int, Frame]]:
        layout = span.layout or self._layout(span.text, doubts)
        text = span.text if span.layout else _body(span.text, layout)
        for offset, frame in self._frames(text, layout, doubts):
            if layout.names:
                yield layout, text, offset, frame
            elif frame.data.strip():
                raise text.error(offset, "the file starts with too many blank lines. Pass --skip-rows.")

    def _places(self, layout: Layout, source: Source) -> list[int]:
        try:
            return [find_column(name, layout.names, source.name) for name in self.columns.names]
        except OocoreError as error:
            if self.options.header and all(map(str.isdigit, self.columns.names)):
                raise OocoreError(f"{error} To go by number in a file without a header, pass --no-header.") from None
            raise

    def _frames(self, text: Text, layout: Layout, doubts: Doubts) -> Iterator[tuple[int, Frame]]:
        """Runs of whole records, with their offsets. A record that a piece leaves open waits for the next ones."""
        waiting, offset, open_bytes = b"", 0, 0
        for piece in chain(text.pieces(LINES, keep_returns=True), [None]):
            if piece:
                if not piece.data.isascii() or 0 in piece.data:
                    text.decode(piece)
                offset, waiting = offset if waiting else piece.offset, waiting + piece.data
                if len(waiting) < 2 * open_bytes:
                    continue
            frame = layout.dialect.frame(waiting, max(filled(layout.names), 1))
            self._note(frame, text, offset, doubts)
            if frame.data:
                yield offset, frame
            offset, waiting = offset + len(frame.data), waiting[len(frame.data) :]
            open_bytes, bad = len(waiting), frame.findings.bad_quote - len(frame.data)
            if frame.findings.bad_quote >= 0 or open_bytes > MOST_RECORD_BYTES or (waiting and not piece):
                raise self._bad_quoting(text, offset, waiting[: bad + 1] if bad >= 0 else None, layout, doubts)

    def _bad_quoting(self, text: Text, offset: int, record: bytes | None, layout: Layout, doubts: Doubts) -> Exception:
        """The end of such a record is unknown, so it cannot be skipped."""
        fault = "a quotation mark is never closed" if record is None else "text follows a closing quotation mark"
        if record and b'\\"' in record and layout.dialect.quoting != "backslash":
            hint = "If a backslash escapes quotation marks, as in Spark's files, pass --quoting backslash."
        elif doubts.needed_quotes:
            hint = "Mend it: inside a quoted field, a quotation mark must be doubled."
        else:
            hint = "If quotation marks are only text here, pass --quoting off."
        return text.error(offset, f"bad quoting ({fault}). {hint}")

    def _note(self, frame: Frame, text: Text, offset: int, doubts: Doubts) -> None:
        found = frame.findings
        doubts.needed_quotes |= found.needed_quotes
        if found.joined and self.options.quoting == "auto":
            doubts.note(Doubt.MERGED_ROWS, partial(text.place, offset + found.first_joined), times=found.joined)
        if found.first_run_of_rows >= 0 and self.options.quoting == "auto":
            doubts.note(Doubt.RUN_OF_ROWS, partial(text.place, offset + found.first_run_of_rows))
        if found.returns:
            text.note_returns(doubts, offset + found.first_return, found.returns, found.feeds)

    def _by_arrow(self, frame: Frame, layout: Layout, places: list[int]) -> Batch | None:
        """Return None unless all the rows have the usual width."""
        if len(frame.data) < columnar.FEWEST_BYTES or self.columns.one_by_one or max(places) >= layout.width:
            return None
        dialect, names, spare = layout.dialect, list(map(str, range(layout.width))), slice(len(layout.names), None)
        used, data = sorted({*map(str, places), *names[spare]}), frame.data.replace(b"\0", b"")
        skips_blanks = len(layout.names) > 1
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
                pyarrow.csv.ParseOptions(
                    delimiter=dialect.separator,
                    quote_char=dialect.quoting != "off" and '"',
                    newlines_in_values=True,
                    ignore_empty_lines=skips_blanks,
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(used, pa.large_string()), include_columns=used
                ),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != len(frame.ends) - (framing.blank_lines(frame) if skips_blanks else 0):
            return None
        if any(pc.max(pc.binary_length(table[name])).as_py() for name in names[spare]):
            return None
        return columnar.whole_batch([table[str(place)] for place in places], self.columns)

    def _row_by_row(self, frame: Frame, layout: Layout, places: list[int], text: Text, offset: int) -> Iterator[Record]:
        spans, names = list(frame.spans()), layout.names
        rows = layout.dialect.rows([frame.data[start:end].decode() for start, end in spans])
        for (start, _), row in zip(spans, rows, strict=True):
            if len(names) > 1 and is_blank(row):  # With several columns, even an empty record has its separators.
                continue
            try:
                if not fits(row, names):
                    raise BadRecordError(self._width_fault(row, layout, is_early=start == 0))
                yield self.columns.record([row[place] if place < len(row) else "" for place in places])
            except BadRecordError as fault:
                yield self.columns.refuse(fault, partial(text.place, offset + start))

    def _width_fault(self, row: list[str], layout: Layout, is_early: bool) -> str:
        fault = f"it has {len(row)} fields, where {len(layout.names)} were expected"
        if any(field.startswith(' "') for field in row):
            return f"{fault}. A quotation mark after a space encloses nothing"
        if not self.options.header:
            return f"{fault}. If each line is one text, pass --separator none"
        if is_early and len(row) > len(layout.names):
            skip = f"--no-header --skip-rows {layout.title_rows + 1}"
            return f"{fault}. If the header lacks some columns, pass {skip} and give them by number"
        return fault

    def judge(self, doubts: Doubts) -> None:
        """Rows that quotation marks join are an error in TSV, unless some quoting shows that the writer meant it."""
        if Doubt.MERGED_ROWS not in doubts.found:
            return
        is_tsv = self.layout.dialect.separator == "\t"
        if is_tsv and not doubts.needed_quotes:
            raise OocoreError(doubts.message(Doubt.MERGED_ROWS))
        # Two lines of prose often have a comma each, so a writer that quotes is only doubted over a longer run.
        doubts.found.pop(Doubt.MERGED_ROWS if doubts.needed_quotes and not is_tsv else Doubt.RUN_OF_ROWS, None)


def _body(text: Text, layout: Layout) -> Text:
    return replace(text.with_returns(layout.dialect.returns_end_lines), start=layout.start)
