"""What the CUDA kernels need of a card, and what they do for each word, as counted by the virtual card."""

import json
from collections.abc import Iterator

import oocore
from benchmarks import corpora
from benchmarks.measuring import heading, on_virtual_card, row, scratch
from tests.cuda_compiling import SIZES
from tests.virtual_card.events import Events

_CAPABILITIES = (75, 80, 90)
_OPTIONS = {
    "skipgram-shared": {},
    "skipgram-textbook": {"share_negatives": False},
    "skipgram-tree": {"objective": "hierarchical"},
    "cbow-mean-shared": {"architecture": "cbow"},
    "cbow-mean-tree": {"architecture": "cbow", "objective": "hierarchical"},
    "lda-em": {"method": "em"},
    "lda-vb": {"method": "vb"},
}
_COUNTS = ("instructions", "shuffles", "split_shuffles", "loaded_bytes", "atomic_bytes")


def _count() -> dict[str, list[float]]:
    """On the card: each main kernel's counts for a word or an entry, in the last epoch of a fit with the defaults."""
    counts = {}
    with scratch() as folder:
        text = oocore.convert_documents(corpora.dictionary().read_text().splitlines()[:3000], folder / "text")
        bags = oocore.convert_bow(corpora.entries()[:500], folder / "bags")
        for name, options in _OPTIONS.items():
            events, size = Events(), SIZES[name][0]
            if name.startswith("lda"):
                oocore.LDA(topics=size, epochs=3, partition_size=2**30, device="cuda", **options).fit(bags)
                launches, work = events.of("launch", "infer")[-2:-1], bags.n_entries  # The last one learns nothing.
            else:
                oocore.Word2Vec(dim=size, epochs=1, device="cuda", **options).fit(text)
                launches, work = events.of("launch")[-4:], text.n_entries  # Three of them subsample.
            counts[name] = [sum(launch[count] for launch in launches) / work for count in _COUNTS]
    return counts


def run() -> Iterator[str]:
    reports = [on_virtual_card("--capability", each, "python", "-m", "tests.cuda_compiling") for each in _CAPABILITIES]
    columns = [f"sm_{capability}" for capability in _CAPABILITIES]
    yield heading("Registers / warps on a multiprocessor", "kernel, size", *columns, "spilled bytes", "shared bytes")
    for name in reports[0]:
        kernels = [report[name] for report in reports]
        spilled, shared = (max(kernel[figure] for kernel in kernels) for figure in ("local_bytes", "shared_bytes"))
        yield row(name, *(f"{kernel['registers']} / {kernel['warps']}" for kernel in kernels), spilled, f"{shared:,}")

    yield heading("For each word or entry", "kernel", *(count.replace("_", " ") for count in _COUNTS))
    for name, counts in on_virtual_card("python", "-m", "benchmarks.kernels").items():
        yield row(name, *(f"{count:,.0f}" for count in counts))


if __name__ == "__main__":
    print(json.dumps(_count()))
