"""The `cases` subcommand."""

import json
from pathlib import Path
from typing import Any

import click

from inspector.cases import expanding, files, named_tools
from inspector.cases.case import Case
from inspector.commands import case_options, options
from inspector.commands.output import check_paths, write
from inspector.commands.selecting import Selection, pin_option
from refserver.cli.plumbing import Mistake
from refserver.protocol.text import visible


@click.command()
@case_options.catalogue_options
@click.option("--scenarios", is_flag=True, help="Only the cases that have steps.")
@click.option(
    "--json",
    "as_json",
    is_flag=True,
    help="Write the single frames, or the --scenarios, as a case file in JSON.",
)
@click.option(
    "--expand",
    is_flag=True,
    help="Write the single frames as JSON with exact bytes and headers, for another SDK's tests.",
)
@pin_option
@options.output_option
def cases(
    pin: bool,
    scenarios: bool,
    as_json: bool,
    expand: bool,
    output: Path | None,
    **rest: Any,
) -> None:
    """List the cases for a server, or write them out."""
    selection = Selection.taken_from(rest)
    check_paths()
    if scenarios and expand:
        raise Mistake("--expand writes single frames, so it cannot be used with --scenarios")

    chosen, _ = case_options.chosen(selection)
    with_steps = [case for case in chosen if case.is_scenario]
    single_frames = [case for case in chosen if not case.is_scenario]
    if (as_json or expand) and not scenarios and with_steps and not single_frames:
        raise Mistake("these cases have steps; write them with --scenarios --json")

    if pin:
        text = files.as_pinned(with_steps if scenarios else chosen)
    elif expand:
        tools = {**named_tools.OWN_TOOLS, **named_tools.from_flags(rest)}
        text = _as_json(files.SINGLE_FRAME_VERSION, runs=expanding.runs(single_frames, tools))
    elif as_json:
        rows = files.as_rows(with_steps if scenarios else single_frames)
        text = _as_json(files.version_for(rows), case=rows)
    else:
        text = "\n".join(_line_of(case) for case in (with_steps if scenarios else chosen))
    write(text, output)


def _as_json(version: int, **content: object) -> str:
    return json.dumps({"version": version, **content}, indent=1)


def _line_of(case: Case) -> str:
    level = "steps" if case.is_scenario else case.level or "-"
    return visible(f"{case.name:<42}{level:<7}{case.about}")
