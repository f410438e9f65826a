"""The first step of converting text: blocks with a vocabulary and word ids of their own, set aside for later steps."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from oocore.cluster.worker_state import stop_if_closed
from oocore.convert.tokenizer import Tokenizer
from oocore.errors import OocoreError, excerpt
from oocore.formats.records import Record, Tokens
from oocore.formats.streams import READ
from oocore.formats.text import MOST_WORD_BYTES, Piece, Text
from oocore.store import spill
from oocore.store.location import Location
from oocore_kernels.arrays import Array
from oocore_kernels.scan.tokens import renumber, split, tally
from oocore_kernels.scan.word_table import Words, WordTable

BUCKETS = 256

_MOST_TOKENS, _MOST_WORDS, _MOST_DOCUMENTS = 2**23, 2**20 - 2**18, 2**20
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff]{7}|[\u0e00-\u0eff]{25}")
_ONE_LINE = bytes.maketrans(b"\r\n\0", b"   ")


class Block(NamedTuple):
    """A run of tokens. Those after its last line end belong to the next block's first document.

    Its files hold the tokens' local ids, the line ends, any document ids, and, in order of hash bucket, its words,
    their tallies and their local ids.
    """

    files: Location
    tokens: int
    documents: int
    word_cuts: Array  # (BUCKETS + 1,) where each bucket starts among the words
    byte_cuts: Array  # and among their bytes

    def file(self, kind: str) -> Location:
        return self.files.sibling(f"{self.files.name}.{kind}")


@dataclass
class Scan:
    """What a task found."""

    blocks: list[Block] = field(default_factory=list)
    sources: list[tuple[str, int]] = field(default_factory=list)  # each file that starts here, and its first row
    documents: int = 0
    skipped: int = 0
    unspaced: int = 0  # distinct words that look like whole sentences of Chinese, Japanese or Thai


class Scanner:
    """Takes text or records in order, and sets a block aside whenever one is full."""

    _size: int
    _documents: int

    def __init__(self, tokenizer: Tokenizer, files: Location, with_ids: bool) -> None:
        self.tokenizer, self._files, self._with_ids, self._scan = tokenizer, files, with_ids, Scan()
        self._source, self._verbatim = "The input", False
        self._tokens = np.empty(_MOST_TOKENS + READ, np.int32)
        self._spans = self._line_ends = np.empty(0, np.int64)
        self._begin_block()

    def begin_source(self, name: str, from_start: bool) -> None:
        self._source = name
        if from_start:
            self._scan.sources.append((name, self._scan.documents))

    def add_lines(self, text: Text) -> None:
        if self.tokenizer.function:
            self.add_records(Record([text.decode(line).rstrip("\r\n").encode()]) for line in text.lines())
            return
        for piece in text.pieces(self.tokenizer.boundary):
            self._add_piece(text, piece)

    def add_whole(self, text: Text) -> None:
        """A file as one document."""
        if self.tokenizer.function:
            whole = "".join(map(text.decode, text.pieces(self.tokenizer.boundary)))
            self.add_records([Record([whole.encode()], text.source.label)])
            return
        for offset, data in text.pieces(self.tokenizer.boundary):
            self._add_piece(text, Piece(offset, data.replace(b"\n", b" ").replace(b"\r", b" ")))
        self._add_batch([Record([], text.source.label)])

    def add_records(self, records: Iterable[Record]) -> None:
        batch, size = [], 0
        for record in records:
            batch.append(record)
            size += 16 + sum(map(len, record.fields))
            if size >= READ:
                self._add_batch(batch)
                batch, size = [], 0
        self._add_batch(batch)

    def finish(self) -> Scan:
        self._end_block()
        return self._scan

    def _add_piece(self, text: Text, piece: Piece) -> None:
        if (bad := self._add_text(piece.data)) >= 0:
            raise text.bad_byte(piece.offset + bad, piece.data[bad])
        self._end_block_if_full()

    def _add_batch(self, batch: list[Record]) -> None:
        if self.tokenizer.function or any(type(field) is Tokens for record in batch for field in record.fields):
            self._add_tokens([b"".join(map(self.tokenizer.tokens, record.fields)) for record in batch])
        elif batch:
            self._add_text(b"\n".join([*(b" ".join(record.fields).translate(_ONE_LINE) for record in batch), b""]))
        if self._with_ids:
            self._ids += [record.id for record in batch]
        self._scan.skipped += sum(record.skipped for record in batch)
        self._end_block_if_full()

    def _add_text(self, data: bytes) -> int:
        text, bad = self.tokenizer.blanked(data)
        if bad < 0:
            self._expect(verbatim=False)
            if len(self._line_ends) < len(data) + 64:
                self._spans, self._line_ends = (
                    np.empty((len(data) + 128, 2), np.int64),
                    np.empty(2 * len(data) + 64, np.int64),
                )
            tokens, lines = split(text, 0, len(data), self._spans, self._line_ends)
            self._add_spans(text, self._spans[:tokens], self._line_ends[:lines])
        return bad

    def _add_tokens(self, documents: list[bytes]) -> None:
        self._expect(verbatim=True)
        words = Words.from_bytes(b"".join(documents))
        self._add_spans(
            words.text, words.spans(), np.cumsum([document.count(0) for document in documents], dtype=np.int64)
        )

    def _expect(self, verbatim: bool) -> None:
        """A block's words are all normalised, or all left as they are."""
        if verbatim != self._verbatim:
            self._end_block()
            self._verbatim = verbatim

    def _add_spans(self, text: Array, spans: Array, line_ends: Array) -> None:
        stop_if_closed()
        stop = self._size + len(spans)
        if stop > len(self._tokens):
            self._tokens = np.concatenate([self._tokens[: self._size], np.empty(len(spans), np.int32)])
        self._table.number(text, spans, self._tokens[self._size : stop])
        self._ends.append(line_ends + self._size)
        self._size = stop
        self._documents += len(line_ends)
        self._scan.documents += len(line_ends)

    def _begin_block(self) -> None:
        self._table, self._size, self._documents = WordTable(), 0, 0
        self._ends: list[Array] = []
        self._ids: list[str] = []

    def _end_block_if_full(self) -> None:
        if self._size >= _MOST_TOKENS or self._table.size >= _MOST_WORDS or self._documents >= _MOST_DOCUMENTS:
            self._end_block()

    def _end_block(self) -> None:
        if not self._size and not self._documents:
            return
        tokens, ends = self._tokens[: self._size], np.concatenate(self._ends)
        words = self._normalized(tokens, ends)
        buckets = words.buckets()
        order = np.argsort(buckets, kind="stable").astype(np.int32)
        ordered, cuts = words.take(order), np.searchsorted(buckets[order], np.arange(BUCKETS + 1))
        files = self._files.sibling(f"{self._files.name}-{len(self._scan.blocks)}")
        block = Block(files, len(tokens), len(ends), cuts.astype(np.int32), ordered.offsets[cuts])
        contents = {"tokens": tokens, "ends": ends, "words": ordered.data, "order": order}
        contents["tally"] = tally(tokens, ends, words.size)[order]
        if self._with_ids:
            contents["ids"] = np.array(self._ids, spill.TEXT)
        for kind, values in contents.items():
            spill.put(block.file(kind), values)
        self._scan.blocks.append(block)
        self._begin_block()

    def _normalized(self, tokens: Array, ends: Array) -> Words:
        """Unicode's rules are applied to each distinct word, not to each token. Tokens are renumbered to match."""
        words = self._table.words
        if (sizes := np.diff(words.offsets) - 1).max(initial=0) > MOST_WORD_BYTES:
            start = excerpt(words.take(np.array([sizes.argmax()])).data.tobytes())
            raise OocoreError(f"{self._source}: the word {start} is longer than the limit of 1 MiB.")
        joined = str(words.data.data, "utf-8")
        if self._verbatim or joined.isascii():
            return words
        self._scan.unspaced += len(_UNSPACED.findall(joined))
        if (normal := self.tokenizer.normalize(joined)) == joined:
            return words
        table = WordTable()
        renumber(tokens, ends, table.add(Words.from_bytes(normal.encode())))
        return table.words
