"""The type of a kept column. Every value is read as text, and the column gets the first type that all of them fit."""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oocore.errors import excerpt, warn
from oocore.store.strings import Strings
from oocore_kernels.arrays import Array

MISSING = "^(|NA|N/A|n/a|NaN|nan|NaT|NULL|null|None|\\\\N)$"
"""These are missing values only in a column whose other values are all numbers or dates."""
_DAY = r"\d{4}-\d\d-\d\d"
_ZONE = r"(Z|[+-]\d\d(:?\d\d)?)"
_OTHER_DAY = r"\d{4}[/.-]\d\d?[/.-]\d\d?|\d\d?[/.-]\d\d?[/.-]\d{4}|\d\d?/\d\d?/\d\d"
_NAMED_DAY = r"\d\d?[ -][A-Za-z]{3,9}[ -]\d{2,4}|[A-Za-z]{3,9} \d\d?, \d{4}"
_LIKE_A_DATE = "like a date"
"""This is no type. It counts the dates that need `--date-format`."""
_PATTERNS = {
    # A leading zero or a plus sign makes a code, and a longer run of digits would not survive as a float.
    "integer": r"0|-?[1-9]\d{0,18}",
    "number": r"-?((0|[1-9]\d{0,14})(\.\d+)?|\.\d+)([eE][+-]?[0-2]?\d\d?)?|-?inf",
    "boolean": "true|false|True|False|TRUE|FALSE",
    "date": _DAY,
    "time": rf"{_DAY}([T ]\d\d:\d\d(:\d\d(\.\d+)?)?{_ZONE}?)?",
    _LIKE_A_DATE: rf"({_OTHER_DAY}|{_NAMED_DAY})(,? \d\d?:.*)?",
}
_WITH_GAPS = ("number", "date", "time")
_NEARLY_ALL = 0.9
_DATES = ("date", "time")


@dataclass
class Evidence:
    """How many of a column's values fit each type. That of several parts adds up."""

    rows: int = 0
    missing: int = 0
    fitting: Counter[str] = field(default_factory=Counter)
    misfits: dict[str, str] = field(default_factory=dict)
    """This has the first value that does not fit each type."""

    @classmethod
    def of(cls, cells: Strings, date_format: str | None) -> "Evidence":
        text = _as_arrow(cells)
        typed = text.filter(pc.invert(pc.match_substring_regex(text, MISSING)))
        found, dated = cls(len(text), len(text) - len(typed)), in_iso(typed, date_format)
        for kind, pattern in _PATTERNS.items():
            filled = dated if kind in _DATES else typed
            fits = pc.match_substring_regex(filled, f"^({pattern})$")
            others, matching = filled.filter(pc.invert(fits)), filled.filter(fits)
            misfit = others[0].as_py() if len(others) else _first_invalid(matching, kind)
            found.fitting[kind] = len(matching) - (misfit is not None and not len(others))
            found.misfits |= {} if misfit is None else {kind: misfit}
        return found

    def __add__(self, later: "Evidence") -> "Evidence":
        counts = self.rows + later.rows, self.missing + later.missing, self.fitting + later.fitting
        return Evidence(*counts, later.misfits | self.misfits)

    def decide(self, name: str, is_textual: bool) -> str:
        """`is_textual` says that the file gave the values as strings, so that only dates are looked for."""
        kinds = _DATES if is_textual else (*_DATES, "integer", "number", "boolean")
        for kind in kinds:
            if self.fitting[kind] and kind not in self.misfits and (kind in _WITH_GAPS or not self.missing):
                return kind
        for kind in ("time", "number"):
            if kind in kinds and self.fitting[kind] > _NEARLY_ALL * (self.rows - self.missing) > 0:
                noun = "a date" if kind == "time" else "a plain number"
                warn(
                    f"The column {excerpt(name)} is kept as text, because {excerpt(self.misfits[kind])} is not {noun}."
                )
                return "text"
        if self.fitting[_LIKE_A_DATE] > _NEARLY_ALL * (self.rows - self.missing):
            advice = f"Say how to read {excerpt(self.misfits['time'])}, as in --date-format '%d/%m/%Y'."
            warn(f"The column {excerpt(name)} looks like dates, but is kept as text. {advice}")
        return "text"


def _as_arrow(cells: Strings) -> Any:
    offsets = np.append(0, cells.ends - np.arange(1, len(cells) + 1))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(np.delete(cells.data, cells.ends - 1))]
    return pc.ascii_trim_whitespace(pa.Array.from_buffers(pa.large_string(), len(cells), buffers))


def in_iso(text: Any, date_format: str | None) -> Any:
    """Rewrite the values that have the format. Arrow's own `strptime` would take February 30 for a day in March."""
    if date_format is None:
        return text
    distinct, has_time = text.dictionary_encode(), re.search("%[HIXc]", date_format)

    def rewritten(value: str) -> str:
        try:
            moment = datetime.strptime(value, date_format)
        except (ValueError, re.error):
            return value
        return (moment if has_time else moment.date()).isoformat()

    return pa.array(map(rewritten, distinct.dictionary.to_pylist()), pa.large_string()).take(distinct.indices)


def _first_invalid(text: Any, kind: str) -> str | None:
    """A value may look right and still be none, as February 30 does."""
    try:
        _parsed(text, kind)
    except pa.ArrowInvalid:
        half = len(text) // 2
        return (_first_invalid(text[:half], kind) or _first_invalid(text[half:], kind)) if half else text[0].as_py()
    return None


def _parsed(text: Any, kind: str) -> Any:
    if kind == _LIKE_A_DATE:
        return text
    if kind == "time":
        for pattern, replacement in [(f"^{_DAY}$", r"\0T00:00"), (r"(\.\d{6})\d+", r"\1"), (r"[T ][\d:.]+$", r"\0Z")]:
            text = pc.replace_substring_regex(text, pattern, replacement)
        return text.cast(pa.timestamp("us", "UTC")).cast(pa.int64())
    if kind == "date":
        return text.cast(pa.date32()).cast(pa.int32()).cast(pa.int64())
    return (
        text.cast(pa.bool_()).cast(pa.int8())
        if kind == "boolean"
        else text.cast("int64" if kind == "integer" else "double")
    )


def stored_values(cells: Strings, kind: str, date_format: str | None) -> Array | Strings:
    """The values of a column whose type is settled. A missing one is NaN, or the integer that stands for NaT."""
    if kind == "text":
        return cells
    text = in_iso(_as_arrow(cells), date_format if kind in _DATES else None)
    filled = pc.invert(pc.match_substring_regex(text, MISSING))
    parsed = np.from_dlpack(_parsed(text.filter(filled), kind))
    values = np.full(len(cells), np.nan if kind == "number" else np.iinfo(parsed.dtype.name).min, parsed.dtype)
    values[np.from_dlpack(filled.cast(pa.uint8())).view(bool)] = parsed
    return values
