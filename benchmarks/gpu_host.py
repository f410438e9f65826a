"""The host's side of training on a GPU, timed on the virtual card: starting, and feeding LDA."""

import json
import statistics
import sys
import time
import warnings
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np
import scipy.sparse

import oocore
from benchmarks import corpora
from benchmarks.measuring import heading, on_virtual_card, row, scratch, timed_epochs
from oocore.tables.local import LocalTables
from tests.virtual_card.events import Events, skipping_work

_COMMAND = "python", "-m", "benchmarks.gpu_host"
_PASSES = {
    "the defaults": {},
    "`--update batch`": {"update": "batch"},
    "`--alpha learn --holdout 0.05`": {"alpha": "learn", "holdout": 0.05},
    "`--method vb --alpha learn`": {"method": "vb", "alpha": "learn"},
    "the defaults, with a checkpoint after each pass": {"checkpoint": True},
}


def _start(model: str, corpus: str) -> float:
    """On the card, in a new process: the seconds from asking for the card until the model's first kernel is queued."""
    from oocore.training import run as training

    times, choose = [], training.Device

    def noted(*arguments: object) -> object:
        times.append(time.time())
        device = choose(*arguments)
        times.append(Events())  # The self-test's launches do not count.
        return device

    with patch.object(training, "Device", noted):
        getattr(oocore, model)(epochs=1, device="cuda").fit(corpus)
    return times[1].of("queued", "infer" if model == "LDA" else "train")[0]["time"] - times[0]


def _feed(corpus: str, options: str) -> list[float]:
    """On the card: the seconds of each pass, when launches and copies return at once."""
    options = {"topics": 50, "device": "cuda"} | json.loads(options)
    oocore.LDA(**options | {"epochs": 1, "checkpoint": None}).fit(np.arange(45).reshape(5, 9))  # This self-tests.
    # Alpha is learned from made-up sums, so it may overflow. The check for that is still timed, but is not obeyed.
    warnings.simplefilter("ignore", RuntimeWarning)
    is_finite = LocalTables.is_finite
    unchecked = patch.object(LocalTables, "is_finite", lambda *arguments: is_finite(*arguments) or True)
    with skipping_work(), unchecked, scratch() as folder:
        options["checkpoint"] = folder / "run" if options.get("checkpoint") else None
        return timed_epochs(oocore.LDA(epochs=10, **options), corpus)


def run() -> Iterator[str]:
    with scratch() as folder:
        text = oocore.convert_documents(corpora.dictionary().read_text().splitlines()[:1000], folder / "text")
        yield heading("Seconds from asking for the card to the first launch", "model", "empty cache", "warm cache")
        for model in ("Word2Vec", "LDA"):
            on_virtual_card(*_COMMAND, "start", model, text.path)  # This compiles the CPU's kernels.
            cache = {"XDG_CACHE_HOME": str(folder / model)}
            cold, *warm = (on_virtual_card(*_COMMAND, "start", model, text.path, **cache) for _ in range(4))
            yield row(model, f"{cold:.1f}", f"{statistics.median(warm):.2f}")

        counts = scipy.sparse.vstack(list(corpora.planted(300_000, **corpora.NYTIMES)), "csr")
        bags = oocore.convert_bow(counts, folder / "bags")
        title = f"The host's seconds for a pass of LDA over {bags.n_entries:,} entries"
        yield heading(title, "options", "first pass", "later passes: median", "slowest")
        for name, options in _PASSES.items():
            first, *later = on_virtual_card(*_COMMAND, "feed", bags.path, json.dumps(options))
            yield row(name, f"{first:.1f}", f"{statistics.median(later):.3f}", f"{max(later):.3f}")


if __name__ == "__main__":
    print(json.dumps({"start": _start, "feed": _feed}[sys.argv[1]](*sys.argv[2:])))
