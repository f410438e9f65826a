"""The README's snippets and the examples run, and show what they claim."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import oocore
from tests.samples import themed_documents

ROOT = Path(__file__).parent.parent


def output(*command, **options):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def example(name, *arguments):
    return output(sys.executable, ROOT / "examples" / f"{name}.py", *arguments)


@pytest.mark.parametrize(
    "name",
    [
        "classifier",
        "node_vectors",
        pytest.param("pytorch_classifier", marks=pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")),
    ],
)
def test_a_model_built_on_the_loader_learns(name):
    assert float(example(name).split()[-1]) > 0.9


def test_the_planted_number_of_topics_is_chosen():
    assert example("choose_topics").endswith("chosen: 6\n")


def test_the_demo_takes_a_users_text(tmp_path):
    (tmp_path / "own text").write_text("\n".join(themed_documents(400)))
    assert re.search(
        r"similar \S+ (sea|sky|farm|city)\d+ --top 5\n\1\d+ ", example("demo", tmp_path, tmp_path / "own text")
    )


def test_docstrings_come_one_a_line_without_interactive_examples(tmp_path):
    from examples.docstrings import docstrings

    (tmp_path / "a.py").write_text('"""One\ntwo."""\nclass A:\n    """Three.\n\n    >>> 4\n    """\n')
    assert list(docstrings(tmp_path / "a.py")) == ["One two.", "Three."]


@pytest.mark.parametrize("language", ["sh", "python"])
def test_the_readmes_snippets_run(tmp_path, language):
    (tmp_path / "news.txt").write_text("\n".join(themed_documents(400)).replace("city1 ", "king "))
    blocks = re.findall(f"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    script = "".join(block for block in blocks if not re.search("^(pip|make) ", block, re.MULTILINE))
    assert "city" in output(*(["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]), script, cwd=tmp_path)


def test_every_public_name_exists_and_is_in_the_manual():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert [name for name in oocore.__all__ if not getattr(oocore, name).__doc__ or name not in manual] == []


@pytest.mark.cuda
def test_the_gpu_check_prints_a_row_for_each_model_and_settles_both_goals():
    from benchmarks import gpu_check

    sizes = gpu_check.Sizes(documents=60, text_documents=20, words=90, length=30, epochs=2)
    first, _, *rows, skipgram, lda = gpu_check.run(sizes)
    assert "every kernel matches" in first
    cells = [row.split("|")[1:-1] for row in rows]
    assert [len(row) for row in cells] == [11] * 6
    assert [float(row[4]) for row in cells] == pytest.approx([float(row[5]) for row in cells], rel=0.02)
    assert re.search(r"Skip-gram: [\d.]+ M words/s, against 150 .*: missed", skipgram)
    assert re.search(r"LDA: [\d.]+ s a pass .*: not settled", lda)
