"""Text files into a corpus."""

from collections.abc import Iterable
from typing import Any

from oocore.cluster.connecting import connect
from oocore.convert.inputs import block_size, check_inputs_visible
from oocore.convert.parts import FileReader
from oocore.convert.tokens import Conversion
from oocore.corpus.core import Corpus
from oocore.formats.sources import find_sources
from oocore.options import PathLike, TextFiles, checked, takes
from oocore.store.location import Location
from oocore.store.staging import new_store


@takes(TextFiles)
def convert_text(inputs: PathLike | Iterable[PathLike], output: PathLike, **options: Any) -> Corpus:
    """Convert text files, folders or patterns into a corpus. The options are those of `oocore convert text`."""
    chosen = checked(TextFiles, options)
    target = Location.of(output, chosen.storage_options)
    with new_store(target, "corpus", chosen.force) as new:
        job = Conversion.of(new, chosen)
        sources = find_sources(inputs, chosen.storage_options, new.draft.scratch, target)
        reader = FileReader.for_sources(sources, chosen)
        with connect(chosen) as session:
            check_inputs_visible(session, sources, new)
            if reader.columns.text and not chosen.column:
                session.progress.say(f"Taking the text from the column {reader.columns.text[0]!r}.")
            parts = reader.parts(sources, block_size(sources, session))
            sizes = [sum(span.size for span in part) for part in parts]
            scans = session.map_shown(
                "Scanning", job.scanner(reader, reader.with_ids), list(enumerate(parts)), sizes, "B"
            )
            job.finish(session, list(scans), reader.with_ids, {"format": reader.format, "columns": reader.columns.text})
    return Corpus(target)
