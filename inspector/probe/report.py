"""A probe's results as a report, and as JSON."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from inspector.cases.requirements.coverage import Coverage
from inspector.checks.finding import worst_first
from inspector.probe import tested
from inspector.probe.causes import by_cause, most_telling_first, remedy_for
from inspector.probe.gate import Gate
from inspector.probe.result import VERDICTS, CaseResult
from inspector.reports.model import Entry, Fact, Layout, Report, Run, Section, Status, Total
from inspector.traffic.conversation import name_and_version
from inspector.values.lenient import dig
from refserver.protocol.revisions import Era
from refserver.protocol.text import visible
from refserver.version import __version__

# Gives the commands to show with a result, such as the one that repeats it, by their labels.
Commands = Callable[[CaseResult], dict[str, str]]

_COLOURS = {"fails": "red", "warns": "yellow", "differs": "cyan", "passes": "green"}
# Text reports use these in place of the JSON report's keys.
_LABELS = {"came": "got"}

_LAYOUT = Layout(label_width=len("expected"), has_blank_lines=True)
_DETAILS_SHOWN = 5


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
    # The exit status, and why it is not 0.
    status: int = 0
    reasons: list[str] = field(default_factory=list)
    # For a server, unless the user has chosen the cases.
    coverage: Coverage | None = None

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
    if result.verdict == "unconfirmed":
        lines["why"] = f"seen once, and not again when the case ran alone: {result.unconfirmed}"

    cause = result.cause
    if cause:
        stands_for_a_class = result.found_in is not None and not result.suspects
        lines["came" if stands_for_a_class else "why"] = _joined_details(result)
        lines["remedy"] = remedy_for(result)
        lines["clause"] = str(cause.rule) if cause.rule.level else ""
    return {key: visible(text) for key, text in lines.items() if text}


def _joined_details(result: CaseResult) -> str:
    findings = most_telling_first(result)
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


# As a report.


def for_a_terminal(
    about: About, results: list[CaseResult], commands: Commands, *, verbose: bool
) -> Report:
    """One result of each cause in full, and then the totals."""
    shown_verdicts = ["warns", "fails"]
    if verbose:
        shown_verdicts += ["unconfirmed", "differs", "known"]
    shown = [each for each in results if each.verdict in shown_verdicts or _is_advice(each)]

    entries = []
    for group in by_cause(shown):
        entry = _entry_of_cause(group, commands)
        if _is_advice(group[0]):
            entry.verdict = "advice"
            entry.colour = None
        entries.append(entry)

    report = _report(about, results, entries)
    report.totals = [
        total for total in report.totals if total.count or total.verdict in ("fails", "passes")
    ]
    if not verbose and counts(results)["differs"]:
        report.summary.append("--verbose shows each difference.")
    if not verbose and counts(results)["unconfirmed"]:
        report.summary.append("--verbose shows what was seen only once.")
    if about.coverage and not counts(results)["fails"]:
        report.summary += ["", *tested.as_lines(about.coverage, verbose=verbose)]
    return report


def for_an_issue(about: About, results: list[CaseResult], commands: Commands) -> Report:
    """Every cause. Only the failures are in full, or the warnings if nothing is worse."""
    groups = by_cause([result for result in results if result.verdict != "passes"])
    entries = [_entry_of_cause(group, commands) for group in groups]

    for entry in entries:
        is_worst = entry.verdict == entries[0].verdict
        entry.is_minor = not (is_worst and entry.verdict in ("fails", "warns"))
    return _report(about, results, entries)


def for_a_build(about: About, results: list[CaseResult], gate: Gate) -> Report:
    """Every result by itself, with what the gate makes of it."""
    red_names = {result.name for result in gate.red_results(results)}

    entries = []
    for result in results:
        reason = result.cause.detail if result.cause else result.skipped or result.about
        entry = Entry(
            verdict=result.verdict,
            title=result.name,
            reason=f"{result.verdict}: {reason}",
            evidence=[Section(_facts(result))],
            seconds=result.seconds,
        )
        if result.name in red_names or result.is_untested:
            entry.status = Status.FAILED
        elif result.verdict in ("skipped", "known", "unconfirmed"):
            entry.status = Status.SKIPPED
        entries.append(entry)

    for line in about.stale if gate.fails_on_stale else ():
        reason = "it no longer fails; remove it from the baseline"
        entries.append(Entry("stale", f"baseline: {line}", Status.FAILED, reason))
    return _report(about, results, entries)


def _report(about: About, results: list[CaseResult], entries: list[Entry]) -> Report:
    peer = name_and_version(about.peer_info) or about.target
    run = Run(peer, about.provenance, about.command)
    return Report(about.title, entries, [], _LAYOUT, _totals(results), run)


def _totals(results: list[CaseResult]) -> list[Total]:
    groups = by_cause(results)

    totals = []
    for verdict, count in counts(results).items():
        total = Total(verdict, count, _COLOURS.get(verdict) if count else None)
        if verdict == "skipped":
            reasons = (each.skipped or "" for each in results if each.verdict == verdict)
            total.reasons = Counter(reasons).most_common()
        elif verdict != "passes":
            total.examples = [group[0].name for group in groups if group[0].verdict == verdict]
        totals.append(total)
    return totals


def _entry_of_cause(group: list[CaseResult], commands: Commands) -> Entry:
    first, *others = group

    facts = _facts(first)
    remark = ""
    if others:
        facts.append(Fact("the same", ", ".join(result.name for result in others)))
        remark = f" and {len(others)} more with this cause"
    if first.verdict == "fails" and "sent" in first.facts:
        remark += ", on valid input" if first.has_valid_input else ", on invalid input"
    if first.verdict != "skipped":
        facts += [Fact(label, command) for label, command in commands(first).items()]

    lines = details(first)
    return Entry(
        verdict=first.verdict,
        title=first.name,
        reason=lines.get("skipped") or lines.get("why") or lines.get("came") or first.about,
        evidence=[Section(facts)],
        remark=remark,
        count=len(group),
        colour=_COLOURS.get(first.verdict),
    )


def _facts(result: CaseResult) -> list[Fact]:
    facts = []
    for key, text in details(result).items():
        facts.append(Fact(_LABELS.get(key, key), text))
        if key == "why":
            facts += [Fact("", line) for line in result.proof]
    return facts


def _is_advice(result: CaseResult) -> bool:
    return result.verdict == "differs" and level_of(result) == "advice"


# As JSON.


def as_json(
    about: About, results: list[CaseResult], commands: Commands, indent: int | None = 2
) -> str:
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
        "status": about.status,
        "reasons": [visible(reason) for reason in about.reasons],
        "stale": about.stale,
        "findings": list(rows.values()),
    }
    if about.coverage:
        report["requirements"] = tested.as_json(about.coverage)
    return json.dumps(report, indent=indent)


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

    if result.suspects:
        row["suspects"] = result.suspects
    if result.proof:
        row["proof"] = [visible(line) for line in result.proof]
    if result.verdict != "skipped":
        row["again"] = visible(commands(result)["again"])
        row["seconds"] = result.seconds and round(result.seconds, 3)
    return row
