"""The state of a task: a tool call that goes on after its request, and that the client polls."""

import os
import time
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from refserver.core.question import Answer, Question
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json


class Task:
    def __init__(
        self,
        *,
        number: int,
        ttl: float,
        owner: object,
        stop: Callable[[Problem], None],
        on_change: Callable[[], None],
    ) -> None:
        # Without a sign-in, only the id guards the result, so it must be hard to guess.
        self.id = os.urandom(16).hex()
        # Stops the call in which the handler runs.
        self.stop = stop
        # Its place in the order of creation, which the cursors of `tasks/list` refer to.
        self.number = number
        # A legacy task belongs to the peer with the session. A modern one belongs to its caller.
        self.owner = owner

        # Seconds that the task is kept. When `lifetime` ends or is cancelled, the task is removed.
        self.ttl = ttl
        self.lifetime = trio.CancelScope(deadline=trio.current_time() + ttl)
        self.created = time.time()
        self.updated = self.created

        # The questions that wait for an answer, by key.
        self.questions: dict[str, Question] = {}
        # Modern: the answers from the request's rounds, and those that `tasks/update` adds.
        self.answers: dict[str, Answer] = {}
        # Legacy: the `ask` method of each `tasks/result` request that waits, oldest first.
        self.askers: list[Callable[[Question], Awaitable[Any]]] = []

        # None while it runs. Then it has the key `result` or `error`, or none if it was cancelled.
        self.outcome: Json | None = None

        self._on_change = on_change
        self._changed = trio.lowlevel.ParkingLot()

    @property
    def status(self) -> str:
        if self.outcome is None and self.questions:
            return "input_required"
        if self.outcome is None:
            return "working"
        if "result" in self.outcome:
            return "completed"
        if "error" in self.outcome:
            return "failed"
        return "cancelled"

    def changed(self) -> None:
        """Call this after the status has changed, to notify the client."""
        self.updated = time.time()
        self.wake()
        self._on_change()

    def wake(self) -> None:
        self._changed.unpark_all()

    async def wait_until(self, condition: Callable[[], object]) -> None:
        """The condition is tested after each `wake`."""
        while not condition():
            await self._changed.park()

    def end(self, outcome: Json) -> None:
        """Only the first outcome counts."""
        if self.outcome is None:
            self.outcome = outcome
            self.questions.clear()
            self.changed()

    def cancel(self, reason: str) -> None:
        self.end({})
        self.stop(Problem("cancelled", reason))
