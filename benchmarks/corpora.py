"""The benchmark corpora, built once under build/bench."""

import gzip
import random
import re
import string
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path

import numpy as np
import scipy.sparse

FOLDER = Path(__file__).parent.parent / "build" / "bench"
_DIGITS = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"


def built(name: str) -> Callable[[Callable[[Path], None]], Callable[[], Path]]:
    """Turn a function that writes a file into one that returns it, writing it the first time."""

    def decorate(write: Callable[[Path], None]) -> Callable[[], Path]:
        @wraps(write)
        def path() -> Path:
            target = FOLDER / name
            if not target.exists():
                FOLDER.mkdir(parents=True, exist_ok=True)
                partial = target.with_name("partial-" + name)
                write(partial)
                partial.rename(target)
            return target

        return path

    return decorate


def _dictd_entries(name: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path("/usr/share/dictd")
        if not (folder / f"{name}.index").exists():
            if subprocess.run(["apt-get", "download", "-qq", f"dict-{name}"], cwd=scratch).returncode:
                raise SystemExit(f"Run `apt-get update`, or install Debian's dict-{name}.")
            subprocess.run(["dpkg-deb", "-x", next(Path(scratch).glob("*.deb")), scratch], check=True)
            folder = Path(scratch, "usr/share/dictd")
        text = gzip.decompress((folder / f"{name}.dict.dz").read_bytes())
        index = (folder / f"{name}.index").read_text(errors="replace").splitlines()

    def number(digits: str) -> int:
        return sum(_DIGITS.index(digit) * 64**place for place, digit in enumerate(reversed(digits)))

    for start, size in sorted({tuple(map(number, line.split("\t")[1:3])) for line in index}):
        yield text[start : start + size].decode(errors="replace")


@built("dictionary.txt")
def dictionary(path: Path) -> None:
    """GCIDE and WordNet, one entry a line."""
    markup = re.compile(r"\[[^\]]*\]|\\[^\\]*\\")
    entries = (entry for name in ("gcide", "wn") for entry in _dictd_entries(name))
    lines = [" ".join(re.findall("[a-z]+", markup.sub(" ", entry).lower())) for entry in entries]
    lines = [line for line in lines if line]
    random.Random(0).shuffle(lines)
    path.write_text("\n".join(lines) + "\n")


@built("dictionary-x10.txt")
def dictionary_x10(path: Path) -> None:
    path.write_bytes(dictionary().read_bytes() * 10)


@built("one-line.txt")
def one_line(path: Path) -> None:
    path.write_bytes(dictionary().read_bytes().replace(b"\n", b" "))


@built("entries.npz")
def _entries(path: Path) -> None:
    documents = [line.split() for line in dictionary().read_text().splitlines()]
    commonest = {word for word, _ in Counter(word for words in documents for word in words).most_common(100)}
    bags = [
        Counter(word for word in words if len(word) >= 3 and word not in commonest)
        for words in documents
        if len(words) >= 80
    ]
    spread = Counter(word for bag in bags for word in bag)
    ids = {word: i for i, word in enumerate(sorted(word for word, n in spread.items() if n >= 5))}
    rows, columns, counts = zip(
        *((row, ids[word], n) for row, bag in enumerate(bags) for word, n in bag.items() if word in ids), strict=True
    )
    scipy.sparse.save_npz(path, scipy.sparse.csr_matrix((counts, (rows, columns)), shape=(len(bags), len(ids))))


def entries() -> scipy.sparse.csr_matrix:
    """The dictionary's long entries as counts, for LDA."""
    return scipy.sparse.load_npz(_entries())


def write_uci(path: Path, counts: scipy.sparse.csr_matrix) -> None:
    triples = counts.tocoo()
    header = f"{counts.shape[0]}\n{counts.shape[1]}\n{counts.nnz}"
    np.savetxt(path, np.c_[triples.row + 1, triples.col + 1, triples.data], "%d", header=header, comments="")
