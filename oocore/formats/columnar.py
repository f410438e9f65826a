"""Arrow's columns as batches of records, with no Python object for each text or token."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oocore.formats.records import BadRecordError, Batch, Columns, Record, Texts, TokenLists, as_cell, as_id
from oocore.store.strings import Strings
from oocore_kernels.arrays import Array

FEWEST_BYTES = 2**12
"""Less text than this is read sooner in Python than Arrow can start."""
_TEXT = pa.large_string()


def _literal(text: str) -> Any:
    """Arrow's own way from a Python value would import pandas, which takes half a second."""
    data = text.encode()
    offsets = pa.py_buffer(np.array([0, len(data)], np.int64))
    return pa.Array.from_buffers(_TEXT, 1, [None, offsets, pa.py_buffer(data)])[0]


_NOTHING, _SPACE, _NUL = map(_literal, ["", " ", "\0"])


def _is_list(kind: Any) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def holds_text(kind: Any) -> bool:
    """Whether a column of this type could be prose, or lists of tokens."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return _is_list(kind) or kind in (pa.string(), _TEXT, pa.string_view())


def column_at(table: Any, path: Sequence[str]) -> Any:
    """A column, or a field of a struct."""
    column = table.column(path[0])
    for name in path[1:]:
        column = pc.struct_field(column, column.type.get_field_index(name))
    return column


def as_text(column: Any) -> Any:
    """Strings without nulls, for the types that Arrow spells as Python does. Others raise an `ArrowException`."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if kind not in (pa.string(), _TEXT, pa.string_view(), pa.binary(), pa.null()) and not pa.types.is_integer(kind):
        raise pa.ArrowTypeError(kind)
    text = column if column.type == _TEXT else column.cast(kind).cast(_TEXT)
    text.validate(full=True)
    return pc.coalesce(text, _NOTHING) if text.null_count else text


def _contents(text: Any) -> tuple[bytes, Array]:
    """The bytes of some strings, and where each ends."""
    _, offset_bytes, data = text.buffers()
    offsets = np.frombuffer(offset_bytes, np.int64)[text.offset : text.offset + len(text) + 1]
    return data[offsets[0] : offsets[-1]].to_pybytes() if len(text) else b"", offsets[1:] - offsets[0]


def _strings(text: Any) -> Strings:
    data, ends = _contents(pc.binary_join_element_wise(text, _NOTHING, _NUL))
    return Strings(np.frombuffer(data, np.uint8), ends)


def _numbers(column: Any) -> Array:
    return np.frombuffer(column.cast(pa.int64()).buffers()[1] or b"", np.int64, len(column), 8 * column.offset)


def _token_lists(column: Any, ids: Strings | None, cells: list[Strings]) -> TokenLists:
    lists = column.cast(pa.large_list(column.type.value_type))
    tokens, rows = as_text(lists.flatten()), pc.list_parent_indices(lists)
    if len(rows) != len(tokens):
        raise pa.ArrowInvalid("A null list has elements.")
    filled = pc.not_equal(tokens, _NOTHING)
    data, ends = _contents(pc.binary_join_element_wise(tokens.filter(filled), _NOTHING, _NUL))
    if data.count(0) != len(ends):
        raise pa.ArrowInvalid("A token has a NUL character.")
    return TokenLists(data, np.cumsum(np.bincount(_numbers(rows.filter(filled)), minlength=len(lists))), ids, cells)


def in_one_piece(array: Any) -> Any:
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def whole_batch(arrays: Sequence[Any], columns: Columns) -> Batch | None:
    """From a column for each of the names. It is None if the values must be looked at one by one."""
    if columns.one_by_one or not len(arrays[0]):
        return None
    arrays = list(map(in_one_piece, arrays))
    fields = arrays[: len(columns.text)]
    try:
        ids = None if columns.id is None else _ids(arrays[-1])
        cells = list(map(_cells, arrays[len(fields) : len(fields) + len(columns.kept)]))
        if len(fields) == 1 and _is_list(fields[0].type):
            return _token_lists(fields[0], ids, cells)
        return Texts(*_contents(pc.binary_join_element_wise(*map(as_text, fields), _NOTHING, _SPACE)), ids, cells)
    except pa.ArrowException:
        return None


def _ids(column: Any) -> Strings:
    with suppress(pa.ArrowException):
        return _strings(as_text(column))
    return Strings.of([as_id(_python_id(value)) for value in column])


def _cells(column: Any) -> Strings:
    """Arrow spells numbers, truth values and dates as `column_types` reads them."""
    kind = column.type
    with suppress(pa.ArrowException):
        if pa.types.is_timestamp(kind):  # Without its zone, a time is in UTC.
            column = column.cast(pa.timestamp(kind.unit))
        return _strings(as_text(column if pa.types.is_binary(kind) else column.cast(_TEXT)))
    return Strings.of([as_cell(_python_id(value)) for value in column])


def _python_id(value: Any) -> Any:
    try:
        return value.as_py()
    except UnicodeDecodeError:
        return value.as_buffer().to_pybytes()
    except (OverflowError, ValueError):  # A date may be beyond Python's range.
        return value.cast(_TEXT).as_py()


def _python_value(value: Any) -> Any:
    try:
        return value.as_py()
    except UnicodeDecodeError:
        raise BadRecordError("it has bytes that are not UTF-8") from None
    except (OverflowError, ValueError):
        raise BadRecordError(f"it is neither text nor a list of tokens, but {value.type}") from None


def batches(arrays: Sequence[Any], columns: Columns, place: Callable[[int], str]) -> Iterator[Batch | Record]:
    """The records of some columns, in one batch if they allow it. `place` names a row of them."""
    if batch := whole_batch(arrays, columns):
        yield batch
        return
    count = len(columns.text)
    cells = [_cells(in_one_piece(array)).tolist() for array in arrays[count : count + len(columns.kept)]]
    ids = [] if columns.id is None else [_ids(arrays[-1]).tolist()]
    for row, values in enumerate(zip(*arrays[:count], *cells, *ids, strict=True)):
        try:
            yield columns.record([*map(_python_value, values[:count]), *values[count:]])
        except BadRecordError as fault:
            yield columns.refuse(fault, place(row), *values[count + len(cells) :])
