"""Fills the templates of the pages that a user sees during a sign-in. All text is escaped."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from refserver.protocol.errors import Problem
from refserver.protocol.text import visible

if TYPE_CHECKING:
    import jinja2

CONTENT_TYPE = ("Content-Type", "text/html; charset=utf-8")
POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"

# Each fact is a text, or a list of them.
Facts = Mapping[str, str | list[str]]


def page(template: str, title: str, advice: str, facts: Facts, **more: str) -> str:
    """The template is page.html, or one that extends it."""
    return render(template, title=title, advice=advice, facts=facts, **more)


def render(template: str, **values: object) -> str:
    return _templates().get_template(template).render(values)


def facts_of(problem: Problem) -> Facts:
    row = problem.error_class
    return {"Problem": problem.detail, "Remedy": row.remedy.replace("`", ""), "Class": row.name}


@cache
def _templates() -> "jinja2.Environment":
    import jinja2  # slow to import

    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )


def _visible(value: object) -> object:
    """Control characters are spelled out. What Jinja has marked as safe stays as it is."""
    return visible(value) if type(value) is str else value
