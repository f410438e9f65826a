"""What readers notice and cannot settle. It is gathered from all tasks, and each kind becomes one warning."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from oocore.errors import warn

Place = str | Callable[[], str]
"""A line's number is costly to find, so that may be left until it is needed."""


def named(place: Place) -> str:
    return place if isinstance(place, str) else place()


class Doubt(Enum):
    STRAY_RETURNS = (
        "{place}: a carriage return (CR) inside a line was taken for a space, {times} in all. "
        "If it should end the line, pass --line-ends any."
    )
    MIXED_LINE_ENDS = (
        "{place}: the file has line feeds, but most lines end in a carriage return (CR), so both were taken for line "
        "ends. To count lines as `wc -l` does, pass --line-ends lf."
    )
    TITLE_ROWS = (
        "{place}: passed over {example} and all else above the header, as a title. "
        "Say how many rows to pass over with --skip-rows."
    )
    HEADING = (
        "{place}: the first row, {example}, was taken for the header. "
        "If it is a record, pass --no-header; if not, name the column with --column."
    )
    SEPARATOR = "{place}: it is unclear whether {example} separates columns. Pass it, or none, as --separator."
    MERGED_ROWS = (
        "{place}: quotation marks join lines that each look like a whole row, {times} in all. "
        "If they are only text, pass --quoting off; if they enclose fields, pass --quoting on."
    )
    RUN_OF_ROWS = (
        "{place}: a quoted field spans several lines that each look like a whole row. "
        "If a quotation mark there is only text, double it and quote its field; if not, pass --quoting on."
    )
    TABLE_AS_LINES = (
        "{place}: each line was taken for a document, but the first, {example}, looks like a table's header. "
        "Pass --format csv, or --format lines if it is not."
    )
    MISSING_COLUMN = "{place} lacks the column {example}, which earlier files have, so its values were taken for null."
    PERIODS = (
        "{place}: the column {example} has pandas' periods, which were read as their numbers since 1970. "
        "To read them as dates, write the file again after .dt.to_timestamp()."
    )
    LISTS_AS_TEXT = (
        "{place}: {example} looks like a list that was turned into a string, but it was tokenized as text. "
        "Pass --parse-lists to take its items as the tokens."
    )
    SENTENCES_AS_TOKENS = (
        "{place}: the items of lists were taken for words, but many have spaces, such as {example}. "
        "If they are texts, give each as a document, or join them into one string."
    )
    PADDED = "{place}: the spaces around values were removed. To keep them, put the values in quotation marks."
    COMMENTED_EDGES = (
        "{place}: a line that looks like an edge was passed over as a comment, {times} in all. "
        "If ids start with such marks, pass --comments none."
    )
    ATTRIBUTES = (
        "{place}: the attributes in braces were not read. To keep weights, give oocore.convert_edges the NetworkX "
        "graph, or write it with write_weighted_edgelist."
    )
    EDGE_AS_HEADING = "{place}: the first row, {example}, was taken for the header. Pass --no-header or --header."
    HEADING_AS_EDGE = (
        "{place}: the first row, {example}, was taken for an edge, but it may name the columns. "
        "Pass --header or --no-header."
    )
    NO_GROUP_OR_ITEM = "{place}: a row without a group or without an item was left out, {times} in all."
    NO_TIME = "{place}: a row without a time was put last in its group, {times} in all."
    EVENT_AS_HEADING = (
        "{place}: the first row, {example}, was taken for the header. If it is an event, pass --no-header."
    )
    REPEATED_HEADING = "{place}: this row repeats the header, as if files had been joined, but it was read as data."
    TWIN_IDS = "{place}: {example} and the same number without a fraction are two nodes, because ids stay as typed."
    TWO_KINDS = (
        "{place}: the columns seem to hold two kinds of node, but an id that is in both, such as {example}, is one "
        "node. To keep the kinds apart, give each kind's ids a prefix."
    )
    UNUSED_COLUMN = (
        "{place}: the nodes were taken from the first two columns, and column {example} was not used. "
        "Say which hold the nodes with --source and --target."
    )
    UNUSED_WEIGHTS = "{place}: the edges have no weights. Pass --weight {example} to use that column, or --weight none."


class Found(NamedTuple):
    times: int
    place: Place
    example: str


@dataclass
class Doubts:
    found: dict[Doubt, Found] = field(default_factory=dict)
    needed_quotes: bool = False
    """Whether some field was in quotation marks for a good reason, which shows that its writer uses them."""

    def note(self, doubt: Doubt, place: Place, example: str = "", times: int = 1) -> None:
        """The first place and example of each kind are kept."""
        earlier = self.found.get(doubt)
        self.found[doubt] = earlier._replace(times=earlier.times + times) if earlier else Found(times, place, example)

    def absorb(self, later: "Doubts") -> None:
        self.needed_quotes |= later.needed_quotes
        for doubt, (times, place, example) in later.found.items():
            self.note(doubt, place, example, times)

    def message(self, doubt: Doubt) -> str:
        times, place, example = self.found[doubt]
        shown = "once" if times == 1 else f"{times:,} times"
        return doubt.value.format(place=named(place), example=example, times=shown)

    def warn(self) -> None:
        for doubt in self.found:
            warn(self.message(doubt))
