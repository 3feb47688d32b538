"""A driver that follows the fixed script. It is started once for each trial."""

import subprocess
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass

import trio

from inspector.probe.clients.driver import (
    LONGEST_LINE_BYTES,
    SHOWN_STDERR_BYTES,
    Company,
    Printed,
    Run,
    exception_in,
    last_lines,
)
from inspector.probe.clients.scripted_server import ScriptedServer
from inspector.probe.clients.stage import Stage
from inspector.system import processes
from inspector.system.private import environment_for_a_server
from inspector.values.lenient import loads
from refserver.protocol.framing import LineSplitter

# A driver that has made no move for this long is taken to be idle.
_IDLE_SECONDS = 0.3
# For a driver that has had its second response to exit.
_EXIT_SECONDS = 6
# For the output that is still in the pipes after the driver has ended.
_DRAIN_SECONDS = 1

# More output than this on either stream is a flood.
_MOST_OUTPUT_BYTES = 2**27
# Until the driver makes its first call, output beyond this is not parsed.
_MOST_EARLY_BYTES = 2**16
_ENOUGH_PRINTED_LINES = 10


@dataclass
class ShortDriver:
    command: tuple[str, ...]
    transport: str
    timeout: float
    start_timeout: float

    takes_commands = False

    def running(self) -> AbstractAsyncContextManager[object]:
        return nullcontext()

    async def run(
        self, stage: Stage, timeout: float, company: Company, on_idle: Callable[[], None]
    ) -> Run:
        run = Run(stage.server)
        command = [*self.command, *(stage.command or [stage.url])]
        starting = processes.running(command, environment_for_a_server(), stdin=subprocess.DEVNULL)

        async def time_out(scope: trio.CancelScope) -> None:
            await self._allow_time(stage.server, timeout, on_idle)
            scope.cancel()

        async with trio.open_nursery() as readers:
            async with starting as family, trio.open_nursery() as waiting:
                process = family.process
                readers.start_soon(_read_output, process, run, waiting.cancel_scope)
                readers.start_soon(_read_stderr, process, run, waiting.cancel_scope)
                waiting.start_soon(time_out, waiting.cancel_scope)

                run.status = await process.wait()
                waiting.cancel_scope.cancel()

            readers.cancel_scope.deadline = trio.current_time() + _DRAIN_SECONDS

        if stage.server.is_flooded:
            run.floods = True
        return run

    async def _allow_time(
        self, server: ScriptedServer, timeout: float, on_idle: Callable[[], None]
    ) -> None:
        """Returns once the driver has had all the time that it may take."""

        def has_made_second_call() -> object:
            return server.called("second")

        def has_started() -> object:
            return server.is_delivered or has_made_second_call()

        if not await server.wait_until(has_started, self.start_timeout):
            return

        seconds = timeout + server.case.patience
        if not await server.wait_until(has_made_second_call, _IDLE_SECONDS):
            on_idle()
        has_gone_on = await server.wait_until(has_made_second_call, seconds)

        # If a case ends a stdio connection, the driver cannot make a second call.
        cannot_go_on = server.case.ends_the_connection and self.transport == "stdio"
        if has_gone_on or cannot_go_on:
            await trio.sleep(_IDLE_SECONDS)
            on_idle()
            await server.wait_until(lambda: False, max(seconds, _EXIT_SECONDS))


async def _read_output(process: trio.Process, run: Run, waiting: trio.CancelScope) -> None:
    assert process.stdout
    splitter = LineSplitter(LONGEST_LINE_BYTES)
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
                run.printed += [Printed.of(line) for line in json_lines[:_ENOUGH_PRINTED_LINES]]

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


async def _read_stderr(process: trio.Process, run: Run, waiting: trio.CancelScope) -> None:
    assert process.stderr
    tail = b""
    size = 0

    try:
        async with process.stderr:
            async for chunk in process.stderr:
                tail = (tail + chunk)[-SHOWN_STDERR_BYTES:]
                size += len(chunk)
                if size > _MOST_OUTPUT_BYTES:
                    run.floods = True
                    waiting.cancel()
                    return
    finally:
        run.stderr = last_lines(tail)
        run.crash = exception_in(tail)
