"""The subcommands on the catalogue: probe and cases."""

import base64
import fnmatch
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec

from inspector.commands import options, targets
from inspector.probe import catalogue, report
from inspector.probe.catalogue import OWN_TOOLS, Case, CaseFileError
from inspector.probe.expectation import Expectation
from inspector.probe.run import NO_SESSION, Probe
from inspector.probe.verdict import Finding
from inspector.wire.requests import override, protocol_headers
from refserver.cli.plumbing import Mistake
from refserver.protocol import revisions
from refserver.protocol.revisions import Era
from refserver.protocol.text import visible

_TOOL_HELP = {
    "echo": "returns its string argument (default: text)",
    "slow": "waits for its argument in seconds (default: seconds)",
    "ask": "takes no arguments, and elicits",
    "crash": "takes no arguments, and raises",
    "fail": "takes no arguments, and returns isError",
    "unencodable": "returns what its argument names: surrogate, nan, cycle or bytes (default: kind)",
}
_LARGEST_EXPANDED = 2**16


def _catalogue_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for kind, text in reversed(_TOOL_HELP.items()):
        metavar = "NAME[:ARG]" if OWN_TOOLS[kind][1] else "NAME"
        command = click.option(f"--{kind}-tool", kind, metavar=metavar, help=f"A tool that {text}.")(command)
    command = click.option(
        "--cases", "files", multiple=True, metavar="FILE", type=Path, help="Add your own. Repeatable."
    )(command)
    return click.option(
        "--only", multiple=True, metavar="PATTERN", help="Cases whose name has this, or fits this glob."
    )(command)


def _chosen(files: tuple[Path, ...], only: tuple[str, ...]) -> list[Case]:
    try:
        cases = catalogue.load(files, catalogue.built_in())
    except CaseFileError as error:
        raise Mistake(str(error)) from None
    names: set[str] = set()
    for pattern in (each.partition("@")[0] for each in only):
        found = {case.name for case in cases if case.name == pattern}
        found = found or {
            case.name for case in cases if pattern in case.name or fnmatch.fnmatchcase(case.name, pattern)
        }
        if not found:
            raise Mistake(f"--only {pattern!r} names no case; `refinspect cases` lists them")
        names |= found
    return [case for case in cases if case.name in names or not only]


def _tools(named: dict[str, str | None]) -> dict[str, tuple[str, str]]:
    parts = {kind: text.partition(":") for kind, text in named.items() if text}
    return {kind: (name, argument or OWN_TOOLS[kind][1]) for kind, (name, _, argument) in parts.items()}


def _read_baseline(path: Path) -> set[str]:
    try:
        return {line.partition("#")[0].strip() for line in path.read_text(encoding="utf-8-sig").split("\n")} - {""}
    except (OSError, UnicodeError) as error:
        raise Mistake(f"--baseline {path}: {getattr(error, 'strerror', 'it is not UTF-8')}") from None


@click.command()
@options.target_options
@_catalogue_options
@click.option("--era", type=click.Choice(["legacy", "modern"]), help="Probe this era alone.")
@options.timeout_option(2.0)
@click.option("--serial", is_flag=True, help="One case and one process at a time, for a server that allows no more.")
@click.option("--baseline", metavar="FILE", type=Path, help="Known failures, a name a line. They do not exit 1.")
@click.option("--write-baseline", metavar="FILE", type=Path, help="Write this run's failures as a baseline.")
@click.option(
    "--format", "kind", type=click.Choice(["text", "json", "junit", "markdown"]), default="text", show_default=True
)
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.option("-v", "--verbose", is_flag=True, help="Show each difference too.")
@options.output_option
@options.capture_options
def probe(
    url: str | None,
    header: tuple[str, ...],
    command: tuple[str, ...],
    only: tuple[str, ...],
    files: tuple[Path, ...],
    era: Era | None,
    timeout: float,
    serial: bool,
    baseline: Path | None,
    write_baseline: Path | None,
    kind: str,
    as_json: bool,
    verbose: bool,
    output: Path | None,
    capture: Path | None,
    no_capture: bool,
    **named_tools: str | None,
) -> int:
    """Run the catalogue of wire cases against a server. It calls only the tools that you name."""
    target, cases = targets.target_of(url, header, command), _chosen(files, only)
    options.check_is_no_input(output, baseline, capture, *files)
    options.check_is_no_input(write_baseline, *files)
    known = _read_baseline(baseline) if baseline else set()
    observer = targets.observer_of("refinspect probe", capture, no_capture)
    run = Probe(target, _tools(named_tools), timeout, observer, serial)

    async def run_all() -> list[Finding]:
        await run.find_eras((era,) if era else ("modern", "legacy"))
        planned = run.plan(cases)
        with click.progressbar(
            length=len(planned), label="probing", show_pos=True, file=sys.stderr, hidden=not sys.stderr.isatty()
        ) as bar:
            return await run.run(planned, lambda finding: bar.update(1))

    findings = targets.run_until_signal(run_all)
    failed = [finding for finding in findings if finding.verdict == "fails"]
    if write_baseline:
        options.write("".join(f"{finding.name}\n" for finding in failed), write_baseline)
    for finding in failed:
        finding.verdict = "known" if known & {finding.name, finding.case.name} else "fails"
    title = f"{target} over {target.transport}, {' and '.join(run.eras.values())}"
    formats = {
        "text": lambda: report.as_text(title, findings, verbose=verbose or bool(only)),
        "json": lambda: report.as_json(str(target), run.eras, findings),
        "junit": lambda: report.as_junit(title, findings),
        "markdown": lambda: report.as_markdown(title, findings),
    }
    options.write(formats["json" if as_json else kind](), output)
    if mended := [each.name for each in findings if each.name in known and each.verdict not in ("known", "skipped")]:
        click.echo(f"No longer failing, but in the baseline: {', '.join(mended)}", err=True)
    if observer and observer.capture.path and kind == "text" and not as_json:
        click.echo(visible(f"See the run: refinspect open {observer.capture.path}"), err=True)
    if any(finding.verdict == "fails" for finding in findings):
        return 1
    if unopened := sum(finding.reason.startswith(NO_SESSION) for finding in findings):
        raise Mistake(
            f"{unopened} cases could not open a session; if the server runs only once at a time, try --serial"
        )
    return 0


@click.command()
@_catalogue_options
@click.option("--json", "as_json", is_flag=True, help="Write them as a case file in JSON.")
@click.option("--expand", is_flag=True, help="Write JSON with exact bytes and headers, for another SDK's tests.")
@options.output_option
def cases(
    only: tuple[str, ...],
    files: tuple[Path, ...],
    as_json: bool,
    expand: bool,
    output: Path | None,
    **named_tools: str | None,
) -> None:
    """List the wire cases, or write them out."""
    options.check_is_no_input(output, *files)
    chosen = _chosen(files, only)
    if expand:
        tools = {**OWN_TOOLS, **_tools(named_tools)}
        newest: dict[Era, str] = {"modern": revisions.MODERN[0], "legacy": revisions.LEGACY[0]}
        runs = [(case, found) for case in chosen for era in newest if (found := case.revision_for(era, newest[era]))]
        text = json.dumps(
            {"version": catalogue.FORMAT_VERSION, "runs": [_expanded(*run, tools) for run in runs]}, indent=1
        )
    elif as_json:
        text = json.dumps({"version": catalogue.FORMAT_VERSION, "case": msgspec.to_builtins(chosen)}, indent=1)
    else:
        text = "\n".join(visible(f"{case.name:<38}{case.level or '-':<7}{case.about}") for case in chosen)
    options.write(text, output)


def _expanded(case: Case, revision: str, tools: catalogue.Tools) -> dict[str, Any]:
    values, era = catalogue.placeholders(revision, case.capabilities, tools), revisions.ERAS[revision]
    body = catalogue.fill(case.send, values)
    changes = {
        name: None if text is False else catalogue.fill(text, values).decode("latin-1")
        for name, text in case.headers.items()
    }
    return {
        **{name: getattr(case, name) for name in Case.__struct_fields__ if name not in ("eras", "revisions")},
        "era": era,
        "revision": revision,
        "tools": case.needs,
        "body_base64": base64.b64encode(body).decode() if len(body) <= _LARGEST_EXPANDED else None,
        "first_base64": case.first and base64.b64encode(catalogue.fill(case.first, values)).decode(),
        "headers": override(
            protocol_headers(body, revision, "${session}" if case.handshake != "none" else None), changes
        ),
        "expect": msgspec.to_builtins(Expectation.parse(case.expect, era)),
        "also": [msgspec.to_builtins(Expectation.parse(text, era)) for text in case.also],
    }
