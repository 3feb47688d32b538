"""The process of a driver that takes commands: a line of JSON in, and lines of JSON out."""

import itertools
from collections.abc import Callable
from contextlib import suppress

import trio

from inspector.probe.clients.driver import (
    LONGEST_LINE_BYTES,
    SHOWN_STDERR_BYTES,
    exception_in,
    last_lines,
)
from inspector.system import processes
from inspector.system.private import environment_for_a_server
from inspector.values.lenient import dumps, loads
from refserver.protocol.framing import LineSplitter
from refserver.protocol.messages import Json
from refserver.transports.outbox import Outbox

# Gets each outcome and event of one command: its value, and its line.
Listener = Callable[[Json, bytes], None]

# For its last lines, and then for its exit status.
_DRAIN_SECONDS = 0.5


class DriverProcess:
    def __init__(self, command: tuple[str, ...]) -> None:
        self._command = command
        self._ids = itertools.count(1)
        self._listeners: dict[int, Listener] = {}
        self._stderr = b""
        self._scope = trio.CancelScope()

        # Set when it has written its first outcome, or has ended.
        self.has_started = trio.Event()
        self.has_ended = trio.Event()
        # None unless it has ended by itself.
        self.status: int | None = None
        self.is_stopped = False
        # How many trials it has been given.
        self.trials = 0

    @property
    def is_usable(self) -> bool:
        return not self.is_stopped and not self.has_ended.is_set()

    @property
    def stderr(self) -> str:
        return last_lines(self._stderr)

    @property
    def crash(self) -> str:
        return exception_in(self._stderr)

    def send(self, command: Json, listener: Listener) -> int:
        """Returns the id that it has given the command."""
        number = next(self._ids)
        self._listeners[number] = listener
        self._outbox.put(dumps({"id": number, **command}) + b"\n")
        return number

    def forget(self, number: int) -> None:
        self._listeners.pop(number, None)

    def stop(self) -> None:
        self.is_stopped = True
        self._scope.cancel()

    async def run(self, task_status: trio.TaskStatus[None]) -> None:
        """Raises `CannotStart`."""
        starting = processes.running(self._command, environment_for_a_server())
        try:
            with self._scope:
                async with starting as family, trio.open_nursery() as nursery:
                    await self._talk_to(family.process, nursery, task_status)
        finally:
            self.has_started.set()
            self.has_ended.set()

    async def _talk_to(
        self, process: trio.Process, nursery: trio.Nursery, task_status: trio.TaskStatus[None]
    ) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._outbox = Outbox(process.stdin.send_all)
        nursery.start_soon(self._outbox.run)
        nursery.start_soon(self._read_lines, process.stdout)
        nursery.start_soon(self._read_stderr, process.stderr)

        # No driver knows this command. Its outcome shows that the process has started.
        self.send({"do": "nothing"}, lambda value, line: self.has_started.set())
        task_status.started()

        self.status = await process.wait()
        await trio.sleep(_DRAIN_SECONDS)
        nursery.cancel_scope.cancel()

    async def _read_lines(self, stdout: trio.abc.ReceiveStream) -> None:
        splitter = LineSplitter(LONGEST_LINE_BYTES)
        async with stdout:
            async for chunk in stdout:
                for line in splitter.feed(bytes(chunk)):
                    self._take(line.data)

    def _take(self, line: bytes) -> None:
        """Any other line is the SDK's own logging."""
        value = loads(line) if line.startswith(b"{") else None
        number = value.get("id", value.get("of")) if isinstance(value, dict) else None
        if type(number) is int and number in self._listeners:
            assert isinstance(value, dict)
            self._listeners[number](value, line)

    async def _read_stderr(self, stderr: trio.abc.ReceiveStream) -> None:
        with suppress(trio.BrokenResourceError):
            async with stderr:
                async for chunk in stderr:
                    self._stderr = (self._stderr + chunk)[-SHOWN_STDERR_BYTES:]
