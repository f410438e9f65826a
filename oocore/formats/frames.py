"""Data frames as tables of edges or events: those of pandas and Dask, and Arrow's tables."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import dask
import pyarrow as pa

from oocore.formats.cells import Cells, decoded, spelled

_ROWS_AT_ONCE = 2**19


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and (hasattr(value, "iloc") or hasattr(value, "__arrow_c_stream__"))


def with_index(frame: Any) -> Any:
    """An index that has names counts as columns, as it would in a file."""
    index = getattr(getattr(frame, "_meta", frame), "index", None)
    names = set(getattr(index, "names", [None]))
    return frame if None in names or names & set(frame.columns) else frame.reset_index()


def column_names(frame: Any) -> list[str]:
    return list(map(str, getattr(frame, "column_names", frame.columns)))


class Slice(NamedTuple):
    """Some rows of the columns that are used. They are copies, since pickling a view would take its whole table."""

    columns: list[Any]
    first: int
    where: str = ""

    def cells(self) -> Cells:
        return Cells(self.columns, self._place)

    def _place(self, row: int) -> str:
        return f"Row {self.first + row}{self.where} of the frame"


def _slices(frame: Any, places: Sequence[int], where: str = "") -> Iterator[Slice]:
    table = None if hasattr(frame, "iloc") else pa.table(frame)
    for first in range(0, len(frame), _ROWS_AT_ONCE):
        rows, part = slice(first, first + _ROWS_AT_ONCE), Slice([], first, where)
        for place in places:
            column = _from_pandas(frame.iloc[rows, place], part) if table is None else table.column(place)[rows]
            part.columns.append(pa.concat_arrays([decoded(column)]))
        yield part


def _from_pandas(values: Any, part: Slice) -> Any:
    """Arrow would take a period for its number, and would cut times that follow a date down to dates."""
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        column = pa.array(values, from_pandas=True)
        if not (pa.types.is_date(column.type) or str(values.dtype).startswith("period")):
            return column
    return spelled(values, part._place)


def _lazy_slices(number: int, frame: Any, places: Sequence[int]) -> list[Slice]:
    return list(_slices(frame, places, f" of partition {number}"))


def frame_parts(frame: Any, names: Sequence[str]) -> Iterator[list[Slice]] | list[Any]:
    """The slices for each task. For a Dask frame they are a list of lazy values."""
    places = list(map(column_names(frame).index, names))
    if not dask.is_dask_collection(frame):
        return ([part] for part in _slices(frame, places))
    return [dask.delayed(_lazy_slices)(number, part, places) for number, part in enumerate(frame.to_delayed())]
