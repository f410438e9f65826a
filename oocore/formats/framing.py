"""Where the records of CSV and TSV end. Arrow splits them into fields, but would pass over bad quoting in silence."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from oocore.formats.streams import raw_chunks
from oocore.formats.text import LINES, MOST_RECORD_BYTES, Text
from oocore.store.writing import Mapper
from oocore_kernels.arrays import Array
from oocore_kernels.scan.quotes import Findings, Rules, find_records

NO_SEPARATOR = "\x1f"
"""It stands in where a file has one column."""
_GLANCE_BYTES = 2**16


class Frame(NamedTuple):
    """The whole records at the start of some lines."""

    data: bytes
    """Their quoting is in the standard form here. Each byte is where it was, so a NUL stands for one that is gone."""
    ends: Array
    findings: Findings

    def spans(self) -> Iterator[tuple[int, int]]:
        return pairwise([0, *self.ends.tolist()])


class Dialect(NamedTuple):
    separator: str
    quoting: str
    """This is `on`, `off` or `backslash`."""
    returns_end_lines: bool

    def frame(self, data: bytes, width: int = 1, in_quotes: bool = False) -> Frame:
        rules = Rules(ord(self.separator), self.quoting != "off", self.quoting == "backslash", self.returns_end_lines)
        return Frame(*find_records(data, rules, width, in_quotes))

    def rows(self, records: list[str]) -> Iterator[list[str]]:
        """The fields of each of a frame's records."""
        csv.field_size_limit(max(csv.field_size_limit(), MOST_RECORD_BYTES))
        quoting: Any = csv.QUOTE_NONE if self.quoting == "off" else csv.QUOTE_MINIMAL
        return csv.reader((record.replace("\0", "") for record in records), delimiter=self.separator, quoting=quoting)


class Outline(NamedTuple):
    """What some lines come to, if they start inside quotation marks or if they start outside."""

    first_end: int | None
    """This is the offset at which their first record ends, if one does."""
    ends_in_quotes: bool | None
    """This is None if their quoting is bad."""


def outline(dialect: Dialect, text: Text) -> list[Outline]:
    """Both readings of a range of a file: from outside quotation marks, and from inside."""
    outlines = [Outline(None, False), Outline(None, True)]
    for piece in replace(text, errors="strict").pieces(LINES, keep_returns=True):
        for start, (first_end, in_quotes) in enumerate(outlines):
            if in_quotes is not None:
                _, ends, findings = dialect.frame(piece.data, in_quotes=in_quotes)
                first_end = piece.offset + int(ends[0]) if first_end is None and len(ends) else first_end
                outlines[start] = Outline(first_end, None if findings.bad_quote >= 0 else findings.ends_in_quotes)
    return outlines


def record_starts(dialect: Dialect, ranges: list[Text], mapper: Mapper) -> list[int]:
    """Offsets at which records start, about one for each range after the first.

    Usually the first lines of a range make sense in only one reading. If that is the wrong one, then the file has
    bad quoting there, which the task before the cut runs into. Otherwise the ranges are read through,
    unless the file has no quotation mark at all.
    """
    glances = [replace(text, stop=text.start + min(text.size, _GLANCE_BYTES)) for text in ranges[1:]]
    seen = list(mapper(partial(outline, dialect), glances))
    sound = [[reading.first_end for reading in both if reading.ends_in_quotes is not None] for both in seen]
    starts = [ends[0] for ends in sound if len(ends) == 1 and ends[0] is not None]
    if len(starts) == len(glances):
        return starts
    if not any(mapper(has_quotes, ranges)):
        return [outside.first_end for outside, _ in seen if outside.first_end is not None]
    return _followed_starts(mapper(partial(outline, dialect), ranges))


def has_quotes(text: Text) -> bool:
    return any(b'"' in chunk for chunk in raw_chunks(text.source, text.start, text.start + text.size))


def _followed_starts(outlines: Iterable[list[Outline]]) -> list[int]:
    """Each range's end says how to read the next one. No start is found after any bad quoting."""
    starts, in_quotes = [], False
    for number, both in enumerate(outlines):
        first_end, ends_in_quotes = both[in_quotes]
        if number and first_end is not None:
            starts.append(first_end)
        if ends_in_quotes is None:
            break
        in_quotes = ends_in_quotes
    return starts


def blank_lines(frame: Frame) -> int:
    starts, text = np.append(0, frame.ends[:-1]), np.frombuffer(frame.data, np.uint8)
    firsts: bytes = text[starts].tobytes()
    return firsts.count(b"\r") + firsts.count(b"\n")
