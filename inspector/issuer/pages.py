"""The issuer's two pages. All that a client has said is escaped."""

from html import escape
from urllib.parse import urlsplit

from inspector.issuer.grants import Grant
from refserver.protocol.errors import Problem
from refserver.protocol.text import shorten, visible

HEADERS = [
    ("Content-Type", "text/html; charset=utf-8"),
    (
        "Content-Security-Policy",
        "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    ),
]
_PAGE = """<!doctype html>
<html lang="en"><meta name="viewport" content="width=device-width"><title>{title}</title>
<style>
:root {{ color-scheme: light dark }}
body {{ font: 16px/1.5 system-ui, sans-serif }}
body {{ max-width: 36rem; margin: 3rem auto; padding: 0 1rem }}
aside {{ background: #ffd75f; color: #000; padding: .5rem 1rem }}
dt {{ font-weight: bold }} dd {{ margin: 0 0 .75rem; overflow-wrap: anywhere }}
input, button {{ font: inherit; padding: .3rem 1rem }}
</style>
<aside>This issuer is for development. It checks nobody's identity:
never use it in production.</aside>
<h1>{title}</h1><dl>{facts}</dl>{form}</html>"""
_FORM = """<form method="post" action="/consent">
<input type="hidden" name="request" value="{request}">
<p><label>Sign in as <input name="user" value="{user}"></label></p>
<button name="decision" value="approve" autofocus>Approve</button>
<button name="decision" value="deny">Deny</button></form>"""


def _text(text: str) -> str:
    return escape(visible(shorten(text, 500)))


def _page(title: str, facts: dict[str, str], form: str = "") -> bytes:
    rows = "".join(f"<dt>{name}</dt><dd>{_text(text)}</dd>" for name, text in facts.items())
    return _PAGE.format(title=title, facts=rows, form=form).encode()


def consent(grant: Grant, request: str, user: str) -> bytes:
    facts = {
        "Client": f"{grant.client.name} ({grant.client.id})"
        if grant.client.name
        else grant.client.id,
        "Wants to use": grant.resource,
        "With the scopes": " ".join(grant.scopes) or "none",
        "You will be sent to": urlsplit(grant.redirect).netloc,
    }
    return _page("Allow this client?", facts, _FORM.format(request=request, user=_text(user)))


def refusal(problem: Problem) -> bytes:
    row = problem.error_class
    return _page(
        "The request was refused",
        {"Class": row.name, "Problem": problem.detail, "Remedy": row.remedy},
    )
