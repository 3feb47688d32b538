"""A server while it runs: the outermost owner of all work, and the state that all clients share."""

import inspect
import itertools
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import trio

from refserver.core.changes import Listener, Topic
from refserver.core.invoke import invoke
from refserver.core.job import Job, Task
from refserver.core.settings import Settings
from refserver.events.capture import Capture
from refserver.events.recorder import Recorder
from refserver.events.reporter import ExceptionReporter, Reporter
from refserver.protocol.errors import Problem, over_capacity
from refserver.protocol.messages import Json

# At shutdown: seconds for the last answers to be written, and again for the last reports.
FLUSH_SECONDS = 0.3


class Runtime:
    def __init__(
        self, info: Json, settings: Settings, capture: Capture | None, report: ExceptionReporter
    ) -> None:
        self.info, self.settings, self.capture = info, settings, capture
        self.reporter = Reporter(partial(invoke, report))
        self.nursery: trio.Nursery
        self.state_key = os.fsencode(os.environ.get("REFSERVER_STATE_KEY", "")) or os.urandom(32)
        self.in_flight: set[Job] = set()
        self.tasks: dict[str, Task] = {}
        self.task_numbers = itertools.count()
        self.listeners: set[Listener] = set()
        self.subscriptions = 0
        self._threads = trio.CapacityLimiter(settings.max_in_flight)
        self.closing = trio.Event()
        self.grace = trio.CancelScope()
        self._exchange_numbers = itertools.count(1)
        self._job_ended = trio.lowlevel.ParkingLot()
        self._token = trio.lowlevel.current_trio_token()

    def new_recorder(self, transport: str, connection: str, session: str | None = None) -> Recorder:
        return Recorder(
            self.capture,
            self.reporter,
            next(self._exchange_numbers),
            transport,
            connection,
            session,
        )

    def is_full(self) -> bool:
        return len(self.in_flight) >= self.settings.max_in_flight

    async def invoke(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a handler. A thread that was abandoned by a cancellation counts until it ends."""
        if not self._threads.available_tokens and not inspect.iscoroutinefunction(function):
            raise over_capacity("threads", self.settings.max_in_flight, "--max-in-flight")
        return await invoke(function, *arguments, limiter=self._threads)

    def release(self, job: Job) -> None:
        self.in_flight.discard(job)
        if self._job_ended:
            self._job_ended.unpark_all()

    async def wait_while(self, condition: Callable[[], object]) -> None:
        """The condition is tested each time that a job ends."""
        while condition():
            await self._job_ended.park()

    def announce(self, topic: Topic, params: Json) -> None:
        """Tell all who listen of a change. Safe from any thread."""
        self._token.run_sync_soon(self._announce, topic, params)

    def _announce(self, topic: Topic, params: Json) -> None:
        for listener in self.listeners:
            listener.note(topic, params)

    def close(self, grace: float) -> None:
        """Begin to stop: subscriptions end gracefully, and jobs have `grace` seconds at most."""
        self.grace.deadline = min(self.grace.deadline, trio.current_time() + grace)
        self.closing.set()
        for listener in self.listeners:
            listener.close()

    async def drain(self) -> None:
        """After `close`: wait for requests and tasks to end, then stop those that are left."""
        with self.grace:
            await self.wait_while(self._is_busy)
        for job in [*self.in_flight, *(task.job for task in self.tasks.values())]:
            job.stop(Problem("shutting-down", "the server stopped, and the time of grace ran out"))
        with trio.move_on_after(FLUSH_SECONDS):
            await self.wait_while(self._is_busy)

    def _is_busy(self) -> bool:
        # A task that waits for an answer will get none any more.
        return bool(self.in_flight) or any(task.status == "working" for task in self.tasks.values())


@asynccontextmanager
async def open_runtime(
    info: Json, report: ExceptionReporter, settings: Settings, capture: Capture | None
) -> AsyncIterator[Runtime]:
    if capture is None and settings.capture is not None:
        capture = Capture(info["name"], Path(settings.capture))
    runtime = Runtime(info, settings, capture, report)
    try:
        async with trio.open_nursery() as runtime.nursery:
            runtime.nursery.start_soon(runtime.reporter.run)
            yield runtime
            with trio.move_on_after(FLUSH_SECONDS):
                await runtime.reporter.finish()
            runtime.nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        # Our nurseries wrap an exception from the caller's block in groups. Give it back as it was raised.
        lone: BaseException = group
        while isinstance(lone, BaseExceptionGroup) and len(lone.exceptions) == 1:
            lone = lone.exceptions[0]
        raise lone from lone.__cause__
    finally:
        if capture:
            capture.close()
