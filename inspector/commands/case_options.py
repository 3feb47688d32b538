"""The options that `probe` and `cases` share: which cases, and which tools they may call."""

from collections.abc import Callable
from typing import Any

import click

from inspector.cases import catalogue, for_servers
from inspector.cases.case import Case
from inspector.commands.selecting import Selection, selection_options
from inspector.probe import listing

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
    return selection_options(command)


def chosen(selection: Selection) -> tuple[list[Case], bool]:
    """The cases, and whether the look at the server's lists is among them."""
    cases = selection.load(for_servers.read, catalogue.server_cases())

    all_names = [listing.NAME, *(case.name for case in cases)]
    names = selection.chosen_names(all_names, "refinspect cases", listing.NAME, listing.NAME)
    return [case for case in cases if case.name in names], listing.NAME in names
