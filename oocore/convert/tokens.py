"""Scanned blocks into a corpus: merge their vocabularies, and write each block's tokens under the merged ids."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from oocore.cluster.session import Session
from oocore.convert.scanner import Block, Scan, Scanner
from oocore.convert.tokenizer import Tokenizer
from oocore.convert.vocabulary import Selection, merge_vocabularies
from oocore.corpus.core import Corpus
from oocore.errors import OocoreError, OptionError, warn
from oocore.formats.doubts import Doubts
from oocore.formats.word_lists import stop_words
from oocore.kinds import KINDS
from oocore.options import Tokenizing, flag
from oocore.store import spill
from oocore.store.corpus import CorpusWriter, Pieces, commit_corpus
from oocore.store.location import Location
from oocore.store.root import open_store
from oocore.store.staging import NewStore
from oocore.store.strings import TEXT
from oocore_kernels.scan.tokens import renumber
from oocore_kernels.scan.word_table import Words


def scan_text(read: Any, tokenizer: Tokenizer, scratch: Location, with_ids: bool, part: tuple[int, Any]) -> Scan:
    scanner = Scanner(tokenizer, scratch / f"block-{part[0]}", with_ids)
    read(part[1], scanner)
    return scanner.finish()


class _Placed(NamedTuple):
    block: Block
    mapping: list[tuple[Location, int, int]]
    first_document: int
    first_token: int


def write_tokens(writer: CorpusWriter, placed: _Placed) -> Pieces:
    block = placed.block
    order = spill.get(block.file("order"), np.int32)
    mapping = np.empty(len(order), np.int32)
    mapping[order] = np.concatenate([spill.get(file, np.int32, start, stop) for file, start, stop in placed.mapping])
    tokens = spill.get(block.file("tokens"), np.int32, 0, block.tokens)
    ends = spill.get(block.file("ends"), np.int64, 0, block.documents)
    kept = renumber(tokens, ends, mapping)
    pieces = [
        writer.write("indices", placed.first_token, tokens[:kept]),
        writer.write("indptr", placed.first_document + 1, ends + placed.first_token),
    ]
    if "ids" in writer.arrays:
        pieces.append(writer.write("ids", placed.first_document, spill.get_strings(block.file("ids"))))
    return pieces


@dataclass(frozen=True)
class Conversion:
    new: NewStore
    tokenizer: Tokenizer
    selection: Selection

    @classmethod
    def of(cls, new: NewStore, options: Tokenizing) -> "Conversion":
        tokenizer, given = Tokenizer.of(options.tokenizer, options.keep_case), None
        if options.vocab_from is not None:
            words, tokenizer = _borrowed(options, tokenizer)
            spill.put(given := new.draft.scratch / "vocabulary", Words.from_strings(words).data)
        stops = stop_words(options.stop_words, options.storage_options, getattr(options, "encoding", None))
        return cls(new, tokenizer, Selection(options.min_count, options.max_vocab, stops, given))

    def scanner(self, read: Any, with_ids: bool) -> Callable[[Any], Scan]:
        return partial(scan_text, read, self.tokenizer, self.new.draft.scratch, with_ids)

    def finish(self, session: Session, scans: list[Scan], with_ids: bool, origin: dict[str, Any]) -> None:
        draft, blocks = self.new.draft, [block for scan in scans for block in scan.blocks]
        if not blocks:
            raise OocoreError("The input is empty: it has no documents.")
        _warn_of(scans, blocks)
        merged = merge_vocabularies(session, draft, blocks, self.selection)
        *first_documents, documents = accumulate((block.documents for block in blocks), initial=0)
        *first_tokens, tokens = accumulate(merged.tokens.tolist(), initial=0)
        writer = CorpusWriter.create(draft, documents, tokens, ids=TEXT if with_ids else None)
        placed = list(map(_Placed, blocks, merged.mappings, first_documents, first_tokens))
        results = session.map_shown("Writing", partial(write_tokens, writer), placed, merged.tokens.tolist(), "tokens")
        arrays = writer.finish([piece for pieces in results for piece in pieces], session.map)
        starts = accumulate((scan.documents for scan in scans), initial=0)
        files = [(name, first + row) for scan, first in zip(scans, starts, strict=False) for name, row in scan.sources]
        names, rows = np.array([name for name, _ in files], TEXT), np.array([row for _, row in files], np.int64)
        arrays |= merged.arrays | draft.write({"source_names": names, "source_rows": rows})
        details = {
            "tokenizer": self.tokenizer.settings,
            "origin": origin,
            "dropped_tokens": sum(block.tokens for block in blocks) - tokens,
            "skipped_records": sum(scan.skipped for scan in scans),
        }
        commit_corpus(self.new, arrays, details)


def _warn_of(scans: list[Scan], blocks: list[Block]) -> None:
    if skipped := sum(scan.skipped for scan in scans):
        warn(f"Skipped {skipped:,} bad record{'s' * (skipped > 1)}. Each is kept as an empty document.")
    if 10 * sum(scan.unspaced for scan in scans) > sum(int(block.word_cuts[-1]) for block in blocks):
        warn(
            "This looks like Chinese, Japanese or Thai without spaces, so whole phrases became words. Segment it "
            "first, or pass a Python function as the tokenizer."
        )


def gathered_doubts(scans: list[Scan], doubts: Doubts) -> Doubts:
    for scan in scans:
        doubts.absorb(scan.doubts)
    return doubts


def _borrowed(options: Tokenizing, asked: Tokenizer) -> tuple[list[str], Tokenizer]:
    """The words and the tokenizer of `vocab_from`."""
    for name in ("min_count", "max_vocab"):
        if getattr(options, name) not in (getattr(Tokenizing, name), 1 if name == "min_count" else None):
            raise OptionError(f"{flag(name)} cannot go with --vocab-from, which decides the vocabulary.")
    source = options.vocab_from
    if isinstance(source, Corpus):
        words, settings = source.words, source.tokenizer
    elif hasattr(source, "fit"):
        words, settings = source.words_, source.tokenizer_
    else:
        store = open_store(Location.of(source, options.storage_options), "corpus", *KINDS)
        words, settings = store.arrays["words"].read().tolist(), store.attributes["tokenizer"]
    if settings is None or settings == asked.settings:
        return words, asked
    if settings["name"] == "python":
        raise OptionError(
            "The vocabulary of --vocab-from came from a Python tokenizer. Pass the same one as tokenizer=."
        )
    if options.tokenizer not in (Tokenizing.tokenizer, settings["name"]) or options.keep_case > settings["keep_case"]:
        raise OptionError(f"--vocab-from brings its own tokenizer, {settings}. Leave out --tokenizer and --keep-case.")
    return words, Tokenizer(**settings)
