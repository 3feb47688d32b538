"""Running a tool call as a task. Both kinds of task build on this file.

`tasks.py` is the extension of 2026-07-28, and `session_tasks.py` has the tasks of 2025-11-25.
"""

import json
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import trio

from refserver.core.call import Call
from refserver.core.question import Question
from refserver.core.runtime import Runtime
from refserver.core.task import Task
from refserver.features import methods
from refserver.handlers.exceptions import ClientError
from refserver.protocol import codec
from refserver.protocol.errors import Problem, over_capacity
from refserver.protocol.messages import Json, Message
from refserver.protocol.params import Params, read_as
from refserver.protocol.text import quote

POLL_INTERVAL_MS = 250


class TaskCall(Call):
    """A copy of a request's call, in which the handler runs again from the top.

    It belongs to the runtime, and not to the peer that sent the request.
    """

    is_task = True

    def __init__(self, request: Call, ttl: float) -> None:
        message = Message(request.id, request.method, request.params)
        super().__init__(
            request.exchange, message, meta=request.meta, client=request.client, serve=request.serve
        )
        self.task = Task(
            number=next(request.exchange.runtime.task_numbers),
            ttl=ttl,
            owner=owner_for(request),
            stop=self.stop,
            on_change=self.notify_of_status,
        )

    @abstractmethod
    def notify_of_status(self) -> None:
        """Tell the client that the task's status has changed."""

    def start(self) -> None:
        runtime = self.exchange.runtime
        _make_room(runtime)

        runtime.tasks[self.task.id] = self.task
        runtime.nursery.start_soon(self._run_to_outcome)
        runtime.nursery.start_soon(self._expire)

    def end(self) -> None:
        self.has_ended = True
        self.params = {}

    async def send_frame(self, frame: bytes, *, needed: bool) -> bool:
        return False  # the request has had its response, so its stream is gone

    @contextmanager
    def asking(self, question: Question) -> Iterator[None]:
        """Inside the block, the task's status is `input_required`."""
        codec.encode(question.params, "message-unencodable")  # fail now, not in each `tasks/get`
        self.task.questions[question.key] = question
        self.task.changed()

        try:
            with trio.fail_after(self.exchange.settings.ask_timeout):
                yield
        except trio.TooSlowError:
            raise ClientError(f"{question.method} had no answer in time (--ask-timeout)") from None
        finally:
            if question.key in self.task.questions:
                del self.task.questions[question.key]
                self.task.changed()

    async def _run_to_outcome(self) -> None:
        """The outcome is the response that the request would have had, so rule B holds for it."""
        try:
            response = await methods.run(self)
            message = json.loads(response.frame) if response else {}
            self.task.end({key: message[key] for key in ("result", "error") if key in message})
        finally:
            self.exchange.runtime.release(self.stop)

    async def _expire(self) -> None:
        with self.task.lifetime:
            await trio.sleep_forever()

        self.exchange.runtime.tasks.pop(self.task.id, None)
        self.task.cancel("the task's time to live ran out (--task-ttl), or its session ended")


def _make_room(runtime: Runtime) -> None:
    """At the limit, remove the oldest task that has ended."""
    if len(runtime.tasks) < runtime.settings.max_tasks:
        return

    for task in runtime.tasks.values():
        if task.outcome is not None:
            del runtime.tasks[task.id]
            task.lifetime.cancel()
            return
    raise over_capacity("running tasks", runtime.settings.max_tasks, "--max-tasks")


def owner_for(call: Call) -> object:
    """Who may see the tasks that this call starts."""
    if call.era == "legacy":
        return call.exchange.peer
    return call.exchange.caller


class _TaskParams(Params):
    task_id: str


def find(call: Call) -> Task:
    """The task that the call's `taskId` names. Another owner's task is not found."""
    task_id = read_as(_TaskParams, call.params).task_id
    task = call.exchange.runtime.tasks.get(task_id)
    if task is None or task.owner != owner_for(call):
        raise Problem("unknown-task", f"no task has the id {quote(task_id)}")
    return task


def summary(task: Task) -> Json:
    """The fields of a task's state that both kinds of task have."""
    fields = {
        "taskId": task.id,
        "status": task.status,
        "createdAt": _timestamp(task.created),
        "lastUpdatedAt": _timestamp(task.updated),
    }
    if task.outcome and "error" in task.outcome:
        fields["statusMessage"] = task.outcome["error"]["message"]
    return fields


def _timestamp(moment: float) -> str:
    text = datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")
    return text.replace("+00:00", "Z")
