"""Python objects into a corpus."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import dask

from oocore.cluster.connecting import connect
from oocore.convert.inputs import check_inputs_visible
from oocore.convert.scanner import Scan, Scanner
from oocore.convert.tokens import Conversion, gathered_doubts
from oocore.corpus.core import Corpus
from oocore.errors import OocoreError
from oocore.formats.doubts import Doubts
from oocore.formats.records import BadRecordError, Columns, Record
from oocore.options import PathLike, Tokenizing, checked, takes
from oocore.store.location import Location
from oocore.store.staging import new_store

_BATCH_CHARACTERS = 2**22


@takes(Tokenizing)
def convert_documents(documents: Any, output: PathLike, *, ids: Any = None, **options: Any) -> Corpus:
    """Convert documents that are strings or lists of tokens: any iterable, a pandas or Dask column, or a Dask bag.

    `ids` gives each document's id, in a collection of the same kind and partitioning. A mapping's values are the
    documents, and its keys their ids.
    """
    chosen = checked(Tokenizing, options)
    if isinstance(documents, str | bytes | os.PathLike) or (
        hasattr(documents, "columns") and getattr(documents, "ndim", 2) == 2
    ):
        raise OocoreError("convert_documents takes many documents, or one column. For files, use convert_text.")
    if isinstance(documents, Mapping):
        documents, ids = documents.values(), documents.keys() if ids is None else ids
    target, with_ids = Location.of(output, chosen.storage_options), ids is not None
    reader = _ObjectReader(Columns(("text",), "id" if with_ids else None, chosen.skip_bad_records, chosen.parse_lists))
    with new_store(target, "corpus", chosen.force) as new, connect(chosen) as session:
        job = Conversion.of(new, chosen)
        check_inputs_visible(session, [], new)
        task = job.scanner(reader, with_ids)
        if dask.is_dask_collection(documents):
            results = session.map_lazy(task, _lazy_parts(documents, ids))
        else:
            results = session.stream(task, enumerate(_batches(documents, ids)))
        scans: list[Scan] = []
        with session.progress.bar("Scanning", None, "documents") as update:
            for scan in results:
                scans.append(scan)
                update(sum(scan.documents for scan in scans), "")
        gathered_doubts(scans, Doubts()).warn()
        job.finish(session, scans, with_ids, {"format": "python"})
    return Corpus(target)


def _with_ids(documents: Iterable[Any], ids: Iterable[Any] | None) -> Iterator[Any]:
    if ids is None:
        yield from documents
        return
    names, missing = iter(ids), object()
    for document in documents:
        if (name := next(names, missing)) is missing:
            raise OocoreError("There are fewer ids than documents.")
        yield document, name
    if next(names, missing) is not missing:
        raise OocoreError("There are more ids than documents.")


def _batches(documents: Iterable[Any], ids: Iterable[Any] | None) -> Iterator[tuple[str, int, list[Any]]]:
    batch, first, size = [], 0, 0
    # A generator may refill one list for every document.
    copies = (list(item) if isinstance(item, list | Iterator) else item for item in documents)
    for item in _with_ids(copies, ids):
        batch.append(item)
        document = item if ids is None else item[0]
        size += 16 + (len(document) if isinstance(document, str) else 2 * sys.getsizeof(document))
        if size >= _BATCH_CHARACTERS:
            yield "", first, batch
            batch, first, size = [], first + len(batch), 0
    yield "", first, batch


def _lazy_part(number: int, documents: Iterable[Any], ids: Iterable[Any] | None) -> tuple[int, tuple[str, int, Any]]:
    return number, (f" of partition {number}", 0, list(_with_ids(documents, ids)))


def _lazy_parts(documents: Any, ids: Any) -> list[Any]:
    if ids is not None and getattr(ids, "npartitions", None) != documents.npartitions:
        raise OocoreError("ids must be a Dask collection with the same partitions as the documents.")
    if ids is None:
        pairs = [(part, None) for part in documents.to_delayed()]
    elif hasattr(documents, "to_frame") and hasattr(ids, "to_frame"):
        # Two columns that were optimised apart would each compute what they share, and might not agree on its order.
        both = documents.map_partitions(_side_by_side, ids, align_dataframes=False, meta=(None, object))
        pairs = [(part, None) for part in both.to_delayed()]
    else:
        pairs = list(zip(*(each.to_delayed(optimize_graph=False) for each in (documents, ids)), strict=True))
    return [dask.delayed(_lazy_part)(number, *pair) for number, pair in enumerate(pairs)]


def _side_by_side(documents: Any, ids: Any) -> Any:
    return type(documents)(list(_with_ids(documents, ids)), dtype=object)


@dataclass(frozen=True)
class _ObjectReader:
    """Reads Python objects: documents, or (document, id) pairs."""

    columns: Columns

    def __call__(self, part: tuple[str, int, Iterable[Any]], scanner: Scanner) -> None:
        scanner.add_records(self._records(*part))

    def _records(self, where: str, first: int, items: Iterable[Any]) -> Iterator[Record]:
        for number, item in enumerate(items, first):
            try:
                yield self.columns.record(item if self.columns.id else [item])
            except BadRecordError as fault:
                yield self.columns.refuse(fault, f"Document {number}{where}", self.columns.id and item[1])
