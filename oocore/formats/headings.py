"""Which of a table's first rows names its columns, and how sure that is. A record must never be taken for one."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from enum import Enum

from oocore.formats.records import TEXT_NAMES, loosely

Row = Sequence[str]

USUAL_NAMES = TEXT_NAMES | {
    *("id", "index", "key", "name", "title", "label", "category", "class", "date", "time", "url", "author", "user"),
    *("review", "comment", "message", "tweet", "abstract", "summary", "description", "article", "question", "doc"),
}
NO_VALUES = ("na", "n/a", "nan", "null", "none", "-", "?")
_MOST_TITLE_ROWS = 30
_MOST_WORDS_IN_A_NAME = 3
_FIGURE = re.compile(r"\s*[-+]?[\d.][\d.,:/ TZe+-]*%?\s*")
"""This matches numbers, dates and times."""


class Verdict(Enum):
    HEADING = "heading"
    LIKELY = "likely"
    UNCLEAR = "unclear"
    RECORD = "record"


def filled(row: Row) -> int:
    """The number of fields up to the last one that is not empty."""
    return next((place for place in range(len(row), 0, -1) if row[place - 1]), 0)


def usual_width(rows: Sequence[Row]) -> int:
    """Title rows are short, so a tie goes to the wider."""
    return max(Counter(map(len, rows)).items(), key=lambda pair: pair[::-1], default=(0, 0))[0]


def has_names(row: Row, wanted: Collection[str]) -> bool:
    return set(map(loosely, wanted)) <= set(map(loosely, row))


def find_heading(rows: Sequence[Row], wanted: Collection[str]) -> int:
    """The first row, unless a later one looks like the heading and all above it are too short to be records."""
    width, early = usual_width(rows), list(enumerate(rows[:_MOST_TITLE_ROWS]))
    by_name = (place for place, row in early if wanted and has_names(row, wanted))
    by_width = (place for place, row in early if len(row) == width and filled(row) >= min(2, width))
    for place in (next(by_name, None), next(by_width, 0)):
        if place is not None:
            is_title = all(filled(row) < filled(rows[place]) or row[0].startswith("#") for row in rows[:place])
            verdict = judge(rows[place], rows[place + 1 :], wanted)
            return place if is_title and verdict in (Verdict.HEADING, Verdict.LIKELY) else 0
    return 0


def prose_in(names: Row) -> str | None:
    return next((name for name in names if len(name.split()) > _MOST_WORDS_IN_A_NAME), None)


def judge(names: Row, rows: Sequence[Row], wanted: Collection[str]) -> Verdict:
    """Compare each name with the values under it."""
    if has_names(names, wanted) and not all(map(_FIGURE.fullmatch, wanted)):
        return Verdict.HEADING
    numbered = list(names[not names[0] :])
    if numbered == list(map(str, range(len(numbered)))) and len(names) > 1:  # pandas names columns so.
        return Verdict.HEADING
    others = [row for row in rows if row != names]
    columns = [[row[place] for row in others if len(row) > place and row[place]] for place in range(len(names))]
    signs = [_sign(name, values) for name, values in zip(names, columns, strict=True)]
    reasons = signs.count(Verdict.HEADING) + sum(loosely(name) in USUAL_NAMES for name in names)
    if Verdict.RECORD in signs:
        return Verdict.UNCLEAR if reasons else Verdict.RECORD
    # A record may have one usual word, or one word among numbers, by chance.
    if reasons >= min(2, len(names)) or any(loosely(name) in TEXT_NAMES for name in names):
        return Verdict.HEADING
    return Verdict.LIKELY if reasons else Verdict.UNCLEAR


def _shape(value: str) -> str:
    return "0" if _FIGURE.fullmatch(value) else re.sub(r"\d+", "0", value)


def _sign(name: str, values: Sequence[str]) -> Verdict:
    if name in values or len(name.split()) > _MOST_WORDS_IN_A_NAME:
        return Verdict.RECORD
    shapes = set(map(_shape, values))
    if name and _shape(name) in shapes:
        return Verdict.RECORD
    # A missing value above a column of numbers says nothing.
    is_name = name and loosely(name) not in NO_VALUES
    return Verdict.HEADING if is_name and shapes == {"0"} else Verdict.UNCLEAR
