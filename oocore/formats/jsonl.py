"""JSON Lines: an object a line, or a bare string or list of tokens. Also JSON that is one array of such records."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from oocore.errors import OocoreError
from oocore.formats import columnar
from oocore.formats.cells import Cells, lines_of, spelled
from oocore.formats.doubts import Doubts
from oocore.formats.headings import USUAL_NAMES
from oocore.formats.json_arrays import DECODER, Fraction, WholeNumber, items
from oocore.formats.records import (
    TEXT_NAMES,
    BadRecordError,
    Batch,
    Columns,
    Record,
    find_column,
    guess_column,
    loosely,
)
from oocore.formats.sources import Source
from oocore.formats.text import LINES, Piece, Text
from oocore_kernels.arrays import Array

_SAMPLE = 200
_LINES_FOR_TYPES = 20
_RECORDS_AT_ONCE = 2**13


@dataclass(frozen=True)
class JsonLines:
    columns: Columns
    text_of: Callable[[Source], Text]

    @classmethod
    def of(cls, first: Source, columns: Columns, text_of: Callable[[Source], Text]) -> Self:
        return cls(_choose_columns(islice(cls._sample(text_of(first)), _SAMPLE), columns, first.name), text_of)

    @classmethod
    def names_in(cls, text: Text) -> list[str]:
        return list(dict.fromkeys(name for value in islice(cls._sample(text), _SAMPLE) for name in _paths(value)))

    @staticmethod
    def _sample(text: Text) -> Iterator[Any]:
        for number, line in enumerate(line for line in text.lines() if line.data.strip()):
            if not number and re.match(rb"\s*([\[{]\s*$|\[\s*\{)", line.data):
                raise text.error(line.offset, "this is JSON, not JSON Lines. Pass --format json.")
            try:
                yield _parse(line.data)
            except BadRecordError:
                yield None

    def spans(self, source: Source, size: int, mapper: object, doubts: Doubts) -> list[Text]:
        return self.text_of(source).split(size)

    def read(self, text: Text, doubts: Doubts) -> Iterator[Batch | Record]:
        for piece in text.pieces(LINES, doubts):
            if batch := self._by_arrow(piece.data):
                yield batch
            else:
                yield from self._line_by_line(text, piece)

    def cells(self, text: Text, doubts: Doubts) -> Iterator[Cells]:
        for piece in text.pieces(LINES, doubts):
            if found := self._arrays(piece.data):
                yield Cells(found[0], lines_of(text, piece.offset + found[1]))
            else:
                lines = (line for line in piece.lines() if not line.data.isspace())
                yield self._cells_of(text, [(line.offset, _parsed_line(text, line)) for line in lines])

    def _cells_of(self, text: Text, records: list[tuple[int, Any]]) -> Cells:
        for offset, value in records:
            if not isinstance(value, dict):
                raise text.error(offset, "this is not a JSON object.")
        place = lines_of(text, np.array([offset for offset, _ in records]))
        values = ([_field(value, name, True) for _, value in records] for name in self.columns.names)
        return Cells([spelled(column, place) for column in values], place)

    def _by_arrow(self, data: bytes) -> Batch | None:
        found = self._arrays(data) if self.columns.text and not self.columns.one_by_one else None
        return found and columnar.whole_batch(found[0], self.columns)

    def _arrays(self, data: bytes) -> tuple[list[Any], Array] | None:
        """The columns and the lines' offsets; or None unless each line is plainly one sound record.

        Arrow's errors would not say which is not.
        """
        starts = _object_starts(data) if len(data) >= columnar.FEWEST_BYTES else None
        if starts is None:
            return None
        try:
            if not data.isascii():
                data.decode()
            paths, schema = _schema(map(_parse, _lines(data, starts, range(_LINES_FOR_TYPES))), self.columns)
            parsing = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
            reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
            table = pyarrow.json.read_json(pa.py_buffer(data), reading, parsing)
            if table.num_rows != len(starts) - 1:
                return None
            arrays, kept = [columnar.column_at(table, path) for path in paths], _optional(self.columns)
            for name, array in zip(self.columns.names, arrays, strict=True):
                # Arrow gives a null for a missing field too, and that is a bad record.
                nulls = pc.indices_nonzero(array.is_null()).to_pylist() if array.null_count and name not in kept else []
                for line in _lines(data, starts, nulls):
                    _field(_parse(line), name)
        except (pa.ArrowException, ValueError):
            return None
        return arrays, starts

    def _line_by_line(self, text: Text, piece: Piece) -> Iterator[Record]:
        for offset, line in piece.lines():
            try:
                value = None if line.isspace() else _parse(line)
            except BadRecordError as fault:
                yield self.columns.refuse(fault, partial(text.place, offset))
            else:
                yield Record([]) if line.isspace() else self._record(value, text, offset)

    def _record(self, value: Any, text: Text, offset: int) -> Record:
        columns = self.columns
        try:
            if isinstance(value, dict) and columns.text:
                return columns.record(_fields(value, columns))
            if columns.names:
                raise BadRecordError("it is not a JSON object")
            return columns.record([value])
        except BadRecordError as fault:
            known = value.get(columns.id) if isinstance(value, dict) else None
            return columns.refuse(fault, partial(text.place, offset), known)


class JsonArrays(JsonLines):
    @staticmethod
    def _sample(text: Text) -> Iterator[Any]:
        return (value for _, value in items(text))

    def spans(self, source: Source, size: int, mapper: object, doubts: Doubts) -> list[Text]:
        return [self.text_of(source)]

    def read(self, text: Text, doubts: Doubts) -> Iterator[Batch | Record]:
        return (self._record(value, text, offset) for offset, value in items(text))

    def cells(self, text: Text, doubts: Doubts) -> Iterator[Cells]:
        records = items(text)
        while some := list(islice(records, _RECORDS_AT_ONCE)):
            yield self._cells_of(text, some)


def _choose_columns(values: Iterable[Any], columns: Columns, file: str) -> Columns:
    sample: dict[str, list[Any]] = defaultdict(list)
    records = list(values)
    is_guessing = columns.has_text and not columns.text
    if len(records) == 1 and isinstance(records[0], dict) and is_guessing and _is_no_record(records[0]):
        hint = "Load it in Python, and give its texts to oocore.convert_documents. If it is one record, pass --column."
        raise OocoreError(f"{file} is one JSON object, which seems to hold all the documents. {hint}")
    for value in records:
        for name, field in value.items() if isinstance(value, dict) else ():
            sample[name].append(field)
    if not sample:
        return columns
    names = list(sample)

    def spelling(name: str) -> str:
        return name if name.split(".")[0] in sample else names[find_column(name, names, file)]

    chosen = (guess_column(sample, columns.id, file),) if is_guessing else tuple(map(spelling, columns.text))
    kept, objects = tuple(map(spelling, columns.kept)), [value for value in records if isinstance(value, dict)]
    for name in kept:
        find_column(name, list(dict.fromkeys(path for value in objects for path in _paths(value))), file)
    textual = frozenset(name for name in kept if any(type(_field(value, name, True)) is str for value in objects))
    return columns._replace(text=chosen, id=columns.id and spelling(columns.id), kept=kept, textual=textual)


def _paths(value: Any, above: str = "") -> Iterator[str]:
    for name, field in value.items() if isinstance(value, dict) else ():
        yield above + name
        yield from _paths(field, f"{above}{name}.")


def _is_no_record(whole: dict[str, Any]) -> bool:
    """Whether an object maps ids to texts, holds a table by its columns as pandas writes it, or wraps the records."""
    values = list(whole.values())
    if any(isinstance(value, list) and value and isinstance(value[0], dict) for value in values):
        return not TEXT_NAMES & set(map(loosely, whole))
    if len(values) > 1 and all(type(value) is str for value in values):
        return not USUAL_NAMES & set(map(loosely, whole))
    return bool(values) and all(isinstance(value, dict) for value in values)


def _parse(line: bytes) -> Any:
    try:
        return DECODER.decode(line.decode())
    except UnicodeDecodeError:
        raise BadRecordError("it is not UTF-8, and no --encoding was given") from None
    except json.JSONDecodeError as error:
        raise BadRecordError(f"it is not JSON ({error.msg}: column {error.colno})") from None
    except RecursionError:
        raise BadRecordError("its JSON is nested too deeply") from None


def _parsed_line(text: Text, line: Piece) -> Any:
    try:
        return _parse(line.data)
    except BadRecordError as fault:
        raise text.error(line.offset, f"{fault}.") from None


def _optional(columns: Columns) -> set[str]:
    """A record may lack a field that is only kept."""
    return set(columns.kept) - {*columns.text, columns.id}


def _fields(record: dict[str, Any], columns: Columns) -> list[Any]:
    optional = _optional(columns) if columns.kept else ()
    return [
        _as_kept(_field(record, name, True)) if name in optional else _field(record, name) for name in columns.names
    ]


def _as_kept(value: Any, is_inside: bool = False) -> Any:
    """A list or an object will be written as JSON again, so the numbers inside it must be numbers."""
    if isinstance(value, list):
        return [_as_kept(item, True) for item in value]
    if isinstance(value, dict):
        return {name: _as_kept(item, True) for name, item in value.items()}
    return json.loads(value) if is_inside and isinstance(value, WholeNumber | Fraction) else value


def _field(record: dict[str, Any], name: str, is_optional: bool = False) -> Any:
    """`a.b` reaches into an object."""
    if name in record:
        return record[name]
    outer, dot, inner = name.partition(".")
    if not dot or not isinstance(record.get(outer), dict):
        if is_optional:
            return None
        raise BadRecordError(f"it has no field {name!r}")
    return _field(record[outer], inner, is_optional)


def _object_starts(data: bytes) -> Any:
    """Where each line starts, and the end; or None unless all run from `{` to `}`, so that no object spans two."""
    text = np.frombuffer(data, np.uint8)
    feeds = np.flatnonzero(text == ord("\n"))
    starts, lasts = np.append(0, feeds + 1), feeds - 1 - (text[feeds - 1] == ord("\r"))
    return starts if (text[starts[:-1]] == ord("{")).all() and (text[lasts] == ord("}")).all() else None


def _lines(data: bytes, starts: Any, rows: Iterable[int]) -> Iterator[bytes]:
    return (data[starts[row] : starts[row + 1]] for row in rows if row + 1 < len(starts))


def _schema(records: Iterable[dict[str, Any]], columns: Columns) -> tuple[list[list[str]], Any]:
    """Each name's path, and the types that the first records suggest. Arrow would take some strings for dates."""
    sample, paths = list(records), []
    tree: dict[str, Any] = {}
    for name in columns.names:
        is_optional = name in _optional(columns)
        paths.append(path := [name] if any(name in record for record in sample) else name.split("."))
        values, branch = [_field(record, name, is_optional) for record in sample], tree
        if is_optional and len(path) > 1 and all(value is None for value in values):
            raise BadRecordError("it may be a name or a path")
        for step in path[:-1]:
            branch = branch.setdefault(step, {})
            if not isinstance(branch, dict):
                raise BadRecordError("it is both a value and an object")
        if lists := [value for value in values if isinstance(value, list)]:
            branch[path[-1]] = pa.list_(_type_of(item for value in lists for item in value))
        else:
            branch[path[-1]] = _type_of(values)
        if is_optional and name not in columns.textual and (kinds := set(map(type, values))) & {bool, Fraction}:
            branch[path[-1]] = pa.bool_() if bool in kinds else pa.float64()
    return paths, pa.schema(_struct(tree))


def _type_of(values: Iterable[Any]) -> Any:
    """A fraction does not fit the whole numbers, so it is left to Python, which keeps it as it was typed."""
    return pa.int64() if any(type(value) is WholeNumber for value in values) else pa.large_string()


def _struct(tree: dict[str, Any]) -> Any:
    return pa.struct([(name, _struct(kind) if isinstance(kind, dict) else kind) for name, kind in tree.items()])
