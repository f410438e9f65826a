"""Which columns of a table hold an edge's source, its target, its weight and its nodes' types."""

import re
from collections.abc import Sequence
from itertools import product

from oocore.errors import OocoreError, OptionError
from oocore.formats.doubts import Doubt, Doubts
from oocore.formats.records import find_column, listed, loosely
from oocore.options import EdgeLists, repeated

_PEOPLE = ("user", "customer", "household", "author")
_THINGS = (
    "item",
    "movie",
    "film",
    "product",
    "track",
    "song",
    "book",
    "artist",
    "paper",
    "article",
    "business",
    "game",
)
_ENDS = [
    *[("source", "target"), ("source", "destination"), ("src", "dst"), ("src", "dest"), ("src", "tgt"), ("from", "to")],
    *[("origin", "destination"), ("origin", "dest"), ("head", "tail"), ("parent", "child"), ("follower", "followee")],
    *[("node1", "node2"), ("nodea", "nodeb"), ("id1", "id2"), ("user1", "user2")],
    *product(_PEOPLE, _THINGS),
]
_WEIGHTS = {"weight", "weights", "value", "count", "score", "rating", "strength"}
_OTHERS = re.compile(r"|unnamed:? ?\d*|__.*|time|timestamp|date|edge_?id|(edge_?)?(type|label)|relation")
"""These are the names of columns that hold no node."""


def _bare(name: str) -> str:
    """RecBole and Neo4j put a column's type after its name."""
    return re.sub(r":(token|float|double|int|long|string)$", "", loosely(name))


def _stem(name: str) -> str:
    return re.sub(r"(?<=...)(node)?(id)?$|(?<=to)(node)?(id)?$", "", re.sub(r"[\s_.:-]", "", _bare(name)), count=1)


def ends_by_name(names: Sequence[str]) -> tuple[str, str] | None:
    """The source's column and the target's, if they have usual names."""
    stems = {_stem(name): name for name in reversed(names)}
    if list(map(_stem, names[:2])) == ["start", "end"]:  # Further on, these are rather times.
        return names[0], names[1]
    return next(((stems[source], stems[target]) for source, target in _ENDS if {source, target} <= set(stems)), None)


def are_two_kinds(source: str, target: str) -> bool:
    return _stem(source) in _PEOPLE and _stem(target) in _THINGS


def is_weight_name(name: str) -> bool:
    return _bare(name) in _WEIGHTS


def stated_columns(options: EdgeLists) -> list[str]:
    if len(types := repeated(options.type)) > 2:
        raise OptionError("--type names the source's column of types, and then the target's. There is no third.")
    weight = None if options.weight == "none" else options.weight
    return [str(name) for name in (options.source, options.target, weight, *types) if name is not None]


def column_named(name: str | int, present: Sequence[str], file: str) -> str:
    """By its name, or else by its number from 1."""
    name = str(name)
    if name not in present and name.isdecimal() and 0 < int(name) <= len(present):
        return present[int(name) - 1]
    return present[find_column(name, present, file)]


def _guess_ends(present: Sequence[str], left: list[str], needed: int, file: str) -> list[str]:
    """Some of the columns that no option has named."""
    likely = [name for name in ends_by_name(present) or () if name in left]
    plausible = [name for name in left if not (_OTHERS.fullmatch(_bare(name)) or is_weight_name(name))]
    is_pair = present[0].endswith("1") and present[1] == present[0][:-1] + "2"
    first = plausible[:needed] if is_pair or all(map(str.isdecimal, filter(None, present))) else []
    for names in (likely, plausible, left, first):
        if len(names) == needed:
            return list(names)
    raise OocoreError(f"{file}: say with --source and --target which columns hold the nodes: {listed(present)}.")


def choose_columns(
    options: EdgeLists, present: Sequence[str], numeric: Sequence[str], file: str, doubts: Doubts
) -> tuple[str, ...]:
    """The source, the target, any weight and any types. `numeric` are the columns known to have only numbers."""
    if len(present) < 2:
        raise OocoreError(f"{file} needs two columns for the nodes, and has {len(present)}.")
    stated = [column_named(name, present, file) for name in stated_columns(options)]
    left, missing = [name for name in present if name not in stated], [options.source, options.target].count(None)
    guessed = _guess_ends(present, left, missing, file) if missing else []
    source, target = ((guessed if end is None else stated).pop(0) for end in (options.source, options.target))
    if source == target:
        raise OptionError(f"--source and --target are the same column, {source!r}.")
    for name in (name for name in left if name not in (source, target)):
        is_weight = is_weight_name(name) or (name in numeric and (name.isdecimal() or name == "w"))
        if is_weight and options.weight is None:
            doubts.note(Doubt.UNUSED_WEIGHTS, file, name)
        elif name.isdecimal() and missing and not is_weight:
            doubts.note(Doubt.UNUSED_COLUMN, file, name)
    return source, target, *stated
