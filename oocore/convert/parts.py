"""Dividing input files into parts for tasks, and reading each in its format."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, Self

from oocore.convert.inputs import FILE_COST
from oocore.convert.scanner import Scanner
from oocore.errors import OocoreError, OptionError
from oocore.formats import datasets
from oocore.formats.detection import detect_format
from oocore.formats.doubts import Doubts
from oocore.formats.layouts import Sample, TableOptions, checked_separator
from oocore.formats.records import BadRecordError, Batch, Columns, Record, loosely
from oocore.formats.sources import Source, unchanged
from oocore.formats.text import Text, checked_encoding
from oocore.options import EventLogs, Parsing, TextFiles, repeated
from oocore.store.writing import Mapper

_ENCODING_ADVICE = "Name the file's encoding with --encoding (cp1252 is common), or pass --encoding-errors replace."


class Span(Protocol):
    """A file, or a range of one."""

    @property
    def source(self) -> Source: ...

    @property
    def size(self) -> int: ...

    @property
    def is_first(self) -> bool: ...


class WholeFile(NamedTuple):
    """This is quicker to send to a task than a `Text`, which counts when the files are many and small."""

    source: Source

    @property
    def size(self) -> int:
        return self.source.size

    @property
    def is_first(self) -> bool:
        return True


class Table(Protocol):
    """A format whose records have columns."""

    @property
    def columns(self) -> Columns: ...

    def spans(self, source: Source, size: int, mapper: Mapper, doubts: Doubts) -> Sequence[Span]: ...

    def read(self, span: Any, doubts: Doubts) -> Iterator[Batch | Record]: ...


@dataclass(frozen=True)
class FileReader:
    format: str
    columns: Columns
    text_of: Callable[[Source], Text]
    table: Table | None

    @classmethod
    def for_inputs(
        cls, inputs: list[list[Source]], options: TextFiles, doubts: Doubts, usual: Mapping[str, Any]
    ) -> tuple[Self, list[Source]]:
        """Settle the format and the columns, by the first file that has content. Also returns the files to read.

        The `usual` columns stand in for options that were not given, where the file has them.
        """
        columns = Columns(
            text=repeated(options.column),
            id=options.id_column,
            skip_bad=options.skip_bad_records,
            parse_lists=options.parse_lists,
            one_by_one=options.parse_lists or not isinstance(options.tokenizer, str),
            kept=tuple(dict.fromkeys(repeated(options.keep_column))),
            keeps_text=bool(options.keep_text or usual.get("keep_text")),
            date_format=options.date_format or usual.get("date_format"),
        )
        text_of, format, sources = (
            text_reader(options),
            options.format,
            [source for found in inputs for source in found],
        )
        if format == "auto":
            typical = [source for found in inputs for source in datasets.typical(found) if source.size]
            is_table = bool(columns.names or options.separator)
            format = detect_format(typical or [first_filled(sources)], text_of, is_table, doubts)
        if format not in ("csv", "tsv") and (options.separator is not None or options.skip_rows is not None):
            raise OptionError(f"--separator and --skip-rows are for CSV and TSV, and the format is {format}.")
        if format in ("lines", "files"):
            first_filled(sources)
            if columns.names:
                hint = " To keep a table's columns beside files, give convert_documents the texts and columns=."
                raise OptionError(
                    f"--format {format} has no columns, so --column, --id-column and --keep-column do not apply."
                    + (hint if columns.kept else "")
                )
            return cls(format, columns, text_of, None), sources
        sources = [source for found in inputs for source in datasets.tables(found, format)]
        first = first_filled(sources)
        if usual.get("column"):
            columns = _with_usual(columns, usual, _names_in(format, first, text_of, options, usual["column"]))
        table = _open_table(format, first, columns, text_of, options, doubts)
        return cls(format, table.columns, text_of, table), sources

    @property
    def with_ids(self) -> bool:
        return self.format == "files" or self.columns.id is not None

    @property
    def origin(self) -> dict[str, Any]:
        """What was decided, for the corpus to keep."""
        own = {"format": self.format, "columns": self.columns.text, "id_column": self.columns.id}
        return own | getattr(self.table, "decisions", {})

    def parts(self, sources: list[Source], size: int, mapper: Mapper, doubts: Doubts) -> list[list[Span]]:
        """Runs of about `size` bytes: large files are split where their format allows, and small ones go together."""
        parts: list[list[Span]] = []
        room = -1
        for span in (span for source in sources for span in self._spans(source, size, mapper, doubts)):
            if span.size > room:
                parts.append([])
                room = size
            parts[-1].append(span)
            room -= span.size + FILE_COST
        return parts

    def _spans(self, source: Source, size: int, mapper: Mapper, doubts: Doubts) -> Sequence[Span]:
        if self.table:
            return self.table.spans(source, size, mapper, doubts)
        if self.format == "lines" and source.size > size:
            return self.text_of(source).split(size)
        return [WholeFile(source)]

    def __call__(self, spans: list[Any], scanner: Scanner) -> None:
        with unchanged([span.source for span in spans]):
            for span in spans:
                scanner.begin_source(span.source.name, span.is_first)
                if self.table:
                    scanner.add_records(self.table.read(span, scanner.doubts))
                else:
                    self._read_text(self.text_of(span.source) if isinstance(span, WholeFile) else span, scanner)

    def _read_text(self, text: Text, scanner: Scanner) -> None:
        if self.format == "files":
            scanner.add_whole(text)
        elif self.columns.one_by_one:
            scanner.add_records(self._line_records(text, scanner.doubts))
        else:
            scanner.add_lines(text)

    def _line_records(self, text: Text, doubts: Doubts) -> Iterator[Record]:
        for line in text.lines(doubts):
            try:
                yield self.columns.record([text.decode(line).rstrip("\r\n")])
            except BadRecordError as fault:
                yield self.columns.refuse(fault, partial(text.place, line.offset))

    def warn(self, doubts: Doubts) -> None:
        """Say what all the tasks noticed. Some of it can only be judged as a whole."""
        if judge := getattr(self.table, "judge", None):
            judge(doubts)
        doubts.warn()


def text_reader(options: Parsing) -> Callable[[Source], Text]:
    reading: dict[str, Any] = {"errors": options.encoding_errors, "line_ends": options.line_ends}
    return partial(Text, encoding=checked_encoding(options.encoding), advice=_ENCODING_ADVICE, **reading)


def first_filled(sources: list[Source]) -> Source:
    if (first := next((source for source in sources if source.size), None)) is None:
        raise OocoreError(f"{sources[0].name} is empty" + ", and so are the other inputs." * (len(sources) > 1))
    return first


def _open_table(
    format: str, first: Source, columns: Columns, text_of: Callable[[Source], Text], options: TextFiles, doubts: Doubts
) -> Table:
    # Arrow takes a tenth of a second to import, which plain text is spared.
    if format == "parquet":
        from oocore.formats.parquet import Parquet

        return Parquet.of(first, columns)
    if format in ("json", "jsonl"):
        from oocore.formats.jsonl import JsonArrays, JsonLines

        return (JsonArrays if format == "json" else JsonLines).of(first, columns, text_of)
    from oocore.formats.delimited import Delimited

    return Delimited.of(first, columns, text_of, table_options(format, options), doubts)


def table_options(format: str, options: TextFiles | EventLogs) -> TableOptions:
    separator = checked_separator(options.separator)
    return TableOptions(separator, format == "tsv", options.header, options.quoting, options.skip_rows)


def _names_in(
    format: str, first: Source, text_of: Callable[[Source], Text], options: TextFiles, likely: Sequence[str]
) -> list[str]:
    if format == "parquet":
        from oocore.formats.parquet import Parquet

        return Parquet.names_in(first)
    if format in ("json", "jsonl"):
        from oocore.formats.jsonl import JsonArrays, JsonLines

        return (JsonArrays if format == "json" else JsonLines).names_in(text_of(first))
    sample = Sample(text_of(first), table_options(format, options), repeated(options.column) or tuple(likely))
    return list(sample.layout(Doubts())[0].names)


def _with_usual(columns: Columns, usual: Mapping[str, Any], present: list[str]) -> Columns:
    def found(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(name for name in names if name and loosely(name) in map(loosely, present))

    text, ids, kept = found(usual["column"]), found([usual["id_column"]]), found(usual["keep_column"])
    return columns._replace(
        text=columns.text or text, id=columns.id or next(iter(ids), None), kept=columns.kept or kept
    )
