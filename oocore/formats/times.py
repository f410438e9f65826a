"""The column that orders a log: ISO 8601 times, which become nanoseconds since 1970, or plain numbers."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from fractions import Fraction
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oocore.errors import OocoreError, OptionError, warn
from oocore.formats.cells import Cells, as_mask, decoded, is_filled, is_number
from oocore.formats.column_types import MISSING, in_iso
from oocore.formats.doubts import Place, named
from oocore_kernels.arrays import Array

NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}
_PAUSES = {"s|secs?|seconds?": 1, "m|mins?|minutes?": 60, "h|hrs?|hours?": 3600, "d|days?": 86400, "w|weeks?": 604800}
_LAST_INTEGER = np.iinfo(np.int64).max
_MOST_SECONDS = 10**11
"""Unix times in seconds stay below this until beyond the year 5000. Each finer unit takes the next three digits."""
_RECENT = {unit: (5 * 10**17 // size, 22 * 10**17 // size) for unit, size in reversed(NANOSECONDS.items())}
"""In each unit, these are the Unix times from 1985 to 2039."""
_RECENT_EDGES = np.array(list(_RECENT.values())).ravel()
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(([01]\d|2[0-3])([0-5]\d){0,2})?")
_ZONE = r"\d:\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$"
_RESPELLINGS = [
    (r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", r"\1-\2-\3T\4:\5:\6"),
    (r"^(\d{4})[/.-](\d\d?)[/.-](\d\d?)", r"\1-\2-\3"),
    (r"^(\d{4})-(\d)-", r"\1-0\2-"),
    (r"^(\d{4}-\d\d)-(\d)\b", r"\1-0\2"),
    (r"^(\d{4}-\d\d-\d\d)$", r"\1T00:00"),
    (r"^(.{10})[ T](\d:)", r"\1T0\2"),
    (r"(:\d\d)[.,](\d{1,9})\d*", r"\1.\2"),
    (r" ?(UTC|GMT)$", "Z"),
    (r" (Z|[+-]\d\d(:?\d\d)?)$", r"\1"),
]
"""These turn other unambiguous spellings into the one that Arrow reads."""
_NOT_A_TIME = (
    "is no number, and no time in ISO 8601 from 1678 to 2261. Other dates could be read in two ways, so say how with "
    "--date-format, as in '%d/%m/%Y %H:%M'"
)


def last_time(dtype: Any) -> Any:
    """What stands for a missing time, which sorts after all others."""
    return np.inf if dtype == np.float64 else _LAST_INTEGER


def as_type(times: Array, dtype: Any) -> Array:
    return times if times.dtype == dtype else np.where(times == _LAST_INTEGER, np.inf, times)


@dataclass
class Clock:
    """What a column's values were. That of several parts adds up."""

    kinds: dict[str, Place] = field(default_factory=dict)
    """This has the first `number`, the first `zoned` time and the first `local` one."""
    bands: dict[int, tuple[float, Place]] = field(default_factory=dict)
    """This has the first number in each band that `_RECENT_EDGES` makes. The odd bands are Unix times."""
    extremes: tuple[float, ...] = ()
    """These are the least number and the greatest."""
    has_fractions: bool = False

    @property
    def dtype(self) -> Any:
        return np.float64 if self.has_fractions else np.int64

    def absorb(self, later: "Clock") -> None:
        self.kinds, self.has_fractions = later.kinds | self.kinds, self.has_fractions or later.has_fractions
        both = self.extremes + later.extremes
        self.bands, self.extremes = later.bands | self.bands, (min(both), max(both)) if both else ()

    def read(self, cells: Cells, column: int, date_format: str | None) -> Array:
        values = decoded(cells.columns[column])
        if pa.types.is_duration(values.type):  # It is as good as a time since 1970.
            values = values.view(pa.timestamp(values.type.unit))
        is_time = pa.types.is_timestamp(values.type) or pa.types.is_date(values.type)
        values = values if is_time or (is_number(values.type) and not date_format) else cells.text(column)
        if (
            values.type == pa.large_string()
            and not date_format
            and (times := self._read_plain(values, cells)) is not None
        ):
            return times
        if values.type == pa.large_string():
            values = pc.utf8_trim_whitespace(values)
            filled = ~as_mask(pc.match_substring_regex(values, MISSING))
        else:
            filled = is_filled(values)
        if not filled.any():
            return np.full(len(filled), _LAST_INTEGER)
        some = Cells([values], cells.place) if filled.all() else Cells([values], cells.place).only(filled)
        found = self._read_text(some, date_format) if values.type == pa.large_string() else self._read_typed(some)
        times = np.full(len(filled), last_time(found.dtype), found.dtype)
        times[filled] = found
        return times

    def _read_plain(self, text: Any, cells: Cells) -> Array | None:
        """The quick way, for values that are all there and all spelled as Arrow would."""
        for kind in (pa.int64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
            with suppress(pa.ArrowInvalid):
                text[:1].cast(kind)  # Arrow is slow to refuse many values.
                return self._read_typed(Cells([text.cast(kind)], cells.place))
        return None

    def _read_typed(self, cells: Cells) -> Array:
        [values] = cells.columns
        if not is_number(values.type):
            zone = getattr(values.type, "tz", None)
            self.kinds.setdefault("zoned" if zone else "local", cells.place(0))
            exact = cells.converted(
                values, lambda some: some.cast(pa.timestamp("ns", zone)), "is not from 1678 to 2261"
            )
            return np.from_dlpack(exact.view(pa.int64()))
        kind = (
            pa.int64() if pa.types.is_integer(values.type) or getattr(values.type, "scale", None) == 0 else pa.float64()
        )
        numbers = np.from_dlpack(cells.converted(values, lambda some: some.cast(kind), "is too large"))
        if len(endless := np.flatnonzero(~np.isfinite(numbers) | (numbers == _LAST_INTEGER))):
            raise cells.error(endless[0], f"{numbers[endless[0]]} is no time.")
        extremes = numbers.min().item(), numbers.max().item()
        is_one_band = len(set(np.searchsorted(_RECENT_EDGES, extremes))) == 1
        found = np.unique(np.searchsorted(_RECENT_EDGES, numbers[:1] if is_one_band else numbers), return_index=True)
        bands = {int(band): (numbers[row].item(), cells.place(int(row))) for band, row in zip(*found, strict=True)}
        self.absorb(Clock({"number": cells.place(0)}, bands, extremes, kind == pa.float64()))
        return numbers

    def _read_text(self, cells: Cells, date_format: str | None) -> Array:
        [typed] = cells.columns
        text = in_iso(typed, date_format)
        if (times := None if date_format else self._read_plain(text, cells)) is not None:
            return times
        if not date_format and re.fullmatch(r"[-+]?\d*\.?\d*([eE][-+]?\d+)?", text[0].as_py()):
            numbers = cells.converted(
                text, lambda some: some.cast(pa.float64()), "is no number, unlike those before it"
            )
            return self._read_typed(Cells([numbers], cells.place))
        text = pc.ascii_upper(text)
        for pattern, replacement in _RESPELLINGS:
            text = pc.replace_substring_regex(text, pattern, replacement)
        is_zoned = as_mask(pc.match_substring_regex(text, _ZONE))
        for kind, rows in {"zoned": is_zoned, "local": ~is_zoned}.items():
            if rows.any():
                self.kinds.setdefault(kind, cells.place(int(rows.argmax())))
        text = pc.replace_substring_regex(text, r"[T ][\d:.]+$", r"\0Z")
        fault = f"is no time of the format {date_format!r} from 1678 to 2261" if date_format else _NOT_A_TIME
        exact = cells.converted(text, lambda some: some.cast(pa.timestamp("ns", "UTC")), fault, typed)
        return np.from_dlpack(exact.view(pa.int64()))

    def unit(self, stated: str, is_needed: bool) -> str | None:
        """What the values count, if that can be told. It refuses values that cannot be compared."""
        dated = self.kinds.get("zoned") or self.kinds.get("local")
        if dated and "number" in self.kinds:
            raise OocoreError(f"{named(dated)} has a date, but {named(self.kinds['number'])} has a number. Mend one.")
        if len(self.kinds) > 1:
            zoned, local = (named(self.kinds[kind]) for kind in ("zoned", "local"))
            warn(f"{local}: a time without a zone was taken for UTC, beside one with a zone at {zoned}.")
        if not self.extremes or stated != "auto":
            return stated if self.extremes else "ns"
        # Numbers between the bands of Unix times are rather those of a counter.
        if len(bands := sorted(set(self.bands) - {0})) > 1 and all(band % 2 for band in bands):
            (one, here), (other, there) = self.bands[bands[0]], self.bands[bands[-1]]
            units = f"{one} looks like Unix time in {_unit_of(one)}, but {other} at {named(there)} in {_unit_of(other)}"
            raise OocoreError(f"{named(here)}: {units}. If they are all in one unit, name it with --time-unit.")
        if not is_needed:
            return None
        (number, place), unit = self.bands[max(self.bands)], _unit_of(max(map(abs, self.extremes)))
        if all(_COMPACT_DATE.fullmatch(str(extreme)) for extreme in self.extremes):
            hint = "Pass --date-format, as in '%Y%m%d', or --time-unit."
            raise OocoreError(f"{named(place)}: {number} could be a date or a Unix time. {hint}")
        if max(self.bands) % 2 == 0:
            warn(f"{named(place)}: {number} is no recent Unix time, but was taken to be in {unit}. Pass --time-unit.")
        return unit


def _unit_of(number: float) -> str:
    return next((unit for unit in ("s", "ms", "us") if number * NANOSECONDS[unit] < _MOST_SECONDS * 10**9), "ns")


class Gap(NamedTuple):
    size: Fraction
    is_time: bool
    """Whether the size is in nanoseconds, rather than in whatever the column counts."""

    @classmethod
    def of(cls, given: Any) -> "Gap":
        if isinstance(given, timedelta | np.timedelta64):
            given = f"{np.timedelta64(given, 'ns').astype(np.int64)}ns"
        if isinstance(given, Real) and not isinstance(given, bool):
            given = np.format_float_positional(float(given))
        found = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?([a-zA-Z]*)", given.strip()) if isinstance(given, str) else None
        units = NANOSECONDS | {names: seconds * 10**9 for names, seconds in _PAUSES.items()} | {"": 1}
        for names, scale in units.items():
            if found and found[2] != "M" and re.fullmatch(names, found[2], re.IGNORECASE):  # M could be months.
                return cls(Fraction(found[1]) * scale, bool(names))
        raise OptionError(f"--gap must be a pause such as 90s, 30m, 2h or 1d, or a plain number, not {given!r}.")

    def in_unit(self, unit: str | None, clock: Clock) -> float:
        """The longest pause that does not cut, as a difference of the column's values."""
        if not self.is_time and clock.kinds and not clock.extremes:
            raise OptionError("--gap needs a unit, as in 90s, 30m, 2h or 1d, because --order has dates.")
        size = self.size / NANOSECONDS[unit] if self.is_time and unit else self.size
        return float(size) if clock.has_fractions else min(int(size), 2**64 - 1)
