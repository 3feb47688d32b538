"""The `check` subcommand."""

import json
from pathlib import Path

import click

from inspector.capture.model import Traffic
from inspector.checks.checker import Checker
from inspector.commands import options
from inspector.commands.captures import read_capture, title_of
from inspector.export import junit
from refserver.events.types import Frame
from refserver.protocol.errors import CLASSES
from refserver.protocol.text import visible


def findings_in(traffic: Traffic) -> list[dict[str, object]]:
    checkers: dict[str, Checker] = {}
    steps = sorted(
        ((place, each) for each in traffic.exchanges for place in each.places), key=lambda step: step[0].offset
    )
    found: list[dict[str, object]] = []
    for place, exchange in steps:
        if isinstance(frame := place.load(), Frame):
            checker = checkers.get(exchange.run) or checkers.setdefault(exchange.run, Checker())
            for finding in checker.feed(frame):
                row = CLASSES[finding.name]
                about = {
                    "exchange": exchange.number,
                    "title": title_of(exchange),
                    "class": row.name,
                    "party": row.party,
                }
                found.append(
                    {**about, "level": row.level, "detail": finding.detail, "clause": row.clause, "remedy": row.remedy}
                )
    return found


@click.command()
@options.file_argument
@click.option("--format", "kind", type=click.Choice(["text", "json", "junit"]), default="text", show_default=True)
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.option("--party", type=click.Choice(["client", "server"]), help="Only the findings against this party.")
@options.output_option
def check(file: Path, kind: str, as_json: bool, party: str | None, output: Path | None) -> int:
    """Check a capture's traffic against the specification. Exits 1 on a broken MUST."""
    options.check_is_no_input(output, file)
    traffic = read_capture(file)
    findings = [each for each in findings_in(traffic) if party in (None, each["party"])]
    broken = [each for each in findings if each["level"] == "MUST"]
    lines = [
        f"{each['level'] or 'note':<6} {each['party']:<6} {each['class']}: {each['detail']} ({each['title']})"
        for each in findings
    ]
    summary = f"{len(traffic.exchanges)} exchanges, {len(findings)} findings, {len(broken)} against a MUST"
    if as_json or kind == "json":
        text = json.dumps({"exchanges": len(traffic.exchanges), "broken": len(broken), "findings": findings}, indent=2)
    elif kind == "junit":
        tests = [
            junit.Test(
                f"{each['class']} {each['title']}",
                "failure" if each["level"] == "MUST" else None,
                str(each["detail"]),
                line,
            )
            for each, line in zip(findings, lines, strict=True)
        ]
        text = junit.document(str(file), tests or [junit.Test("traffic", None, "", summary)])
    else:
        text = "\n".join([*map(visible, lines), summary])
    options.write(text, output)
    return 1 if broken else 0
