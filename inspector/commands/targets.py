"""For the subcommands that talk to a server."""

import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import click
import trio

from inspector.capture.observer import Observer
from inspector.client.links import Target
from inspector.client.raw_http import Unreachable, Url
from refserver.cli.plumbing import Mistake, open_capture
from refserver.handlers.exceptions import leaves

T = TypeVar("T")

ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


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


def observer_of(source: str, capture: Path | None, no_capture: bool) -> Observer | None:
    opened = open_capture(source, capture, no_capture)
    return Observer(opened) if opened else None


def path_of(observer: Observer | None) -> Path | None:
    return observer.capture.path if observer and observer.capture else None


def run_until_signal(function: Callable[[], Awaitable[T]]) -> T:
    """A signal cancels it, which ends the servers that it has started."""

    async def main() -> T:
        with trio.open_signal_receiver(*ENDING_SIGNALS) as signals:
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
