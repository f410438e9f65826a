import zipfile
from pathlib import Path

import pytest

SAMPLE = Path(__file__).parent / "data" / "0.1.0.zip"
"""Commit 390a98d wrote this, through `recording.py`."""


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """The sample's folder, for tests that only read it."""
    folder = tmp_path_factory.mktemp("release")
    zipfile.ZipFile(SAMPLE).extractall(folder)
    return folder


@pytest.fixture
def in_sample(tmp_path, monkeypatch):
    """Makes a fresh copy of the sample the current folder."""
    zipfile.ZipFile(SAMPLE).extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
