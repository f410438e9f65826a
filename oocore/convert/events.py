"""A log of events into a corpus, with a document for each group."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from oocore.convert.assembly import write_blocks
from oocore.convert.event_sorting import ROWS_AT_ONCE, Events, Run, set_events_aside, sorted_blocks
from oocore.convert.parts import table_options
from oocore.convert.rows import Files, Rows, scanned
from oocore.convert.vocabulary import Selection
from oocore.corpus.core import Corpus
from oocore.errors import OocoreError, OptionError
from oocore.formats import frames
from oocore.formats.cells import Cells, is_filled
from oocore.formats.delimited import Delimited
from oocore.formats.doubts import Doubt, Doubts
from oocore.formats.records import Columns, find_column
from oocore.formats.sources import unchanged
from oocore.formats.times import Clock, Gap, last_time
from oocore.options import EventLogs, PathLike, checked, takes
from oocore.store.corpus import commit_corpus
from oocore.store.location import Location
from oocore.store.recipe import Recipe
from oocore.store.staging import NewStore, new_store
from oocore.store.strings import TEXT

_MOST_BYTES = 2**25


@dataclass
class _Scan:
    runs: list[Run] = field(default_factory=list)
    clock: Clock = field(default_factory=Clock)
    doubts: Doubts = field(default_factory=Doubts)

    def absorb(self, later: "_Scan") -> None:
        self.runs += later.runs
        self.clock.absorb(later.clock)
        self.doubts.absorb(later.doubts)


@takes(EventLogs)
def convert_events(inputs: Any, output: PathLike, **options: Any) -> Corpus:
    """Convert a log, in files or in a data frame, into a document of items for each group, in time order.

    The options are those of `oocore convert events`.
    """
    chosen, doubts = checked(EventLogs, options), Doubts()
    names, gap = _columns(chosen), None if chosen.gap is None else Gap.of(chosen.gap)
    target, found = Location.of(output, chosen.storage_options), _Scan()
    with new_store(target, "corpus", chosen.force) as new:
        rows = _open(inputs, names, chosen, new, target, doubts)
        with scanned(rows, partial(scan_events, chosen.date_format), chosen, new, doubts) as (session, scans):
            for scan in scans:
                found.absorb(scan)
            if not found.runs:
                raise OocoreError(
                    f"The input has no row with both a value of {names[0]!r} and a value of {names[1]!r}."
                )
            found.doubts.warn()
            unit = found.clock.unit(chosen.time_unit, bool(gap and gap.is_time))
            pause = gap.in_unit(unit, found.clock) if gap else None
            blocks = sorted_blocks(session, new.draft.scratch, found.runs, found.clock.dtype, pause)
            selection = Selection(chosen.min_count, None, frozenset(), None)
            arrays, dropped = write_blocks(session, new.draft, blocks, selection, with_ids=True)
        files = np.array(rows.names, TEXT)
        arrays |= new.draft.write({"source_names": files, "source_rows": np.zeros(len(files), np.int64)})
        origin = rows.origin | dict(zip(("group", "item", "order"), names, strict=False))
        origin |= {"gap": str(chosen.gap)} if gap else {}
        origin |= {"time_unit": unit} if unit and found.clock.extremes else {}
        skipped = found.doubts.found.get(Doubt.NO_GROUP_OR_ITEM)
        details = {"origin": origin, "dropped_tokens": dropped, "skipped_records": skipped.times if skipped else 0}
        commit_corpus(new, arrays, {"tokenizer": None, **details, **Recipe(None).details})
    return Corpus(target)


def _columns(options: EventLogs) -> list[str]:
    if options.group is None or options.item is None:
        raise OptionError("Name the columns with --group and --item, as in --group user --item product.")
    if options.order is None and (options.gap is not None or options.date_format or options.time_unit != "auto"):
        raise OptionError("--gap, --date-format and --time-unit need --order.")
    return [str(name) for name in (options.group, options.item, options.order) if name is not None]


def _open(inputs: Any, names: list[str], options: EventLogs, new: NewStore, target: Location, doubts: Doubts) -> Rows:
    if frames.is_frame(inputs):
        present = frames.column_names(inputs := frames.with_index(inputs))
        return Rows(
            parts=frames.frame_parts(inputs, [present[find_column(name, present, "The frame")] for name in names])
        )
    files = Files.of(inputs, options, new, target)
    if files.format == "mm":
        raise OocoreError(f"{files.first.name} is Matrix Market, which is no log.")
    with unchanged([files.first]):
        if not files.is_text:
            return Rows(files, files.table(names))
        table = Delimited.of(
            files.first, Columns.without_text(names), files.text_of, table_options(files.format, options), doubts
        )
    if found := doubts.found.pop(Doubt.HEADING, None):
        doubts.note(Doubt.EVENT_AS_HEADING, found.place, found.example)
    return Rows(files._replace(format="tsv" if table.layout.dialect.separator == "\t" else "csv"), table)


def _events(cells: Cells, scan: _Scan, date_format: str | None) -> Events | None:
    cells = Cells([cells.text(0), cells.text(1), *cells.columns[2:]], cells.place)
    if not (is_whole := is_filled(cells.columns[0]) & is_filled(cells.columns[1])).all():
        scan.doubts.note(Doubt.NO_GROUP_OR_ITEM, cells.place(int(is_whole.argmin())), times=int((~is_whole).sum()))
        if not is_whole.any():
            return None
        cells = cells.only(is_whole)
    if len(cells.columns) < 3:
        return Events(cells.words(0), cells.words(1), np.zeros(len(cells.columns[0]), np.int64))
    times = scan.clock.read(cells, 2, date_format)
    if (is_missing := times == last_time(times.dtype)).any():
        scan.doubts.note(Doubt.NO_TIME, cells.place(int(is_missing.argmax())), times=int(is_missing.sum()))
    return Events(cells.words(0), cells.words(1), times)


def scan_events(date_format: str | None, files: Location, batches: Iterator[Cells]) -> _Scan:
    scan, rows, size = _Scan(), 0, 0
    waiting: list[Events] = []
    for cells in batches:
        if events := _events(cells, scan, date_format):
            waiting.append(events)
            rows, size = rows + len(events.times), size + events.size
        if rows >= ROWS_AT_ONCE or size >= _MOST_BYTES:
            scan.runs.append(set_events_aside(files.with_ending(str(len(scan.runs))), waiting))
            waiting, rows, size = [], 0, 0
    if waiting:
        scan.runs.append(set_events_aside(files.with_ending(str(len(scan.runs))), waiting))
    return scan
