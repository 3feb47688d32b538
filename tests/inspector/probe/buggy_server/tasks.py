"""The tasks of 2025-11-25, and the extension of 2026-07-28."""

import asyncio
import secrets

import lifecycle
from basics import PREFIX, Refusal, bug

DONE = {"content": [{"type": "text", "text": "done"}]}
TASKS = {}


class Task:
    def __init__(self, seconds):
        self.id = "task" if bug("one-task-id") else secrets.token_hex(8)
        self.status = "working"
        self.has_ended = asyncio.Event()
        TASKS[self.id] = self
        if not bug("task-dies-with-its-call"):
            asyncio.get_running_loop().call_later(seconds, self.complete)

    def complete(self):
        if self.status == "working" or bug("cancelled-task-completes"):
            self.end("completed")

    def end(self, status):
        self.status = status
        self.has_ended.set()

    def state(self, is_modern):
        moment = "2026-01-01T00:00:00Z"
        state = {"taskId": self.id, "status": self.status, "createdAt": moment}
        state["lastUpdatedAt"] = moment
        state["ttlMs" if is_modern else "ttl"] = None
        if is_modern and self.status == "completed":
            state["result"] = {"resultType": "complete", **DONE}
        return state


def check_extension(call):
    if call.is_modern and not bug("tasks-for-anyone"):
        if PREFIX + "tasks" not in lifecycle.capabilities_of(call).get("extensions", {}):
            needed = {"extensions": {PREFIX + "tasks": {}}}
            raise Refusal(-32021, "Missing", {"requiredCapabilities": needed})


def start(call, seconds):
    check_extension(call)
    state = Task(seconds).state(call.is_modern)
    return {"resultType": "task", **state} if call.is_modern else {"task": state}


def task_of(call):
    check_extension(call)
    if bug("task-from-meta") and PREFIX + "related-task" in call.meta:
        return TASKS[call.meta[PREFIX + "related-task"]["taskId"]]

    if call.params["taskId"] not in TASKS:
        raise Refusal(-32600 if bug("unknown-task-is-32600") else -32602, "No such task")
    return TASKS[call.params["taskId"]]


async def get(call):
    return task_of(call).state(call.is_modern)


async def cancel(call):
    task = task_of(call)
    if bug("cancel-ends-all-tasks"):
        for other in TASKS.values():
            if other is not task and other.status == "working":
                other.end("cancelled")

    if task.status == "working" or bug("completed-task-is-cancelled"):
        task.end("cancelled")
    elif not call.is_modern:
        raise Refusal(-32602, "The task has ended")
    return {} if call.is_modern else task.state(is_modern=False)


async def result(call):
    task = task_of(call)
    if not bug("task-result-does-not-wait"):
        await task.has_ended.wait()
    return {**DONE, "_meta": {PREFIX + "related-task": {"taskId": task.id}}}


async def update(call):
    task_of(call)
    if bug("refuses-unknown-answers"):
        raise Refusal(-32602, "No such question")
    return {}


async def list_tasks(call):
    if bug("empty-list-of-tasks"):
        return {"tasks": []}
    if "cursor" in call.params:
        raise Refusal(-32602, "Invalid cursor")
    return {"tasks": [task.state(is_modern=False) for task in TASKS.values()]}


METHODS = {
    "tasks/get": get,
    "tasks/cancel": cancel,
    "tasks/result": result,
    "tasks/update": update,
    "tasks/list": list_tasks,
}
