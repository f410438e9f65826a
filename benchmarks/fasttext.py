"""FastText beside gensim's and Facebook's. Each run has a fresh process, which gives its peak memory too."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import oocore
from benchmarks import corpora
from benchmarks.measuring import THREADS, heading, in_fresh_process, row, scratch
from benchmarks.quality import rare_words, scores

_TIMED = "began = time.perf_counter(); {}; result['seconds'] = time.perf_counter() - began\n"
_PEAK = "result['peak'] = int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) * 1024 / 1e6\n"


def _programs(text: Path, corpus: str, architecture: str, saved: Path) -> dict[str, str]:
    """Each trains with the same options and writes a .bin, so that one scorer reads them all."""
    options = f"threads={THREADS}, device='cpu', architecture={architecture!r}"
    programs = {
        "oocore": f"oocore.FastText({options}, sample=0, epochs=1).fit([['a', 'b']])\n"
        + _TIMED.format(f"model = oocore.FastText({options}).fit({corpus!r})")
        + f"{_PEAK}model.wv.export({str(saved)!r}, force=True)",
        "gensim": "from gensim.models import fasttext\n"
        f"model = fasttext.FastText(sg={int(architecture == 'skipgram')}, workers={THREADS})\n"
        f"model.build_vocab(corpus_file={str(text)!r})\n"
        + _TIMED.format(f"model.train(corpus_file={str(text)!r}, total_words=model.corpus_total_words, epochs=5)")
        + f"{_PEAK}fasttext.save_facebook_model(model, {str(saved)!r})",
    }
    if find_spec("fasttext"):
        options = f"{architecture!r}, lr=0.025, t=1e-3, thread={THREADS}, verbose=0"
        programs["fastText"] = (
            "import fasttext\n"
            + _TIMED.format(f"model = fasttext.train_unsupervised({str(text)!r}, {options})")
            + f"{_PEAK}model.save_model({str(saved)!r})"
        )
    return programs


def run(architectures: tuple[str, ...] = ("skipgram", "cbow")) -> Iterator[str]:
    text = corpora.dictionary()
    with scratch() as folder:
        corpus, saved = oocore.convert_text(text, folder / "corpus", threads=THREADS), folder / "model.bin"
        yield heading("FastText", "architecture", "tool", "seconds", "peak MB", "quality", "rare words")
        for architecture in architectures:
            ours, *peers = _programs(text, corpus.path, architecture, saved).items()
            # oocore runs before and after each peer, because the machine's speed drifts.
            for tool, program in [ours, *(each for peer in peers for each in (peer, ours))]:
                result, vectors = in_fresh_process(program), oocore.load_vectors(saved)
                quality = " / ".join(f"{score:.3f}" for score in scores(vectors))
                figures = f"{result['seconds']:.1f}", f"{result['peak']:.0f}", quality, f"{rare_words(vectors):.3f}"
                yield row(architecture, tool, *figures)
