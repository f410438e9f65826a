"""Conversion of tables and of small files, beside plain text and the quickest way to the same counts in Arrow."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pyarrow
import pyarrow.compute
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet

import oocore
from benchmarks import corpora
from benchmarks.measuring import THREADS, heading, in_fresh_process, in_turns, row, scratch

_READERS = {".csv": pyarrow.csv.read_csv, ".jsonl": pyarrow.json.read_json, ".parquet": pyarrow.parquet.read_table}
_TURNS = 3


def _count_in_arrow(path: Path) -> int:
    """Read the table into memory, split its texts at spaces, and count the words. Nothing is written."""
    words = pyarrow.compute.list_flatten(pyarrow.compute.ascii_split_whitespace(_READERS[path.suffix](path)["text"]))
    counts = pyarrow.table({"word": words}).group_by("word").aggregate([([], "count_all")])["count_all"].to_numpy()
    return int(counts[counts >= 5].sum())


def speeds(folder: Path) -> Iterator[str]:
    pyarrow.set_cpu_count(THREADS)
    text, names = corpora.dictionary_x10(), map(str, itertools.count())

    def convert(path: Path, **options: object) -> oocore.Corpus:
        return oocore.convert_text(path, folder / next(names), threads=THREADS, **options)

    def beside_arrow(path: Path, *others: Callable[[], object]) -> tuple[float, oocore.Corpus, list[float]]:
        (ours, corpus), (theirs, tokens), *rest = in_turns(
            _TURNS, partial(convert, path, id_column="id"), partial(_count_in_arrow, path), *others
        )
        if corpus.n_entries != tokens:
            raise SystemExit("oocore's tokens differ from Arrow's.")
        return ours, corpus, [theirs, *(seconds for seconds, _ in rest)]

    convert(corpora.documents_as("csv"))
    yield heading("Documents with ids", "input", "seconds", "MB/s", "plain text MB/s", "share", "Arrow's count s")
    for path in map(corpora.documents_as, ["csv", "jsonl"]):
        ours, _, (theirs, plain) = beside_arrow(path, partial(convert, text))
        rate, plain_rate = path.stat().st_size / 1e6 / ours, text.stat().st_size / 1e6 / plain
        yield row(
            path.suffix, f"{ours:.2f}", f"{rate:.0f}", f"{plain_rate:.0f}", f"{rate / plain_rate:.2f}", f"{theirs:.2f}"
        )
    yield heading("Rows of four words, with ids", "input", "seconds", "M rows/s", "Arrow's count s")
    for path in map(corpora.short_rows, ["csv", "jsonl", "parquet"]):
        ours, corpus, [theirs] = beside_arrow(path)
        yield row(path.suffix, f"{ours:.2f}", f"{len(corpus) / 1e6 / ours:.2f}", f"{theirs:.2f}")
    yield heading("A folder of small files", "--format", "files", "seconds", "files/s")
    for format in ("files", "lines"):
        [(ours, corpus)] = in_turns(_TURNS, partial(convert, corpora.small_files(), format=format))
        yield row(format, len(corpus.sources), f"{ours:.2f}", f"{len(corpus.sources) / ours:.0f}")


def peaks(folder: Path) -> Iterator[str]:
    yield heading("Peak memory with ids, MB", "input", "once", "ten times")
    for path in [corpora.documents_as("csv"), corpora.documents_as("jsonl"), corpora.short_rows("csv")]:
        options = f"{str(folder / 'peak')!r}, id_column='id', force=True, threads={THREADS}"
        runs = [in_fresh_process(f"oocore.convert_text([{str(path)!r}] * {times}, {options})") for times in (1, 10)]
        yield row(path.name, *(f"{run['peak']:.0f}" for run in runs))


def run() -> Iterator[str]:
    with scratch() as folder:
        yield from speeds(folder)
        yield from peaks(folder)
