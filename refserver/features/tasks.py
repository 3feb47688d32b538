"""The tasks extension: a tool call that goes on after its request, and is polled for its result."""

import dataclasses
from datetime import UTC, datetime
from typing import Any

import trio

from refserver.core.call import Call
from refserver.core.changes import TASK_CHANGED
from refserver.core.job import Question, Task
from refserver.core.runtime import Runtime
from refserver.features.registry import Registry
from refserver.handlers.context import require
from refserver.handlers.exceptions import ClientError
from refserver.protocol import codec, envelope
from refserver.protocol.errors import Problem, over_capacity
from refserver.protocol.messages import Json, Params, read_as
from refserver.protocol.text import quote

_POLL_INTERVAL_MS = 250


def create(request: Call) -> Json:
    """Answer with a task. The pipeline then runs the handler again from the top, with the answers that it has had."""
    runtime = request.exchange.runtime
    if len(runtime.tasks) >= runtime.settings.max_tasks:
        raise over_capacity("tasks", runtime.settings.max_tasks, "--max-tasks")
    call = request.continuation = dataclasses.replace(request, ask=_ask, scope=trio.CancelScope())
    task = call.task = Task(call, lambda task: runtime.announce((TASK_CHANGED, task.id), _state(runtime, task)))
    task.replies, runtime.tasks[task.id] = request.used_replies, task
    runtime.nursery.start_soon(_expire, runtime, task)
    return {"resultType": "task", **_state(runtime, task)}


async def _expire(runtime: Runtime, task: Task) -> None:
    await trio.sleep(runtime.settings.task_ttl)
    del runtime.tasks[task.id]
    task.cancel("the task's time to live ran out (--task-ttl)")


async def _ask(call: Call, question: Question) -> Any:
    task = call.task
    assert task
    if question.key not in task.replies:
        codec.encode(question.params, "message-unencodable")
        task.questions[question.key] = question
        task.changed()
        try:
            with trio.fail_after(call.exchange.settings.ask_timeout):
                await task.wait_until(lambda: question.key in task.replies)
        except trio.TooSlowError:
            raise ClientError(f"{question.method} had no answer in time (--ask-timeout)") from None
        finally:
            task.questions.pop(question.key, None)
    return question.read(task.replies[question.key])


def _timestamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _state(runtime: Runtime, task: Task) -> Json:
    state = {
        "taskId": task.id,
        "status": task.status,
        "createdAt": _timestamp(task.created),
        "lastUpdatedAt": _timestamp(task.updated),
        "ttlMs": round(runtime.settings.task_ttl * 1000),
        "pollIntervalMs": _POLL_INTERVAL_MS,
    }
    if task.questions:
        state["inputRequests"] = {key: question.request for key, question in task.questions.items()}
    if task.outcome and "error" in task.outcome:
        state["statusMessage"] = task.outcome["error"]["message"]
    return state | (task.outcome or {})


class _TaskParams(Params):
    task_id: str


class _Update(Params):
    input_responses: dict[str, Json]


def _find(call: Call) -> Task:
    require(call, "extensions", envelope.TASKS)
    task_id = read_as(_TaskParams, call.params).task_id
    if (task := call.exchange.runtime.tasks.get(task_id)) is None:
        raise Problem("unknown-task", f"no task has the id {quote(task_id)}")
    return task


async def get(registry: Registry, call: Call) -> Json:
    return _state(call.exchange.runtime, _find(call))


async def update(registry: Registry, call: Call) -> Json:
    task, responses = _find(call), read_as(_Update, call.params).input_responses
    answers = {key: answer for key, answer in responses.items() if key in task.questions}
    for key, answer in answers.items():
        task.questions[key].read(answer)  # a wrong answer fails this request, and the question stays open
    for key, answer in answers.items():
        task.replies[key] = answer
        del task.questions[key]
    if answers:
        task.changed()
    return {}


async def cancel(registry: Registry, call: Call) -> Json:
    _find(call).cancel("the client cancelled the task")
    return {}
