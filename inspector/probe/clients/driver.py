"""Runs the driver once against a scripted server, and records what happens."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.masking.masker import Masker
from inspector.mock.serving import HttpApp, serve_stdio
from inspector.probe.clients.scripted_server import ScriptedServer
from inspector.system import processes
from inspector.system.private import environment_for_a_server
from inspector.values.json_source import strings_in
from inspector.values.lenient import dig, loads
from refserver.protocol.framing import LineSplitter
from refserver.protocol.text import shorten, visible
from refserver.transports.http.hypercorn_fixes import HttpServer

_RELAY = Path(__file__).with_name("relay.py")

_WRITE_TIMEOUT_SECONDS = 30
# A driver that has made no move for this long is taken to be idle.
_IDLE_SECONDS = 0.3
# For a driver that has had its second response to exit.
_EXIT_SECONDS = 6
# For the output that is still in the pipes after the driver has ended.
_DRAIN_SECONDS = 1

_LONGEST_LINE_BYTES = 2**26
# More output than this on either stream is a flood.
_MOST_OUTPUT_BYTES = 2**27
# Until the driver makes its first call, output beyond this is not parsed.
_MOST_EARLY_BYTES = 2**16
_ENOUGH_PRINTED_LINES = 10

# How much of the output is kept for the report.
_SHOWN_LINE_BYTES = 400
_SHOWN_LINE_CHARACTERS = 200
_SHOWN_STDERR_BYTES = 2000
_SHOWN_STDERR_LINES = 4


@dataclass
class Printed:
    """A line of JSON from the driver."""

    start: str
    is_failure: bool
    # How many of its strings hold the text "first", and how many the text "second".
    counts: tuple[int, int]
    is_garbled: bool


@dataclass
class Run:
    server: ScriptedServer
    # None if it had to be ended.
    status: int | None = None
    printed: list[Printed] = field(default_factory=list)
    floods: bool = False
    stderr: str = ""


@dataclass
class Driver:
    command: tuple[str, ...]
    transport: str
    timeout: float
    start_timeout: float

    async def run(
        self,
        server: ScriptedServer,
        recorder: TrafficRecorder,
        label: str,
        on_idle: Callable[[], None],
    ) -> Run:
        """`on_idle` is called once the driver is only being waited for."""
        listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
        port = listeners[0].socket.getsockname()[1]

        async def serve_relay(stream: trio.SocketStream) -> None:
            await serve_stdio(server, stream, stream.send_all, recorder, label)

        async with server.running() as nursery:
            if self.transport == "http":
                http_server = HttpServer(listeners, _WRITE_TIMEOUT_SECONDS)
                nursery.start_soon(http_server.run, HttpApp(server, recorder, label))
                server_words = [f"http://127.0.0.1:{port}/mcp"]
            else:
                nursery.start_soon(trio.serve_listeners, serve_relay, listeners)
                server_words = [sys.executable, "-IS", str(_RELAY), str(port)]

            run = await self._run_process(server, server_words, on_idle)
            await server.finish()
        return run

    async def _run_process(
        self, server: ScriptedServer, server_words: list[str], on_idle: Callable[[], None]
    ) -> Run:
        run = Run(server)
        command = [*self.command, *server_words]
        starting = processes.running(command, environment_for_a_server(), stdin=subprocess.DEVNULL)

        async with trio.open_nursery() as readers:
            async with starting as family, trio.open_nursery() as waiting:
                process = family.process
                readers.start_soon(_read_output, process, run, waiting.cancel_scope)
                readers.start_soon(_read_stderr, process, run, waiting.cancel_scope)
                waiting.start_soon(self._time_out, server, waiting.cancel_scope, on_idle)

                run.status = await process.wait()
                waiting.cancel_scope.cancel()

            readers.cancel_scope.deadline = trio.current_time() + _DRAIN_SECONDS

        if server.is_flooded:
            run.floods = True
        return run

    async def _time_out(
        self, server: ScriptedServer, scope: trio.CancelScope, on_idle: Callable[[], None]
    ) -> None:
        await self._allow_time(server, on_idle)
        scope.cancel()

    async def _allow_time(self, server: ScriptedServer, on_idle: Callable[[], None]) -> None:
        """Returns once the driver has had all the time that it may take."""

        def has_made_second_call() -> object:
            return server.called("second")

        def has_started() -> object:
            return server.is_delivered or has_made_second_call()

        if not await _wait_until(server, has_started, self.start_timeout):
            return

        seconds = self.timeout + server.case.patience
        if not await _wait_until(server, has_made_second_call, _IDLE_SECONDS):
            on_idle()
        has_gone_on = await _wait_until(server, has_made_second_call, seconds)

        # If a case ends a stdio connection, the driver cannot make a second call.
        cannot_go_on = server.case.ends_the_connection and self.transport == "stdio"
        if has_gone_on or cannot_go_on:
            await trio.sleep(_IDLE_SECONDS)
            on_idle()
            await _wait_until(server, lambda: False, max(seconds, _EXIT_SECONDS))


async def _wait_until(
    server: ScriptedServer, condition: Callable[[], object], seconds: float
) -> bool:
    """Returns whether the condition holds. A flood ends the wait early."""
    with trio.move_on_after(seconds):
        while not condition() and not server.is_flooded:
            await server.changed.park()
    return bool(condition())


async def _read_output(process: trio.Process, run: Run, waiting: trio.CancelScope) -> None:
    assert process.stdout
    splitter = LineSplitter(_LONGEST_LINE_BYTES)
    size = 0

    async with process.stdout:
        while True:
            chunk = bytes(await process.stdout.receive_some())
            size += len(chunk)
            if size > _MOST_OUTPUT_BYTES:
                run.floods = True
                waiting.cancel()
                return

            if _is_worth_parsing(run, size):
                lines = [line.data.strip() for line in splitter.feed(chunk)]
                json_lines = [line for line in lines if _is_json(line)]
                run.printed += [_printed(line) for line in json_lines[:_ENOUGH_PRINTED_LINES]]

            if not chunk:
                return


def _is_worth_parsing(run: Run, output_size: int) -> bool:
    if len(run.printed) >= _ENOUGH_PRINTED_LINES:
        return False
    return output_size < _MOST_EARLY_BYTES or bool(run.server.called("first"))


def _is_json(line: bytes) -> bool:
    """Whether it is an object, an array or a string."""
    if not line.startswith((b"{", b"[", b'"')):
        return False

    value = loads(line)
    return isinstance(value, str | list) or bool(value) or line == b"{}"


def _printed(line: bytes) -> Printed:
    strings = strings_in(line.decode(errors="replace"))
    with_first = sum("first" in string for string in strings)
    with_second = sum("second" in string for string in strings)

    start = line[:_SHOWN_LINE_BYTES].decode(errors="replace")
    return Printed(
        start=shorten(start, _SHOWN_LINE_CHARACTERS),
        is_failure=_is_failure(loads(line)),
        counts=(with_first, with_second),
        is_garbled=any("\N{REPLACEMENT CHARACTER}" in string for string in strings),
    )


def _is_failure(value: object) -> bool:
    if dig(value, "error") is not None or dig(value, "ok") is False:
        return True

    error_flags = (dig(value, "isError"), dig(value, "result", "isError"))
    return True in error_flags


async def _read_stderr(process: trio.Process, run: Run, waiting: trio.CancelScope) -> None:
    assert process.stderr
    tail = b""
    size = 0

    try:
        async with process.stderr:
            async for chunk in process.stderr:
                tail = (tail + chunk)[-_SHOWN_STDERR_BYTES:]
                size += len(chunk)
                if size > _MOST_OUTPUT_BYTES:
                    run.floods = True
                    waiting.cancel()
                    return
    finally:
        run.stderr = _last_lines(tail)


def _last_lines(stderr: bytes) -> str:
    """Joined into one line, with secrets masked."""
    text = stderr.decode(errors="replace")
    masked = Masker().learn_text(text).text(text)
    lines = [line.strip() for line in masked.split("\n") if line.strip()]

    shown = [shorten(line, _SHOWN_LINE_CHARACTERS) for line in lines[-_SHOWN_STDERR_LINES:]]
    return visible(" | ".join(shown))
