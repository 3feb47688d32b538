"""The `check` subcommand."""

import json
from collections import defaultdict
from pathlib import Path

import click

from inspector.capture.model import CapturedExchange, Traffic
from inspector.checks.checker import Checker
from inspector.commands import options
from inspector.commands.captures import read_capture, title_of
from inspector.export import junit
from inspector.wire.clauses import rule_of
from refserver.events.types import Classification, Frame
from refserver.protocol.observed import ALL_CLASSES
from refserver.protocol.text import visible

# What refserver refused unread, or at a path where it serves nothing, is no MCP traffic to check.
_NOT_MCP = {"unknown-path", "no-metadata", "malformed-http", "body-incomplete"}


def findings_in(traffic: Traffic) -> list[dict[str, object]]:
    """What the frames show, and the clauses that the server has recorded the client as breaking."""
    checkers: defaultdict[str, Checker] = defaultdict(Checker)
    by_number = {(each.run, each.number): each for each in traffic.exchanges}
    steps = sorted(
        ((place, each) for each in traffic.exchanges for place in each.places),
        key=lambda step: step[0].offset,
    )
    inferred, recorded = list[tuple[str, Classification]](), list[tuple[str, Classification]]()
    latest: dict[CapturedExchange, str | None] = {}
    for place, exchange in steps:
        event = place.load()
        if isinstance(event, Frame) and not any(note.name in _NOT_MCP for note in exchange.notes):
            latest[exchange] = event.revision or latest.get(exchange)
            inferred += [(exchange.run, each) for each in checkers[exchange.run].feed(event)]
        elif (
            isinstance(event, Classification)
            and not event.inferred
            and (row := ALL_CLASSES.get(event.name))
        ):
            event.revision = latest.get(exchange)
            if row.name in ("cancelled", "client-not-reading"):
                checkers[exchange.run].excuse(event.exchange)
            if row.fails or (
                row.party == "client"
                and not row.binds
                and rule_of(event).level in ("MUST", "SHOULD")
            ):
                recorded.append((exchange.run, event))
    inferred += [(run, each) for run, checker in checkers.items() for each in checker.finish()]
    known = {(run, event.exchange, event.name) for run, event in inferred}
    found = inferred + [
        (run, event) for run, event in recorded if (run, event.exchange, event.name) not in known
    ]
    return [
        _row(by_number[run, event.exchange], event)
        for run, event in sorted(found, key=lambda each: each[1].time)
    ]


def _row(exchange: CapturedExchange, event: Classification) -> dict[str, object]:
    row, rule = ALL_CLASSES[event.name], rule_of(event)
    about = {
        "exchange": exchange.number,
        "title": title_of(exchange),
        "class": row.name,
        "party": row.party,
    }
    return {
        **about,
        "level": rule.level,
        "detail": event.detail,
        "clause": rule.clause,
        "remedy": row.remedy,
        "fails": rule.level == "MUST" or row.fails,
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
