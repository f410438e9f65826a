"""Which of a corpus's words LDA models, and whether a stored run had the same ones."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from oocore.cluster.progress import Progress
from oocore.corpus.core import Corpus
from oocore.errors import OocoreError, excerpt
from oocore.formats.word_lists import are_stop_words, stop_words, warn_that_none_match
from oocore.store.root import Store
from oocore.training.identity import Input, Options, digest
from oocore_kernels.arrays import Array

_BUILT_IN_LISTS = ("auto", "none", "english")
_OTHER_WORDS = "other"
"""It stands for the digest of words that are known only to differ from those given."""
_ROUNDING = 1e-3
"""A word's float32 statistics add up to its count within this share."""


def choose_words(
    corpus: Corpus, options: Options, storage_options: Mapping[str, Any] | None = None, progress: Progress | None = None
) -> Array:
    """The ids of the words that `stop_words`, `min_df` and `max_df` leave."""
    keep = np.ones(corpus.n_words, bool)
    for reason, unwanted in _unwanted(corpus, options, storage_options).items():
        if progress and (dropped := unwanted & keep).any():
            examples = ", ".join(excerpt(corpus.words[word]) for word in np.flatnonzero(dropped)[:3])
            share = corpus.word_counts[dropped].sum() / corpus.word_counts.sum()
            progress.say(f"Leaving out {dropped.sum():,} {reason} ({examples}, ...): {share:.0%} of the tokens.")
        keep &= ~unwanted
    if not corpus.word_counts[keep].any():
        raise OocoreError("The vocabulary is empty: --stop-words, --min-df and --max-df leave no words.")
    return np.flatnonzero(keep).astype(np.int32)


def _unwanted(corpus: Corpus, options: Options, storage_options: Mapping[str, Any] | None) -> dict[str, Array]:
    """A mask of the corpus's words for each reason to leave some out."""
    choice, masks = options["stop_words"], {}
    if is_automatic := isinstance(choice, str) and choice == "auto":
        choice = "english" if corpus.kind == "tokens" else "none"
    if stops := stop_words(choice, storage_options):
        masks["stop words"] = are_stop_words(corpus.words, stops)
        if not is_automatic and not masks["stop words"].any():
            warn_that_none_match(stops)
    if (least := options["min_df"]) is not None:
        masks["words below --min-df"] = corpus.document_counts < (least * corpus.n_documents if least < 1 else least)
    if (most := options["max_df"]) is not None:
        masks["words above --max-df"] = corpus.document_counts > (most * corpus.n_documents if most <= 1 else most)
    return masks


def words_input(corpus: Corpus, word_ids: Array) -> Input:
    """The three options matter only through the words that they leave."""
    return Input("words", ["stop_words", "min_df", "max_df"], digest(word_ids), partial(_recover, corpus, word_ids))


def _recover(corpus: Corpus, word_ids: Array, store: Store) -> str | None:
    """Work out the digest of the words of a model or a checkpoint that oocore 0.1.0 wrote."""
    if "word_ids" in store.arrays:
        return digest(store.arrays["word_ids"].read_whole())
    options = store.attributes["options"]
    if isinstance(options["stop_words"], list) or options["stop_words"] in _BUILT_IN_LISTS:
        return digest(choose_words(corpus, options))
    # What the file held then is not known, but the statistics may show that it has changed.
    return None if _could_be_of(store, corpus.word_counts[word_ids]) else _OTHER_WORDS


def _could_be_of(checkpoint: Store, word_counts: Array) -> bool:
    """After a batch update, each word's statistics add up to the number of its tokens that were not held out."""
    statistics, attributes = checkpoint.arrays["statistics"], checkpoint.attributes
    if len(statistics) != len(word_counts):
        return False
    if attributes["picked"]["update"] == "online" or not attributes["history"]:
        return True
    sums = np.concatenate([statistics.read(*span).sum(axis=1) for span in statistics.chunk_ranges()])
    least = 0 if attributes["options"]["holdout"] else word_counts * (1 - _ROUNDING)
    return bool(((least <= sums) & (sums <= word_counts * (1 + _ROUNDING))).all())
