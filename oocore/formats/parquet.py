"""Parquet, a run of row groups at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from oocore.errors import OocoreError, optional
from oocore.formats.records import BadRecordError, Columns, Record, find_column, guess_column
from oocore.formats.sources import Source

_BATCH_BYTES = 2**22


class RowGroups(NamedTuple):
    source: Source
    start: int
    stop: int
    size: int


@contextmanager
def opened_parquet(source: Source) -> Iterator[Any]:
    parquet, arrow = optional("pyarrow.parquet", "parquet"), optional("pyarrow", "parquet")
    with source.location.open() as file:
        try:
            yield parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True)
        except (arrow.ArrowException, OSError, UnicodeDecodeError, OverflowError) as error:
            raise OocoreError(f"{source.name} is not a sound Parquet file: {error}") from error


def choose_columns(source: Source, columns: Columns) -> Columns:
    if columns.text:
        return columns
    with opened_parquet(source) as file:
        first = next(file.iter_batches(100), None)
        sample = {name: [] for name in file.schema_arrow.names} if first is None else first.to_pydict()
    sample = {name: values for name, values in sample.items() if not name.startswith(("__index_level", "__null_dask"))}
    return columns._replace(text=(guess_column(sample, columns.id, source.name),))


def split(source: Source, size: int) -> list[RowGroups]:
    with opened_parquet(source) as file:
        sizes = [file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups)]
    parts = [RowGroups(source, 0, 0, 0)]
    for group, more in enumerate(sizes):
        if parts[-1].size >= size:
            parts.append(RowGroups(source, group, group, 0))
        parts[-1] = parts[-1]._replace(stop=group + 1, size=parts[-1].size + more)
    return parts


def read_parquet(part: RowGroups, columns: Columns) -> Iterator[Record]:
    with opened_parquet(part.source) as file:
        present = file.schema_arrow.names
        names = [present[find_column(name, present, part.source.name)] for name in columns.names]
        counts = [file.metadata.row_group(group).num_rows for group in range(part.stop)]
        row, groups = sum(counts[: part.start]), range(part.start, part.stop)
        rows_at_once = min(max(sum(counts[part.start :]) * _BATCH_BYTES // max(part.size, 1), 1), 8192)
        for batch in file.iter_batches(rows_at_once, groups, sorted(set(names)), use_threads=False) if groups else ():
            for values in zip(*(batch.column(name).to_pylist() for name in names), strict=True):
                row += 1
                try:
                    yield columns.record(values)
                except BadRecordError as fault:
                    yield columns.refuse(fault, f"{part.source.name}, row {row}", columns.id and values[-1])
