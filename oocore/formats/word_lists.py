"""Files of one word a line, and the built-in stop words."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from oocore.errors import MissingFileError, OocoreError, excerpt, warn
from oocore.formats import word_tables
from oocore.formats.sources import Source
from oocore.formats.text import Text, checked_encoding
from oocore.formats.vocabularies import parsed_json
from oocore.options import PathLike
from oocore.store.location import Location
from oocore_kernels.arrays import Array

_COMMENT = re.compile(r"(^|\s)(#\s|//\s|\|).*|\|\s.*|^#\S+\s+[^#\s].*")
"""Snowball's lists have a comment after a bar. A hash sign before a lone word makes a tag."""
_BRACKETED = re.compile(r"""(?:\w+\s*(?:=|<-)\s*)?\w*[\[({]+\s*(['"].*['"]),?\s*[\])}]+""", re.DOTALL)
_QUOTED = r"""(?P<mark>['"])(?P<quoted>\S+?)(?P=mark)(?=[\s,;]|$)"""
_ITEM = re.compile(rf"{_QUOTED}|(?:[^\s,;]|(?<=\d),(?=\d{{3}}\b))+")
"""A comma parts two words, except in a number such as 1,000."""

_ENGLISH = """
    a an the this that these those each every either neither both all any some no none such another other others
    much many more most few fewer less least several enough own same
    i me my mine myself we us our ours ourselves you your yours yourself yourselves he him his himself she her hers
    herself it its itself they them their theirs themselves one ones
    who whom whose which what whatever whichever whoever when whenever where wherever why how
    anyone anybody anything everyone everybody everything someone somebody something nobody nothing
    am is are was were be been being have has had having do does did doing done
    can cannot could may might must shall should will would ought
    get gets got getting go goes going went let lets make makes made say says said
    about above across after against along among amongst around as at before behind below beside besides between
    beyond by despite down during except for from in inside into near of off on onto out outside over per since than
    through throughout till to toward towards under unlike until up upon via with within without like
    and or but nor so yet if unless because although though while whereas whether
    not only also too very just even ever never always often sometimes usually again already still once
    here there then now thus hence therefore however otherwise else instead rather quite almost perhaps really well
    yes etc e g eg ie s t d ll m re ve
    i'm i've i'd i'll we're we've we'd we'll you're you've you'd you'll he's he'd he'll she's she'd she'll it's it'll
    they're they've they'd they'll that's there's here's what's who's let's
    isn't aren't wasn't weren't hasn't haven't hadn't don't doesn't didn't can't couldn't won't wouldn't shouldn't
"""


def _folded(word: str) -> str:
    return word.lower() if word.isascii() else unicodedata.normalize("NFC", word.lower()).replace("’", "'")


def stop_words(
    choice: PathLike | Collection[str], options: Mapping[str, Any] | None, encoding: str | None = None
) -> frozenset[str]:
    """`none`, `english`, the words of a file, or the words given. A file may be in UTF-8 or in the input's encoding."""
    if not isinstance(choice, str | os.PathLike):
        return frozenset(_folded(str(word)) for word in choice)
    if choice in ("none", "english"):
        return frozenset(_ENGLISH.split() if choice == "english" else ())
    if not (file := Location.of(choice, options)).exists():
        raise MissingFileError(f"--stop-words takes none, english or a file of words, and there is no file {file}.")
    source = Source.of(file)
    try:
        lines = _lines(Text(source))
    except OocoreError:
        if encoding is None:
            raise
        lines = _lines(Text(source, checked_encoding(encoding)))
    if not (words := _listed_words(lines, source)):
        raise OocoreError(f"{file} has no stop words. For none, pass --stop-words none.")
    return frozenset(map(_folded, words))


def _lines(text: Text) -> list[str]:
    return [text.decode(line).rstrip("\r\n") for line in text.lines()]


def _listed_words(lines: list[str], source: Source) -> list[str]:
    """The words of a list as people write one: a line each, with commas or quotation marks, or as JSON."""
    if (parsed := parsed_json("\n".join(lines))) is not None:
        if isinstance(parsed, dict) and len(parsed) == 1:
            [parsed] = parsed.values()
        if not isinstance(parsed, list) or not all(isinstance(word, str) for word in parsed):
            raise OocoreError(f"{source.name} is JSON, but not one list of words. Save the list that you want alone.")
        return [word for word in parsed if word]
    if len(lines) == 1 and lines[0].count("|") > 1:
        lines = lines[0].split("|")
    lines = [
        kept for line in lines if (kept := line.strip() if len(line.strip()) == 1 else _COMMENT.sub("", line).strip())
    ]
    if len(lines) > 1 and (rows := word_tables.as_rows(lines, source)):
        with suppress(OocoreError):  # If several columns have words, all of them are taken below.
            words = word_tables.word_column(rows, source.name, needs_ids=False).words
            return words[word_tables.is_table_by_name(source) and word_tables.is_column_name(words[0]) :]
    if bracketed := _BRACKETED.fullmatch("\n".join(lines)):
        lines = bracketed[1].split("\n")
    items = [item["quoted"] or item[0] for line in lines for item in _ITEM.finditer(line)]
    return [*items, *(line for line in lines if line in (",", ";"))]


def warn_that_none_match(stops: frozenset[str]) -> None:
    warn(f"None of the {len(stops):,} stop words, such as {excerpt(max(stops, key=len))}, is a word of the corpus.")


def are_stop_words(words: Iterable[str], stops: frozenset[str]) -> Array:
    """In any case."""
    return np.array([_folded(word) in stops for word in words], bool)
