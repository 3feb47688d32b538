"""A probe's findings as text, JSON, JUnit and Markdown."""

import json
from collections import Counter
from typing import Any

import click

from inspector.export import junit
from inspector.export.markdown import code_block, inline
from inspector.probe.verdict import VERDICTS, Finding
from inspector.wire.escapes import to_text
from refserver.protocol.errors import clause_url
from refserver.protocol.framing import RawFrame
from refserver.protocol.text import shorten, visible

_COLOURS = {"fails": "red", "warns": "yellow", "differs": "cyan", "passes": "green"}
_SHOWN_BYTES = 600
_NAMES_IN_SUMMARY = 6


def _bytes(frame: RawFrame) -> str:
    more = f"… ({frame.size:,} bytes)" if frame.size > _SHOWN_BYTES else ""
    return to_text(frame.data[:_SHOWN_BYTES], multiline=False) + more


def details(finding: Finding) -> dict[str, str]:
    seen, case = finding.seen, finding.case
    if seen is None:
        return {"skipped": visible(finding.reason)}
    changed = [f"{name}: {'(left out)' if value is False else value}" for name, value in case.headers.items()]
    rule = f"{finding.level}, {clause_url(finding.clause)}" if finding.clause else "spec silent"
    lines = {
        "about": case.about,
        "first": case.first or "",
        "sent": _bytes(RawFrame.of(seen.sent.body)) if case.method == "POST" else case.method,
        "headers": "; ".join(changed),
        "expected": finding.expected,
        "came": seen.describe(),
        "frames": " ".join(map(_bytes, seen.frames)),
        "why": finding.reason,
        "clause": "" if seen.symptom in ("exit", "hang", "flood") else rule,
    }
    return {name: visible(text) for name, text in lines.items() if text}


def counts(findings: list[Finding]) -> dict[str, int]:
    counted = Counter(finding.verdict for finding in findings)
    return {verdict: counted[verdict] for verdict in VERDICTS}


def _block(finding: Finding) -> str:
    return "\n".join(f"  {name:<9}{text}" for name, text in details(finding).items())


def as_text(title: str, findings: list[Finding], *, verbose: bool) -> str:
    """Each finding in full, then a summary that fits a screen."""
    shown = ("differs", "known", "warns", "fails") if verbose else ("warns", "fails")
    lines = []
    for verdict in shown:
        for finding in (each for each in findings if each.verdict == verdict):
            lines += [f"{click.style(verdict, _COLOURS.get(verdict), bold=True)} {finding.name}", _block(finding), ""]
    lines.append(click.style(visible(title), bold=True))
    for verdict, count in counts(findings).items():
        names = [finding.name for finding in findings if finding.verdict == verdict]
        if count or verdict in ("fails", "passes"):
            listed = "" if verdict in ("passes", "skipped") else shorten(", ".join(names[:_NAMES_IN_SUMMARY]), 64)
            lines.append(
                f"{click.style(f'{count:>5} {verdict:<8}', _COLOURS.get(verdict) if count else None)} {listed}".rstrip()
            )
    for reason, count in Counter(each.reason for each in findings if each.verdict == "skipped").most_common(8):
        lines.append(f"{count:>11} {shorten(visible(reason), 66)}")
    if not verbose and counts(findings)["differs"]:
        lines.append("--verbose shows each difference.")
    return "\n".join(lines)


def as_json(target: str, eras: dict[Any, str], findings: list[Finding]) -> str:
    rows = [
        {
            "name": finding.name,
            "case": finding.case.name,
            "revision": finding.revision,
            "transport": finding.transport,
            "verdict": finding.verdict,
            "symptom": finding.seen and finding.seen.symptom,
            "level": finding.level,
            **details(finding),
        }
        for finding in findings
    ]
    return json.dumps({"target": target, "eras": eras, "summary": counts(findings), "findings": rows}, indent=2)


def as_junit(title: str, findings: list[Finding]) -> str:
    results = {"fails": "failure", "skipped": "skipped", "known": "skipped"}
    return junit.document(
        title,
        [
            junit.Test(
                each.name, results.get(each.verdict), f"{each.verdict}: {each.reason or each.case.about}", _block(each)
            )
            for each in findings
        ],
    )


def as_markdown(title: str, findings: list[Finding]) -> str:
    totals = counts(findings)
    lines = [f"# Probe of {inline(title)}", "", f"| {' | '.join(totals)} |", "|---" * len(totals) + "|"]
    lines.append(f"| {' | '.join(map(str, totals.values()))} |")
    for verdict in ("fails", "known", "warns", "differs"):
        for finding in (each for each in findings if each.verdict == verdict):
            lines += ["", f"## {verdict}: {inline(finding.name)}", "", code_block(_block(finding))]
    if skipped := [each for each in findings if each.verdict == "skipped"]:
        lines += ["", "## Skipped", "", *(f"- {inline(each.name)}: {inline(each.reason)}" for each in skipped)]
    return "\n".join(lines)
