"""The subcommands that read a capture: export, replay and check."""

import json
from pathlib import Path

import click

from inspector.client.replay import Replay
from inspector.commands import options
from inspector.traffic import filter as filters
from inspector.traffic import junit
from inspector.traffic.checks import Checker
from inspector.traffic.export import FORMATS
from inspector.traffic.export import export as export_text
from inspector.traffic.model import Exchange, Traffic
from refserver.cli.plumbing import Mistake
from refserver.events.types import Frame
from refserver.protocol.errors import CLASSES
from refserver.protocol.text import visible

_SHOWN_DIFFERENCES = 8


def _title(exchange: Exchange) -> str:
    words = [f"#{exchange.number}", exchange.method, exchange.target, exchange.id and f"id={exchange.id}"]
    return visible(" ".join(filter(None, words)))


@click.command()
@options.file_argument
@click.option("--format", "kind", type=click.Choice(list(FORMATS)), default="markdown", show_default=True)
@click.option("--filter", "query", default="", metavar="FILTER", help="As after / in the inspector.")
@click.option("--redact", multiple=True, metavar="KEY", help="Mask this JSON key or header too. Repeatable.")
@options.output_option
def export(file: Path, kind: str, query: str, redact: tuple[str, ...], output: Path | None) -> None:
    """Turn a capture into a bug report, a script, a HAR file or a smaller capture."""
    options.check_is_no_input(output, file)
    try:
        holds = filters.parse(query)
    except filters.BadFilter as error:
        raise Mistake(f"--filter: {error}") from None
    options.write(export_text(filter(holds, options.read_capture(file).exchanges), kind, redact), output)


@click.command()
@options.file_argument
@options.target_options
@click.option("--ignore", multiple=True, metavar="KEY", help="Do not compare this JSON key. Repeatable.")
@options.timeout_option(10.0)
def replay(
    file: Path,
    url: str | None,
    header: tuple[str, ...],
    command: tuple[str, ...],
    ignore: tuple[str, ...],
    timeout: float,
) -> int:
    """Send a capture's requests to a server, and show where the answers differ."""
    target, exchanges = options.target_of(url, header, command), options.read_capture(file).exchanges
    results = options.run_until_signal(lambda: Replay(target, timeout, ignore).run(exchanges))
    lines = []
    for result in results:
        if result.skipped and result.skipped != "not the client's":
            lines.append(f"skipped {_title(result.exchange)}: {result.skipped}")
        if result.differences:
            lines.append(f"{click.style('differs', 'red', bold=True)} {_title(result.exchange)}")
        for path, recorded, now in result.differences[:_SHOWN_DIFFERENCES]:
            lines += [f"  {path}", f"    recorded {recorded}", f"    now      {now}"]
        if (more := len(result.differences) - _SHOWN_DIFFERENCES) > 0:
            lines.append(f"  and {more} more")
    sent, differing = sum(not each.skipped for each in results), sum(bool(each.differences) for each in results)
    lines.append(f"{sent} exchanges replayed, {f'{differing} differ' if differing else 'no difference'}")
    options.write("\n".join(lines), None)
    return 1 if differing else 0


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
                about = {"exchange": exchange.number, "title": _title(exchange), "class": row.name, "party": row.party}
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
    traffic = options.read_capture(file)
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
