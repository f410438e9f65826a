"""Which columns of a table hold an edge's source, its target, its weight and its nodes' types."""

import re
from collections.abc import Sequence

from oocore.errors import OocoreError, OptionError
from oocore.formats.doubts import Doubt, Doubts
from oocore.formats.records import find_column, listed, loosely
from oocore.options import EdgeLists, repeated

_ENDS = [
    *[("source", "target"), ("source", "destination"), ("src", "dst"), ("src", "dest"), ("src", "tgt"), ("from", "to")],
    *[("origin", "destination"), ("start", "end"), ("head", "tail"), ("parent", "child"), ("user", "item")],
    *[("node1", "node2"), ("nodea", "nodeb"), ("id1", "id2"), ("user1", "user2")],
]
_WEIGHTS = {"weight", "weights", "value", "count", "score", "rating", "strength"}
_OTHERS = re.compile(r"|unnamed:? ?\d*|__.*|time|timestamp|date|(edge)?(id|type|label)|relation")
"""These are the names of columns that hold no node."""


def _stem(name: str) -> str:
    return re.sub(r"(?<=...)(node)?(id)?$|(?<=to)(node)?(id)?$", "", re.sub(r"[\s_.-]", "", loosely(name)), count=1)


def ends_by_name(names: Sequence[str]) -> tuple[str, str] | None:
    """The source's column and the target's, if they have usual names."""
    stems = {_stem(name): name for name in reversed(names)}
    return next(((stems[source], stems[target]) for source, target in _ENDS if {source, target} <= set(stems)), None)


def is_weight_name(name: str) -> bool:
    return loosely(name) in _WEIGHTS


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


def choose_columns(
    options: EdgeLists, present: Sequence[str], numeric: Sequence[str], file: str, doubts: Doubts
) -> tuple[str, ...]:
    """The source, the target, any weight and any types. `numeric` are the columns known to have only numbers."""
    stated = [column_named(name, present, file) for name in stated_columns(options)]
    source, target = (
        end if end is None else column_named(end, present, file) for end in (options.source, options.target)
    )
    others, left = (
        stated[(source is not None) + (target is not None) :],
        [name for name in present if name not in stated],
    )
    if source is None or target is None:
        likely = [name for name in ends_by_name(present) or () if name in left]
        plausible = [name for name in left if not (_OTHERS.fullmatch(loosely(name)) or is_weight_name(name))]
        needed, is_numbered = (source is None) + (target is None), all(map(str.isdecimal, filter(None, present)))
        choices = (likely, plausible, left, plausible[:needed] if is_numbered else [])
        if not (found := next((list(names) for names in choices if len(names) == needed), None)):
            raise OocoreError(
                f"{file}: say with --source and --target which columns hold the nodes: {listed(present)}."
            )
        source, target = found.pop(0) if source is None else source, found.pop(0) if target is None else target
    if source == target:
        raise OptionError(f"--source and --target are the same column, {source!r}.")
    spare = [name for name in left if name not in (source, target)]
    weights = [
        name for name in spare if is_weight_name(name) or (name in numeric and (name.isdecimal() or name == "w"))
    ]
    if weights and options.weight is None:
        doubts.note(Doubt.UNUSED_WEIGHTS, file, weights[0])
    return source, target, *others
