"""Working out a CSV or TSV file's layout from its start: the separator, the quoting, the line ends and the heading."""

import re
from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

from oocore.errors import OocoreError, OptionError, excerpt
from oocore.formats import headings
from oocore.formats.doubts import Doubt, Doubts
from oocore.formats.framing import NO_SEPARATOR, Dialect
from oocore.formats.headings import Verdict
from oocore.formats.text import LINES, Piece, Text

_SAMPLE_ROWS, _SAMPLE_BYTES = 200, 2**20
_SEPARATORS = ",;\t|"


class TableOptions(NamedTuple):
    separator: str | None
    tabs: bool
    """Whether the file's name or `--format` says that it is TSV."""
    header: bool
    quoting: str
    skip_rows: int | None


def checked_separator(typed: str | None) -> str | None:
    separator = {"tab": "\t", "\\t": "\t", "none": NO_SEPARATOR}.get(typed or "", typed)
    if separator is not None and (len(separator.encode()) != 1 or separator in '\0\r\n"\\'):
        raise OptionError(f"--separator must be tab, none or one ASCII character, not {typed!r}.")
    return separator


class Layout(NamedTuple):
    dialect: Dialect
    names: list[str]
    width: int
    """Most rows have this many fields. It differs from the number of names if only one of them ends in a separator."""
    start: int
    """This is the offset of the first record."""
    title_rows: int = 0


class _Reading(NamedTuple):
    """One way to read the start of a file."""

    layout: Layout
    titles: list[list[str]]
    rows: list[list[str]]
    is_well_quoted: bool

    def merit(self, wanted: Collection[str]) -> tuple[bool, bool, bool, float]:
        names = self.layout.names
        regular = (1 + sum(fits(row, names) for row in self.rows)) / (1 + len(self.rows))
        return headings.has_names(names, wanted), len(names) > 1, self.is_well_quoted, regular


def is_blank(row: list[str]) -> bool:
    return len(row) < 2 and not "".join(row).strip()


def fits(row: list[str], names: list[str]) -> bool:
    """Either the heading or the row may end in separators that the other lacks."""
    return max(len(row), 1) >= headings.filled(names) and not any(row[len(names) :])


def first_lines(text: Text) -> tuple[Piece, bool]:
    """The lines that start in a file's first MiB, and whether the file is no longer than that."""
    pieces: list[Piece] = []
    for piece in text.with_returns(True).pieces(LINES, keep_returns=True):
        if sum(len(each.data) for each in pieces) > _SAMPLE_BYTES:
            break
        pieces.append(piece)
    data = b"".join(piece.data for piece in pieces)
    # The sample must not depend on how the file happens to come in pieces.
    end = re.compile(rb"\r\n|\r|\n").search(data, _SAMPLE_BYTES)
    sample = Piece(pieces[0].offset if pieces else 0, data[: end.end()] if end else data)
    if 0 in sample.data:
        text.decode(sample)
    return sample, len(data) <= _SAMPLE_BYTES


class Sample:
    """The first lines of a file."""

    def __init__(self, text: Text, options: TableOptions, wanted: Collection[str]) -> None:
        self._text, self._options, self._wanted = text, options, wanted
        (self._offset, self._data), self._is_whole = first_lines(text)

    def layout(self, doubts: Doubts, likely: Layout | None = None) -> tuple[Layout, list[list[str]]]:
        """The layout, and the first records. `likely` is that of an earlier file."""
        hint = re.match(rb"sep=([ -~\t])[\r\n]", self._data)  # Excel writes this line.
        stated = self._options.separator or (hint and hint[1].decode())
        if likely and self._options.header:
            reading = self._read(stated or likely.dialect.separator, bool(hint))
            if reading.layout.names == likely.names and not reading.titles:
                return reading.layout, reading.rows
        candidates = stated or (NO_SEPARATOR + ("\t" if self._options.tabs else _SEPARATORS))
        readings = [self._read(separator, bool(hint)) for separator in candidates]
        best = max(readings, key=lambda reading: reading.merit(self._wanted))
        if best.layout.names:
            if not stated and (unclear := self._unclear_separator(best)):
                doubts.note(Doubt.SEPARATOR, self._text.source.name, repr(unclear))
            self._check_heading(best, doubts)
        return best.layout, best.rows

    def _dialect(self, separator: str) -> tuple[Dialect, bool]:
        """Also returns whether the sample's quoting is sound in it."""

        def tried(quoting: str) -> tuple[bool, int]:
            _, ends, found = Dialect(separator, quoting, True).frame(self._data)
            return found.bad_quote < 0 and not (found.ends_in_quotes and self._is_whole), len(ends)

        quoting = self._options.quoting
        if quoting == "auto":
            quoting = "backslash" if b'\\"' in self._data and tried("backslash") > max(tried("on"), (True, 0)) else "on"
            # In TSV a quotation mark is often only text. Reading it so can never merge rows.
            if (separator == "\t" or self._options.tabs) and not tried(quoting)[0]:
                quoting = "off"
        found = Dialect(separator, quoting, True).frame(self._data).findings
        returns_end_lines = self._text.decide_returns(found.returns, found.feeds)
        return Dialect(separator, quoting, returns_end_lines), tried(quoting)[0]

    def _read(self, separator: str, hinted: bool) -> _Reading:
        dialect, is_well_quoted = self._dialect(separator)
        frame, skipped = dialect.frame(self._data), self._options.skip_rows or 0
        spans = list(islice(frame.spans(), hinted + skipped, hinted + skipped + _SAMPLE_ROWS))
        if skipped and not spans and not self._is_whole:
            raise OptionError(f"--skip-rows {skipped} reaches beyond the first MiB of {self._text.source.name}.")
        parsed = dialect.rows([frame.data[start:end].decode(errors="replace") for start, end in spans])
        placed = [(span, row) for span, row in zip(spans, parsed, strict=True) if not is_blank(row)]
        rows = [row for _, row in placed]
        if not rows:
            start = self._offset + (spans[0][0] if spans else len(frame.data))
            return _Reading(Layout(dialect, [], 0, start), [], [], is_well_quoted)
        if not self._options.header:
            names = [str(place + 1) for place in range(headings.usual_width(rows))]
            layout = Layout(dialect, names, len(names), self._offset + spans[0][0], skipped)
            return _Reading(layout, [], rows, is_well_quoted)
        place = headings.find_heading(rows, self._wanted) if self._options.skip_rows is None else 0
        ((_, end), names), records = placed[place], rows[place + 1 :]
        width = headings.usual_width([row for row in records if fits(row, names)]) or len(names)
        layout = Layout(dialect, names, width, self._offset + end, skipped + place)
        return _Reading(layout, rows[:place], records, is_well_quoted)

    def _check_heading(self, reading: _Reading, doubts: Doubts) -> None:
        if not self._options.header:
            return
        name, (dialect, names, _, start, _) = self._text.source.name, reading.layout
        self._text.decode(Piece(self._offset, self._data[: start - self._offset]))
        if reading.titles:
            doubts.note(Doubt.TITLE_ROWS, name, excerpt(dialect.separator.join(reading.titles[0])))
        verdict, shown = headings.judge(names, reading.rows, self._wanted), excerpt(dialect.separator.join(names))
        if not self._wanted and (verdict is Verdict.RECORD or headings.prose_in(names)):
            hint = "Pass --no-header if the file has none, or name the column with --column."
            raise OocoreError(f"{name}: the first row, {shown}, looks like data, not the columns' names. {hint}")
        if verdict is not Verdict.HEADING:
            doubts.note(Doubt.HEADING, name, shown)

    def _unclear_separator(self, reading: _Reading) -> str | None:
        """A separator may only be punctuation, and what was taken for punctuation may be a separator."""
        (dialect, names, *_), rows = reading.layout, reading.rows
        if len(names) > 1:
            is_unnamed = not self._options.header or headings.judge(names, rows, self._wanted) is not Verdict.HEADING
            is_prose = all(field.startswith(" ") for row in rows for field in row[1:])
            return dialect.separator if is_unnamed and is_prose else None
        if self._options.header and (inside := re.search(rf"[{_SEPARATORS}](?=\S)", names[0])):
            return inside[0]
        if len(rows) < 2 or dialect.separator != NO_SEPARATOR or b'"' in self._data:
            return None
        for separator in _SEPARATORS:
            counts = {len(re.findall(re.escape(separator) + r"\S", row[0])) for row in rows}
            if len(counts) == 1 and counts != {0}:
                return separator
        return None
