"""Options and helpers that several subcommands share."""

import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

import click
import trio

from inspector.client.links import Target
from inspector.client.raw_http import Unreachable, Url
from inspector.traffic.follow import read_whole
from inspector.traffic.model import Traffic
from inspector.traffic.reader import NotACapture
from inspector.traffic.recorder import Recorder
from refserver.cli.plumbing import Mistake, open_capture
from refserver.handlers.exceptions import leaves
from refserver.protocol.text import visible

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

file_argument = click.argument("file", type=click.Path(path_type=Path))
output_option = click.option("-o", "--output", metavar="OUT", type=Path, help="Write here, not to stdout.")


def timeout_option(default: float) -> Callable[[F], F]:
    def check(context: click.Context, option: click.Parameter, seconds: float) -> float:
        if not 0 < seconds < 1e6:
            raise Mistake(f"--timeout takes a positive number of seconds, not {seconds}")
        return seconds

    text = "Seconds to wait for an answer."
    return click.option("--timeout", default=default, show_default=True, callback=check, help=text)


def target_options(command: F) -> F:
    command = click.argument("command", metavar="[-- COMMAND...]", nargs=-1, type=click.UNPROCESSED)(command)
    command = click.option("-H", "--header", multiple=True, metavar="'NAME: VALUE'", help="Add to each HTTP request.")(
        command
    )
    return click.option("--url", metavar="URL", help="A Streamable HTTP endpoint.")(command)


def capture_options(command: F) -> F:
    command = click.option("--no-capture", is_flag=True, help="Write no capture.")(command)
    return click.option("--capture", metavar="FILE", type=Path, help="Capture into this new file.")(command)


def target_of(url: str | None, header: tuple[str, ...], command: tuple[str, ...]) -> Target:
    if bool(url) == bool(command):
        raise Mistake("name one target: --url URL, or -- COMMAND")
    if header and not url:
        raise Mistake("--header needs --url")
    pairs = [tuple(map(str.strip, each.split(":", 1))) for each in header]
    if any(
        len(pair) != 2 or not pair[0] or not "".join(pair).isprintable() or not "".join(pair).isascii()
        for pair in pairs
    ):
        raise Mistake("--header takes 'NAME: VALUE', in ASCII")
    try:
        return Target(Url.parse(url) if url else None, command, tuple((name, value) for name, value in pairs))
    except ValueError as error:
        raise Mistake(str(error)) from None


def recorder_of(source: str, capture: Path | None, no_capture: bool) -> Recorder | None:
    opened = open_capture(source, capture, no_capture)
    return Recorder(opened) if opened else None


def read_capture(file: Path) -> Traffic:
    try:
        traffic, reader = read_whole(file)
    except NotACapture as error:
        raise Mistake(str(error)) from None
    if reader.damage:
        click.echo(visible(f"refinspect: {file}: {reader.damage}"), err=True)
    return traffic


def run_until_signal(function: Callable[[], Awaitable[T]]) -> T:
    """A signal cancels it, which ends the servers that it has started."""

    async def main() -> T:
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(interrupt, signals)
                result = await function()
                nursery.cancel_scope.cancel()
        return result

    async def interrupt(signals: AsyncIterator[int]) -> None:
        await anext(signals)
        raise KeyboardInterrupt

    return run(main)


def run(function: Callable[[], Awaitable[T]]) -> T:
    try:
        return trio.run(function)
    except (Unreachable, BaseExceptionGroup) as raised:
        for error in leaves(raised):
            if isinstance(error, Unreachable):
                raise Mistake(str(error)) from None
            if isinstance(error, KeyboardInterrupt):
                raise click.Abort from None
        raise


def check_is_no_input(output: Path | None, *inputs: Path | None) -> None:
    for each in inputs:
        if output and each and (output.samefile(each) if output.exists() and each.exists() else output == each):
            raise Mistake(f"{output} is in use by this command, and is never overwritten")


def write(text: str, output: Path | None) -> None:
    """A file is as private as the capture that it came from."""
    text = text if text.endswith("\n") else text + "\n"
    if output is None or str(output) == "-":
        return click.echo(text, nl=False, color=False if os.environ.get("NO_COLOR") else None)
    try:
        with open(output, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(click.unstyle(text).encode(errors="backslashreplace"))
    except OSError as error:
        raise Mistake(f"cannot write {output}: {error.strerror}") from None
    return None
