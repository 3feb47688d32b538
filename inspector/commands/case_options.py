"""The options that `probe` and `cases` share: which cases, and which tools they may call."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from inspector.commands import reports
from inspector.probe import catalogue, listing
from inspector.probe.case_files import CaseFileError
from inspector.probe.catalogue import AnyCase
from refserver.cli.plumbing import Mistake

# For each kind of tool: what follows its flag, and what the tool must do.
_TOOL_HELP = {
    "echo": ("NAME[:ARG]", "returns its string argument (default: text)"),
    "slow": ("NAME[:ARG]", "waits for its argument in seconds (default: seconds)"),
    "ask": ("NAME", "takes no arguments, and elicits"),
    "crash": ("NAME", "takes no arguments, and raises"),
    "fail": ("NAME", "takes no arguments, and returns isError"),
    "unencodable": (
        "NAME[:ARG]",
        "returns the value named: surrogate, nan, cycle or bytes (default: kind)",
    ),
    "change": (
        "NAME[:URI]",
        "takes no arguments, and updates that resource, or with no URI the list of tools",
    ),
    "task": ("NAME[:ARG]", "waits for its argument in seconds, as a task (default: seconds)"),
}


def catalogue_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for kind, (metavar, text) in reversed(_TOOL_HELP.items()):
        option = click.option(f"--{kind}-tool", kind, metavar=metavar, help=f"A tool that {text}.")
        command = option(command)
    return reports.only_option(reports.cases_option(command))


def chosen(files: tuple[Path, ...], only: tuple[str, ...]) -> tuple[list[AnyCase], bool]:
    """The cases, and whether the look at the server's lists is among them."""
    try:
        cases = catalogue.load(files, catalogue.built_in())
    except CaseFileError as error:
        raise Mistake(str(error)) from None

    # A result such as `lists/invalid-schema` is repeated by looking at the lists again.
    patterns = [listing.NAME if each.startswith(f"{listing.NAME}/") else each for each in only]
    all_names = [listing.NAME, *(case.name for case in cases)]
    names = reports.chosen_names(all_names, tuple(patterns), "refinspect cases")
    return [case for case in cases if case.name in names], listing.NAME in names
