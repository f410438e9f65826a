"""`oocore train`."""

import time
from typing import Any

import click

import oocore
from oocore.commands.converting import summarize
from oocore.commands.flags import flags
from oocore.commands.printing import safe
from oocore.commands.raw_files import converter_for
from oocore.options import LDAOptions, Output, Replication, Training, Word2VecOptions, values

_inputs = click.argument("inputs", metavar="CORPUS", nargs=-1, required=True)


@click.group()
def train() -> None:
    """Train a model on a corpus. Given raw files, convert them first.

    \b
    Example:
      oocore train lda news.zarr topics.zarr --topics 50
    """


@train.command()
@_inputs
@click.argument("model")
@flags(Word2VecOptions, Replication, Training)
def word2vec(inputs: tuple[str, ...], model: str, **options: Any) -> None:
    """Train word vectors.

    \b
    Example:
      oocore train word2vec news.zarr vectors.zarr --dim 300 --architecture cbow
    """
    _train(oocore.Word2Vec(**options), inputs, model)


@train.command()
@_inputs
@click.argument("model")
@flags(LDAOptions, Training)
def lda(inputs: tuple[str, ...], model: str, **options: Any) -> None:
    """Train topics.

    \b
    Example:
      oocore train lda news.zarr topics.zarr --topics 50 --holdout 0.05 --alpha learn
    """
    _train(oocore.LDA(**options), inputs, model)


def _train(estimator: "oocore.Word2Vec | oocore.LDA", inputs: tuple[str, ...], model: str) -> None:
    from oocore.models.checkpoints import discard, refuse_other_run
    from oocore.store.location import Location
    from oocore.store.root import open_store, peek
    from oocore.store.staging import new_store

    began, target = time.monotonic(), Location.of(model)
    checkpoint = target.sibling(target.name + ".checkpoint")
    estimator.checkpoint = checkpoint.url
    # A run with --force that was stopped leaves the old model beside its own checkpoint.
    if estimator.resume and peek(target) and not (estimator.force and checkpoint.exists()):
        stored = open_store(target, "word2vec", "lda").attributes
        identity = estimator._identity(_corpus(estimator, inputs, target))
        try:
            refuse_other_run(target, stored, identity)
        except oocore.OocoreError:
            if not estimator.force:
                raise
        else:
            _say(estimator, f"{safe(model)} is already trained.")
            return
    # The output is claimed first, so that hours of training cannot end in a refusal to save.
    with new_store(target, estimator._FORMAT, estimator.force) as new:
        try:
            estimator.fit(_corpus(estimator, inputs, target))
        except KeyboardInterrupt:
            if checkpoint.exists():
                click.echo("Stopped. Add --resume to the same command to continue.", err=True)
            raise
        estimator._save_into(new)
    discard(checkpoint)
    _say(estimator, f"Wrote {safe(model)} in {time.monotonic() - began:.1f} s, trained on {estimator.device_}.")


def _say(estimator: Output, message: str) -> None:
    if estimator.progress:
        click.echo(message, err=True)


def _corpus(estimator: Training, inputs: tuple[str, ...], target: Any) -> "oocore.Corpus":
    """The corpus given; or raw files, converted with the default options to a place beside the model."""
    from oocore.store.root import peek

    if not (convert := converter_for(inputs)):
        return oocore.open_corpus(inputs[0])
    place = target.sibling(target.name.removesuffix(".zarr") + ".corpus.zarr")
    began, source, options = time.monotonic(), inputs[0] if len(inputs) == 1 else inputs, values(estimator, Output)
    if peek(place) and not (estimator.force and place.local):
        # An earlier run left it. Only converting again can tell whether the files have changed since.
        scratch = place.sibling(f".{place.name}.check")
        try:
            fresh = convert(source, scratch.url, **options | {"force": True}).fingerprint
        finally:
            if peek(scratch):
                scratch.remove()
        if (corpus := oocore.open_corpus(place.url)).fingerprint != fresh:
            raise oocore.OocoreError(f"{place} exists and has other content. Pass --force to replace it.")
        _say(estimator, f"Training on {safe(str(place))}, which holds these files converted.")
        return corpus
    _say(estimator, f"Converting to {safe(str(place))} first. Train on that next time; `oocore convert` has options.")
    corpus = convert(source, place.url, **options)
    if estimator.progress:
        summarize(corpus, str(place), began)
    return corpus
