"""The `check` subcommand."""

import json
from pathlib import Path

import click

from inspector.capture import judging
from inspector.capture.judging import PlacedFinding
from inspector.capture.model import events_of
from inspector.capture.traffic import Traffic
from inspector.commands import options
from inspector.commands.captures import read_capture
from inspector.commands.output import check_paths, masker_for_a_report, write
from inspector.masking.masker import Masker
from inspector.reports.model import Entry, Layout, Report, Status
from inspector.reports.writers import WRITERS


def findings_in(traffic: Traffic, masker: Masker | None = None) -> list[dict[str, object]]:
    """Each finding, as the JSON report has it."""
    masker = masker or Masker()
    findings = judging.findings_in(traffic.exchanges)
    if findings:
        masker.learn_events(events_of(traffic.exchanges))
    return [_row(placed, masker) for placed in findings]


def _row(placed: PlacedFinding, masker: Masker) -> dict[str, object]:
    finding, exchange = placed
    return {
        "exchange": exchange.number,
        "title": masker.text(exchange.title),
        "class": finding.name,
        "party": finding.party,
        "level": finding.rule.level,
        "detail": masker.text(finding.detail),
        "clause": finding.rule.clause,
        "remedy": finding.remedy,
        "fails": finding.severity == "fails",
        "case": finding.case,
    }


@click.command()
@options.file_argument
@click.option(
    "--format",
    "kind",
    type=click.Choice(["text", "json", "junit"]),
    default="text",
    show_default=True,
)
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.option(
    "--party",
    type=click.Choice(["client", "server", "issuer"]),
    help="Show only the findings where this party is at fault.",
)
@options.exact_option
@options.output_option
def check(
    file: Path, kind: str, as_json: bool, party: str | None, exact: bool, output: Path | None
) -> int:
    """Check a capture against the specification. Exits 1 on a broken MUST or a failed session."""
    check_paths()
    traffic = read_capture(file)
    masker = masker_for_a_report(is_exact=exact)
    findings = [row for row in findings_in(traffic, masker) if _concerns(party, row)]

    exchanges = len(traffic.exchanges)
    broken = sum(row["level"] == "MUST" for row in findings)
    summary = f"{exchanges} exchanges, {len(findings)} findings, {broken} against a MUST"

    if as_json or kind == "json":
        report = {"exchanges": exchanges, "broken": broken, "findings": findings}
        text = json.dumps(report, indent=2)
    else:
        entries = [_entry(row) for row in findings]
        if kind == "junit" and not entries:  # CI may take a suite with no tests for a mistake
            entries = [Entry("passes", "traffic", reason=summary)]

        layout = Layout(verdict_width=len("SHOULD"))
        text = WRITERS[kind](Report(str(file), entries, [summary], layout))

    write(text, output)
    return 1 if any(row["fails"] for row in findings) else 0


def _concerns(party: str | None, row: dict[str, object]) -> bool:
    """A failed session concerns every party, even if nobody can be blamed for it."""
    is_failure_of_nobody = row["party"] == "nobody" and bool(row["fails"])
    return party is None or row["party"] == party or is_failure_of_nobody


def _entry(row: dict[str, object]) -> Entry:
    verdict = row["level"] or ("failed" if row["fails"] else "note")
    return Entry(
        verdict=str(verdict),
        title=str(row["class"]),
        status=Status.FAILED if row["fails"] else Status.PASSED,
        reason=str(row["detail"]),
        party=str(row["party"]),
        place=str(row["title"]),
    )
