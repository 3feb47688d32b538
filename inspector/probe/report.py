"""A probe's results as text, JSON, JUnit and Markdown."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import click

from inspector.checks.finding import worst_first
from inspector.export import junit
from inspector.export.markdown import code_block, folded, inline
from inspector.probe.gate import Gate
from inspector.probe.result import VERDICTS, CaseResult
from inspector.scenario.symptom import FATAL
from inspector.traffic.conversation import name_and_version
from inspector.values.lenient import dig
from refserver.protocol.revisions import Era
from refserver.protocol.text import shorten, visible
from refserver.version import __version__

# Gives the commands to show with a result, such as the one that repeats it, by their labels.
Commands = Callable[[CaseResult], dict[str, str]]

_COLOURS = {"fails": "red", "warns": "yellow", "differs": "cyan", "passes": "green"}
# Text reports use these in place of the JSON report's keys.
_LABELS = {"came": "got"}

_DETAILS_SHOWN = 5
_NAMES_IN_SUMMARY = 6
_REASONS_IN_SUMMARY = 20


@dataclass
class About:
    """What a report says of the run as a whole."""

    target: str
    transport: str
    eras: dict[Era, str] = field(default_factory=dict)
    # The `serverInfo` of the server that was probed, or the `clientInfo` of the client.
    peer_info: Any = None
    date: str = ""
    command: str = ""
    seconds: float = 0
    is_interrupted: bool = False
    # The lines of the baseline that are no longer needed.
    stale: list[str] = field(default_factory=list)

    @property
    def title(self) -> str:
        title = f"{self.target} over {self.transport}, {' and '.join(self.eras.values())}"
        return f"{title}, interrupted" if self.is_interrupted else title

    @property
    def provenance(self) -> str:
        peer = name_and_version(self.peer_info) or "a peer with no name"
        return f"{peer}, probed on {self.date} by refinspect {__version__}, in {self.seconds:.1f} s"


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
    is_fatal_class = result.cause is not None and result.cause.error_class.is_fatal
    return result.cause is not None and (is_fatal_class or result.symptom in FATAL)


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
    if cause.error_class.found_by_a_case:  # such a class is broad, so the response tells them apart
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


def as_text(about: About, results: list[CaseResult], commands: Commands, *, verbose: bool) -> str:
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

    lines.append(click.style(visible(about.title), bold=True))
    lines.append(visible(about.provenance))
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


def as_json(about: About, results: list[CaseResult], commands: Commands) -> str:
    rows = {result.name: _json_row(result, commands) for result in results}

    with_a_cause = [result for result in results if result.verdict not in ("passes", "skipped")]
    for number, group in enumerate(by_cause(with_a_cause), 1):
        for result in group:
            rows[result.name]["cause"] = number

    peer = {key: visible(str(dig(about.peer_info, key) or "")) for key in ("name", "version")}
    report = {
        "target": about.target,
        "peer": peer,
        "eras": about.eras,
        "date": about.date,
        "refinspect": __version__,
        "command": about.command,
        "seconds": round(about.seconds, 3),
        "interrupted": about.is_interrupted,
        "summary": counts(results),
        "stale": about.stale,
        "findings": list(rows.values()),
    }
    return json.dumps(report, indent=2)


def _json_row(result: CaseResult, commands: Commands) -> dict[str, Any]:
    classes = [finding.name for finding in worst_first(result.findings)]
    row: dict[str, Any] = {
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
    }

    if result.proof:
        row["proof"] = [visible(line) for line in result.proof]
    if result.verdict != "skipped":
        row["again"] = visible(commands(result)["again"])
        row["seconds"] = result.seconds and round(result.seconds, 3)
    return row


def as_junit(about: About, results: list[CaseResult], gate: Gate) -> str:
    red_names = {result.name for result in gate.red_results(results)}

    tests = []
    for result in results:
        outcome = "skipped" if result.verdict in ("skipped", "known") else None
        if result.name in red_names:
            outcome = "failure"

        reason = result.cause.detail if result.cause else result.skipped or result.about
        message = f"{result.verdict}: {reason}"
        tests.append(junit.Test(result.name, outcome, message, _block(result), result.seconds))

    for entry in about.stale if gate.fails_on_stale else ():
        message = "it no longer fails; remove it from the baseline"
        tests.append(junit.Test(f"baseline: {entry}", "failure", message, ""))

    properties = {"run": about.provenance, "command": about.command}
    return junit.document(about.title, tests, properties)


def as_markdown(about: About, results: list[CaseResult], commands: Commands) -> str:
    """For an issue. The failures come first, and all else is folded."""
    groups = by_cause([each for each in results if each.verdict not in ("passes", "skipped")])
    lead_verdict = groups[0][0].verdict if groups else None

    parts = [f"# Probe of {inline(name_and_version(about.peer_info) or about.target)}"]
    for verdict in ("fails", "known", "warns", "differs"):
        own = [group for group in groups if group[0].verdict == verdict]
        if verdict == lead_verdict and verdict in ("fails", "warns"):
            parts += [_markdown_cause(group, commands) for group in own]
        elif own:
            lines = [_markdown_line(group) for group in own]
            parts.append(folded(f"{verdict}: {sum(map(len, own))}", "\n".join(lines)))

    reasons = Counter(each.skipped or "" for each in results if each.verdict == "skipped")
    if reasons:
        lines = [f"- {count}: {inline(reason)}" for reason, count in reasons.most_common()]
        parts.append(folded(f"skipped: {reasons.total()}", "\n".join(lines)))

    totals = counts(results)
    table = [
        f"| {' | '.join(totals)} |",
        "|---" * len(totals) + "|",
        f"| {' | '.join(str(count) for count in totals.values())} |",
    ]
    run = code_block(f"{about.title}\n{about.provenance}\n{about.command}")
    return "\n\n".join([*parts, "\n".join(table), run])


def _markdown_cause(group: list[CaseResult], commands: Commands) -> str:
    first = group[0]
    heading = f"## {first.verdict}: {inline(first.name)}{_after_the_name(group)}"
    evidence = folded(
        "The frames, the clause and the command", code_block(_group_block(group, commands))
    )
    return "\n\n".join([heading, inline(_sentence_of(first)), evidence])


def _markdown_line(group: list[CaseResult]) -> str:
    first = group[0]
    return f"- {inline(first.name)}{_after_the_name(group)}: {inline(_sentence_of(first))}"


def _sentence_of(result: CaseResult) -> str:
    lines = details(result)
    return lines.get("why") or lines.get("came") or result.about
