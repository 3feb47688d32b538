"""The `refinspect` command."""

import gc
import importlib
import shlex
import sys
from pathlib import Path
from typing import Any, NoReturn

import click

from inspector.commands import options
from refserver.cli.plumbing import Mistake, run_command
from refserver.version import __version__

# Each subcommand, and the module here that has it.
_SUBCOMMANDS = {
    "cases": "probe",
    "check": "check",
    "export": "export",
    "probe": "probe",
    "replay": "replay",
    "tap": "tap",
}


class _LazyGroup(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return sorted([*self.commands, *_SUBCOMMANDS])

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name not in _SUBCOMMANDS:
            return self.commands.get(name)
        command: click.Command = getattr(importlib.import_module(f"inspector.commands.{_SUBCOMMANDS[name]}"), name)
        return command


@click.group(
    cls=_LazyGroup,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.option("--demo", is_flag=True, help="Send a tour through the server.")
@click.option(
    "--port", type=click.IntRange(0, 65535), help="For the server.  [default: 8000, or the next that is free]"
)
@click.option("--no-server", is_flag=True, help="Start no server: only follow the captures of others.")
@click.option("--app", metavar="MODULE:NAME", help="Serve your own Server, not the showcase.")
@click.option(
    "--server-options", default="", metavar="'OPTIONS'", help="More for `refserver http`, such as '--strict'."
)
@click.option("--target", multiple=True, metavar="URL|'COMMAND'", help="Another server for the composer. Repeatable.")
@options.redact_option
@click.version_option(__version__, "-V", "--version", prog_name="refinspect")
@click.pass_context
def refinspect(
    context: click.Context,
    demo: bool,
    port: int | None,
    no_server: bool,
    app: str | None,
    server_options: str,
    target: tuple[str, ...],
    redact: tuple[str, ...],
) -> None:
    """Watch MCP traffic, why it failed, and what the exception reporter heard.

    With no command, it starts `refserver http` and follows every live capture.
    """
    if context.invoked_subcommand:
        return None
    from inspector.client.child import ChildServer, StartFailed
    from inspector.composer.sessions import parse_target

    if no_server and (demo or app or port is not None or server_options):
        raise Mistake("--no-server excludes --demo, --app, --port and --server-options")
    if demo and app:
        raise Mistake("--demo tours the showcase, so it excludes --app")
    try:
        targets = [parse_target(each) for each in target]
        arguments = [*(["--app", app] if app else []), *shlex.split(server_options)]
    except ValueError as error:
        raise Mistake(str(error)) from None
    _check_terminal()
    if no_server:
        return _show(targets=targets, redact=redact)
    try:
        with ChildServer(port, arguments) as child:
            return _show(child=child, demo=demo, targets=targets, redact=redact)
    except StartFailed as error:
        raise Mistake(str(error)) from None


@refinspect.command("open")
@options.file_argument
@options.redact_option
def open_command(file: Path, redact: tuple[str, ...]) -> None:
    """Show a capture. If it is still being written, follow it."""
    from inspector.capture.reader import CaptureReader, NotACapture

    try:
        reader = CaptureReader(file)
    except NotACapture as error:
        raise Mistake(str(error)) from None
    _check_terminal()
    _show(file=reader, redact=redact)


def _check_terminal() -> None:
    if not sys.stdin.isatty() or not sys.stdout.isatty():
        raise Mistake("the inspector needs a terminal; `refinspect export` and `refinspect check` do not")


def _show(**arguments: Any) -> None:
    from inspector.ui.app import Inspector

    app = Inspector(**arguments)
    gc.freeze()  # a full collection that scanned all of Textual's objects would delay a key
    gc.set_threshold(20_000)
    app.run()
    if app.return_code:
        sys.exit(app.return_code)


def main() -> NoReturn:
    run_command(refinspect)
