"""Parquet, a run of row groups at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import starmap
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.parquet as pq

from oocore.errors import OocoreError, excerpt
from oocore.formats import columnar
from oocore.formats.cells import Cells
from oocore.formats.datasets import partition_values
from oocore.formats.doubts import Doubt, Doubts
from oocore.formats.records import Batch, Columns, Record, find_column, guess_column, loosely
from oocore.formats.sources import Source

_BATCH_BYTES, _MOST_ROWS = 2**20, 2**16
_SAMPLE_ROWS = 100
_SWELLING = 3
"""A file is taken to hold this many times its size, where its footer has not been read."""


class RowGroups(NamedTuple):
    source: Source
    start: int
    stop: int | None
    size: int

    @property
    def is_first(self) -> bool:
        return self.start == 0


@contextmanager
def opened_parquet(source: Source) -> Iterator[Any]:
    with source.location.open() as file:
        try:
            yield pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True)
        except (pa.ArrowException, OSError, UnicodeDecodeError, OverflowError) as error:
            raise OocoreError(f"{source.name} is not a sound Parquet file: {source.location.explain(error)}") from None


def _fields(parent: Any, above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each column's path and type. A struct is followed by its fields."""
    for field in parent:
        yield (*above, field.name), field.type
        if pa.types.is_struct(field.type):
            yield from _fields(field.type, (*above, field.name))


def _sample(file: Any, path: tuple[str, ...], kind: Any) -> list[Any]:
    """Some values of a column. One that cannot be read is no candidate, and must not stop the others."""
    with suppress(pa.ArrowException, OSError, ValueError, OverflowError):
        for batch in file.iter_batches(_SAMPLE_ROWS, columns=[".".join(path)]) if columnar.holds_text(kind) else ():
            return list(columnar.column_at(batch, path).to_pylist())
    return []


@dataclass(frozen=True)
class Parquet:
    columns: Columns

    @classmethod
    def of(cls, first: Source, columns: Columns) -> Self:
        with opened_parquet(first) as file:
            fields = list(_fields(file.schema_arrow))
            if columns.has_text and not columns.text:
                own = [
                    (path, kind) for path, kind in fields if not path[0].startswith(("__index_level", "__null_dask"))
                ]
                sample = {
                    ".".join(path): _sample(file, path, kind) for path, kind in own if not pa.types.is_struct(kind)
                }
                columns = columns._replace(text=(guess_column(sample, columns.id, first.name),))
        present = _names(first, fields)
        for name in columns.names:
            find_column(name, present, first.name)
        strings = {loosely(".".join(path)) for path, kind in fields if columnar.holds_text(kind)}
        return cls(columns._replace(textual=frozenset(name for name in columns.kept if loosely(name) in strings)))

    @staticmethod
    def names_in(first: Source) -> list[str]:
        with opened_parquet(first) as file:
            return _names(first, _fields(file.schema_arrow))

    def spans(self, source: Source, size: int, mapper: object, doubts: Doubts) -> list[RowGroups]:
        if _SWELLING * source.size <= size:
            return [RowGroups(source, 0, None, _SWELLING * source.size)]
        with opened_parquet(source) as file:
            sizes = [file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups)]
        spans = [RowGroups(source, 0, 0, 0)]
        for group, more in enumerate(sizes):
            if spans[-1].size >= size:
                spans.append(RowGroups(source, group, group, 0))
            spans[-1] = spans[-1]._replace(stop=group + 1, size=spans[-1].size + more)
        return spans

    def read(self, span: RowGroups, doubts: Doubts) -> Iterator[Batch | Record]:
        for arrays, place in self._arrays(span, doubts):
            yield from columnar.batches(arrays, self.columns, place)

    def cells(self, span: RowGroups, doubts: Doubts) -> Iterator[Cells]:
        return starmap(Cells, self._arrays(span, doubts))

    def _arrays(self, span: RowGroups, doubts: Doubts) -> Iterator[tuple[list[Any], Callable[[int], str]]]:
        with opened_parquet(span.source) as file:
            wanted = [self._locate(name, file, span.source, doubts) for name in self.columns.names]
            stored = sorted({".".join(path) for path in wanted if isinstance(path, tuple)})
            groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
            row = sum(group.num_rows for group in groups[: span.start])
            for number, group in list(enumerate(groups))[span.start : span.stop]:
                rows_at_once = min(max(group.num_rows * _BATCH_BYTES // max(group.total_byte_size, 1), 1), _MOST_ROWS)
                for batch in file.iter_batches(rows_at_once, [number], stored, use_threads=False):
                    arrays = [
                        columnar.column_at(batch, path) if isinstance(path, tuple) else pa.repeat(path, batch.num_rows)
                        for path in wanted
                    ]
                    yield arrays, _namer(span.source, row)
                    row += batch.num_rows

    def _locate(self, name: str, file: Any, source: Source, doubts: Doubts) -> tuple[str, ...] | str | None:
        """A column's path in the file, or else the one value that it has in all the file's rows."""
        paths, constants = [path for path, _ in _fields(file.schema_arrow)], partition_values(source)
        if loosely(name) in map(loosely, stored := [".".join(path) for path in paths]):
            path = paths[find_column(name, stored, source.name)]
            if any(field.name == path[0] and _has_periods(field) for field in file.schema_arrow):
                doubts.note(Doubt.PERIODS, source.name, excerpt(name))
            return path
        if loosely(name) in map(loosely, constants):
            return list(constants.values())[find_column(name, list(constants), source.name)]
        doubts.note(Doubt.MISSING_COLUMN, source.name, excerpt(name))
        return None


def _has_periods(field: Any) -> bool:
    """Arrow knows the type only once pandas has registered it, and until then keeps its name among the metadata."""
    unknown = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    return bool(getattr(field.type, "extension_name", unknown) == "pandas.period")


def _namer(source: Source, rows_before: int) -> Callable[[int], str]:
    return lambda row: f"{source.name}, row {rows_before + row + 1}"


def _names(source: Source, fields: Iterable[tuple[Sequence[str], Any]]) -> list[str]:
    """The file's own columns, and then those that its folders add."""
    own = [".".join(path) for path, _ in fields]
    return own + [name for name in partition_values(source) if name not in own]
