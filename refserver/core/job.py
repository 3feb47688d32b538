"""Work for a client, as its owners see it: it runs, may ask the client a question, and can be stopped."""

import hashlib
import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import trio

from refserver.events.recorder import Recorder
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, RequestId

# The class of an answer that lacks a required field. Its question is put again.
INCOMPLETE = "form-incomplete"


class Answer(NamedTuple):
    """A client's result, and the digest of the question that it was shown. None if that is not known."""

    result: Json
    digest: str | None


@dataclass
class Question:
    """Something that a handler asks of the client. `read` turns the result into a value, or raises `Problem`."""

    key: str
    method: str
    params: Json
    read: Callable[[Json], Any]

    @property
    def request(self) -> Json:
        return {"method": self.method, "params": self.params}

    @property
    def digest(self) -> str:
        return hashlib.sha256(
            json.dumps(self.request, sort_keys=True, default=str).encode()
        ).hexdigest()[:32]

    def is_answered_by(self, answer: Answer | None) -> bool:
        """A yes to "Pay 100?" is no yes to "Pay 200?", though both have the same key."""
        return answer is not None and answer.digest in (None, self.digest)


@dataclass(slots=True, eq=False)
class Job:
    id: RequestId | None
    method: str
    recorder: Recorder
    scope: trio.CancelScope = field(default_factory=trio.CancelScope, kw_only=True)
    stopped_by: Problem | None = field(default=None, kw_only=True)

    def stop(self, why: Problem) -> None:
        """Cancellation, disconnect, session end and shutdown all come down to this."""
        if self.stopped_by is None:
            self.stopped_by = why
            self.scope.cancel()

    def classify(self, problem: Problem) -> None:
        self.recorder.classify(problem, self.method, self.id)


class Task:
    """A job that goes on after its request has been answered, and whose outcome is kept for polling."""

    def __init__(
        self, job: Job, number: int, ttl: float, owner: object, on_change: Callable[["Task"], None]
    ) -> None:
        self.id = os.urandom(16).hex()  # without a sign-in, the id is all that guards the result
        self.job, self.number, self.ttl, self._on_change = job, number, ttl, on_change
        # The legacy session that it belongs to. For a modern task, its caller, if callers sign in.
        self.owner = owner
        self.lifetime = trio.CancelScope(deadline=trio.current_time() + ttl)
        self.created = self.updated = time.time()
        self.questions: dict[str, Question] = {}
        self.replies: dict[str, Answer] = {}
        # On a session: the open `tasks/result` requests, on whose streams its questions travel.
        self.carriers: list[Job] = []
        # Once it has ended: the `result` or the `error` of its request, or neither if it was cancelled.
        self.outcome: Json | None = None
        self._changed = trio.lowlevel.ParkingLot()

    @property
    def status(self) -> str:
        if self.outcome is None:
            return "input_required" if self.questions else "working"
        return (
            "completed"
            if "result" in self.outcome
            else "failed"
            if "error" in self.outcome
            else "cancelled"
        )

    def changed(self) -> None:
        self.updated = time.time()
        self.wake()
        self._on_change(self)

    def wake(self) -> None:
        self._changed.unpark_all()

    async def wait_until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._changed.park()

    def end(self, outcome: Json) -> None:
        if self.outcome is None:
            self.outcome = outcome
            self.questions.clear()
            self.changed()

    def cancel(self, why: str) -> None:
        self.end({})
        self.job.stop(Problem("cancelled", why))
