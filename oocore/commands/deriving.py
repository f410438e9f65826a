"""Commands that make one corpus from another."""

import time
from typing import Any

import click

import oocore
from oocore.commands.converting import summarize
from oocore.commands.flags import flags
from oocore.commands.printing import safe
from oocore.errors import excerpt
from oocore.options import Filtering, Phrasing

_PHRASES_SHOWN = 5


@click.command()
@click.argument("corpus")
@click.argument("out")
@flags(Filtering)
def filter(corpus: str, out: str, **options: Any) -> None:
    """Write a corpus with fewer words. Every document keeps its row.

    \b
    Example:
      oocore filter news.zarr clean.zarr --stop-words english --drop-numbers --max-df 0.5
    """
    began = time.monotonic()
    result = oocore.open_corpus(corpus).filter(out, **options)
    if options["progress"]:
        summarize(result, out, began, was_read=False)


@click.command()
@click.argument("corpus")
@click.argument("out")
@flags(Phrasing)
def phrases(corpus: str, out: str, **options: Any) -> None:
    """Write a corpus in which words that go together are one, such as new_york. A second pass makes longer phrases.

    \b
    Example:
      oocore phrases news.zarr joined.zarr --connectors english
    """
    began, source = time.monotonic(), oocore.open_corpus(corpus)
    result = source.phrases(out, **options)
    if options["progress"]:
        old = set(source.words)
        if new := [word for word in result.words if word not in old]:
            commonest = ", ".join(map(excerpt, new[:_PHRASES_SHOWN]))
            click.echo(f"Joined {len(new):,} phrases. The commonest: {safe(commonest)}.", err=True)
        summarize(result, out, began, was_read=False)


COMMANDS = [filter, phrases]
