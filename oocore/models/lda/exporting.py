"""A topic model's two tables, for other tools."""

import numpy as np

from oocore.formats.results import Results, Rows, result_writer
from oocore.formats.table_files import table_writer
from oocore.models.search import StoredDocuments
from oocore.store.location import Location
from oocore.store.strings import TEXT
from oocore_kernels.arrays import Array

_VALUES_AT_ONCE = 2**21


def write_topic_words(target: Location, words: list[str], counts: Array, topic_word: Array, force: bool) -> None:
    """A row for each word, with its count and its probability in each topic."""
    header, step = [f"topic_{topic}" for topic in range(len(topic_word))], max(_VALUES_AT_ONCE // len(topic_word), 1)
    with table_writer(target, ["word", "count", *header], force) as write:
        for rows in (slice(start, start + step) for start in range(0, len(words), step)):
            write([np.array(words[rows], TEXT), counts[rows], *topic_word[:, rows].astype(np.float32)])


def write_document_topics(target: Location, documents: StoredDocuments, force: bool) -> None:
    """The same table that `infer` would write for the training corpus."""
    results = Results("topic", (documents.size, documents.width), documents.ids is not None, documents.metadata)
    with result_writer(target, results, force) as write:
        for start, stop in documents.blocks():
            shares, lengths = documents.read(start, stop)
            write(Rows(start, None if documents.ids is None else documents.ids[start:stop], lengths, shares))
