"""Peak memory as corpora grow, and on awkward ones. Each job has a process of its own, and a warm compile cache."""

import gzip
from collections.abc import Iterator

import oocore
from benchmarks import corpora
from benchmarks.measuring import THREADS, heading, in_fresh_process, row, scratch


def _shown(figures: dict[str, float]) -> str:
    return f"{figures['peak']:.0f}"


def run() -> Iterator[str]:
    dictionary = corpora.dictionary().read_bytes()
    with scratch() as folder:
        text, corpus = str(folder / "text"), str(folder / "corpus")

        def convert(blocks: Iterator[bytes], options: str = "") -> str:
            with open(text, "wb") as file:
                file.writelines(blocks)
            return _shown(
                in_fresh_process(f"oocore.convert_text({text!r}, {corpus!r}, force=True, threads={THREADS}, {options})")
            )

        small = oocore.convert_text(corpora.dictionary(), corpus)
        for model in (oocore.Word2Vec, oocore.LDA):
            model(epochs=1, device="cpu").fit(small)
        yield heading("Peak memory, MB", "text", "conversion", "an epoch of word2vec", "an epoch of LDA")
        for copies in (10, 100):
            conversion = convert(dictionary for _ in range(copies))
            # Heavy subsampling shortens word2vec's epoch, and takes no less memory.
            common = f"epochs=1, threads={THREADS}, device='cpu').fit({corpus!r})"
            fits = [f"oocore.Word2Vec(sample=1e-7, {common}", f"oocore.LDA({common}"]
            yield row(
                f"{copies * len(dictionary) / 1e9:.2f} GB", conversion, *(_shown(in_fresh_process(fit)) for fit in fits)
            )

        yield heading("Conversion under --memory-limit 2GB", "input", "peak MB")
        packed, copies = gzip.compress(dictionary, 1), round(1e9 / len(dictionary))
        distinct = (
            b"".join(b"word%d\n" % word for word in range(start, start + 10**6)) for start in range(0, 2 * 10**7, 10**6)
        )
        yield row("20 M distinct words, all kept", convert(distinct, "memory_limit='2GB', min_count=1"))
        yield row(
            "one line of 1 GB", convert((dictionary.replace(b"\n", b" ") for _ in range(copies)), "memory_limit='2GB'")
        )
        yield row(
            "one gzip file of 1 GB, compressed",
            convert((packed for _ in range(round(1e9 / len(packed)))), "memory_limit='2GB'"),
        )
