"""The words that go with a bag-of-words matrix."""

import json
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from typing import Any, NamedTuple

from oocore.errors import OocoreError, excerpt, warn
from oocore.formats import word_tables
from oocore.formats.records import as_id
from oocore.formats.sources import Source, unchanged, without_compression
from oocore.formats.text import Text

_ENCODING_ADVICE = "Name the vocabulary's encoding with --encoding (cp1252 is common)."


class Vocabulary(NamedTuple):
    name: str
    words: list[str]
    first_may_be_heading: bool = False

    def fitted(self, columns: int, rows: int, advice: str = "") -> list[str]:
        """A word for each of a matrix's columns, and any further ones. `advice` says how to turn the matrix round."""
        name, words = self.name, self.words
        if self.first_may_be_heading and len(words) == columns + 1:
            warn(f"{name} has one line more than the matrix has words, so {excerpt(words[0])} was taken for a header.")
            words = words[1:]
        elif len(words) != columns:
            facts = f"{name} has {len(words):,} words, but the matrix has {columns:,}"
            if advice and rows in (len(words), len(words) - self.first_may_be_heading):
                raise OocoreError(f"{facts} columns and {rows:,} rows. If its rows are the words, {advice}.")
            if len(words) < columns:
                raise OocoreError(f"{facts}. Pass the right --vocab.")
            warn(f"{facts}. Word 0 is {excerpt(words[0])}; if that is a header, every word is wrong, so remove it.")
        if len(set(words)) < len(words):
            seen: set[str] = set()
            repeat = next(word for word in words if word in seen or seen.add(word))  # type: ignore[func-returns-value]
            warn(f"{name} repeats words, such as {excerpt(repeat)}. Each keeps its own id; look-ups find the first.")
        return words


def find_vocabulary(source: Source) -> Source | None:
    """Look beside the input, under the names that UCI, gensim, LDA-C and cusim give it."""
    name = without_compression(source.origin.name)
    names = [source.origin.name + ".vocab", name + ".vocab", name.rsplit(".", 1)[0] + ".vocab"]
    if "docword" in name:
        names.append(name.replace("docword", "vocab"))
    names.append("keys.txt" if source.extension in (".h5", ".hdf5") else "vocab.txt")
    for candidate in (name + ending for name in names for ending in ("", ".gz", ".bz2")):
        if (location := source.origin.sibling(candidate)) != source.origin and location.exists():
            return Source.of(location)
    return None


def read_vocabulary(
    source: Source, encoding: str, column: int | str | None, size: int | None, may_be_blank: bool
) -> Vocabulary:
    """`size` is the number of words that the matrix claims, if it claims any."""
    text = Text(source, encoding, advice=_ENCODING_ADVICE)
    with unchanged([source]):
        lines = [text.decode(line).rstrip("\r\n") for line in text.lines()]
    if column is None and (parsed := parsed_json("\n".join(lines))) and isinstance(parsed, list | dict):
        return listed_vocabulary(parsed, source.name)
    filled = [line for line in lines if line.strip(" \t")]
    if filled and column != "line" and not may_be_blank:
        rows = word_tables.as_rows(filled, source, surely=column is not None)
        if rows and sum(map(any, zip(*rows, strict=True))) > 1:
            words, had_heading = word_tables.word_column(rows, source.name, (column and int(column)) or None)
            if not word_tables.is_table_by_name(source) and "\t" not in filled[-1] and column is None:
                warn(
                    f"{source.name} was read as a table, so word 0 is {excerpt(words[0])}. If each whole line is a "
                    "word, pass --vocab-column line."
                )
            is_unsure = not had_heading and word_tables.is_table_by_name(source)
            return Vocabulary(source.name, words, is_unsure)
        if rows is None and word_tables.looks_like_a_table(filled, source):
            hint = "Remove any title or notes. If each whole line is a word, pass --vocab-column line."
            raise OocoreError(f"{source.name} looks like a table, but its rows differ in their fields. {hint}")
        if rows and len(rows[0]) == 1:
            unquoted = iter(rows)
            lines = [next(unquoted)[0] if line.strip(" \t") else "" for line in lines]
    words = _without_blanks([line.strip(" \t") for line in lines], source.name, size, may_be_blank)
    may_be_heading = word_tables.is_table_by_name(source) or word_tables.may_be_column_name(words[0])
    return Vocabulary(source.name, words, may_be_heading and column != "line" and not may_be_blank)


def parsed_json(text: str) -> Any:
    """Return None unless the text is a JSON array or object."""
    if text.lstrip()[:1] in ("[", "{"):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return None


def _without_blanks(words: list[str], name: str, size: int | None, may_be_blank: bool) -> list[str]:
    while words and not words[-1] and not (may_be_blank and len(words) <= (size or len(words))):
        words.pop()
    if "" in words and not may_be_blank:
        if len(words) - words.count("") != size:
            raise OocoreError(f"{name}, line {words.index('') + 1}: a blank line, where each line names a word id.")
        words = [word for word in words if word]
    if not words:
        raise OocoreError(f"{name} is empty.")
    return words


def listed_vocabulary(words: Iterable[Any], name: str = "vocab") -> Vocabulary:
    """From a list in id order, or from a mapping of words to ids or of ids to words."""
    if hasattr(words, "columns") and getattr(words, "ndim", 2) == 2:
        raise OocoreError("vocab must be one column of words, not a whole table.")
    if isinstance(words, Mapping):
        pairs = list(words.items())
        if all(isinstance(key, str) and not isinstance(value, str) for key, value in pairs):
            pairs = [(value, key) for key, value in pairs]
        by_id = {str(id): word for id, word in pairs}
        if set(by_id) != set(map(str, range(len(pairs)))):
            raise OocoreError(f"{name} must give one word for each id from 0.")
        words = [by_id[str(number)] for number in range(len(pairs))]
    given = [] if isinstance(words, Set) else list(words)
    listed = [as_id(word) for word in given if not isinstance(word, list | dict)]
    if not listed or len(listed) < len(given) or any("\0" in word for word in listed):
        raise OocoreError(f"{name} must list the words in the order of their ids, without NUL characters.")
    return Vocabulary(name, listed)
