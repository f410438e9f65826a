"""Per-document results as Zarr, Parquet or CSV, written in order as they arrive."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import NamedTuple

import numpy as np

from oocore.errors import OptionError
from oocore.formats.outputs import new_output
from oocore.formats.sources import extension_of
from oocore.store.location import Location
from oocore.store.staging import new_store
from oocore.store.strings import TEXT
from oocore.store.writing import Written
from oocore_kernels.arrays import Array


class Rows(NamedTuple):
    first: int
    ids: Array | None
    tokens: Array  # those that the model knows
    values: Array

    def labels(self) -> Array:
        return np.arange(self.first, self.first + len(self.values)) if self.ids is None else self.ids


Write = Callable[[Rows], None]


def result_writer(
    target: Location, name: str, shape: tuple[int, int], with_ids: bool, force: bool
) -> AbstractContextManager[Write]:
    """The format goes by the target's extension. `name` is what a column stands for."""
    extension, columns = extension_of(target.name)[1:], [f"{name}_{number}" for number in range(shape[1])]
    if target.name.lower().endswith(".zarr"):
        return _zarr(target, shape, with_ids, force)
    if extension not in ("csv", "parquet"):
        raise OptionError(f"{target}: the output's name must end in .zarr, .parquet or .csv.")
    return (_csv if extension == "csv" else _parquet)(target, ["id", "tokens", *columns], force)


@contextmanager
def _zarr(target: Location, shape: tuple[int, int], with_ids: bool, force: bool) -> Iterator[Write]:
    with new_store(target, "documents", force) as new:
        writers = {
            "values": new.draft.array("values", shape, np.float32),
            "tokens": new.draft.array("tokens", shape[:1], np.float64),
        }
        if with_ids:
            writers["ids"] = new.draft.array("ids", shape[:1], TEXT)
        pieces: dict[str, list[Written]] = {name: [] for name in writers}

        def write(rows: Rows) -> None:
            for name, writer in writers.items():
                pieces[name].append(writer.write(rows.first, getattr(rows, name)))

        yield write
        new.commit({name: writer.finish(pieces[name]) for name, writer in writers.items()}, {})


def _spreadsheet_text(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula."""
    return "'" + text if re.match(r"[=+\-@\t\r]", text) and not re.fullmatch(r"[+-][\d.]*", text) else text


@contextmanager
def _csv(target: Location, header: list[str], force: bool) -> Iterator[Write]:
    numbers = ",%.15g" + ",%.7g" * (len(header) - 2) + "\n"

    def cell(label: object) -> str:
        csv.writer(buffer := io.StringIO()).writerow([_spreadsheet_text(str(label))])
        return buffer.getvalue()[:-2]

    with new_output(target, force) as file:

        def write(rows: Rows) -> None:
            records = zip(rows.labels().tolist(), rows.tokens.tolist(), rows.values.tolist(), strict=True)
            file.write("".join(cell(label) + numbers % (tokens, *values) for label, tokens, values in records).encode())

        file.write((",".join(header) + "\n").encode())
        yield write


@contextmanager
def _parquet(target: Location, header: list[str], force: bool) -> Iterator[Write]:
    import pyarrow as arrow  # It is slow to import.
    from pyarrow import parquet

    with new_output(target, force, is_parquet=True) as file, ExitStack() as stack:
        writer = None

        def write(rows: Rows) -> None:
            nonlocal writer
            table = arrow.table([rows.labels().tolist(), rows.tokens, *np.ascontiguousarray(rows.values.T)], header)
            writer = writer or stack.enter_context(parquet.ParquetWriter(file, table.schema, use_dictionary=False))
            writer.write_table(table)

        yield write
