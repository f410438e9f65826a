"""Working out an edge list's layout from its start: the separator, the quoting, and whether it has a header."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

from oocore.errors import OocoreError, excerpt
from oocore.formats import headings
from oocore.formats.doubts import Doubt, Doubts
from oocore.formats.edge_columns import ends_by_name, is_weight_name
from oocore.formats.framing import Dialect
from oocore.formats.layouts import Layout, first_lines, fits
from oocore.formats.records import loosely
from oocore.formats.text import Piece, Text

MATRIX_MARKET = re.compile(r"\s*%%?matrixmarket", re.IGNORECASE)
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_SEPARATORS = "\t;|, "
"""Of two that both part every line, the earlier is the less likely to be in an id or a number."""
_SAMPLE_LINES, _ROWS_FOR_SEPARATOR, _FEWEST_TO_JUDGE = 5000, 200, 10

Row = list[str]


class Syntax(NamedTuple):
    """What is known of a file beforehand."""

    separator: str | None
    likely_separator: str | None
    header: bool | None
    quoting: str
    skip_rows: int
    comments: str
    columns: tuple[str, ...]
    """The options name these."""
    heading: Sequence[str] = ()
    """Another of the files has this header."""


class Start(NamedTuple):
    """What the first lines showed."""

    layout: Layout
    edges: list[Row]
    is_named: bool
    remarks: list[str]
    """These are the comments above the first row."""


class _Line(NamedTuple):
    start: int
    stop: int
    text: str


class _Reading(NamedTuple):
    """One way to split the first lines."""

    separator: str
    rows: list[Row]

    @property
    def width(self) -> int:
        return headings.usual_width([row[: headings.filled(row)] for row in self.rows])

    @property
    def regularity(self) -> int:
        names = ["-"] * self.width
        return sum(fits(row, names) for row in self.rows) if len(names) > 1 else 0


def _split(line: str, separator: str, syntax: Syntax) -> Row:
    """The fields of one line, as the kernel finds them."""
    if separator != " ":
        quoting: Any = csv.QUOTE_NONE if syntax.quoting == "off" else csv.QUOTE_MINIMAL
        fields = next(csv.reader([line[: 2**16]], delimiter=separator, quoting=quoting))
        return [field.strip() for field in fields]
    fields = re.findall(r"[^ \t]+" if syntax.quoting == "off" else r'"(?:[^"]|"")*"|[^ \t]+', line)
    rest = (place for place, field in enumerate(fields) if place > 1 and field[0] in syntax.comments + "{")
    return [field.strip('"') for field in fields[: next(rest, None)]]


def _has_stated_name(row: Row, syntax: Syntax) -> bool:
    is_named = any(not column.isdigit() and headings.has_names(row, [column]) for column in syntax.columns)
    return is_named or row == list(syntax.heading)


def _is_plainly_header(row: Row, syntax: Syntax) -> bool:
    return bool(ends_by_name(row)) or _has_stated_name(row, syntax)


def _choose_separator(lines: list[str], syntax: Syntax, name: str, doubts: Doubts) -> str:
    separators = syntax.separator or _SEPARATORS
    readings = [_Reading(each, [_split(line, each, syntax) for line in lines]) for each in separators]
    if not (most := max(reading.regularity for reading in readings)):
        return syntax.separator or syntax.likely_separator or " "
    best, *rivals = [reading for reading in readings if reading.regularity == most]
    for reading in (best, *rivals):
        first, *others = reading.rows
        has_numbers = all(NUMBER.fullmatch(field) for row in others or [first] for field in row)
        if _is_plainly_header(first, syntax) or (has_numbers and reading.width > best.width):
            return reading.separator
    # Ids may well have spaces, so those raise a doubt only if they give more fields and the file's name does not help.
    is_spaced = best.separator == syntax.likely_separator or f"{best.separator} " in lines[0]
    for rival in rivals if best.separator != "\t" else ():
        if rival.separator != " " or (rival.width > best.width and not is_spaced):
            doubts.note(Doubt.SEPARATOR, name, repr(rival.separator))
    return best.separator


def _count_titles(rows: list[Row], syntax: Syntax) -> int:
    """A title is above a plain header, and has fewer values than that."""
    sizes = [sum(map(bool, row)) for row in rows[:_FEWEST_TO_JUDGE]]
    places = (place for place, size in enumerate(sizes) if size > max(sizes[:place], default=0))
    return next((place for place in places if _is_plainly_header(rows[place], syntax)), 0)


def _has_header(rows: list[Row], syntax: Syntax, name: str, doubts: Doubts) -> bool:
    first, *others = rows
    others = [row for row in others if row != first] if ends_by_name(first) else others
    shown, below = excerpt(" ".join(first)), Counter(field for row in others for field in row[:2])
    if _has_stated_name(first, syntax) or (len(first) > 2 and not first[0] and all(first[1:]) and below["0"]):
        return True  # In the second case, pandas has left its index without a name.
    shapes = {re.sub(r"\d+", "0", field) for row in others for field in row[:2]}
    if first == list(map(str, range(len(first)))) and others and "0" not in shapes:  # pandas names columns so.
        doubts.note(Doubt.HEADING_AS_EDGE, name, shown)
        return False
    if len(first) < 2 or any(field in below or re.sub(r"\d+", "0", field) in shapes for field in first[:2] if field):
        return False
    if ends_by_name(first) or (not first[0] and len(first) > 2) or any(map(is_weight_name, first[2:])):
        return True
    columns = [[row[place] for row in others if place < len(row) and row[place]] for place in range(len(first))]
    is_word = [not re.search(r"\d", field) and loosely(field) not in headings.NO_VALUES for field in first]
    over_numbers = [
        bool(values) and not NUMBER.fullmatch(field) and all(map(NUMBER.fullmatch, values))
        for field, values in zip(first, columns, strict=True)
    ]
    if all(over_numbers[:2]):
        return True
    over_codes = all(values and all(re.search(r"\d", value) for value in values) for values in columns[:2])
    # Above a column that an option numbers, a word may be a bad weight, which must get its error.
    spare = [place for place in range(2, len(first)) if str(place + 1) not in syntax.columns]
    if (all(is_word[:2]) and (over_codes or any(over_numbers[:2]))) or any(
        is_word[at] and over_numbers[at] for at in spare
    ):
        doubts.note(Doubt.EDGE_AS_HEADING, name, shown)
        return True
    # An edge between two nodes that never come again is odd where the other rows' nodes do.
    recurring = [any(below[field] > 1 for field in row[:2]) for row in others]
    if len(recurring) >= _FEWEST_TO_JUDGE and sum(recurring) >= 0.9 * len(recurring):
        doubts.note(Doubt.HEADING_AS_EDGE, name, shown)
    return False


def _dialect(sample: bytes, separator: str, syntax: Syntax, text: Text) -> Dialect:
    def is_sound(quoting: str) -> bool:
        return Dialect(separator, quoting, True).frame(sample).findings.bad_quote < 0

    quoting = syntax.quoting
    if quoting == "auto":
        quoting = "backslash" if b'\\"' in sample and is_sound("backslash") and not is_sound("on") else "on"
        if separator in " \t" and not (is_sound(quoting) and re.search(rb'(^|\s)"', sample)):
            quoting = "off"
    found = Dialect(separator, quoting, True).frame(sample).findings
    return Dialect(separator, quoting, text.decide_returns(found.returns, found.feeds))


def _lines(sample: Piece, skipped: int) -> list[_Line]:
    """Those that are not blank."""
    lines = (
        _Line(offset, offset + len(data), data.decode(errors="replace").strip("\r\n"))
        for offset, data in islice(sample.lines(), skipped, None)
    )
    return [line for line in lines if line.text.strip(_SEPARATORS).strip()]


def read_start(text: Text, syntax: Syntax, doubts: Doubts) -> Start:
    """A file without any edge gets two columns."""
    (sample, is_whole), name = first_lines(text), text.source.name
    lines = _lines(sample, syntax.skip_rows)
    if lines and (hint := re.fullmatch(r"sep=([ -~\t])", lines[0].text)):  # Excel writes this line.
        syntax, lines = syntax._replace(separator=syntax.separator or hint[1]), lines[1:]
    if lines and MATRIX_MARKET.match(lines[0].text):
        raise OocoreError(f"{name} is Matrix Market, so it must be the only input, with no other --format than mm.")
    records = list(islice((line for line in lines if line.text.lstrip()[0] not in syntax.comments), _SAMPLE_LINES))
    if not records and not is_whole:
        raise OocoreError(f"{name} has no edge in its first MiB. If ids start with # or %, pass --comments none.")
    # Without a header, the comments are read too, so that any which look like edges are noticed.
    start = lines[0].start if lines else sample.offset + len(sample.data)
    separator = _choose_separator([line.text for line in records[:_ROWS_FOR_SEPARATOR]], syntax, name, doubts)
    if not records:
        return Start(Layout(_dialect(b"", separator, syntax, text), ["1", "2"], 2, start), [], False, [])
    rows = [_split(line.text, separator, syntax) for line in records]
    if titles := 0 if syntax.skip_rows or syntax.header is False else _count_titles(rows, syntax):
        doubts.note(Doubt.TITLE_ROWS, name, excerpt(records[0].text))
    remarks, first, rows = lines[: lines.index(records[0])], records[titles], rows[titles:]
    has_header = bool(titles or (_has_header(rows, syntax, name, doubts) if syntax.header is None else syntax.header))
    numbered = [int(column) for column in syntax.columns if column.isdecimal() and int(column) <= max(map(len, rows))]
    names, is_named = [str(at + 1) for at in range(max(2, _Reading(separator, rows).width, *numbered))], has_header
    if has_header:
        text.decode(Piece(first.start, sample.data[first.start - sample.offset : first.stop - sample.offset]))
        start, names = first.stop, rows[0]
    elif remarks:  # SNAP's files name their columns in the last comment.
        said = _split(remarks[-1].text.lstrip(syntax.comments + " \t") or "-", separator, syntax)
        if is_named := len(said) == len(names) and _is_plainly_header(said, syntax):
            start, names = remarks[-1].stop, said
    dialect = _dialect(sample.data[first.start - sample.offset :], separator, syntax, text)
    layout = Layout(dialect, names, len(names), start, syntax.skip_rows + titles)
    return Start(layout, rows[has_header:], is_named, [line.text for line in remarks])
