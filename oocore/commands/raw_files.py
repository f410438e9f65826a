"""Commands that want a corpus take raw files too, and convert them with the default options."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

import oocore
from oocore.commands.printing import safe
from oocore.errors import redacted

if TYPE_CHECKING:
    from oocore.models.estimator import Estimator


def converter_for(inputs: tuple[str, ...]) -> "Callable[..., oocore.Corpus] | None":
    """None if the input is meant as a store, so that a damaged one is never read as a folder of text."""
    from oocore.formats.bow import is_bag_of_words
    from oocore.store.location import MARKER, Location

    if len(inputs) > 1:
        return oocore.convert_text
    place = Location.of(inputs[0])
    if place.name.endswith(".zarr") or (place.is_folder() and (place / MARKER).exists()):
        return None
    return oocore.convert_bow if is_bag_of_words(place) else oocore.convert_text


@contextmanager
def corpus_for(model: "Estimator", path: str, work: Mapping[str, Any]) -> Iterator["oocore.Corpus"]:
    """The corpus at the path; or its text, tokenized as the model's was, in a temporary one."""
    if not (convert := converter_for((path,))):
        yield oocore.open_corpus(path)
        return
    if work["progress"]:
        click.echo(f"Converting {safe(redacted(path))} for this command only; `oocore convert` has options.", err=True)
    with tempfile.TemporaryDirectory(prefix="oocore-") as folder:
        words = {"vocab_from": model} if convert is oocore.convert_text else {}
        yield convert(path, f"{folder}/corpus.zarr", **words, **work)
