"""Dividing input files into parts for tasks, and reading each in its format."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from oocore.convert.scanner import Scanner
from oocore.errors import OocoreError, OptionError
from oocore.formats import jsonl, parquet
from oocore.formats.bow import looks_like_bag_of_words
from oocore.formats.delimited import Delimited
from oocore.formats.records import Columns
from oocore.formats.sources import Source
from oocore.formats.text import Text, checked_encoding
from oocore.options import TextFiles

Span = Text | parquet.RowGroups

_EXTENSIONS = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".tsv", ".tab"], "tsv"),
    ".csv": "csv",
}
_MARKUP = re.compile(r"\s*(<\?xml|<mediawiki|<!doctype html|<html|\{\\rtf)", re.IGNORECASE)
_FILE_COST = 2**13
"""Opening a file costs about as much as scanning this many bytes."""


@dataclass(frozen=True)
class FileReader:
    format: str
    columns: Columns
    delimited: Delimited
    encoding: str
    errors: str

    @classmethod
    def for_sources(cls, sources: list[Source], options: TextFiles) -> "FileReader":
        """Settle the format and the columns, by the first file that has content."""
        names = (options.column,) if isinstance(options.column, str) else tuple(options.column)
        columns, encoding = (
            Columns(names, options.id_column, options.skip_bad_records),
            checked_encoding(options.encoding),
        )
        filled = [source for source in sources if source.size]
        if not filled:
            raise OocoreError(f"{sources[0].name} is empty" + ", and so are the other inputs." * (len(sources) > 1))
        first = Text(filled[0], encoding, options.encoding_errors)
        format = _detect(first, filled, columns) if options.format == "auto" else options.format
        delimited = Delimited(format == "tsv", options.header, options.quoting)
        if format == "jsonl":
            columns = jsonl.choose_columns(first, columns)
        elif format == "parquet":
            columns = parquet.choose_columns(first.source, columns)
        elif format in ("csv", "tsv"):
            columns = delimited.choose_columns(first, columns)
        elif columns.names:
            raise OptionError(f"--format {format} has no columns, so --column and --id-column do not apply.")
        return cls(format, columns, delimited, encoding, options.encoding_errors)

    @property
    def with_ids(self) -> bool:
        return self.format == "files" or self.columns.id is not None

    def parts(self, sources: list[Source], size: int) -> list[list[Span]]:
        """Runs of about `size` bytes: large files are split where their format allows, and small ones go together."""
        parts: list[list[Span]] = []
        room = 0
        for span in (span for source in sources for span in self._spans(source, size)):
            if span.size > room:
                parts.append([])
                room = size
            parts[-1].append(span)
            room -= span.size + _FILE_COST
        return parts

    def _spans(self, source: Source, size: int) -> Iterable[Span]:
        if self.format == "parquet":
            return parquet.split(source, size)
        text = Text(source, self.encoding, self.errors)
        return text.split(size) if self.format in ("lines", "jsonl") else [text]

    def __call__(self, spans: list[Span], scanner: Scanner) -> None:
        for span in spans:
            scanner.begin_source(span.source.name, span.start == 0)
            if isinstance(span, parquet.RowGroups):
                scanner.add_records(parquet.read_parquet(span, self.columns))
            elif self.format == "lines":
                scanner.add_lines(span)
            elif self.format == "files":
                scanner.add_whole(span)
            else:
                read = jsonl.read_jsonl if self.format == "jsonl" else self.delimited.read
                scanner.add_records(read(span, self.columns))


def _detect(first: Text, sources: list[Source], columns: Columns) -> str:
    by_name = {_EXTENSIONS.get(source.extension): source for source in reversed(sources)}
    if len(by_name) > 1:
        one, other, *_ = (source.name for source in by_name.values())
        raise OocoreError(f"{one} and {other} seem to differ in format. Choose files with a pattern, or pass --format.")
    [named] = by_name
    if first.source.location.read(0, 5) == b"PAR1\x15" or named == "parquet":
        return "parquet"
    head = first.head()
    if jsonl.looks_like_jsonl(head):
        return "jsonl"
    if _MARKUP.match(head):
        hint = "Extract its text first, or pass --format lines to take the markup as words."
        raise OocoreError(f"{first.source.name} is XML, HTML or RTF. {hint}")
    if looks_like_bag_of_words(head):
        hint = "Use `oocore convert bow`, or pass --format lines to take the numbers as words."
        raise OocoreError(f"{first.source.name} looks like a bag-of-words file. {hint}")
    return named or ("csv" if columns.names else "lines")
