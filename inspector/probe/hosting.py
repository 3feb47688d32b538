"""Running the HTTP server of `probe --url URL -- COMMAND`, so that it can be started again."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from inspector.client.diagnosis import last_lines
from inspector.probe.setup import Setup
from inspector.system import processes
from inspector.system.failures import Unreachable

_POLL_SECONDS = 0.05
_KEPT_OUTPUT_BYTES = 2000
# For the output that is still in the pipes when the process has ended.
_DRAIN_SECONDS = 0.2


class Host:
    def __init__(self, setup: Setup) -> None:
        assert setup.target.url
        self._target = setup.target
        self._url = setup.target.url
        self._start_timeout = setup.start_timeout

        self.has_served_a_case = False
        self._process: trio.Process | None = None
        self._stderr = b""
        self._stopping = trio.Event()
        self._has_stopped = trio.Event()

    @property
    def has_exited(self) -> bool:
        """A launcher may exit with 0, and leave the server running."""
        return self._process is not None and self._process.poll() not in (None, 0)

    @property
    def stderr(self) -> str:
        return last_lines(self._stderr, self._target)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises `Unreachable` if the server does not start."""
        if await self._is_listening():
            raise Unreachable(
                f"{self._url.authority} is in use, so the command could not serve it; "
                "stop that server, or leave out the command"
            )

        async with trio.open_nursery() as self._nursery:
            await self._start()
            yield
            self._nursery.cancel_scope.cancel()

    async def restart(self) -> None:
        """Raises `Unreachable`."""
        self._stopping.set()
        await self._has_stopped.wait()
        await self._start()

    async def _start(self) -> None:
        self._stopping = trio.Event()
        self._has_stopped = trio.Event()
        self._stderr = b""
        self.has_served_a_case = False
        await self._nursery.start(self._hold)

        with trio.move_on_after(self._start_timeout):
            while not self.has_exited:
                if await self._is_listening():
                    return
                await trio.sleep(_POLL_SECONDS)

        await trio.sleep(_DRAIN_SECONDS)
        raise Unreachable(self._why_not_listening())

    def _why_not_listening(self) -> str:
        status = self._process.returncode if self._process else None
        if status is None:
            why = f"it has run for {self._start_timeout:g} s; check the port, or --start-timeout"
        else:
            why = processes.describe_exit(status)

        message = f"the command does not listen on {self._url.authority}: {why}"
        return f"{message}; stderr: {self.stderr}" if self.stderr else message

    async def _hold(self, task_status: trio.TaskStatus[None]) -> None:
        target = self._target
        starting = processes.running(target.command, target.environment, cwd=target.cwd)

        async with starting as family, trio.open_nursery() as readers:
            self._process = family.process
            readers.start_soon(self._keep_stderr, family.process)
            readers.start_soon(_discard_stdout, family.process)
            task_status.started()

            await self._stopping.wait()
            readers.cancel_scope.cancel()
        self._has_stopped.set()

    async def _keep_stderr(self, process: trio.Process) -> None:
        assert process.stderr
        async with process.stderr:
            async for chunk in process.stderr:
                self._stderr = (self._stderr + chunk)[-_KEPT_OUTPUT_BYTES:]

    async def _is_listening(self) -> bool:
        try:
            stream = await trio.open_tcp_stream(self._url.host, self._url.port)
        except OSError:
            return False
        await trio.aclose_forcefully(stream)
        return True


async def _discard_stdout(process: trio.Process) -> None:
    assert process.stdout
    async with process.stdout:
        while await process.stdout.receive_some():
            pass
