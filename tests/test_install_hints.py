"""oocore is on no package index, so a hint must name the packages that an extra holds, or the checkout."""

import re
import shlex
import tomllib

import pytest

from oocore import OocoreError, errors
from oocore_kernels.errors import install_command
from tests.imports import ROOT

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


@pytest.mark.parametrize("extra", sorted(EXTRAS.keys() - {"dev", "bench", "cuda12", "cuda13", "parquet"}))
def test_a_missing_package_is_named_as_its_extra_has_it(extra):
    with pytest.raises(OocoreError) as raised:
        errors.optional("no_such_module", extra)
    assert shlex.split(str(raised.value).partition(": ")[2]) == ["pip", "install", *EXTRAS[extra]]


@pytest.mark.parametrize("version", [12, 13])
def test_the_hint_for_cuda_installs_what_its_extra_does(version):
    assert shlex.split(install_command(version).strip("`")) == ["pip", "install", *EXTRAS[f"cuda{version}"]]


def test_nothing_asks_an_index_for_oocore():
    patterns = ["README.md", "docs/*.md", "examples/*.py", "oocore/**/*.py", "kernels/**/*.py"]
    texts = {path.name: path.read_text() for pattern in patterns for path in ROOT.glob(pattern)}
    assert [name for name, text in texts.items() if re.search(r"oocore\[[a-z0-9,]+\]|install \W?oocore", text)] == []
