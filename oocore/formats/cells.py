"""Some rows of a table of edges or events, as Arrow's columns, and their values as names or numbers."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, SupportsInt

import numpy as np
import pyarrow as pa

from oocore.errors import OocoreError, excerpt
from oocore.formats import columnar
from oocore.formats.doubts import Place, named
from oocore.formats.records import is_null
from oocore.formats.text import MOST_WORD_BYTES, Text
from oocore_kernels.arrays import Array
from oocore_kernels.scan.word_table import Words


class Cells(NamedTuple):
    columns: list[Any]
    place: Callable[[int], Place]
    """This names a row."""

    def error(self, row: SupportsInt, fault: str) -> OocoreError:
        return _error(self.place(int(row)), fault)

    def only(self, mask: Array) -> "Cells":
        rows = np.flatnonzero(mask)
        taken = pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)])
        return Cells([column.take(taken) for column in self.columns], lambda row: self.place(int(rows[row])))

    def text(self, column: int) -> Any:
        """A column as large strings, in which a missing value is empty. A whole float is spelled as an integer."""
        values = decoded(self.columns[column])
        if values.type == pa.large_string() and not values.null_count:
            return values
        with suppress(pa.ArrowException):
            return columnar.as_text(values.cast(pa.int64()) if pa.types.is_floating(values.type) else values)
        self.converted(values, lambda some: some.to_pylist(), "is not UTF-8, or is out of range")
        return spelled(values.to_pylist(), self.place)

    def words(self, column: int) -> Words:
        text = self.text(column)
        words = Words.from_offsets(text.buffers()[2] or b"", _offsets(text))
        if words.data.max(initial=0) > 127:
            self.converted(text, lambda some: some.validate(full=True), "is not UTF-8")
        if np.count_nonzero(words.data) + words.size < len(words.data):
            raise self.error(["\0" in name for name in text.to_pylist()].index(True), "an id has a NUL character.")
        if len(words.data) > MOST_WORD_BYTES and (sizes := np.diff(words.offsets) - 1).max() > MOST_WORD_BYTES:
            raise self.error(sizes.argmax(), "an id is longer than the limit of 1 MiB.")
        return words

    def converted(self, values: Any, convert: Callable[[Any], Any], fault: str, shown: Any = None) -> Any:
        """`convert(values)`, or an error for the first row that it refuses. That quotes the row of `shown`."""
        with suppress(ValueError, OverflowError, pa.ArrowException):
            return convert(values)
        low, high = 0, len(values)
        while high - low > 1:
            middle = (low + high) // 2
            try:
                convert(values[low:middle])
                low = middle
            except (ValueError, OverflowError, pa.ArrowException):
                high = middle
        raise self.error(low, f"{_quoted((values if shown is None else shown)[low : low + 1])} {fault}.")


def _quoted(value: Any) -> str:
    with suppress(ValueError, pa.ArrowException):
        return excerpt(value.cast(pa.large_string())[0].as_py())
    return "a value"


def _error(place: Place, fault: str) -> OocoreError:
    return OocoreError(f"{named(place)}: {fault}")


def lines_of(text: Text, offsets: Array) -> Callable[[int], Place]:
    """Name rows by the lines that start at some offsets."""
    return lambda row: partial(text.place, int(offsets[row]))


def decoded(column: Any) -> Any:
    """A column in one piece, and not as a dictionary."""
    column = columnar.in_one_piece(column)
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def text_column(data: Array | bytes, offsets: Array) -> Any:
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def _offsets(text: Any) -> Array:
    return np.frombuffer(text.buffers()[1], np.int64, len(text) + 1, 8 * text.offset)


def spelled(values: Iterable[Any], place: Callable[[int], Place]) -> Any:
    """Python's values as a column of text."""
    texts = []
    for row, value in enumerate(values):
        if isinstance(value, list | dict):
            raise _error(place(row), f"{excerpt(str(value))} is a list or an object, where one value was expected.")
        value = "" if is_null(value) else int(value) if isinstance(value, float) and value.is_integer() else value
        try:
            texts.append((value.decode() if isinstance(value, bytes) else str(value)).encode())
        except UnicodeError:
            raise _error(place(row), f"{excerpt(str(value))} is not text in Unicode.") from None
    return text_column(b"".join(texts), np.cumsum([0, *map(len, texts)]))


def as_mask(booleans: Any) -> Array:
    return np.from_dlpack(booleans.cast(pa.uint8())).view(bool)


def is_filled(column: Any) -> Array:
    """Whether each value is there. An empty text and a NaN are not."""
    if column.type == pa.large_string() and not column.null_count:
        return np.diff(_offsets(column)) > 0
    return ~as_mask(column.is_null(nan_is_null=True))


def is_number(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))
