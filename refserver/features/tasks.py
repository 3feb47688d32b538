"""A task is a tool call that goes on after its request, and is polled. This is the modern tasks extension.

`session_tasks` builds the tasks of 2025-11-25 on `start`, `find` and `asking`.
"""

import dataclasses
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import trio

from refserver.core.call import Call
from refserver.core.changes import TASK_CHANGED
from refserver.core.job import INCOMPLETE, Answer, Question, Task
from refserver.core.runtime import Runtime
from refserver.features.registry import Registry
from refserver.handlers.context import require
from refserver.handlers.exceptions import ClientError
from refserver.protocol import codec, envelope
from refserver.protocol.errors import Problem, over_capacity
from refserver.protocol.messages import Json, Params, read_as
from refserver.protocol.text import quote

POLL_INTERVAL_MS = 250


def start(
    request: Call,
    ttl: float,
    ask: Callable[[Call, Question], Awaitable[Any]],
    on_change: Callable[[Task], None],
) -> Task:
    """The pipeline then runs the handler from the top as the task, with the answers that it has had."""
    runtime = request.exchange.runtime
    if len(runtime.tasks) >= runtime.settings.max_tasks:
        if (
            oldest := next(
                (task for task in runtime.tasks.values() if task.outcome is not None), None
            )
        ) is None:
            raise over_capacity("running tasks", runtime.settings.max_tasks, "--max-tasks")
        runtime.tasks.pop(oldest.id).lifetime.cancel()
    call = request.continuation = dataclasses.replace(
        request, ask=ask, scope=trio.CancelScope(), result_meta={}
    )
    task = call.task = Task(call, next(runtime.task_numbers), ttl, owner_for(request), on_change)
    task.replies, runtime.tasks[task.id] = request.used_replies, task
    runtime.nursery.start_soon(_expire, runtime, task)
    return task


async def _expire(runtime: Runtime, task: Task) -> None:
    with task.lifetime:
        await trio.sleep_forever()
    runtime.tasks.pop(task.id, None)
    task.cancel("the task's time to live ran out (--task-ttl), or its session ended")


def owner_for(call: Call) -> object:
    return call.exchange.peer if call.era == "legacy" else call.exchange.caller


def find(call: Call) -> Task:
    task_id = read_as(_TaskParams, call.params).task_id
    task = call.exchange.runtime.tasks.get(task_id)
    if task is None or task.owner != owner_for(call):
        raise Problem("unknown-task", f"no task has the id {quote(task_id)}")
    return task


@contextmanager
def asking(call: Call, question: Question) -> Iterator[Task]:
    """The task is `input_required` inside the block. However that ends, those who listen hear of it."""
    task = call.task
    assert task
    codec.encode(question.params, "message-unencodable")
    task.questions[question.key] = question
    task.changed()
    try:
        with trio.fail_after(call.exchange.settings.ask_timeout):
            yield task
    except trio.TooSlowError:
        raise ClientError(f"{question.method} had no answer in time (--ask-timeout)") from None
    finally:
        if task.questions.pop(question.key, None):
            task.changed()


def create(request: Call) -> Json:
    runtime = request.exchange.runtime
    task = start(
        request,
        runtime.settings.task_ttl,
        _ask,
        lambda task: runtime.announce((TASK_CHANGED, task.id), state(task)),
    )
    return {"resultType": "task", **state(task)}


async def _ask(call: Call, question: Question) -> Any:
    assert call.task
    replies = call.task.replies
    if not question.is_answered_by(replies.get(question.key)):
        with asking(call, question) as task:
            await task.wait_until(lambda: question.is_answered_by(replies.get(question.key)))
    return question.read(replies[question.key].result)


def _timestamp(moment: float) -> str:
    return (
        datetime.fromtimestamp(moment, UTC)
        .isoformat(timespec="milliseconds")
        .replace("+00:00", "Z")
    )


def summary(task: Task) -> Json:
    times = {"createdAt": _timestamp(task.created), "lastUpdatedAt": _timestamp(task.updated)}
    failure = (
        {"statusMessage": task.outcome["error"]["message"]}
        if task.status == "failed" and task.outcome
        else {}
    )
    return {"taskId": task.id, "status": task.status, **times, **failure}


def state(task: Task) -> Json:
    fields = summary(task) | {"ttlMs": round(task.ttl * 1000), "pollIntervalMs": POLL_INTERVAL_MS}
    if task.questions:
        fields["inputRequests"] = {
            key: question.request for key, question in task.questions.items()
        }
    return fields | (task.outcome or {})


class _TaskParams(Params):
    task_id: str


class _Update(Params):
    input_responses: dict[str, Json]


def _find(call: Call) -> Task:
    require(call, "extensions", envelope.TASKS)
    return find(call)


async def get(registry: Registry, call: Call) -> Json:
    return state(_find(call))


async def update(registry: Registry, call: Call) -> Json:
    task, responses = _find(call), read_as(_Update, call.params).input_responses
    answers = {key: answer for key, answer in responses.items() if key in task.questions}
    for key, answer in list(answers.items()):
        try:
            task.questions[key].read(answer)
        except (
            Problem
        ) as problem:  # the question stays open, and a wrong answer fails this request too
            if problem.error_class.name != INCOMPLETE:
                raise
            call.classify(problem)
            del answers[key]
    for key, answer in answers.items():
        task.replies[key] = Answer(answer, task.questions.pop(key).digest)
    if answers:
        task.changed()
    return {}


async def cancel(registry: Registry, call: Call) -> Json:
    _find(call).cancel("the client cancelled the task")
    return {}
