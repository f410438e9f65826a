"""A bag-of-words file or matrix, with its vocabulary, into a corpus."""

import os
from collections.abc import Iterable
from typing import Any

from oocore.cluster.connecting import connect
from oocore.cluster.session import Session
from oocore.convert.inputs import block_size, check_inputs_visible
from oocore.convert.runs import write_matrix
from oocore.corpus.core import Corpus
from oocore.errors import OocoreError, warn
from oocore.formats import bow, csr, vocabularies
from oocore.formats.bow import Matrix
from oocore.formats.sources import Source, find_sources
from oocore.formats.text import checked_encoding
from oocore.options import BowFiles, PathLike, checked, takes
from oocore.store.location import Location
from oocore.store.staging import new_store


@takes(BowFiles)
def convert_bow(input: Any, output: PathLike, **options: Any) -> Corpus:
    """Convert a bag-of-words file, or a documents x words SciPy matrix, with the options of `oocore convert bow`."""
    chosen = checked(BowFiles, options)
    target = Location.of(output, chosen.storage_options)
    with new_store(target, "corpus", chosen.force) as new:
        sources = []
        if isinstance(input, str | os.PathLike):
            sources = find_sources(input, chosen.storage_options, new.draft.scratch, target)
            if len(sources) > 1:
                raise OocoreError(f"{input} is {len(sources)} files, and bag-of-words must be one.")
        with connect(chosen) as session:
            check_inputs_visible(session, sources, new)
            if sources:
                matrix, words = _open_file(sources[0], chosen, session)
            else:
                matrix = csr.open_scipy(csr.as_counts(input))
                words = _vocabulary(chosen, None, matrix.words, False)
            write_matrix(session, new, matrix, words)
    return Corpus(target)


def _open_file(source: Source, options: BowFiles, session: Session) -> tuple[Matrix, list[str] | None]:
    format, block = (
        bow.detect_format(source) if options.format == "auto" else options.format,
        block_size([source], session),
    )
    beside = vocabularies.find_vocabulary(source) if options.vocab is None else None
    if beside:
        session.progress.say(f"Taking the words from {beside.name}.")
    if format in ("uci", "mm"):
        matrix = bow.open_triples(source, format, block)
        words = _vocabulary(options, beside, matrix.words, False)
    else:
        words = _vocabulary(options, beside, None, format == "cusim")
        size = len(words) if words else None
        matrix = bow.open_pairs(source, size, block) if format == "ldac" else csr.open_cusim(source, size)
    if words is None:
        warn(f"No vocabulary was found beside {source.name}, so words are named by number, from 0. Pass --vocab.")
    return matrix, words


def _vocabulary(options: BowFiles, file: Source | None, size: int | None, may_be_blank: bool) -> list[str] | None:
    if isinstance(options.vocab, str | os.PathLike):
        file = Source.of(Location.of(options.vocab, options.storage_options))
    if file:
        name, words = (
            file.name,
            vocabularies.read_vocabulary(file, checked_encoding(options.encoding), size, may_be_blank),
        )
    elif isinstance(options.vocab, Iterable):
        name, words = "vocab", vocabularies.listed_vocabulary(options.vocab)
    else:
        return None
    if len(words) < (size or 0):
        raise OocoreError(f"{name} has {len(words):,} words, but the matrix has {size:,}. Pass the right --vocab.")
    vocabularies.warn_of_repeats(words, name)
    return words
