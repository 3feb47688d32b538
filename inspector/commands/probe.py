"""The `probe` subcommand."""

import json
import secrets
from pathlib import Path
from typing import Any

import click

from inspector.cases import catalogue, named_tools
from inspector.cases.case import Case
from inspector.client.target import Target
from inspector.commands import case_options, options, reports, targets
from inspector.commands.output import tell
from inspector.commands.progress import progress
from inspector.commands.run_options import RunOptions, run_options
from inspector.commands.selecting import Selection
from inspector.masking.masker import masked_command
from inspector.probe.explore.search import Explorer
from inspector.probe.report import About
from inspector.probe.result import CaseResult
from inspector.probe.run import Probe
from inspector.probe.setup import Setup
from inspector.system import platform
from inspector.traffic.labels import case_in
from refserver.cli.plumbing import Mistake, open_capture
from refserver.events.capture import Capture
from refserver.protocol import revisions
from refserver.protocol.messages import Json
from refserver.protocol.text import visible

_LONGEST_EXPLORATION = 86_400


@click.command()
@targets.command_argument
@targets.hosted_target_options
@case_options.catalogue_options
@click.option(
    "--call",
    "calls",
    multiple=True,
    metavar="NAME[=JSON]",
    help="A tool that is safe to call with these arguments. Repeatable.",
)
@click.option(
    "--conformance-tools",
    is_flag=True,
    help="Also call the fixtures of the official conformance suite that the server lists.",
)
@click.option(
    "--quick", is_flag=True, help="Check the lists, and run one or two cases of each kind."
)
@click.option(
    "--explore",
    metavar="SECONDS",
    type=click.FloatRange(1, _LONGEST_EXPLORATION),
    help="In place of the cases, try random valid sequences, and save those that fail.",
)
@click.option(
    "--seed", type=int, metavar="N", help="With --explore: the same seed gives the same sequences."
)
@run_options(timeout=2.0, serial_help="Run one case and one server process at a time.")
@reports.report_options
@options.capture_options
def probe(
    target: Target,
    calls: tuple[str, ...],
    conformance_tools: bool,
    quick: bool,
    explore: float | None,
    seed: int | None,
    **rest: Any,
) -> int:
    """Check a server's lists, and run the cases. It calls only the tools that you name.

    With both --url and COMMAND, it starts that HTTP server, and again after a death.
    """
    targets.refuse_http_sse(target, "the probe has no cases for that")
    if explore is None and seed is not None:
        raise Mistake("--seed needs --explore")
    safe_calls = tuple(map(_read_call, calls))
    selection = Selection.taken_from(rest)
    running = RunOptions.taken_from(rest)
    if explore is not None and (not selection.is_whole or selection.inputs or quick):
        raise Mistake("--explore makes its own cases, so it takes no flag that chooses cases")

    cases, has_lists = case_options.chosen(selection)
    built_in = {case.name: case for case in catalogue.server_cases()}
    if quick:
        left_out = built_in.keys() - set(catalogue.QUICK)
        cases = [case for case in cases if case.name not in left_out]

    reporting = reports.Reporting.taken_from(rest, selection)
    reporting.is_whole_run &= not quick and explore is None
    captured = open_capture(
        "refinspect probe", running.capture, running.no_capture, is_repeatable=True
    )
    capture_path = captured.path if captured else None

    tools = named_tools.from_flags(rest)
    setup = Setup(
        target,
        tools,
        running.timeout,
        running.serial,
        running.start_timeout,
        conformance_tools,
        safe_calls,
    )
    run = Probe(setup, captured, tell, reporting.masker)

    if explore is not None:
        seed = secrets.randbelow(10**6) if seed is None else seed
        explorer = Explorer(run, setup, seed, tell)
        return _explore(explorer, run, target, explore, running, reporting, captured)

    async def run_all() -> None:
        async with run.hosting():
            await run.find_eras(running.eras)
            planned = [
                (case, revision)
                for case, revision in run.plan(cases, saves_time=not selection.failed)
                if selection.runs(case.name, revisions.ERAS[revision])
            ]
            with progress(len(planned), reporting.early_line) as step:
                await run.run(planned, step)

    by_name = {case.name: case for case in cases}

    def commands(result: CaseResult) -> dict[str, str]:
        repeated = [by_name[name] for name in _cases_behind(result) if name in by_name]
        has_own = any(case is not built_in.get(case.name) for case in repeated)
        flags = running.as_flags() + (selection.as_flags() if has_own else [])
        return _commands(result, run, repeated, flags, capture_path)

    def results() -> list[CaseResult]:
        found = run.results(with_lists=has_lists)
        return [
            each
            for each in found
            if each.suspects or selection.runs(each.found_in or each.case_name, each.era)
        ]

    about = About(str(target), target.transport)
    coverage_of = None if selection.only or selection.failed else run.coverage_of
    status = reporting.run(run_all, run, about, results, commands, captured, coverage_of)
    if reporting.is_text:
        _suggest_tools(run, cases)
    return status


def _read_call(text: str) -> tuple[str, Json]:
    name, has_arguments, source = text.partition("=")
    try:
        arguments = json.loads(source) if has_arguments else {}
    except (ValueError, RecursionError) as error:
        raise Mistake(f"--call {name}: its arguments are not JSON: {error}") from None

    if not isinstance(arguments, dict):
        raise Mistake(f'--call {name}: its arguments must be a JSON object, such as {{"a": 1}}')
    return name, arguments


def _explore(
    explorer: Explorer,
    run: Probe,
    target: Target,
    seconds: float,
    running: RunOptions,
    reporting: reports.Reporting,
    captured: Capture | None,
) -> int:
    capture_path = captured.path if captured else None

    def commands(result: CaseResult) -> dict[str, str]:
        files = ["--cases", str(explorer.case_file)] if explorer.case_file else []
        named = map(explorer.case_named, _cases_behind(result))
        repeated = [case for case in named if case]
        path = capture_path if result.name in explorer.in_capture else None
        flags = running.as_flags() + (files if repeated else [])
        return _commands(result, run, repeated, flags, path)

    async def run_all() -> None:
        async with run.hosting():
            await explorer.explore(running.eras, seconds)

    try:
        about = About(str(target), target.transport)
        return reporting.run(run_all, run, about, explorer.results, commands, captured)
    finally:
        if run.eras:
            tell(explorer.summary())


def _cases_behind(result: CaseResult) -> list[str]:
    names = [case_in(label) for label in result.suspects]
    return list(dict.fromkeys(names)) or [result.case_name]


def _commands(
    result: CaseResult, run: Probe, cases: list[Case], flags: list[str], capture_path: Path | None
) -> dict[str, str]:
    """The command that repeats a result, and for a scenario the one that draws it."""
    words = ["refinspect", "probe"]
    for name in _cases_behind(result):
        words += ["--only", name]
    if all(label.endswith(f"@{result.era}") for label in result.suspects):
        words += ["--era", result.era]

    tools = run.survey.tools[result.era]
    kinds = {kind for case in cases for kind in case.tools}
    if any(case.takes_any_call for case in cases):
        kinds.add("echo")
        for call in click.get_current_context().params["calls"]:
            words += ["--call", call]

    needed = {kind: tools[kind] for kind in named_tools.OWN_TOOLS if kind in kinds & tools.keys()}
    words += named_tools.as_flags(needed)
    words += flags

    again = platform.join_command(masked_command([*words, *targets.target_words()]))
    return {"again": again, **reports.picture_command(result, capture_path)}


def _suggest_tools(run: Probe, cases: list[Case]) -> None:
    """Say which flags would unlock the cases that were skipped for want of a tool."""
    survey = run.survey
    listed = {name: tool for tools in survey.listed_tools.values() for name, tool in tools.items()}

    missing = set()
    for case, revision in run.plan(cases):
        missing.update(run.missing_tools(case, revision))
    if named_tools.ANY in missing:
        missing.add("echo")
    kinds = [kind for kind in named_tools.OWN_TOOLS if kind in missing]

    suggested = named_tools.suggest(kinds, listed, survey.uris)
    words = named_tools.as_flags(suggested)
    if set(named_tools.fixtures_among(listed, "legacy")) & (missing - set(suggested)):
        words.append("--conformance-tools")

    if words:
        flags = visible(platform.join_command(words))
        click.echo(f"To run more cases, and if these tools are safe to call: {flags}", err=True)
