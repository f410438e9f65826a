"""Commands that answer from a model."""

from contextlib import nullcontext
from typing import Any

import click

import oocore
from oocore.commands.flags import flags, json_flag
from oocore.commands.printing import print_facts, print_json, safe
from oocore.commands.raw_files import corpus_for
from oocore.options import Output, Work

_positive = click.IntRange(min=1)


def _load_topics(model: str) -> "oocore.LDA":
    from oocore.store.location import Location
    from oocore.store.root import open_store

    return oocore.LDA._load(open_store(Location.of(model), "lda"))


def _spelling(vectors: "oocore.WordVectors", word: str) -> str:
    """As typed if the vocabulary has that, and else as the default tokenizer would have left it."""
    from oocore.convert.tokenizer import Tokenizer

    forms = [word, *(Tokenizer.of("words", keep_case).normalize(word) for keep_case in (True, False))]
    return next((form for form in forms if form in vectors), word)


@click.command()
@click.argument("model")
@click.argument("words", metavar="WORD...", nargs=-1, required=True)
@click.option("--minus", multiple=True, metavar="WORD", help="Subtract a word, for analogies. May be repeated.")
@click.option("--top", type=_positive, default=10, show_default=True, help="Neighbours to show.")
@json_flag
def similar(model: str, words: tuple[str, ...], minus: tuple[str, ...], top: int, as_json: bool) -> None:
    """The words nearest to the sum of those given. MODEL may also be a vector file.

    \b
    Example:
      oocore similar vectors.zarr king woman --minus man
    """
    vectors = oocore.load_vectors(model)
    positive, negative = ([_spelling(vectors, word) for word in side] for side in (words, minus))
    ranking = vectors.most_similar(positive, negative, topn=top)
    if as_json:
        print_json([{"word": word, "similarity": score} for word, score in ranking])
    else:
        width = max((len(safe(word)) for word, _ in ranking), default=0)
        click.echo("".join(f"{safe(word):<{width}}  {score:.3f}\n" for word, score in ranking), nl=False)


@click.command()
@click.argument("model")
@click.option("--top", type=_positive, default=10, show_default=True, help="Words for each topic.")
@click.option(
    "--relevance",
    type=click.FloatRange(0, 1),
    default=1.0,
    show_default=True,
    help="Lower favours words that are rare in other topics; try 0.6.",
)
@click.option("--documents", type=click.IntRange(min=0), default=0, help="Also show this many top documents.")
@json_flag
def topics(model: str, top: int, relevance: float, documents: int, as_json: bool) -> None:
    """Each topic's number, share of the tokens, and top words.

    \b
    Example:
      oocore topics topics.zarr --relevance 0.6 --documents 3
    """
    lda = _load_topics(model)
    words, shares = lda.top_words(top, relevance=relevance), lda.topic_shares_.tolist()
    examples = lda.top_documents(documents) if documents else [[] for _ in words]
    if as_json:
        print_json(
            [
                {
                    "topic": topic,
                    "share": shares[topic],
                    "words": [{"word": word, "weight": weight} for word, weight in words[topic]],
                    "documents": [{"document": name, "share": share} for name, share in examples[topic]],
                }
                for topic in range(len(words))
            ]
        )
        return
    for topic in sorted(range(len(words)), key=lambda topic: -shares[topic]):
        click.echo(f"{topic:>4}  {shares[topic]:>5.1%}  {' '.join(safe(word) for word, _ in words[topic])}")
        if examples[topic]:
            click.echo(
                " " * 13
                + "documents: "
                + ", ".join(f"{safe(str(name))} ({share:.0%})" for name, share in examples[topic])
            )


@click.command()
@click.argument("model")
@click.argument("corpus")
@click.argument("out")
@flags(Output)
def infer(model: str, corpus: str, out: str, force: bool, **options: Any) -> None:
    """Write each document's topics or mean vector to a .zarr, .parquet or .csv. CORPUS may be a raw file.

    \b
    Example:
      oocore infer topics.zarr new.txt new-topics.csv
    """
    trained = oocore.load_model(model).set_params(**options)
    with corpus_for(trained, corpus, options) as documents:
        trained.infer(documents, out, force=force)


@click.command()
@click.argument("model")
@click.option("--pairs", metavar="FILE", help="Score vectors on lines of two words and a similarity.")
@click.option("--analogies", metavar="FILE", help="Score vectors on lines of four words.")
@click.option("--restrict-vocab", type=_positive, default=300_000, show_default=True, help="Use only the first words.")
@click.option("--corpus", metavar="CORPUS", help="Score topics on documents that they were not trained on.")
@click.option(
    "--top", type=click.IntRange(min=2), default=10, show_default=True, help="Words of a topic for coherence."
)
@json_flag
@flags(Work)
def evaluate(
    model: str,
    pairs: str | None,
    analogies: str | None,
    restrict_vocab: int,
    corpus: str | None,
    top: int,
    as_json: bool,
    **options: Any,
) -> None:
    """Score vectors on word pairs or analogies, or topics on a corpus.

    \b
    Example:
      oocore evaluate vectors.zarr --pairs wordsim353.tsv --analogies questions-words.txt
    """
    if bool(corpus) == bool(pairs or analogies):
        raise click.UsageError("Give --pairs or --analogies for vectors, or --corpus for topics.")
    if corpus:
        lda = _load_topics(model).set_params(**options)
        with corpus_for(lda, corpus, options) as documents:
            scores = lda.evaluate(documents, top=top)
        scores = {name: value for name, value in scores.items() if as_json or not name.startswith("topic_")}
    else:
        scores = _vector_scores(oocore.load_vectors(model), pairs, analogies, restrict_vocab)
    (print_json if as_json else print_facts)(scores)


def _vector_scores(
    vectors: "oocore.WordVectors", pairs: str | None, analogies: str | None, size: int
) -> dict[str, Any]:
    from oocore.formats.questions import read_analogies, read_pairs
    from oocore.formats.sources import Source
    from oocore.store.location import Location

    scores, examinee = {}, vectors._examinee(size, any_case=True)
    if pairs:
        items = read_pairs(Source.of(Location.of(pairs)))
        pearson, spearman, unknown = examinee.correlations(items, count_unknown=False)
        scored = round(len(items) * (1 - unknown / 100))
        scores["pairs"] = {
            "spearman": float(spearman[0]),
            "pearson": float(pearson[0]),
            "scored": scored,
            "total": len(items),
        }
    if analogies:
        sections = read_analogies(Source.of(Location.of(analogies)))
        accuracy, (*_, total) = examinee.analogies(sections, count_unknown=False)
        if not (scored := len(total["correct"]) + len(total["incorrect"])):
            raise oocore.OocoreError(f"No question in {analogies} has all four of its words in the vocabulary.")
        scores["analogies"] = {
            "accuracy": accuracy,
            "scored": scored,
            "total": sum(len(asked) for _, asked in sections),
        }
    return scores


@click.command()
@click.argument("model")
@click.argument("out", metavar="OUT.html")
@click.option(
    "--corpus", metavar="CORPUS", help="For topics' coherence.  [default: the training corpus, if still there]"
)
@flags(Output)
def report(model: str, out: str, corpus: str | None, force: bool, **options: Any) -> None:
    """Write one page that shows what a model learned, and works offline.

    \b
    Example:
      oocore report topics.zarr topics.html
    """
    trained = oocore.load_model(model).set_params(**options)
    with corpus_for(trained, corpus, options) if corpus else nullcontext() as documents:
        oocore.write_report(trained, out, corpus=documents, force=force)


COMMANDS = [similar, topics, infer, evaluate, report]
