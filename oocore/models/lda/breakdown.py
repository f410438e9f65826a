"""Topics' shares of the tokens in each group of documents, where a kept column gives the groups."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from oocore.errors import OocoreError, OptionError
from oocore.models.lda.options import PERIODS
from oocore.models.search import StoredDocuments
from oocore_kernels.arrays import Array

_UNITS = {"hour": "h", "day": "D", "week": "D", "month": "M", "quarter": "M", "year": "Y", "decade": "10Y"}
_ENDINGS = {"hour": ":00", "decade": "s"}
_MOST_PERIODS = 60
"""`auto` takes the shortest period of which the dates span no more than this many."""
_THURSDAY = 3
"""NumPy counts days from a Thursday, and ISO 8601 starts its weeks on Mondays."""


class Breakdown(NamedTuple):
    groups: list[Any]
    """These are the column's values in order, or the names of periods. Missing values are a last group, None."""
    documents: Array
    tokens: Array
    shares: Array
    """This is groups x topics. A row sums to 1, unless its group has no tokens."""
    period: str | None


class TooManyGroupsError(OocoreError):
    """A column has more distinct values than were asked for."""


def topics_by(documents: StoredDocuments, column: str, period: str, most_groups: float = np.inf) -> Breakdown:
    is_dated = documents.metadata.column(column, 0, 0).dtype.kind == "M"
    if period not in PERIODS:
        raise OptionError(f"--period must be {' or '.join(PERIODS)}, not {period!r}.")
    if period != "auto" and not is_dated:
        kind = documents.metadata.types[column]
        raise OptionError(f"--period needs dates such as 2024-12-31, and the column {column!r} has the type {kind}.")
    chosen = None if not is_dated else _fitting_period(documents, column) if period == "auto" else period
    totals: dict[Any, Array] = {}
    for start, stop in documents.blocks():
        values, (shares, lengths) = documents.metadata.column(column, start, stop), documents.read(start, stop)
        keys, groups = np.unique(_period_starts(values, chosen) if chosen else values, return_inverse=True)
        members = scipy.sparse.csr_array((lengths, (groups, np.arange(stop - start))), (len(keys), stop - start))
        sums = np.column_stack([np.bincount(groups), np.bincount(groups, lengths), members @ shares])
        for key, row in zip(keys, sums, strict=True):
            group = None if key != key or (isinstance(key, str) and not key) else key
            totals[group] = totals.get(group, 0) + row
        if len(totals) > most_groups:
            raise TooManyGroupsError(column)
    order = [*sorted(totals.keys() - {None}), *(totals.keys() & {None})]
    table = np.array([totals[group] for group in order])
    shares = table[:, 2:] / np.maximum(table[:, 2:].sum(axis=1, keepdims=True), 1e-300)
    return Breakdown([_label(key, chosen) for key in order], table[:, 0].astype(np.int64), table[:, 1], shares, chosen)


def _period_starts(times: Array, period: str) -> Array:
    starts = times.astype(f"datetime64[{_UNITS[period]}]")
    if period not in ("week", "quarter"):
        return starts
    numbers = starts.view(np.int64)
    elapsed = (numbers + _THURSDAY) % 7 if period == "week" else numbers % 3
    return np.asarray(starts - elapsed.astype(f"m8[{_UNITS[period]}]"))


def _fitting_period(documents: StoredDocuments, column: str) -> str:
    """Weeks and quarters are only given when asked for, and hours only if some time is not midnight."""
    blocks = (documents.metadata.column(column, *block) for block in documents.blocks())
    facts = [(np.fmin.reduce(each), np.fmax.reduce(each), (each > each.astype("M8[D]")).any()) for each in blocks]
    firsts, lasts, has_hours = map(np.array, zip(*facts, strict=True))
    ends = np.array([np.nanmin(firsts), np.nanmax(lasts)])
    periods = ["hour", "day", "month", "year"] if has_hours.any() else ["day", "month", "year"]
    return next(
        (each for each in periods if np.ptp(_period_starts(ends, each).view(np.int64)) < _MOST_PERIODS), "decade"
    )


def _label(key: Any, period: str | None) -> Any:
    if key is None or period is None:
        return key.item() if isinstance(key, np.generic) else key
    if period == "quarter":
        return f"{key.astype('M8[Y]')}-Q{key.astype(np.int64) % 12 // 3 + 1}"
    return f"{key}{_ENDINGS.get(period, '')}"
