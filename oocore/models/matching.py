"""Applying a model to another corpus: words are matched by spelling, never by id."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from oocore.corpus.core import Corpus
from oocore.errors import OocoreError, warn
from oocore_kernels.arrays import Array


def first_places(words: Sequence[str]) -> dict[str, int]:
    """Where each word first stands."""
    places: dict[str, int] = {}
    for place, word in enumerate(words):
        places.setdefault(word, place)
    return places


def rows_for(words: Sequence[str], known: Sequence[str]) -> Array:
    """Each word's place among the known ones, or -1."""
    if words == known:
        return np.arange(len(words), dtype=np.int32)
    places = first_places(known)
    return np.array([places.get(word, -1) for word in words], np.int32)


def match(corpus: Corpus, words: Sequence[str], tokenizer: dict[str, Any] | None) -> Array:
    rows = rows_for(corpus.words, words)
    if not corpus.word_counts[rows >= 0].any():
        raise OocoreError(f"No word of {corpus._store.location} is in the model's vocabulary.")
    if tokenizer and corpus.tokenizer and _differ(tokenizer, corpus.tokenizer, [words, corpus.words]):
        warn(f"The corpus was tokenized with {corpus.tokenizer}, but the model's with {tokenizer}. See --vocab-from.")
    return rows


def _differ(one: dict[str, Any], other: dict[str, Any], vocabularies: list[Sequence[str]]) -> bool:
    """Two revisions of a tokenizer count as one, unless some word has a joiner, at which the older would have cut."""
    if one | {"revision": None} != other | {"revision": None}:
        return True
    return one != other and any(re.search("[\u200c\u200d]", "".join(words)) for words in vocabularies)
