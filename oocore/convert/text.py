"""Text files into a corpus."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from typing import Any

from oocore.cluster.connecting import connect
from oocore.convert.inputs import block_size, check_inputs_visible
from oocore.convert.parts import FileReader
from oocore.convert.tokens import Conversion, gathered_doubts
from oocore.corpus.core import Corpus
from oocore.formats.doubts import Doubts
from oocore.formats.listing import find_sources
from oocore.formats.sources import unchanged
from oocore.options import PathLike, TextFiles, checked, takes
from oocore.store.location import Location
from oocore.store.staging import new_store


@takes(TextFiles)
def convert_text(inputs: PathLike | Iterable[PathLike], output: PathLike, **options: Any) -> Corpus:
    """Convert text files, folders or patterns into a corpus. The options are those of `oocore convert text`."""
    return convert_files(inputs, output, checked(TextFiles, options), {})


def convert_files(
    inputs: PathLike | Iterable[PathLike], output: PathLike, chosen: TextFiles, usual: Mapping[str, Any]
) -> Corpus:
    """`usual` is a recipe's `reader`, whose columns are taken where the options name none and the file has them."""
    target, doubts = Location.of(output, chosen.storage_options), Doubts()
    with new_store(target, "corpus", chosen.force) as new:
        job = Conversion.of(new, chosen)
        found = find_sources(inputs, chosen.storage_options, new.draft.scratch, target)
        # Each task checks the files that it has read. Asking a server about each of them again would take long.
        watched = [source for sources in found for source in sources if source.location.local or len(sources) == 1]
        with ExitStack() as stack:
            with unchanged(watched):
                reader, sources = FileReader.for_inputs(found, chosen, doubts, usual)
                session = stack.enter_context(connect(chosen))
                check_inputs_visible(session, sources, new)
                if reader.columns.text and not chosen.column:
                    session.progress.say(f"Taking the text from the column {reader.columns.text[0]!r}.")
                parts = reader.parts(sources, block_size(sources, session), session.map, doubts)
                task, sizes = job.scanner(reader), [sum(span.size for span in part) for part in parts]
                scans = list(session.map_shown("Scanning", task, list(enumerate(parts)), sizes, "B"))
            reader.warn(gathered_doubts(scans, doubts))
            job.finish(session, scans, reader)
    return Corpus(target)
