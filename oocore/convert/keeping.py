"""Columns and original text on their way into a corpus: set aside while scanning, and then typed and written."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from oocore.cluster.session import Session
from oocore.errors import excerpt, warn
from oocore.formats.records import Batch, Columns, TokenLists
from oocore.store import spill
from oocore.store.corpus import OFFSETS_CHUNK, Pieces
from oocore.store.location import Location
from oocore.store.metadata import TYPES, Metadata, column_array
from oocore.store.strings import Strings
from oocore.store.writing import ArrayWriter, Description, Draft, finish_all
from oocore_kernels.arrays import Array

if TYPE_CHECKING:
    from oocore.formats.column_types import Evidence

_MOST_BYTES, _TEXT_CHUNK = 2**23, 2**20
_FEED, _BLANK = b"\n "


class KeptPart(NamedTuple):
    """Some rows of the columns, and some text. The text may start and stop inside a document."""

    files: Location
    rows: int
    evidence: "list[Evidence]"
    texts: int
    """This many documents end in the text."""
    text_bytes: int

    def file(self, kind: str) -> Location:
        return self.files.with_ending(kind)


class Keeper:
    """Takes what is kept of a task's documents, in order. Each text is followed by a line feed."""

    def __init__(self, files: Location, columns: Columns) -> None:
        self._files, self._width, self.wants_text = files, len(columns.kept), columns.keeps_text
        self._date_format = columns.date_format
        self.parts: list[KeptPart] = []
        self._clear()

    def _clear(self) -> None:
        self._cells: list[Sequence[Strings]] = []
        self._text: list[Strings] = []
        self._size = 0

    def add_cells(self, cells: Sequence[Strings]) -> None:
        """Add some rows, as the values of each column."""
        if self._width:
            self._cells.append(cells)
            self._grow(cells)

    def add_text(self, data: bytes | Array, ends: Array | Sequence[int]) -> None:
        """Add text in which each document has one spare byte, just before its end."""
        if self.wants_text:
            text = Strings(np.frombuffer(data, np.uint8).copy(), np.asarray(ends, np.int64))
            text.data[text.ends - 1] = _FEED
            self._text.append(text)
            self._grow([text])

    def add_lines(self, data: bytes) -> None:
        if self.wants_text:
            text = np.frombuffer(data.replace(b"\r\n", b"\n"), np.uint8)
            self.add_text(text, np.flatnonzero(text == _FEED) + 1)

    def add_batch(self, batch: Batch) -> None:
        """The text of a list of tokens is those tokens with spaces between."""
        self.add_cells(batch.cells)
        if self.wants_text and isinstance(batch, TokenLists):
            ends = np.append(0, np.flatnonzero(np.frombuffer(batch.data, np.uint8) == 0) + 1)[batch.ends]
            is_empty, text = np.diff(ends, prepend=0) == 0, np.frombuffer(batch.data.replace(b"\0", b" "), np.uint8)
            self.add_text(np.insert(text, ends[is_empty], _BLANK), ends + np.cumsum(is_empty))
        else:
            self.add_text(batch.data, batch.ends)

    def _grow(self, added: Sequence[Strings]) -> None:
        self._size += sum(each.data.nbytes + each.ends.nbytes for each in added)
        if self._size >= _MOST_BYTES:
            self.set_aside()

    def set_aside(self) -> None:
        if not self._size:
            return
        from oocore.formats.column_types import Evidence  # It imports Arrow, which plain text is spared.

        columns, text = (
            [Strings.joined(column) for column in zip(*self._cells, strict=True)],
            Strings.joined(self._text),
        )
        files = self._files.sibling(f"{self._files.name}-kept-{len(self.parts)}")
        rows = len(columns[0]) if columns else 0
        part = KeptPart(
            files, rows, [Evidence.of(column, self._date_format) for column in columns], len(text), len(text.data)
        )
        for number, column in enumerate(columns):
            spill.put(part.file(column_array(number)), column)
        spill.put(part.file("text"), text.data)
        spill.put(part.file("text_indptr"), text.ends)
        self.parts.append(part)
        self._clear()


def write_kept(
    session: Session, draft: Draft, parts: list[KeptPart], columns: Columns, documents: int
) -> tuple[dict[str, Description], dict[str, Any]]:
    """Returns the arrays, and what the store's root must say of them."""
    if not parts:
        return {}, {}
    found = zip(*(part.evidence for part in parts if part.rows), strict=True)
    types = {
        name: sum(evidence[1:], evidence[0]).decide(name, name in columns.textual)
        for name, evidence in zip(columns.kept, found, strict=True)
    }
    if columns.date_format and not {"date", "time"} & set(types.values()):
        warn(f"No kept column has only dates of the format {excerpt(columns.date_format)}.")
    writers = {
        column_array(number): draft.array(column_array(number), (documents,), TYPES[kind][0])
        for number, kind in enumerate(types.values())
    }
    sizes = [(part.rows, part.texts, part.text_bytes) for part in parts]
    *starts, (_, _, text_bytes) = accumulate(map(np.array, sizes), initial=np.zeros(3, np.int64))
    pieces: Pieces = []
    if columns.keeps_text:
        writers["text"] = draft.array("text", (text_bytes,), np.uint8, _TEXT_CHUNK)
        writers["text_indptr"] = draft.array("text_indptr", (documents + 1,), np.int64, OFFSETS_CHUNK)
        pieces.append(("text_indptr", writers["text_indptr"].write(0, np.zeros(1))))
    task, placed = (
        partial(write_part, writers, list(types.values()), columns.date_format),
        list(zip(parts, starts, strict=True)),
    )
    for written in session.map_shown("Keeping", task, placed, [part.rows or part.texts for part in parts], "rows"):
        pieces += written
    return finish_all(writers, pieces, session.map), Metadata(types).details


def write_part(
    writers: dict[str, ArrayWriter], types: list[str], date_format: str | None, placed: tuple[KeptPart, Array]
) -> Pieces:
    from oocore.formats.column_types import stored_values

    part, (first_row, first_text, first_byte) = placed[0], placed[1].tolist()
    kinds = {column_array(number): kind for number, kind in enumerate(types if part.rows else ())}
    contents = {
        name: (first_row, stored_values(spill.get_strings(part.file(name)), kind, date_format))
        for name, kind in kinds.items()
    }
    if part.text_bytes:
        contents["text"] = first_byte, spill.get(part.file("text"), np.uint8, 0, part.text_bytes)
        contents["text_indptr"] = first_text + 1, first_byte + spill.get(part.file("text_indptr"), np.int64)
    return [(name, writers[name].write(*content)) for name, content in contents.items()]
