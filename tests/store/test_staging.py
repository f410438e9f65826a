import os
import resource
import signal
import subprocess
import sys
import time

import pytest

import oocore
from oocore import OocoreError
from oocore.store import staging
from oocore.store.location import Location
from tests.samples import CLI, files, run_cli, themed_documents


def test_an_existing_output_is_replaced_only_by_force_and_only_by_a_whole_store(convert, tmp_path):
    before = files(convert("a b").path)
    with pytest.raises(OocoreError, match="--force"):
        convert("c d", force=False)
    with pytest.raises(OocoreError, match="line 1"):
        convert(b"\xff")
    assert files(tmp_path / "corpus.zarr") == before
    assert convert("c d").words == ["c", "d"]
    assert sorted(os.listdir(tmp_path)) == ["corpus.zarr", "input.txt"]


def test_force_deletes_nothing_that_is_not_the_stores(convert, tmp_path, client):
    corpus = convert("a b a b")
    with pytest.raises(OocoreError, match="another kind"):
        oocore.Word2Vec(sample=0, client=client).fit(corpus).save(corpus.path, force=True)
    (tmp_path / "corpus.zarr/notes.txt").write_text("mine")
    with pytest.raises(OocoreError, match=r"also holds notes\.txt"):
        convert("c")
    for target in (tmp_path, tmp_path / "input.txt"):
        with pytest.raises(OocoreError, match="not an oocore store"):
            oocore.convert_documents(["a"], target, force=True)
    assert (tmp_path / "corpus.zarr/notes.txt").read_text() == "mine"


def test_two_runs_aimed_at_one_output_do_not_mix(convert, tmp_path):
    (tmp_path / "other.txt").write_text("a")
    with staging.new_store(Location.of(tmp_path / "corpus.zarr"), "corpus") as first:
        with pytest.raises(OocoreError, match="Another run"):
            convert("a")
        assert "Another run" in run_cli("convert", "text", tmp_path / "other.txt", tmp_path / "corpus.zarr").stderr
        assert first.draft.store.exists()


KILLED_AT_RENAME = """
import os, signal, sys
from oocore.store import location, staging
rename, left = os.rename, [int(sys.argv[2])]
def mortal(*paths):
    if not left[0]:
        os.kill(os.getpid(), signal.SIGKILL)
    left[0] -= 1
    rename(*paths)
os.rename, staging._exchange = mortal, lambda *paths: False
with staging.new_store(location.Location.of(sys.argv[1]), "corpus", force=True) as new:
    new.commit({}, {})
"""


@pytest.mark.parametrize("renames", [0, 1])
def test_without_an_atomic_swap_the_next_run_puts_the_old_store_back(convert, tmp_path, renames):
    before = files(path := convert("a b").path)
    assert subprocess.run([sys.executable, "-c", KILLED_AT_RENAME, path, str(renames)]).returncode == -signal.SIGKILL
    with pytest.raises(OocoreError, match="--force"):
        convert("c", force=False)
    assert (files(path), sorted(os.listdir(tmp_path))) == (before, ["corpus.zarr", "input.txt"])


def test_after_a_kill_or_a_full_disk_the_old_store_is_intact_and_the_next_run_cleans_up(convert, tmp_path):
    before = files(path := convert("a b").path)
    (tmp_path / "input.txt").write_text("\n".join(themed_documents(2000)) * 100)
    arguments = ["convert", "text", str(tmp_path / "input.txt"), path, "--force"]
    with subprocess.Popen([*CLI, *arguments, "--quiet"]) as process:
        while process.poll() is None and not list(tmp_path.glob(".*/scratch/block*")):
            time.sleep(0.002)
        process.kill()
    assert (files(path), len(os.listdir(tmp_path))) == (before, 3)

    result = run_cli(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20)))
    assert (result.returncode, "File too large" in result.stderr, "Traceback" in result.stderr) == (1, True, False)
    assert (files(path), len(os.listdir(tmp_path))) == (before, 2)
