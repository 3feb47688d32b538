"""A probe's findings as text, JSON, JUnit and Markdown."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import click

from inspector.export import junit
from inspector.export.markdown import code_block, inline
from inspector.probe.verdict import VERDICTS, Finding
from inspector.wire.clauses import Rule
from inspector.wire.escapes import to_text
from refserver.protocol.framing import RawFrame
from refserver.protocol.text import shorten, visible

_COLOURS = {"fails": "red", "warns": "yellow", "differs": "cyan", "passes": "green"}
_FATAL = ("exit", "dies", "hang", "flood")
# Text reports use these in place of the JSON report's keys.
_LABELS = {"came": "got"}
_SHOWN_BYTES = 600
_NAMES_IN_SUMMARY = 6


def _bytes(frame: RawFrame) -> str:
    more = f"… ({frame.size:,} bytes)" if frame.size > _SHOWN_BYTES else ""
    return to_text(frame.data[:_SHOWN_BYTES], multiline=False) + more


def details(finding: Finding) -> dict[str, str]:
    seen, case = finding.seen, finding.case
    rule = str(Rule(finding.level, finding.clause))
    if finding.verdict == "skipped":
        return {"skipped": visible(finding.reason)}
    if seen is None:
        lines = {"about": case.about, **finding.facts, "came": finding.got, "why": finding.reason}
        lines["clause"] = rule if finding.got and finding.symptom not in _FATAL else ""
        return {name: visible(text) for name, text in lines.items() if text}
    changed = [
        f"{name}: {'(left out)' if value is False else value}"
        for name, value in case.headers.items()
    ]
    lines = {
        "about": case.about,
        "first": case.first or "",
        "sent": _bytes(RawFrame.of(seen.sent.body)) if case.method == "POST" else case.method,
        "headers": "; ".join(changed),
        "expected": finding.expected,
        "came": seen.describe(),
        "frames": " ".join(map(_bytes, seen.frames)),
        "stderr": seen.stderr,
        "why": finding.reason,
        "clause": "" if seen.symptom in _FATAL else rule,
    }
    return {name: visible(text) for name, text in lines.items() if text}


def counts(findings: list[Finding]) -> dict[str, int]:
    counted = Counter(finding.verdict for finding in findings)
    return {verdict: counted[verdict] for verdict in VERDICTS}


def _block(finding: Finding) -> str:
    lines = [f"  {_LABELS.get(name, name):<9}{text}" for name, text in details(finding).items()]
    return "\n".join(lines)


def _cause(finding: Finding) -> tuple[object, ...]:
    if finding.seen is None:
        return (
            (finding.symptom, finding.reason, finding.clause)
            if finding.symptom
            else (finding.case.name,)
        )
    if finding.seen.symptom in _FATAL:
        return (finding.reason,)
    if _is_batch(finding):
        return ("batch",)
    return (
        finding.reason,
        finding.level,
        finding.clause,
        re.sub(r" id=\S+", "", finding.seen.describe()),
    )


def _is_batch(finding: Finding) -> bool:
    return finding.case.send.startswith("[")


def by_cause(findings: list[Finding]) -> list[list[Finding]]:
    """Worst first: a crash or a hang, then what any client would meet, then the rest.

    Batches are last, since few servers serve them and few clients send them.
    """
    groups: defaultdict[tuple[object, ...], list[Finding]] = defaultdict(list)
    for finding in findings:
        groups[finding.verdict, *_cause(finding)].append(finding)

    def rank(group: list[Finding]) -> tuple[int, bool, bool, bool, int]:
        first = group[0]
        is_fatal = first.symptom in _FATAL
        return (
            VERDICTS.index(first.verdict),
            not is_fatal,
            first.seen is not None,
            _is_batch(first),
            -len(group),
        )

    return sorted(groups.values(), key=rank)


def _group(group: list[Finding], again: Callable[[Finding], str]) -> str:
    others = ", ".join(finding.name for finding in group[1:])
    lines = [
        _block(group[0]),
        others and f"  {'the same':<9}{others}",
        f"  {'again':<9}{visible(again(group[0]))}",
    ]
    return "\n".join(filter(None, lines))


def _and_more(group: list[Finding]) -> str:
    return f" and {len(group) - 1} more with this cause" if group[1:] else ""


def as_text(
    title: str, findings: list[Finding], again: Callable[[Finding], str], *, verbose: bool
) -> str:
    """One finding of each cause in full, then a summary. `again` gives a finding's command."""
    shown = ("differs", "known", "warns", "fails") if verbose else ("warns", "fails")
    lines = []
    for group in by_cause(
        [each for each in findings if each.verdict in shown or each.level == "advice"]
    ):
        word = "advice" if group[0].level == "advice" else group[0].verdict
        heading = click.style(word, _COLOURS.get(word), bold=True)
        lines += [
            f"{heading} {group[0].name}{_and_more(group)}",
            _group(group, again),
            "",
        ]
    lines.append(click.style(visible(title), bold=True))
    for verdict, count in counts(findings).items():
        names = [group[0].name for group in by_cause(findings) if group[0].verdict == verdict]
        if count or verdict in ("fails", "passes"):
            listed = (
                ""
                if verdict in ("passes", "skipped")
                else shorten(", ".join(names[:_NAMES_IN_SUMMARY]), 64)
            )
            colour = _COLOURS.get(verdict) if count else None
            total = click.style(f"{count:>5} {verdict:<8}", colour)
            lines.append(f"{total} {listed}".rstrip())
    for reason, count in Counter(
        each.reason for each in findings if each.verdict == "skipped"
    ).most_common(8):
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
            "symptom": finding.symptom,
            "level": finding.level,
            **details(finding),
        }
        for finding in findings
    ]
    return json.dumps(
        {"target": target, "eras": eras, "summary": counts(findings), "findings": rows}, indent=2
    )


def as_junit(title: str, findings: list[Finding]) -> str:
    results = {"fails": "failure", "skipped": "skipped", "known": "skipped"}
    return junit.document(
        title,
        [
            junit.Test(
                each.name,
                results.get(each.verdict),
                f"{each.verdict}: {each.reason or each.case.about}",
                _block(each),
            )
            for each in findings
        ],
    )


def as_markdown(title: str, findings: list[Finding], again: Callable[[Finding], str]) -> str:
    totals = counts(findings)
    lines = [
        f"# Probe of {inline(title)}",
        "",
        f"| {' | '.join(totals)} |",
        "|---" * len(totals) + "|",
    ]
    lines.append(f"| {' | '.join(map(str, totals.values()))} |")
    for group in by_cause([each for each in findings if each.verdict not in ("passes", "skipped")]):
        lines += [
            "",
            f"## {group[0].verdict}: {inline(group[0].name)}{_and_more(group)}",
            "",
            code_block(_group(group, again)),
        ]
    if skipped := [each for each in findings if each.verdict == "skipped"]:
        lines += [
            "",
            "## Skipped",
            "",
            *(f"- {inline(each.name)}: {inline(each.reason)}" for each in skipped),
        ]
    return "\n".join(lines)
