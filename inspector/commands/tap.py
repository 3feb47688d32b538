"""The `tap` subcommand."""

import itertools
import os
import signal
from contextlib import suppress
from pathlib import Path

import click
import trio

from inspector.capture.observer import Observer
from inspector.checks import shapes
from inspector.client.links import Target
from inspector.commands import options, targets
from inspector.tap import stdio
from inspector.tap.faults import FAULTS, Fault, Faults
from refserver.cli.plumbing import Mistake
from refserver.events.capture import warn
from refserver.transports.pipes import take_standard_streams

_EPILOG = "\b\nFaults:\n" + "\n".join(f"  {name:<16}{text}" for name, text in FAULTS.items())


@click.command(epilog=_EPILOG, context_settings={"allow_interspersed_args": False})
@options.target_options
@click.option("--port", type=click.IntRange(0, 65535), help="With --url: where to listen, on loopback. 0 picks one.")
@click.option("--allow-origin", multiple=True, metavar="ORIGIN", help="An origin that may call from a browser.")
@click.option("--fault", multiple=True, metavar="NAME[:METHOD]", help="Spoil answers on purpose. Repeatable.")
@options.capture_options
def tap(
    url: str | None,
    header: tuple[str, ...],
    command: tuple[str, ...],
    port: int | None,
    allow_origin: tuple[str, ...],
    fault: tuple[str, ...],
    capture: Path | None,
    no_capture: bool,
) -> int:
    """Stand between a client and any server, and capture the traffic for the inspector."""
    target = targets.target_of(url, header, command)
    if (port is None) == bool(url):
        raise Mistake("--url and --port go together")
    try:
        faults = Faults([Fault.parse(each, target.transport) for each in fault])
    except ValueError as error:
        raise Mistake(str(error)) from None
    if port is not None:
        return _tap_http(target, port, allow_origin, targets.observer_of("refinspect tap", capture, no_capture), faults)
    with take_standard_streams() as (stdin, stdout):
        observer = targets.observer_of("refinspect tap", capture and _free_name(capture), no_capture)
        status = targets.run(lambda: stdio.run(command, stdin, stdout, observer, faults))
    if status < 0:  # end as the server did
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    return status


def _free_name(path: Path) -> Path:
    """A client starts its command again and again, and must not find the tap refusing to."""
    names = (path.with_stem(f"{path.stem}-{count}") if count > 1 else path for count in itertools.count(1))
    free = next(name for name in names if not (name.is_file() and name.stat().st_size))
    if free != path:
        warn(f"refinspect: {path} exists, so this capture is {free}")
    return free


def _tap_http(target: Target, port: int, origins: tuple[str, ...], observer: Observer | None, faults: Faults) -> int:
    from inspector.tap import http

    def started(address: str) -> None:
        warn(f"refinspect: listening on {address} for {target}")

    async def serve() -> None:
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(http.run, target, port, origins, observer, faults, started)
                await anext(signals)
                nursery.cancel_scope.cancel()

    shapes.load_types()
    try:
        targets.run(serve)
    except* OSError as group:
        raise Mistake(f"cannot listen on port {port}: {getattr(group.exceptions[0], 'strerror', '')}") from None
    except* ValueError as group:
        raise Mistake(str(group.exceptions[0])) from None
    return 0
