"""Each command of the tutorials prints what they show, but for times and other decimals."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def lines(text):
    return {" ".join(re.sub(r"\d+\.\d+", "#", line).split()) for line in text.splitlines()}


@pytest.mark.parametrize("name", ["topics", "phrases"])
def test_a_tutorial_shows_its_real_output(name, tmp_path):
    page = (ROOT / "docs" / f"tutorial-{name}.md").read_text()
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for file, code in re.findall(r"Save this as `(\S+)`:\s+```python\n(.*?)```", page, re.DOTALL):
        (tmp_path / file).write_text(code)
    session = "".join(re.findall("```console\n(.*?)```", page, re.DOTALL))
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE)
    assert len(steps) > 8
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for command, shown in steps:
        result = subprocess.run(command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        assert lines(result.stdout) <= lines(shown) <= lines(result.stdout + result.stderr), command
