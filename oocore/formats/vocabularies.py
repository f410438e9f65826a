"""The words that go with a bag-of-words matrix."""

from collections.abc import Iterable, Mapping, Set

from oocore.errors import OocoreError, excerpt, warn
from oocore.formats.records import as_id
from oocore.formats.sources import Source
from oocore.formats.word_lists import read_word_lines


def find_vocabulary(source: Source) -> Source | None:
    """Beside the input, under the names that UCI, gensim, LDA-C and cusim give it."""
    name = source.plain_name
    names = [source.location.name + ".vocab", name + ".vocab", name.rsplit(".", 1)[0] + ".vocab"]
    if "docword" in name:
        names.append(name.replace("docword", "vocab"))
    names.append("keys.txt" if source.extension in (".h5", ".hdf5") else "vocab.txt")
    for candidate in (name + ending for name in names for ending in ("", ".gz")):
        if (location := source.location.sibling(candidate)) != source.location and location.exists():
            return Source.of(location)
    return None


def read_vocabulary(source: Source, encoding: str, size: int | None, may_be_blank: bool) -> list[str]:
    words = read_word_lines(source, encoding)
    while words and not words[-1] and not (may_be_blank and len(words) <= (size or len(words))):
        words.pop()
    if "" in words and not may_be_blank:
        if len(words) - words.count("") != size:
            raise OocoreError(
                f"{source.name}, line {words.index('') + 1}: a blank line, where each line names a word id."
            )
        words = [word for word in words if word]
    if not words:
        raise OocoreError(f"{source.name} is empty.")
    return words


def listed_vocabulary(words: Iterable[str]) -> list[str]:
    """From a list in id order, or from a mapping of words to ids or of ids to words."""
    if isinstance(words, Mapping):
        by_id = {value: key for key, value in words.items()} if all(isinstance(key, str) for key in words) else words
        if set(by_id) != set(range(len(words))):
            raise OocoreError("vocab must give one word for each id from 0.")
        words = [by_id[number] for number in range(len(words))]
    listed = [as_id(word) for word in words]
    if not listed or isinstance(words, Set) or any("\0" in word for word in listed):
        raise OocoreError("vocab must list the words in the order of their ids, without NUL characters.")
    return listed


def warn_of_repeats(words: list[str], name: str) -> None:
    if len(set(words)) < len(words):
        seen: set[str] = set()
        repeat = next(word for word in words if word in seen or seen.add(word))  # type: ignore[func-returns-value]
        warn(f"{name} repeats words, such as {excerpt(repeat)}. Each keeps its own id; look-ups find the first.")
