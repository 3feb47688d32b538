"""The table of error classes, for people: `refserver explain` and docs/errors.md."""

import difflib
import textwrap

from refserver.protocol.errors import ByEra, ErrorClass, clause_url, load_table
from refserver.protocol.observed import ALL_CLASSES
from refserver.protocol.text import quote

PROSE = load_table("errors.toml")["prose"]


def find(query: str) -> list[ErrorClass]:
    """The class of this name, or the classes with this JSON-RPC code or HTTP status."""
    if query in ALL_CLASSES:
        return [ALL_CLASSES[query]]
    found = [
        row
        for row in ALL_CLASSES.values()
        if query.lstrip("-") in {str(abs(number)) for number in _numbers(row)}
    ]
    if not found:
        close = difflib.get_close_matches(query, ALL_CLASSES, n=1, cutoff=0.5)
        hint = f"did you mean {close[0]}?" if close else "`refserver explain` lists them all"
        raise LookupError(f"no class has the name, code or status {quote(query)}; {hint}")
    return found


def _numbers(row: ErrorClass) -> list[int]:
    found = (
        row.code_in("legacy"),
        row.code_in("modern"),
        row.status_in("legacy"),
        row.status_in("modern"),
    )
    return [number for number in found if number]


def _by_era(value: ByEra) -> str:
    return (
        f"{value['legacy']} / {value['modern']}" if isinstance(value, dict) else str(value or "-")
    )


def clause_of(row: ErrorClass) -> str:
    return f"{row.level}, {clause_url(row.clause)}" if row.clause else row.level or "spec silent"


def as_table() -> str:
    rows = [("class", "code", "HTTP", "fault", "effect")] + [
        (
            row.name,
            _by_era(row.code),
            _by_era(row.status),
            row.party,
            row.effect + "*" * row.reported,
        )
        for row in ALL_CLASSES.values()
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join(
        [*lines, "", "A pair is legacy / modern. * The exception reporter hears of it."]
    )


def as_text(row: ErrorClass) -> str:
    answer = f"{_by_era(row.code)}, HTTP {_by_era(row.status)}" if row.code else "no JSON-RPC error"
    if isinstance(row.code, dict) or isinstance(row.status, dict):
        answer += " (legacy / modern)"
    if row.code and row.effect == "tolerated":
        answer = f"served; under --strict {answer}"
    fields = {
        "what": row.summary,
        "answer": answer,
        "at fault": row.party,
        "effect": row.effect + (", and reported" if row.reported else ""),
        "clause": clause_of(row),
        "remedy": row.remedy,
    }
    wrapper = textwrap.TextWrapper(
        100, subsequent_indent=" " * 12, break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(
        [row.name, *(wrapper.fill(f"  {name:<10}{text}") for name, text in fields.items())]
    )


def as_markdown() -> str:
    lines = [PROSE["page"]]
    for effect, meaning in PROSE["effects"].items():
        lines += ["", f"## {effect.capitalize()}", "", meaning, ""]
        lines += [
            "| Class | What happened | Code | HTTP | At fault | Clause | Remedy |",
            "|---" * 7 + "|",
        ]
        for row in ALL_CLASSES.values():
            if row.effect == effect:
                clause = (
                    f"[{row.level}]({clause_url(row.clause)})"
                    if row.clause
                    else row.level or "spec silent"
                )
                summary = row.summary + " **Reported.**" * row.reported
                cells = (
                    f"`{row.name}`",
                    summary,
                    _by_era(row.code),
                    _by_era(row.status),
                    row.party,
                    clause,
                    row.remedy,
                )
                lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)
