"""The `check` subcommand."""

import json
from pathlib import Path

import click

from inspector.capture import judging
from inspector.capture.judging import PlacedFinding
from inspector.capture.model import Traffic
from inspector.commands import options
from inspector.commands.captures import read_capture, title_of
from inspector.export import junit
from refserver.protocol.text import visible


def findings_in(traffic: Traffic) -> list[dict[str, object]]:
    """Each finding, as the JSON report has it."""
    return [_row(placed) for placed in judging.findings_in(traffic)]


def _row(placed: PlacedFinding) -> dict[str, object]:
    finding, exchange = placed
    return {
        "exchange": exchange.number,
        "title": title_of(exchange),
        "class": finding.name,
        "party": finding.party,
        "level": finding.rule.level,
        "detail": finding.detail,
        "clause": finding.rule.clause,
        "remedy": finding.error_class.remedy,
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
@options.output_option
def check(file: Path, kind: str, as_json: bool, party: str | None, output: Path | None) -> int:
    """Check a capture against the specification. Exits 1 on a broken MUST or a failed session."""
    options.check_is_no_input(output, file)
    traffic = read_capture(file)
    findings = [
        each
        for each in findings_in(traffic)
        if party in (None, each["party"]) or (each["party"] == "nobody" and each["fails"])
    ]
    broken = [each for each in findings if each["level"] == "MUST"]
    lines = [
        f"{each['level'] or ('failed' if each['fails'] else 'note'):<6} {each['party']:<6} "
        f"{each['class']}: {each['detail']} ({each['title']})"
        for each in findings
    ]
    summary = (
        f"{len(traffic.exchanges)} exchanges, {len(findings)} findings, "
        f"{len(broken)} against a MUST"
    )
    if as_json or kind == "json":
        text = json.dumps(
            {"exchanges": len(traffic.exchanges), "broken": len(broken), "findings": findings},
            indent=2,
        )
    elif kind == "junit":
        tests = [
            junit.Test(
                f"{each['class']} {each['title']}",
                "failure" if each["fails"] else None,
                str(each["detail"]),
                line,
            )
            for each, line in zip(findings, lines, strict=True)
        ]
        text = junit.document(str(file), tests or [junit.Test("traffic", None, "", summary)])
    else:
        text = "\n".join([*map(visible, lines), summary])
    options.write(text, output)
    return 1 if any(each["fails"] for each in findings) else 0
