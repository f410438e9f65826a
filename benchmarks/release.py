"""This checkout beside the release: the same bits on one thread, and the time of each job, in turns."""

import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import scipy.sparse

import oocore
from benchmarks import corpora
from benchmarks.measuring import heading, row, scratch
from benchmarks.release_jobs import EXACT, TIMED, WHOLE_FITS

RELEASE = "390a98d"
_ROOT = Path(__file__).parent.parent
_FEWEST_TURNS, _SECONDS_PER_JOB = 8, 50
"""A short job gets more turns, until it has had this many seconds."""
COLUMNS = "job", "release s", "now s", "turns", "ratio", "its quartiles"

Version = Callable[[str], tuple[float, str]]


def release_source() -> Path:
    if not (folder := corpora.FOLDER / RELEASE).exists():
        archive = subprocess.run(["git", "archive", RELEASE, "oocore", "kernels"], cwd=_ROOT, stdout=subprocess.PIPE)
        archive.check_returncode()
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
    return folder


@contextmanager
def _serving(source: Path, folder: Path, environment: Mapping[str, str]) -> Iterator[Version]:
    """A process that imports oocore from `source`, and a function that runs a job in it."""
    path = os.pathsep.join(map(str, [source, source / "kernels", _ROOT]))
    options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": path, **environment}, "text": True}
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


@contextmanager
def both_versions(folder: Path, environment: Mapping[str, str]) -> Iterator[tuple[Version, Version]]:
    with _serving(release_source(), folder, environment) as old, _serving(_ROOT, folder, environment) as new:
        yield old, new


def timed_in_turns(name: str, old: Version, new: Version, fewest_turns: int, seconds: float) -> str:
    # This compiles. Only jobs that write nothing may run side by side.
    with ThreadPoolExecutor(2 if name in WHOLE_FITS else 1) as pool:
        list(pool.map(lambda side: side(name), (old, new)))
    # The two sides take turns at going first, and each turn gives a ratio, because the machine's speed drifts.
    turns: list[dict] = []
    while len(turns) < fewest_turns or sum(sum(turn.values()) for turn in turns) < seconds:
        turns += [{side: side(name)[0] for side in order} for order in [(old, new), (new, old)]]
    medians = (f"{statistics.median(turn[side] for turn in turns):.2f}" for side in (old, new))
    low, middle, high = statistics.quantiles([turn[new] / turn[old] for turn in turns])
    return row(name, *medians, len(turns), f"{middle:.2f}", f"{low:.2f} to {high:.2f}")


def run() -> Iterator[str]:
    with scratch() as folder, both_versions(folder, {}) as (old, new):
        _write_inputs(folder)
        if differing := [name for name in EXACT if old(name)[1] != new(name)[1]]:
            yield f"On one thread, these jobs do not give the release's bits: {'; '.join(differing)}."
        else:
            yield f"On one thread, all {len(EXACT)} jobs give the release's bits."
        yield heading("Beside the release", *COLUMNS)
        yield from (timed_in_turns(name, old, new, _FEWEST_TURNS, _SECONDS_PER_JOB) for name in TIMED)
