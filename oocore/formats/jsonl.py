"""JSON Lines: an object a line, or a bare string or list of tokens."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from oocore.formats.records import BadRecordError, Columns, Record, as_field, find_column, guess_column
from oocore.formats.text import Piece, Text

# Numbers stay as they were typed, which ids need. Python writes NaN for a missing value.
_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False).decode
_SAMPLE = 200


def looks_like_jsonl(head: str) -> bool:
    return bool(re.match(r'\s*\{\s*"[^"\n]*"\s*:', head))


def choose_columns(text: Text, columns: Columns) -> Columns:
    sample: dict[str, list[Any]] = defaultdict(list)
    for line in islice((line for line in text.lines() if line.data.strip()), _SAMPLE):
        if not sample and re.match(rb"\s*([\[{]\s*$|\[\s*\{)", line.data):
            raise text.error(
                line.offset, "this is JSON, not JSON Lines. `jq -c '.[]'` gives an array's items a line each."
            )
        with suppress(BadRecordError):
            value = _parse(line)
            for name, field in value.items() if isinstance(value, dict) else ():
                sample[name].append(field)
    if not sample:
        return columns
    names, file = list(sample), text.source.name

    def spelling(name: str) -> str:
        return name if name.split(".")[0] in sample else names[find_column(name, names, file)]

    chosen = tuple(map(spelling, columns.text)) or (guess_column(sample, columns.id, file),)
    return columns._replace(text=chosen, id=columns.id and spelling(columns.id))


def read_jsonl(text: Text, columns: Columns) -> Iterator[Record]:
    names = columns.names
    for line in text.lines():
        value = None
        try:
            if line.data.isspace():
                yield Record([])
            elif isinstance(value := _parse(line), dict) and columns.text:
                yield columns.record([_field(value, name) for name in names])
            elif names:
                raise BadRecordError("it is not a JSON object")
            else:
                yield Record([as_field(value)])
        except BadRecordError as fault:
            known = value.get(columns.id) if isinstance(value, dict) else None
            yield columns.refuse(fault, partial(text.place, line.offset), known)


def _parse(line: Piece) -> Any:
    try:
        return _decode(line.data.decode())
    except UnicodeDecodeError:
        raise BadRecordError("it is not UTF-8, and no --encoding was given") from None
    except json.JSONDecodeError as error:
        raise BadRecordError(f"it is not JSON ({error.msg}: column {error.colno})") from None
    except RecursionError:
        raise BadRecordError("its JSON is nested too deeply") from None


def _field(record: dict[str, Any], name: str) -> Any:
    """`a.b` reaches into an object."""
    if name in record:
        return record[name]
    outer, dot, inner = name.partition(".")
    if not dot or not isinstance(record.get(outer), dict):
        raise BadRecordError(f"it has no field {name!r}")
    return _field(record[outer], inner)
