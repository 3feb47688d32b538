"""The subcommands on the catalogue: probe and cases."""

import base64
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec

from inspector import system
from inspector.client.target import Target
from inspector.commands import options, reports, targets
from inspector.probe import case_files, catalogue, listing
from inspector.probe.case_files import CaseFileError
from inspector.probe.catalogue import OWN_TOOLS, Case
from inspector.probe.expectation import Expectation
from inspector.probe.result import CaseResult
from inspector.probe.run import NO_SESSION, Probe
from inspector.probe.verdict import verdict_on_silence
from inspector.wire import placeholders
from inspector.wire.clauses import clause_in
from inspector.wire.escapes import to_text
from inspector.wire.requests import override, protocol_headers
from refserver.cli.plumbing import Mistake, open_capture
from refserver.protocol import revisions
from refserver.protocol.credentials import Masker
from refserver.protocol.revisions import Era
from refserver.protocol.text import visible

_TOOL_HELP = {
    "echo": "returns its string argument (default: text)",
    "slow": "waits for its argument in seconds (default: seconds)",
    "ask": "takes no arguments, and elicits",
    "crash": "takes no arguments, and raises",
    "fail": "takes no arguments, and returns isError",
    "unencodable": "returns the value named: surrogate, nan, cycle or bytes (default: kind)",
}
_LARGEST_EXPANDED = 2**16


def _catalogue_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for kind, text in reversed(_TOOL_HELP.items()):
        metavar = "NAME[:ARG]" if OWN_TOOLS[kind][1] else "NAME"
        command = click.option(
            f"--{kind}-tool", kind, metavar=metavar, help=f"A tool that {text}."
        )(command)
    return reports.only_option(reports.cases_option(command))


def _chosen(files: tuple[Path, ...], only: tuple[str, ...]) -> tuple[list[Case], bool]:
    """The cases, and whether the look at the server's lists is among them."""
    try:
        cases = catalogue.load(files, catalogue.built_in())
    except CaseFileError as error:
        raise Mistake(str(error)) from None
    only = tuple(listing.NAME if each.startswith(f"{listing.NAME}/") else each for each in only)
    names = reports.chosen_names(
        [listing.NAME, *(case.name for case in cases)], only, "refinspect cases"
    )
    return [case for case in cases if case.name in names], listing.NAME in names


def _tools(named: dict[str, str | None]) -> dict[str, tuple[str, str]]:
    parts = {kind: text.partition(":") for kind, text in named.items() if text}
    return {
        kind: (name, argument or OWN_TOOLS[kind][1]) for kind, (name, _, argument) in parts.items()
    }


@click.command()
@targets.command_argument
@targets.target_options
@_catalogue_options
@click.option(
    "--quick", is_flag=True, help="Check the lists, and run one or two cases of each kind."
)
@click.option("--era", type=click.Choice(["legacy", "modern"]), help="Probe only this era.")
@options.timeout_option(2.0)
@options.start_timeout_option
@click.option(
    "--serial",
    is_flag=True,
    help="Run one case and one server process at a time.",
)
@reports.report_options
@options.capture_options
def probe(
    target: Target,
    only: tuple[str, ...],
    files: tuple[Path, ...],
    quick: bool,
    era: Era | None,
    timeout: float,
    start_timeout: float,
    serial: bool,
    capture: Path | None,
    no_capture: bool,
    **rest: Any,
) -> int:
    """Check a server's lists, and run the wire cases. It calls only the tools that you name."""
    cases, has_lists = _chosen(files, only)
    if quick:
        cases = [
            case
            for case in cases
            if case.name in catalogue.QUICK or case not in catalogue.built_in()
        ]
    reporting = reports.Reporting.taken_from(rest, capture, files)
    reporting.verbose |= bool(only)
    captured = open_capture("refinspect probe", capture, no_capture)
    run = Probe(target, _tools(rest), timeout, captured, serial, start_timeout, options.tell)

    async def run_all() -> None:
        await run.find_eras((era,) if era else ("modern", "legacy"))
        with reports.progress(len(planned := run.plan(cases))) as step:
            await run.run(planned, step)

    def again(result: CaseResult) -> str:
        words = ["refinspect", "probe", "--only", result.case_name, "--era", result.era]

        case = next((case for case in cases if case.name == result.case_name), None)
        for kind in case.needs if case else ():
            words += [f"--{kind}-tool", rest[kind]]
        if case and case not in catalogue.built_in():
            for file in files:
                words += ["--cases", str(file)]
        return system.join_command(Masker().command([*words, *targets.target_words()]))

    def results() -> list[CaseResult]:
        return run.results(with_lists=has_lists)

    capture_path = captured.path if captured else None
    status = reporting.run(
        run_all, run, str(target), target.transport, results, again, capture_path
    )

    unopened = sum((result.skipped or "").startswith(NO_SESSION) for result in results())
    if unopened and not status:
        raise Mistake(
            f"{unopened} cases could not open a session; "
            "if only one copy of the server can run at a time, try --serial"
        )
    return status


@click.command()
@_catalogue_options
@click.option("--json", "as_json", is_flag=True, help="Write them as a case file in JSON.")
@click.option(
    "--expand",
    is_flag=True,
    help="Write JSON with exact bytes and headers, for another SDK's tests.",
)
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
    chosen, _ = _chosen(files, only)
    if expand:
        tools = {**OWN_TOOLS, **_tools(named_tools)}
        newest: dict[Era, str] = {"modern": revisions.MODERN[0], "legacy": revisions.LEGACY[0]}
        runs = [
            (case, found)
            for case in chosen
            for era in newest
            if (found := case.revision_for(era, newest[era]))
        ]
        text = json.dumps(
            {
                "version": case_files.FORMAT_VERSION,
                "runs": [_expanded(*run, tools) for run in runs],
            },
            indent=1,
        )
    elif as_json:
        text = json.dumps(
            {"version": case_files.FORMAT_VERSION, "case": msgspec.to_builtins(chosen)}, indent=1
        )
    else:
        text = "\n".join(
            visible(f"{case.name:<38}{case.level or '-':<7}{case.about}") for case in chosen
        )
    options.write(text, output)


def _expanded(case: Case, revision: str, tools: catalogue.Tools) -> dict[str, Any]:
    values, era = (
        catalogue.placeholders(revision, case.capabilities, tools),
        revisions.ERAS[revision],
    )
    body = placeholders.fill(case.send, values)
    changes = {
        name: None if text is False else placeholders.fill(text, values).decode("latin-1")
        for name, text in case.headers.items()
    }
    sent = override(
        protocol_headers(body, revision, values["session"] if case.handshake != "none" else None),
        changes,
    )
    first, is_small = (
        case.first and placeholders.fill(case.first, values),
        len(body) <= _LARGEST_EXPANDED,
    )
    # What the probe itself says when nothing comes on stdio, or when an HTTP stream ends empty.
    silence = {
        transport: verdict_on_silence(case, revision, transport, body)
        for transport in ("stdio", "http")
        if transport in case.transports
    }
    also = [Expectation.parse(text, era) for text in case.also]
    return {
        **{
            name: getattr(case, name)
            for name in Case.__struct_fields__
            if name not in ("eras", "revisions")
        },
        "era": era,
        "revision": revision,
        "clause": clause_in(case.clause, revision),
        "tools": case.needs,
        "send": to_text(body) if is_small else None,
        "first": first and to_text(first),
        "path": case.path and placeholders.fill(case.path, values).decode("latin-1"),
        "body_base64": base64.b64encode(body).decode() if is_small else None,
        "body_parts": [
            {"base64": base64.b64encode(part).decode(), "times": times}
            for part, times in placeholders.parts(case.send, values)
        ],
        "first_base64": first and base64.b64encode(first).decode(),
        "headers": [(name, value) for name, value in sent if value != values["session"]],
        "sends_session_id": any(value == values["session"] for _, value in sent),
        "expect": msgspec.to_builtins(Expectation.parse(case.expect, era)),
        "also": msgspec.to_builtins(
            [each for each in also if each.answers != [] or silence.get("stdio") != "fails"]
        ),
        "silence": silence,
    }
