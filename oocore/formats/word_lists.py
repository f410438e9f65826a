"""Files of one word a line, and the built-in stop words."""

import os
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from oocore.errors import MissingFileError, OocoreError
from oocore.formats.sources import Source
from oocore.formats.text import Text
from oocore.options import PathLike
from oocore.store.location import Location
from oocore_kernels.arrays import Array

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


def read_word_lines(source: Source, encoding: str = "utf-8") -> list[str]:
    """Each line without the spaces around it; blank lines too."""
    text = Text(source, encoding)
    return [text.decode(line).strip(" \t\r\n") for line in text.lines()]


def _folded(word: str) -> str:
    return word.lower() if word.isascii() else unicodedata.normalize("NFC", word.lower()).replace("’", "'")


def stop_words(choice: PathLike | Collection[str], options: Mapping[str, Any] | None) -> frozenset[str]:
    """`none`, `english`, the words of a file, or the words given."""
    if not isinstance(choice, str | os.PathLike):
        return frozenset(_folded(str(word)) for word in choice)
    if choice in ("none", "english"):
        return frozenset(_ENGLISH.split() if choice == "english" else ())
    if not (file := Location.of(choice, options)).exists():
        raise MissingFileError(f"--stop-words takes none, english or a file of words, and there is no file {file}.")
    lines = [line for line in read_word_lines(Source.of(file)) if not line.startswith("# ")]
    if not any(lines):
        raise OocoreError(f"{file} has no stop words. For none, pass --stop-words none.")
    return frozenset(_folded(word.strip(",;") or word) for line in lines for word in line.split())


def are_stop_words(words: Iterable[str], stops: frozenset[str]) -> Array:
    """In any case."""
    return np.array([_folded(word) in stops for word in words], bool)
