"""Self-contained HTML. Users' words reach a page only as JSON, and its scripts set them only as text."""

import json
from collections.abc import Mapping
from html import escape
from importlib.resources import files
from typing import Any, NamedTuple


class Report(NamedTuple):
    """What a kind of model puts on its page."""

    subject: str
    """The title is this, and then the corpus's name."""
    script: str
    data: dict[str, Any]
    """It must have a `summary`, which is shown under the title."""


def script(package: str, name: str) -> str:
    """The text of a file that lies in a package's folder."""
    return files(package).joinpath(name).read_text("utf-8")


def page(own_script: str, title: str, data: Any) -> str:
    """A page whose script finds `data` in a constant of that name, and may use the functions of `page.js`."""
    style, common = script(__name__, "page.css"), script(__name__, "page.js")
    payload = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<link rel="icon" href="data:,"><title>{escape(title)}</title><style>{style}</style><main></main>\n'
        f"<script>\nconst data = {payload};\n{common}\n{own_script}</script></html>\n"
    )


def notebook_view(title: str, facts: Mapping[str, object]) -> str:
    cells = ((name, f"{value:,}" if isinstance(value, int) else str(value)) for name, value in facts.items())
    rows = "".join(
        f'<tr><th>{escape(name)}</th><td style="text-align:left">{escape(value)}</td></tr>' for name, value in cells
    )
    return f"<div><code>{escape(title)}</code><table>{rows}</table></div>"
