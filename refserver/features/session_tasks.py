"""The tasks of 2025-11-25. The client asks for one, it belongs to the session, and `tasks/result` waits for it."""

import dataclasses
from typing import Annotated, Any

import msgspec

from refserver.core.call import Call
from refserver.core.job import Question, Task
from refserver.features import tasks
from refserver.features.registry import Method, Registry, page
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, Params, read_as

CAPABILITY: Json = {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}
_RELATED = "io.modelcontextprotocol/related-task"


class _Wish(Params):
    ttl: Annotated[float, msgspec.Meta(ge=0)] | None = None


def create(request: Call) -> Json:
    wished, longest = (
        read_as(_Wish, request.params["task"], root="params.task").ttl,
        request.exchange.settings.task_ttl,
    )

    def tell_session(task: Task) -> None:
        request.exchange.peer.listener.tell(("notifications/tasks/status", task.id), _state(task))

    return {
        "task": _state(
            tasks.start(
                request, min(wished / 1000, longest) if wished else longest, _ask, tell_session
            )
        )
    }


async def _ask(call: Call, question: Question) -> Any:
    """The task's own request has been answered, so the question waits for a `tasks/result` to travel on."""
    with tasks.asking(call, question) as task:
        await task.wait_until(lambda: task.carriers)
        carrier, params = (
            task.carriers[-1],
            {**question.params, "_meta": {_RELATED: {"taskId": task.id}}},
        )
        assert isinstance(carrier, Call)
        return await carrier.ask(carrier, dataclasses.replace(question, params=params))


def _state(task: Task) -> Json:
    state = tasks.summary(task) | {
        "ttl": round(task.ttl * 1000),
        "pollInterval": tasks.POLL_INTERVAL_MS,
    }
    if (task.outcome or {}).get("result", {}).get("isError"):  # unlike in the modern extension
        state |= {"status": "failed", "statusMessage": "The tool reported an error."}
    return state


async def _get(registry: Registry, call: Call) -> Json:
    return _state(tasks.find(call))


async def _result(registry: Registry, call: Call) -> Json:
    task = tasks.find(call)
    task.carriers.append(call)
    task.wake()
    try:
        await task.wait_until(lambda: task.outcome is not None)
    finally:
        task.carriers.remove(call)
    if not task.outcome:
        raise Problem("task-ended", "the task was cancelled, so it has no result")
    if "error" in task.outcome:
        raise Problem("task-failed", "the task's request failed", exact=task.outcome["error"])
    result = task.outcome["result"]
    return {**result, "_meta": {**result.get("_meta", {}), _RELATED: {"taskId": task.id}}}


async def _list(registry: Registry, call: Call) -> Json:
    own = [
        task for task in call.exchange.runtime.tasks.values() if task.owner is call.exchange.peer
    ]
    return page(call, "tasks", [(task.number, _state(task)) for task in own])


async def _cancel(registry: Registry, call: Call) -> Json:
    if (task := tasks.find(call)).outcome is not None:
        raise Problem("task-ended", f"the task is already {_state(task)['status']}")
    task.cancel("the client cancelled the task")
    return _state(task)


METHODS: dict[str, Method] = {
    "tasks/get": _get,
    "tasks/result": _result,
    "tasks/list": _list,
    "tasks/cancel": _cancel,
}
