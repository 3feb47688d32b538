"""The tasks of 2025-11-25.

The client asks for a task with `params.task`, and the task belongs to the session. `tasks/result`
waits for the outcome, and its stream carries the task's questions.
"""

import dataclasses
from typing import Annotated, Any

import msgspec

from refserver.core.call import Call
from refserver.core.question import Question
from refserver.core.task import Task
from refserver.features import methods, paging, task_calls
from refserver.features.registry import Method, Registry
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json
from refserver.protocol.params import Params, read_as

CAPABILITY: Json = {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}

# The key of `_meta` that says which task a message is about.
_RELATED_TASK = "io.modelcontextprotocol/related-task"


class _SessionTaskCall(task_calls.TaskCall):
    async def result(self) -> Json:
        served = await self.serve(self)
        return methods.fit_result(self, served, methods.SHARED)

    async def ask(self, question: Question) -> Any:
        """The task's own request has had its response, so a `tasks/result` asks in its place."""
        with self.asking(question):
            await self.task.wait_until(lambda: self.task.askers)

            params = {**question.params, "_meta": {_RELATED_TASK: {"taskId": self.task.id}}}
            newest_asker = self.task.askers[-1]
            return await newest_asker(dataclasses.replace(question, params=params))

    def notify_of_status(self) -> None:
        topic = ("notifications/tasks/status", self.task.id)
        self.session.listener.queue(topic, _state(self.task))


class _TaskOptions(Params):
    ttl: Annotated[float, msgspec.Meta(ge=0)] | None = None


def create(request: Call) -> Json:
    """Start a task for the request, and return the request's result."""
    options = read_as(_TaskOptions, request.params["task"], root="params.task")

    ttl = request.exchange.settings.task_ttl
    if options.ttl:
        ttl = min(ttl, options.ttl / 1000)

    call = _SessionTaskCall(request, ttl)
    call.start()
    return {"task": _state(call.task)}


def _state(task: Task) -> Json:
    state = task_calls.summary(task)
    state["ttl"] = round(task.ttl * 1000)
    state["pollInterval"] = task_calls.POLL_INTERVAL_MS

    # Here a tool error fails the task. In the modern extension it does not.
    if task.outcome and task.outcome.get("result", {}).get("isError"):
        state["status"] = "failed"
        state["statusMessage"] = "The tool reported an error."
    return state


async def _get(registry: Registry, call: Call) -> Json:
    return _state(task_calls.find(call))


async def _result(registry: Registry, call: Call) -> Json:
    task = task_calls.find(call)

    task.askers.append(call.ask)
    task.wake()
    try:
        await task.wait_until(lambda: task.outcome is not None)
    finally:
        task.askers.remove(call.ask)

    if not task.outcome:
        raise Problem("task-ended", "the task was cancelled, so it has no result")
    if "error" in task.outcome:
        raise Problem("task-failed", "the task's request failed", exact=task.outcome["error"])

    result = task.outcome["result"]
    meta = {**result.get("_meta", {}), _RELATED_TASK: {"taskId": task.id}}
    return {**result, "_meta": meta}


async def _list(registry: Registry, call: Call) -> Json:
    tasks = call.exchange.runtime.tasks.values()
    own_tasks = [task for task in tasks if task.owner is call.exchange.peer]
    entries = [paging.Entry(task.number, _state(task)) for task in own_tasks]
    return paging.page(call, "tasks", entries)


async def _cancel(registry: Registry, call: Call) -> Json:
    task = task_calls.find(call)
    if task.outcome is not None:
        raise Problem("task-ended", f"the task is already {_state(task)['status']}")

    task.cancel("the client cancelled the task")
    return _state(task)


METHODS: dict[str, Method] = {
    "tasks/get": _get,
    "tasks/result": _result,
    "tasks/list": _list,
    "tasks/cancel": _cancel,
}
