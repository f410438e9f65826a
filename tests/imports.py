"""Reading what the source imports."""

import ast
from pathlib import Path

ROOT = Path(__file__).parent.parent


def modules():
    """The path and the syntax tree of each module of the two packages."""
    for package in ("oocore", "kernels"):
        for path in sorted((ROOT / package).rglob("*.py")):
            yield path.relative_to(ROOT).as_posix(), ast.parse(path.read_text())


def imported(tree):
    """The full name of everything that a module imports."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def uses(packages, documented, attributes):
    """The modules that import anything else of some packages than what is documented, or that use some attributes."""
    return {
        path
        for path, tree in modules()
        if any(name.split(".")[0] in packages and name not in documented for name in imported(tree))
        or any(isinstance(node, ast.Attribute) and node.attr in attributes for node in ast.walk(tree))
    }
