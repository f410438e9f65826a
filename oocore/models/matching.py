"""Applying a model to another corpus: words are matched by spelling, never by id."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from oocore.corpus.core import Corpus
from oocore.errors import InputError, warn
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


def match(corpus: Corpus, model: Any) -> Array:
    """The model's row for each word of the corpus, or -1."""
    rows = rows_for(corpus.words, model.words_)
    if not corpus.word_counts[rows >= 0].any():
        raise InputError(f"No word of {corpus._store.location.described} is in the model's vocabulary.")
    compare_recipes(corpus, model, "--vocab-from")
    return rows


def compare_recipes(corpus: Corpus, model: Any, remedy: str) -> None:
    own, given = model.tokenizer_, corpus.tokenizer
    if own and given and _differ(own, given, [model.words_, corpus.words]):
        warn(f"The corpus was tokenized with {given}, but the model's with {own}. See {remedy}.")
    elif corpus.kind == "tokens" and corpus.recipe.phrase_digests != model.recipe_.phrase_digests:
        warn(f"The corpus does not have the phrases that the model's had. Convert its text with {remedy}.")


def _differ(one: dict[str, Any], other: dict[str, Any], vocabularies: list[Sequence[str]]) -> bool:
    """Two revisions of a tokenizer count as one, unless some word has a joiner, at which the older would have cut."""
    if one | {"revision": None} != other | {"revision": None}:
        return True
    return one != other and any(re.search("[\u200c\u200d]", "".join(words)) for words in vocabularies)
