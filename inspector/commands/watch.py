"""`refinspect` with no subcommand: the screens, with the servers that the options name."""

from pathlib import Path
from typing import Any

from inspector.client.config.file import Config
from inspector.client.target import Target, parse_target
from inspector.commands import options
from inspector.commands.own_server import OwnServer
from inspector.commands.screen import check_terminal, show
from inspector.commands.sign_in import options_from
from refserver.cli.plumbing import Mistake


def watch(given: dict[str, Any]) -> None:
    """`given` has the command's arguments."""
    config = given["config"]
    if given["server"] and not config:
        raise Mistake("--server needs --config")

    try:
        own_server = OwnServer.from_arguments(given)
        targets, unusable = _configured(config, given["server"]) if config else ([], [])
        targets += map(parse_target, given["target"])
    except ValueError as error:
        raise Mistake(str(error)) from None

    check_terminal()
    sign_in = options_from(given)
    watched = own_server.watched_folder()

    with own_server.running() as child:
        show(
            child=child,
            demo=own_server.demo,
            watched=watched,
            targets=targets,
            unusable=unusable,
            redact=given["redact"],
            sign_in=sign_in,
            limits=options.limits_from(given),
        )


def _configured(path: Path, name: str | None) -> tuple[list[Target], list[str]]:
    """The servers of a config, and why the others cannot be used."""
    config = Config(path)
    targets = []
    unusable = []

    for each in [name] if name else config.entries:
        try:
            targets.append(config.target(each))
        except ValueError as error:
            if name:
                raise
            unusable.append(str(error).removeprefix(f"{path}: "))
    return targets, unusable
