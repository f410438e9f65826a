"""Writes the docstrings of Python's standard library and of the installed packages, one a line: the demo's corpus."""

import ast
import sys
import sysconfig
import warnings
from pathlib import Path

DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def sources():
    library, packages = (Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib"))
    for root in (library, packages):
        for path in sorted(root.rglob("*.py")):
            if not {"test", "tests", "site-packages", "dist-packages", "_vendor"} & set(path.relative_to(root).parts):
                yield path


def docstrings(path):
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError, OSError):
        return
    for node in ast.walk(tree):
        if isinstance(node, DOCUMENTED) and (text := ast.get_docstring(node)):
            # Interactive examples are mostly numbers.
            prose = [paragraph for paragraph in text.split("\n\n") if ">>>" not in paragraph]
            yield " ".join(" ".join(prose).replace("\0", " ").split())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    lines = dict.fromkeys(line for path in sources() for line in docstrings(path) if line)
    Path(sys.argv[1]).write_text("\n".join(lines) + "\n", "utf-8", "replace")
