"""Runs the driver once against a scripted server, and records what happens."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import trio

from inspector import system
from inspector.capture.recorder import TrafficRecorder
from inspector.client.processes import cannot_start
from inspector.client.raw_http import Unreachable
from inspector.private import environment_for_a_server
from inspector.probe.clients.scripted_server import ScriptedServer
from inspector.scenario.serving import HttpApp, serve_stdio
from inspector.system import killed_with_us, signal_group
from inspector.wire.lenient import dig, loads, strings_in
from refserver.protocol.credentials import Masker
from refserver.protocol.framing import LineSplitter
from refserver.protocol.text import shorten, visible
from refserver.transports.http.hypercorn_fixes import HttpServer

_LONGEST_LINE, _MOST_OUTPUT = 2**26, 2**27
# Seconds for a driver that has had its second response to exit.
_TO_EXIT = 6


@dataclass
class Printed:
    """A line of JSON from the driver."""

    start: str
    is_failure: bool
    # How many of its strings hold each of the two texts.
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
                nursery.start_soon(HttpServer(listeners, 30).run, HttpApp(server, recorder, label))
                server_words = [f"http://127.0.0.1:{port}/mcp"]
            else:
                nursery.start_soon(trio.serve_listeners, serve_relay, listeners)
                server_words = [
                    sys.executable,
                    "-IS",
                    str(Path(__file__).with_name("relay.py")),
                    str(port),
                ]
            run = await self._run_process(server, server_words, on_idle)
            await server.finish()
        return run

    async def _run_process(
        self, server: ScriptedServer, server_words: list[str], on_idle: Callable[[], None]
    ) -> Run:
        run, pipe = Run(server), subprocess.PIPE
        try:
            with trio.CancelScope(shield=True):  # or a process could start, and have no owner
                process = await trio.lowlevel.open_process(
                    system.runnable([*self.command, *server_words]),
                    env=environment_for_a_server(),
                    stdin=subprocess.DEVNULL,
                    stdout=pipe,
                    stderr=pipe,
                    **system.OWN_GROUP,
                )
        except OSError as error:
            raise Unreachable(cannot_start(self.command, error)) from None
        with killed_with_us(process.pid):
            async with trio.open_nursery() as readers:
                try:
                    async with trio.open_nursery() as waiting:
                        readers.start_soon(_read_output, process, run, waiting.cancel_scope)
                        readers.start_soon(_read_stderr, process, run, waiting.cancel_scope)
                        waiting.start_soon(self._time_out, server, waiting.cancel_scope, on_idle)
                        run.status = await process.wait()
                        waiting.cancel_scope.cancel()
                finally:
                    signal_group(process.pid, system.KILL)
                    with trio.CancelScope(shield=True):
                        await process.wait()
                readers.cancel_scope.deadline = trio.current_time() + 1
        run.floods |= server.is_flooded
        return run

    async def _time_out(
        self, server: ScriptedServer, scope: trio.CancelScope, on_idle: Callable[[], None]
    ) -> None:
        async def until(condition: Callable[[], object], seconds: float) -> bool:
            with trio.move_on_after(seconds):
                while not condition() and not server.is_flooded:
                    await server.changed.park()
            return bool(condition())

        def has_gone_on() -> object:
            return server.called("second")

        if await until(lambda: server.is_delivered or has_gone_on(), self.start_timeout):
            seconds = self.timeout + server.case.patience
            if not await until(has_gone_on, 0.3):
                on_idle()
            if await until(has_gone_on, seconds) or (
                server.case.ends_the_connection and self.transport == "stdio"
            ):
                await trio.sleep(0.3)
                on_idle()
                await until(lambda: False, max(seconds, _TO_EXIT))
        scope.cancel()


async def _read_output(process: trio.Process, run: Run, waiting: trio.CancelScope) -> None:
    assert process.stdout
    splitter, size = LineSplitter(_LONGEST_LINE), 0
    async with process.stdout:
        while True:
            chunk = bytes(await process.stdout.receive_some())
            if (size := size + len(chunk)) > _MOST_OUTPUT:
                run.floods = True
                return waiting.cancel()
            if len(run.printed) < 10 and (size < 2**16 or run.server.called("first")):
                lines = [line.data.strip() for line in splitter.feed(chunk)]
                run.printed += [
                    _printed(line) for line in lines if line[:1] in b'{["' and _is_json(line)
                ][:10]
            if not chunk:
                return None


def _is_json(line: bytes) -> bool:
    return isinstance(value := loads(line), str | list) or bool(value) or line == b"{}"


def _printed(line: bytes) -> Printed:
    value, strings = loads(line), strings_in(line.decode(errors="replace"))
    is_failure = dig(value, "error") is not None or dig(value, "ok") is False
    is_failure = is_failure or True in (dig(value, "isError"), dig(value, "result", "isError"))
    counts = sum("first" in each for each in strings), sum("second" in each for each in strings)
    return Printed(
        shorten(line[:400].decode(errors="replace"), 200),
        is_failure,
        counts,
        any("\ufffd" in each for each in strings),
    )


async def _read_stderr(process: trio.Process, run: Run, waiting: trio.CancelScope) -> None:
    assert process.stderr
    tail, size = b"", 0
    try:
        async with process.stderr:
            async for chunk in process.stderr:
                tail, size = (tail + chunk)[-2000:], size + len(chunk)
                if size > _MOST_OUTPUT:
                    run.floods = True
                    return waiting.cancel()
    finally:
        lines = [
            line.strip()
            for line in Masker().prose(tail.decode(errors="replace")).split("\n")
            if line.strip()
        ]
        run.stderr = visible(" | ".join(shorten(line, 200) for line in lines[-4:]))
