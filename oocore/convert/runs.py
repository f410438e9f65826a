"""Entries into a corpus: parse sorted runs, merge them by document range if they overlap, and write them."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from oocore.cluster.session import Session
from oocore.cluster.worker_state import stop_if_closed
from oocore.errors import OocoreError
from oocore.formats.bow import Matrix, Part
from oocore.formats.sources import unchanged
from oocore.formats.text import END
from oocore.formats.vocabularies import Vocabulary
from oocore.store import spill
from oocore.store.corpus import UNBACKED, CorpusWriter, Pieces, commit_corpus
from oocore.store.location import Location
from oocore.store.staging import NewStore
from oocore.store.strings import TEXT
from oocore_kernels.arrays import Array
from oocore_kernels.scan.triples import Triples, canonical, compressed, total_by_word

_RUN_ENTRIES = 2**20
_SAMPLE_STEP = 2**13


class _Run(NamedTuple):
    """Sorted entries, set aside."""

    files: Location
    entries: int
    first: tuple[int, int]  # document and word
    last: tuple[int, int]
    words: int  # the greatest id, plus one
    dtype: type
    sample: Array  # the documents of evenly spaced entries
    shift: int = 0  # added to all document numbers

    def file(self, kind: str) -> Location:
        return self.files.with_ending(kind)

    def shifted(self, by: int) -> "_Run":
        first, last = ((document + by, word) for document, word in (self.first, self.last))
        return self._replace(first=first, last=last, sample=self.sample + by, shift=by)

    def outline(self) -> tuple[Array, Array]:
        """The documents that have entries, and the offsets of those."""
        return spill.get(self.file("rows"), np.int64) + self.shift, spill.get(self.file("offsets"), np.int64)

    def values(self, start: int, stop: int) -> tuple[Array, Array]:
        return spill.get(self.file("words"), np.int32, start, stop), spill.get(
            self.file("counts"), self.dtype, start, stop
        )


class _Parsed(NamedTuple):
    runs: list[_Run]
    entries: int  # before repeats were summed and zeros dropped
    lines: int
    filled: int


def write_matrix(session: Session, new: NewStore, matrix: Matrix, vocabulary: Vocabulary | None) -> None:
    draft, words = new.draft, None
    if vocabulary and matrix.words is not None:  # This is settled first, to refuse the wrong words at once.
        words = vocabulary.fitted(matrix.words, matrix.documents or 0, matrix.how_to_transpose)
    with unchanged(matrix.sources):
        parsed = _parse_all(session, draft.scratch, matrix)
    shifts = list(accumulate((part.lines for part in parsed), initial=0))
    runs = [run.shifted(shift) for part, shift in zip(parsed, shifts, strict=False) for run in part.runs]
    documents = matrix.documents or max(
        (at + part.filled for part, at in zip(parsed, shifts, strict=False) if part.filled), default=0
    )
    size = matrix.words or max((run.words for run in runs), default=0)
    if vocabulary and not words and runs:
        words = vocabulary.fitted(size, documents)
    size = len(words) if words else size
    _check_claims(matrix, sum(part.entries for part in parsed), runs, documents, 0 if words else size)
    if any(before.last >= after.first for before, after in pairwise(runs)):
        runs = _sorted(session, draft.scratch, runs)

    *starts, entries = accumulate((run.entries for run in runs), initial=0)
    whole = all(run.dtype is np.int32 for run in runs)
    writer = CorpusWriter.create(
        draft, documents, entries, data=None if matrix.ordered else np.int32 if whole else np.float64
    )
    edges = pairwise([0, *(run.last[0] for run in runs[:-1]), documents])
    placed, pieces = list(zip(runs, starts, edges, strict=True)), []
    counts, spread = np.zeros(size, np.int64 if whole else np.float64), np.zeros(size, np.int64)
    with session.progress.bar("Writing", entries, "entries") as update:
        for start, (written, used, sums, uses) in zip(
            starts, session.stream(partial(write_entries, writer), placed), strict=True
        ):
            pieces += written
            counts[used] += sums.astype(counts.dtype)
            spread[used] += uses
            update(start, "")
    arrays = writer.finish(pieces, session.map)
    arrays["words"] = draft.array("words", (size,), TEXT).fill(
        lambda start, stop: np.array(words[start:stop] if words else list(map(str, range(start, stop))), TEXT)
    )
    origin = {"source_names": np.array([matrix.name], TEXT), "source_rows": np.zeros(1, np.int64)}
    arrays |= draft.write({"word_counts": counts, "document_counts": spread, **origin})
    commit_corpus(
        new, arrays, {"tokenizer": None, "origin": {"format": matrix.format}, "dropped_tokens": 0, "skipped_records": 0}
    )


def _parse_all(session: Session, scratch: Location, matrix: Matrix) -> list[_Parsed]:
    parse, parts = partial(parse_entries, scratch, matrix.ordered), enumerate(matrix.parts)
    if not isinstance(matrix.parts, list):
        return list(session.stream(parse, parts))
    return list(session.map_shown("Parsing", parse, list(parts), [part.size for part in matrix.parts], "B"))


def _check_claims(matrix: Matrix, entries: int, runs: list[_Run], documents: int, unnamed_words: int) -> None:
    if matrix.text and entries != matrix.entries:
        hint = "Is it cut off?" if entries < (matrix.entries or 0) else "Mend the header."
        fault = f"the file ends after {entries:,} entries, but its header promises {matrix.entries:,}. {hint}"
        raise matrix.text.error(END, fault)
    if not runs:
        raise OocoreError(f"{matrix.name} is empty: it has no count above zero.")
    for kind, claim in [("documents", documents), ("words", unnamed_words)]:
        if claim > max(UNBACKED, 10 * entries):
            limit = f"The limit is {UNBACKED:,}, or ten times the entries"
            raise OocoreError(f"{matrix.name} claims {claim:,} {kind} for only {entries:,} entries. {limit}.")


def _set_aside(files: Location, triples: Triples, ordered: bool = False) -> Iterator[_Run]:
    documents, words, _ = triples = triples if ordered else canonical(triples)
    if not len(words):
        return
    rows, offsets, counts = compressed(triples)
    first, last = ((int(documents[at]), int(words[at])) for at in (0, -1))
    run = _Run(
        files, len(words), first, last, int(words.max()) + 1, counts.dtype.type, documents[::_SAMPLE_STEP].copy()
    )
    for kind, values in {"rows": rows, "offsets": offsets, "words": words, "counts": counts}.items():
        spill.put(run.file(kind), values)
    yield run


def parse_entries(scratch: Location, ordered: bool, part: tuple[int, Part]) -> _Parsed:
    runs: list[_Run] = []
    held = Triples.room_for(_RUN_ENTRIES)
    entries = waiting = lines = filled = 0
    for batch in part[1].batches():
        stop_if_closed()
        size = len(batch.triples.words)
        if waiting + size > len(held.words):
            runs += _set_aside(scratch / f"run-{part[0]}-{len(runs)}", held.first(waiting), ordered)
            held, waiting = held if size <= len(held.words) else Triples.room_for(size), 0
        for into, values in zip(held, batch.triples, strict=True):
            into[waiting : waiting + size] = values
        entries, waiting, lines, filled = entries + size, waiting + size, batch.lines, batch.filled or filled
    runs += _set_aside(scratch / f"run-{part[0]}-{len(runs)}", held.first(waiting), ordered)
    return _Parsed(runs, entries, lines, filled)


def _sorted(session: Session, scratch: Location, runs: list[_Run]) -> list[_Run]:
    """Cut the documents into ranges of similar size, and gather each range from the runs that reach into it."""
    sample = np.sort(np.concatenate([run.sample for run in runs]))
    cuts = [*np.unique(sample[:: _RUN_ENTRIES // _SAMPLE_STEP]).tolist(), max(run.last[0] for run in runs) + 1]
    bare = [run._replace(sample=sample[:0]) for run in runs]
    ranges = [
        (low, high, [run for run in bare if run.first[0] < high and run.last[0] >= low]) for low, high in pairwise(cuts)
    ]
    merged = session.map_shown("Sorting", partial(sort_entries, scratch), ranges, np.diff(cuts).tolist(), "documents")
    return [run for result in merged for run in result]


def sort_entries(scratch: Location, task: tuple[int, int, list[_Run]]) -> list[_Run]:
    (low, high, runs), batches = task, []
    for run in runs:
        rows, offsets = run.outline()
        first, stop = np.searchsorted(rows, [low, high])
        words, counts = run.values(int(offsets[first]), int(offsets[stop]))
        batches.append(
            Triples(np.repeat(rows[first:stop], np.diff(offsets[first : stop + 1])), words, counts.astype(np.float64))
        )
    return list(_set_aside(scratch / f"sorted-{low}", Triples(*map(np.concatenate, zip(*batches, strict=True)))))


def write_entries(
    writer: CorpusWriter, placed: tuple[_Run, int, tuple[int, int]]
) -> tuple[Pieces, Array, Array, Array]:
    """Write a run, and the offsets of the documents after `low` up to `high`.

    Also returns the words that it has, with their summed counts and their numbers of documents.
    """
    run, start, (low, high) = placed
    (rows, offsets), (words, counts) = run.outline(), run.values(0, run.entries)
    pieces = [writer.write("indices", start, words)]
    if "data" in writer.arrays:
        pieces.append(writer.write("data", start, counts))
    for first in range(low + 1, high + 1, _RUN_ENTRIES):
        documents = np.arange(first, min(first + _RUN_ENTRIES, high + 1))
        pieces.append(writer.write("indptr", first, start + offsets[np.searchsorted(rows, documents)]))
    total_by_word(offsets, words, counts, totals := np.zeros((run.words, 3)))
    used = np.flatnonzero(totals[:, 1])
    return pieces, used, totals[used, 0], totals[used, 1].astype(np.int64)
