"""The look of the pages that a user sees during a sign-in. All outside text is escaped."""

from collections.abc import Mapping
from html import escape

from refserver.protocol.errors import Problem
from refserver.protocol.text import visible

CONTENT_TYPE = ("Content-Type", "text/html; charset=utf-8")
POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"

_STYLE = """
:root { color-scheme: light dark }
body { max-width: 36rem; margin: 2rem auto; padding: 0 1rem; font: 16px/1.5 system-ui, sans-serif }
body { overflow-wrap: anywhere }
h1 { font-size: 1.6rem; line-height: 1.2 }
aside { padding: .5rem 1rem; background: #ffd75f; color: #000 }
dt { font-weight: bold }
dd { margin: 0 0 .75rem }
ul { display: flex; flex-wrap: wrap; gap: .3rem; margin: .2rem 0; padding: 0; list-style: none }
li { padding: 0 .5rem; border: 1px solid #888; border-radius: 4px }
input, button { max-width: 100%; box-sizing: border-box; padding: .5rem 1rem; font: inherit }
"""

# Each fact is a text, or a list of them.
Facts = Mapping[str, str | list[str]]


def as_text(text: str) -> str:
    return escape(visible(text))


def page(title: str, advice: str, facts: Facts, *, above: str = "", below: str = "") -> str:
    """`above` and `below` are HTML."""
    rows = [f"<dt>{name}</dt><dd>{_value(value)}</dd>" for name, value in facts.items()]
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,"><title>{title}</title><style>{_STYLE}</style>\n'
        f"{above}<h1>{title}</h1>\n<p>{as_text(advice)}</p>\n<dl>{''.join(rows)}</dl>\n{below}</html>"
    )


def facts_of(problem: Problem) -> Facts:
    row = problem.error_class
    return {"Problem": problem.detail, "Remedy": row.remedy.replace("`", ""), "Class": row.name}


def _value(value: str | list[str]) -> str:
    if isinstance(value, str):
        return as_text(value)
    items = " ".join(f"<li>{as_text(item)}</li>" for item in value)
    return f"<ul>{items}</ul>"
