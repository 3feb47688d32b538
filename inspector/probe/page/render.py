"""Fills the page's template with saved reports."""

import base64
import hashlib
from pathlib import Path

import jinja2

from inspector.probe.page import matrix, verdicts
from inspector.probe.page.columns import columns_of
from inspector.probe.saved import Saved
from refserver.protocol.text import visible
from refserver.version import __version__

_FOLDER = Path(__file__).parent


def page_of(reports: list[Saved]) -> str:
    columns = columns_of(reports)
    lines = matrix.lines_of(columns)
    script = (_FOLDER / "page.js").read_text(encoding="utf-8")

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )
    environment.globals["key"] = verdicts.KEY

    return environment.get_template("page.html").render(
        columns=columns,
        lines=lines,
        families=matrix.families_of(lines),
        script=script,
        script_hash=_hash_of(script),
        version=__version__,
    )


def _hash_of(script: str) -> str:
    """The page's Content-Security-Policy lets only the script with this hash run."""
    digest = hashlib.sha256(script.encode()).digest()
    return f"sha256-{base64.b64encode(digest).decode()}"


def _visible(value: object) -> object:
    """Escaping leaves control characters, and those that reorder text, as they are."""
    return visible(value, multiline=True) if type(value) is str else value
