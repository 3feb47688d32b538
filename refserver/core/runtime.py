"""A server while it runs: the outermost owner of all calls, and the state that clients share."""

import inspect
import itertools
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import trio

from refserver.core.changes import Listener, Topic
from refserver.core.invoke import invoke
from refserver.core.settings import Settings
from refserver.core.task import Task
from refserver.events.capture import Capture
from refserver.events.recorder import Recorder
from refserver.events.reporter import ExceptionReporter, Reporter
from refserver.protocol.errors import Problem, over_capacity
from refserver.protocol.messages import Json

# At shutdown: seconds for the last responses to be written, and again for the last reports.
FLUSH_SECONDS = 0.3

# The `stop` method of a call. An owner keeps this, and needs to know nothing else about the call.
Stop = Callable[[Problem], None]


class Runtime:
    # Owns the tasks, the legacy HTTP sessions and the reporter. `open_runtime` sets it.
    nursery: trio.Nursery

    def __init__(
        self,
        info: Json,
        settings: Settings,
        capture: Capture | None,
        exception_reporter: ExceptionReporter,
    ) -> None:
        # The server's name and version.
        self.info = info
        self.settings = settings
        self.capture = capture
        self.reporter = Reporter(partial(invoke, exception_reporter))

        # Signs `requestState`. Processes that share the key can take each other's rounds.
        shared_key = os.fsencode(os.environ.get("REFSERVER_STATE_KEY", ""))
        self.state_key = shared_key or os.urandom(32)

        # The calls of all clients, from their admission until their response has been written.
        self.in_flight: set[Stop] = set()
        self.tasks: dict[str, Task] = {}
        self.task_numbers = itertools.count()
        self.listeners: set[Listener] = set()
        self.open_subscriptions = 0

        # Set when shutdown begins. Calls may go on until the deadline of `grace`.
        self.closing = trio.Event()
        self.grace = trio.CancelScope()

        self._threads = trio.CapacityLimiter(settings.max_in_flight)
        self._exchange_numbers = itertools.count(1)
        self._call_ended = trio.lowlevel.ParkingLot()
        self._trio_token = trio.lowlevel.current_trio_token()

    def new_recorder(self, transport: str, connection: str, session: str | None = None) -> Recorder:
        number = next(self._exchange_numbers)
        started = time.time()
        return Recorder(
            self.capture, self.reporter, number, transport, connection, session, started
        )

    # Capacity

    def is_full(self) -> bool:
        return len(self.in_flight) >= self.settings.max_in_flight

    def check_capacity(self, method: str) -> None:
        # A ping MUST get a response, and it ends at once, so it may pass the limit.
        if self.is_full() and method != "ping":
            limit = self.settings.max_in_flight
            raise over_capacity("requests in flight", limit, "--max-in-flight")

    def release(self, stop: Stop) -> None:
        self.in_flight.discard(stop)
        if self._call_ended:
            self._call_ended.unpark_all()

    async def wait_while(self, condition: Callable[[], object]) -> None:
        """The condition is tested each time that a call is released."""
        while condition():
            await self._call_ended.park()

    async def invoke(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a handler. A cancelled handler's thread counts toward the limit until it ends."""
        if not self._threads.available_tokens and not inspect.iscoroutinefunction(function):
            raise over_capacity("threads", self.settings.max_in_flight, "--max-in-flight")
        return await invoke(function, *arguments, limiter=self._threads)

    # Change notifications

    def announce(self, topic: Topic, params: Json) -> None:
        """Notify every client that wants this topic. Safe to call from any thread."""
        self._trio_token.run_sync_soon(self._announce, topic, params)

    def _announce(self, topic: Topic, params: Json) -> None:
        for listener in self.listeners:
            listener.queue_if_wanted(topic, params)

    # Shutdown

    def close(self, grace: float) -> None:
        """Begin to stop. Subscriptions end gracefully, and calls have `grace` seconds at most."""
        self.grace.deadline = min(self.grace.deadline, trio.current_time() + grace)
        self.closing.set()
        for listener in self.listeners:
            listener.close()

    async def drain(self) -> None:
        """After `close`: wait for requests and tasks to end, then stop those that are left."""
        with self.grace:
            await self.wait_while(self._is_busy)

        stops_of_tasks = [task.stop for task in self.tasks.values()]
        for stop in [*self.in_flight, *stops_of_tasks]:
            stop(Problem("shutting-down", "the server stopped, and its grace time ran out"))

        with trio.move_on_after(FLUSH_SECONDS):
            await self.wait_while(self._is_busy)

    def _is_busy(self) -> bool:
        if self.in_flight:
            return True
        # A task that waits for an answer does not count, since no answer can arrive now.
        return any(task.status == "working" for task in self.tasks.values())


@asynccontextmanager
async def open_runtime(
    info: Json, exception_reporter: ExceptionReporter, settings: Settings, capture: Capture | None
) -> AsyncIterator[Runtime]:
    if capture is None and settings.capture is not None:
        capture = Capture(info["name"], Path(settings.capture))
    runtime = Runtime(info, settings, capture, exception_reporter)

    try:
        async with trio.open_nursery() as nursery:
            runtime.nursery = nursery
            nursery.start_soon(runtime.reporter.run)
            yield runtime

            with trio.move_on_after(FLUSH_SECONDS):
                await runtime.reporter.finish()
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        # Our nurseries wrap an exception from the user's block in groups. Raise it as it was.
        exception = _unwrap(group)
        raise exception from exception.__cause__
    finally:
        if capture:
            capture.close()


def _unwrap(exception: BaseException) -> BaseException:
    while isinstance(exception, BaseExceptionGroup) and len(exception.exceptions) == 1:
        exception = exception.exceptions[0]
    return exception
