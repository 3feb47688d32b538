"""A probe's results as text, JSON, JUnit and Markdown."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import click

from inspector.checks.finding import FOUND_BY_A_CASE, worst_first
from inspector.export import junit
from inspector.export.markdown import code_block, inline
from inspector.probe.result import VERDICTS, CaseResult
from refserver.protocol.text import shorten, visible

# Gives the commands to show with a result, such as the one that repeats it, by their labels.
Commands = Callable[[CaseResult], dict[str, str]]

_COLOURS = {"fails": "red", "warns": "yellow", "differs": "cyan", "passes": "green"}
# Text reports use these in place of the JSON report's keys.
_LABELS = {"came": "got"}

# The classes after which the peer serves no more.
_FATAL = ("server-died", "server-floods", "request-hung", "client-died")
_FATAL_SYMPTOMS = ("exit", "dies", "hang", "flood")

_DETAILS_SHOWN = 5
_NAMES_IN_SUMMARY = 6
_REASONS_IN_SUMMARY = 20


def details(result: CaseResult) -> dict[str, str]:
    """The lines that describe a result, by their keys in the JSON report."""
    if result.verdict == "skipped":
        return {"skipped": visible(result.skipped or "")}

    lines = {"about": result.about, **result.facts, "why": result.difference or ""}
    cause = result.cause
    if cause:
        what_happened = _joined_details(result)
        if "came" in lines or result.is_scenario:
            lines["why"] = what_happened
        else:
            lines["came"] = what_happened
        lines["remedy"] = cause.error_class.remedy
        lines["clause"] = str(cause.rule) if cause.rule.level else ""
    return {key: visible(text) for key, text in lines.items() if text}


def _joined_details(result: CaseResult) -> str:
    findings = worst_first(result.findings)
    if result.is_scenario:
        # One sentence for each class. A burst may break the same rule forty times.
        first_of_class = {finding.name: finding for finding in reversed(findings)}
        findings = [finding for finding in findings if first_of_class[finding.name] is finding]

    all_details = [finding.detail for finding in findings]
    distinct = list(dict.fromkeys(all_details))

    text = "; ".join(distinct[:_DETAILS_SHOWN])
    if len(distinct) > _DETAILS_SHOWN:
        text += f"; and {len(distinct) - _DETAILS_SHOWN} more"
    return text


def level_of(result: CaseResult) -> str | None:
    """The level of what was broken. A result that only differs has broken nothing."""
    return result.cause.rule.level if result.cause else None


def counts(results: list[CaseResult]) -> dict[str, int]:
    counted = Counter(result.verdict for result in results)
    return {verdict: counted[verdict] for verdict in VERDICTS}


# Grouping by cause.


def _is_fatal(result: CaseResult) -> bool:
    is_fatal_class = result.cause is not None and result.cause.name in _FATAL
    return result.cause is not None and (is_fatal_class or result.symptom in _FATAL_SYMPTOMS)


def _cause_key(result: CaseResult) -> tuple[object, ...]:
    """Results with the same key are reported together."""
    cause = result.cause
    if result.is_scenario:
        return "scenario", cause and (cause.name, cause.rule), result.difference
    if "came" not in result.facts:  # it stands for a class of finding, and is a group already
        return (result.case_name,)
    if _is_fatal(result):
        return result.has_valid_input, result.symptom
    if result.is_batch:
        return ("batch",)

    got = re.sub(r" id=\S+", "", result.facts["came"])
    if cause is None:
        return result.difference, got
    if cause.name in FOUND_BY_A_CASE:  # such a class is broad, so the response tells them apart
        return result.has_valid_input, cause.name, cause.rule, got
    return result.has_valid_input, cause.name, cause.rule


def _rank(group: list[CaseResult]) -> tuple[object, ...]:
    """Within a verdict, what any peer could meet comes first: a failure on valid input.

    Batches come last, since few servers serve them and few clients send them.
    """
    first = group[0]
    return (
        VERDICTS.index(first.verdict),
        first.is_batch and not _is_fatal(first),
        not first.has_valid_input,
        not _is_fatal(first),
        "came" in first.facts or first.is_scenario,
        -len(group),
    )


def by_cause(results: list[CaseResult]) -> list[list[CaseResult]]:
    groups: defaultdict[tuple[object, ...], list[CaseResult]] = defaultdict(list)
    for result in results:
        groups[result.verdict, *_cause_key(result)].append(result)
    return sorted(groups.values(), key=_rank)


def _block(result: CaseResult) -> str:
    lines = []
    for key, text in details(result).items():
        lines.append(f"  {_LABELS.get(key, key):<9}{text}")
        if key == "why":
            lines += [f"  {'':<9}{visible(line)}" for line in result.proof]
    return "\n".join(lines)


def _group_block(group: list[CaseResult], commands: Commands) -> str:
    first, *others = group
    lines = [_block(first)]
    if others:
        lines.append(f"  {'the same':<9}{', '.join(result.name for result in others)}")
    for label, command in commands(first).items():
        lines.append(f"  {label:<9}{visible(command)}")
    return "\n".join(lines)


def _after_the_name(group: list[CaseResult]) -> str:
    first, *others = group
    text = f" and {len(others)} more with this cause" if others else ""
    if first.verdict == "fails" and "sent" in first.facts:
        text += ", on valid input" if first.has_valid_input else ", on invalid input"
    return text


# The formats.


def as_text(title: str, results: list[CaseResult], commands: Commands, *, verbose: bool) -> str:
    """One result of each cause in full, and then a summary."""
    shown_verdicts = ("differs", "known", "warns", "fails") if verbose else ("warns", "fails")
    shown = [each for each in results if each.verdict in shown_verdicts or _is_advice(each)]

    lines = []
    for group in by_cause(shown):
        first = group[0]
        word = "advice" if _is_advice(first) else first.verdict
        heading = click.style(word, _COLOURS.get(word), bold=True)
        lines += [
            f"{heading} {first.name}{_after_the_name(group)}",
            _group_block(group, commands),
            "",
        ]

    lines.append(click.style(visible(title), bold=True))
    lines += _summary(results)
    if not verbose and counts(results)["differs"]:
        lines.append("--verbose shows each difference.")
    return "\n".join(lines)


def _is_advice(result: CaseResult) -> bool:
    return result.verdict == "differs" and level_of(result) == "advice"


def _summary(results: list[CaseResult]) -> list[str]:
    lines = []
    groups = by_cause(results)

    for verdict, count in counts(results).items():
        if not count and verdict not in ("fails", "passes"):
            continue

        names = []
        if verdict not in ("passes", "skipped"):
            names = [group[0].name for group in groups if group[0].verdict == verdict]
        colour = _COLOURS.get(verdict) if count else None
        total = click.style(f"{count:>5} {verdict:<8}", colour)
        lines.append(f"{total} {shorten(', '.join(names[:_NAMES_IN_SUMMARY]), 64)}".rstrip())

    reasons = Counter(each.skipped or "" for each in results if each.verdict == "skipped")
    for reason, count in reasons.most_common(_REASONS_IN_SUMMARY):
        lines.append(f"{count:>11} {shorten(visible(reason), 66)}")
    return lines


def as_json(target: str, eras: dict[Any, str], results: list[CaseResult]) -> str:
    report = {
        "target": target,
        "eras": eras,
        "summary": counts(results),
        "findings": [_json_row(result) for result in results],
    }
    return json.dumps(report, indent=2)


def _json_row(result: CaseResult) -> dict[str, Any]:
    classes = [finding.name for finding in worst_first(result.findings)]
    return {
        "name": result.name,
        "case": result.case_name,
        "revision": result.revision,
        "transport": result.transport,
        "verdict": result.verdict,
        "symptom": result.symptom,
        "level": level_of(result),
        "classes": list(dict.fromkeys(classes)),
        "valid_input": result.has_valid_input,
        **details(result),
        **({"proof": [visible(line) for line in result.proof]} if result.proof else {}),
    }


def as_junit(title: str, results: list[CaseResult]) -> str:
    outcomes = {"fails": "failure", "skipped": "skipped", "known": "skipped"}

    tests = []
    for result in results:
        reason = result.cause.detail if result.cause else result.skipped or result.about
        message = f"{result.verdict}: {reason}"
        tests.append(junit.Test(result.name, outcomes.get(result.verdict), message, _block(result)))
    return junit.document(title, tests)


def as_markdown(title: str, results: list[CaseResult], commands: Commands) -> str:
    totals = counts(results)
    lines = [
        f"# Probe of {inline(title)}",
        "",
        f"| {' | '.join(totals)} |",
        "|---" * len(totals) + "|",
        f"| {' | '.join(str(count) for count in totals.values())} |",
    ]

    notable = [result for result in results if result.verdict not in ("passes", "skipped")]
    for group in by_cause(notable):
        heading = f"## {group[0].verdict}: {inline(group[0].name)}{_after_the_name(group)}"
        lines += ["", heading, "", code_block(_group_block(group, commands))]

    skipped = [result for result in results if result.verdict == "skipped"]
    if skipped:
        lines += ["", "## Skipped", ""]
        lines += [f"- {inline(each.name)}: {inline(each.skipped or '')}" for each in skipped]
    return "\n".join(lines)
