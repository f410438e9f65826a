"""This checkout beside the release: the same bits on one thread, and the time of each job, in turns."""

import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import scipy.sparse

import oocore
from benchmarks import corpora
from benchmarks.measuring import heading, row, scratch
from benchmarks.release_jobs import EXACT, TIMED

RELEASE = "390a98d"
_ROOT = Path(__file__).parent.parent
_FEWEST_TURNS, _SECONDS_PER_JOB = 8, 50
"""A short job gets more turns, until it has had this many seconds."""


def _release_source() -> Path:
    if not (folder := corpora.FOLDER / RELEASE).exists():
        archive = subprocess.run(["git", "archive", RELEASE, "oocore", "kernels"], cwd=_ROOT, stdout=subprocess.PIPE)
        archive.check_returncode()
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
    return folder


@contextmanager
def _serving(source: Path, folder: Path) -> Iterator[Callable[[str], tuple[float, str]]]:
    """A process that imports oocore from `source`, and a function that runs a job in it."""
    path = os.pathsep.join(map(str, [source, source / "kernels", _ROOT]))
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": path}, "text": True}
    command = [sys.executable, "-m", "benchmarks.release_jobs"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as process:
        if (found := Path(json.loads(process.stdout.readline()))).parent.parent != source:
            raise SystemExit(f"oocore came from {found}, not from {source}.")

        def run_job(name: str) -> tuple[float, str]:
            print(json.dumps(name), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield run_job


def _write_inputs(folder: Path) -> None:
    (folder / "small.txt").write_text(corpora.dictionary().read_text()[: 10**6])
    (folder / "large.txt").symlink_to(corpora.dictionary_x10())
    oocore.convert_text(folder / "small.txt", folder / "small")
    oocore.convert_text(corpora.dictionary(), folder / "text")
    oocore.convert_bow(corpora.entries(), folder / "entries")
    generated = scipy.sparse.vstack(list(corpora.planted(50_000, **corpora.NYTIMES)), "csr")
    oocore.convert_bow(generated, folder / "generated")


def run() -> Iterator[str]:
    with scratch() as folder, _serving(_release_source(), folder) as old, _serving(_ROOT, folder) as new:
        _write_inputs(folder)
        if differing := [name for name in EXACT if old(name)[1] != new(name)[1]]:
            yield f"On one thread, these jobs do not give the release's bits: {'; '.join(differing)}."
        else:
            yield f"On one thread, all {len(EXACT)} jobs give the release's bits."
        yield heading("Beside the release", "job", "release s", "now s", "turns", "ratio", "its quartiles")
        for name in TIMED:
            old(name), new(name)  # This compiles.
            # The two sides take turns at going first, and each turn gives a ratio, because the machine's speed drifts.
            turns: list[dict] = []
            while len(turns) < _FEWEST_TURNS or sum(sum(turn.values()) for turn in turns) < _SECONDS_PER_JOB:
                turns += [{side: side(name)[0] for side in order} for order in [(old, new), (new, old)]]
            medians = (f"{statistics.median(turn[side] for turn in turns):.2f}" for side in (old, new))
            low, middle, high = statistics.quantiles([turn[new] / turn[old] for turn in turns])
            yield row(name, *medians, len(turns), f"{middle:.2f}", f"{low:.2f} to {high:.2f}")
