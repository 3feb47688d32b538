"""The `tap` subcommand."""

import dataclasses
import os
import signal
from contextlib import suppress
from pathlib import Path

import click
import trio

from inspector.client.target import Target
from inspector.commands import options, targets
from inspector.system import platform
from inspector.system.failures import Unreachable
from inspector.tap import stdio
from inspector.tap.faults import FAULTS
from inspector.tap.gate import Gate
from inspector.tap.recorder_process import RecorderProcess
from inspector.tap.rules import Rule
from inspector.traffic.events import TAP_SOURCE
from refserver.cli.plumbing import Mistake, open_capture
from refserver.events.capture import warn
from refserver.system import allow_many_sockets

_EPILOG = "\b\nFaults:\n" + "\n".join(f"  {name:<16}{text}" for name, text in FAULTS.items())


@click.command(epilog=_EPILOG, context_settings={"allow_interspersed_args": False})
@targets.command_argument
@targets.target_options
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="With --url: the loopback port to listen on. 0 picks a free one.",
)
@click.option(
    "--allow-origin",
    multiple=True,
    metavar="ORIGIN",
    help="An origin that may call from a browser.",
)
@click.option(
    "--fault",
    multiple=True,
    metavar="NAME[:WHICH]",
    help="Inject this fault. WHICH is a method, a tool, or a filter. Repeatable.",
)
@click.option(
    "--sign-in", is_flag=True, help="With --url: sign in to the server on behalf of the client."
)
@options.capture_options
def tap(
    target: Target,
    port: int | None,
    allow_origin: tuple[str, ...],
    fault: tuple[str, ...],
    sign_in: bool,
    capture: Path | None,
    no_capture: bool,
) -> int:
    """Forward traffic between a client and any server, and capture it."""
    if target.sse_url:
        # The tap passes any HTTP on, so HTTP+SSE needs nothing of its own.
        target = dataclasses.replace(target, url=target.sse_url, sse_url=None)

    has_port = port is not None
    if has_port != bool(target.url):
        raise Mistake("--url and --port must be used together")

    if sign_in and not target.sign_in:
        raise Mistake("--sign-in needs --url, and cannot be used with an Authorization header")
    if not sign_in:
        target = dataclasses.replace(target, sign_in=None)

    gate = Gate(_rules_of(fault, target.transport))

    opened = open_capture(TAP_SOURCE, capture, no_capture, may_number=not has_port)
    target.mark_echoes_in(opened)
    recorder_process = RecorderProcess(opened)

    if port is None:
        return _tap_stdio(target, recorder_process, gate)
    return _tap_http(target, port, allow_origin, recorder_process, gate)


def _rules_of(texts: tuple[str, ...], transport: str) -> list[Rule]:
    try:
        return [Rule.of_option(text, transport) for text in texts]
    except ValueError as error:
        raise Mistake(str(error)) from None


def _tap_stdio(target: Target, recorder_process: RecorderProcess, gate: Gate) -> int:
    try:
        status = stdio.run(target, recorder_process, gate)
    except Unreachable as error:
        raise Mistake(str(error)) from None

    _warn_of_unused_rules(gate)
    if status < 0:
        _end_by_signal(-status)
    return status


def _end_by_signal(number: int) -> None:
    """End as the server did, so that the client sees the same exit status."""
    # The handler of SIGKILL cannot be set.
    with suppress(OSError):
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)


def _tap_http(
    target: Target,
    port: int,
    origins: tuple[str, ...],
    recorder_process: RecorderProcess,
    gate: Gate,
) -> int:
    from inspector.tap import http  # slow to import, and the stdio tap must start fast

    def started(address: str) -> None:
        warn(f"refinspect: listening on {address} for {target}")

    async def serve() -> None:
        with trio.open_signal_receiver(*platform.ENDING_SIGNALS) as signals:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(http.run, target, port, origins, recorder_process, gate, started)
                await anext(signals)
                nursery.cancel_scope.cancel()

    allow_many_sockets()
    try:
        targets.run(serve)
    except* OSError as group:
        why = getattr(group.exceptions[0], "strerror", "")
        raise Mistake(f"cannot listen on port {port}: {why}") from None
    except* ValueError as group:
        raise Mistake(str(group.exceptions[0])) from None
    finally:
        recorder_process.finish()

    _warn_of_unused_rules(gate)
    return 0


def _warn_of_unused_rules(gate: Gate) -> None:
    for rule in gate.unused_rules:
        if rule.name or rule.query:
            warn(
                f"refinspect: --fault {rule.action} matched nothing for {rule.name or rule.query!r}"
            )
