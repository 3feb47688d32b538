"""Tasks: those of 2025-11-25, and the extension of 2026-07-28."""

import math
from collections.abc import Iterator
from typing import Any

from inspector.checks import shapes, task_states, tools
from inspector.checks.finding import Finding, must
from inspector.checks.state import Seen, TaskNotes, notes_of
from inspector.traffic.pairing import Request
from inspector.values.lenient import dig
from refserver.protocol import envelope, revisions
from refserver.protocol.errors import CLASSES
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Feature
from refserver.protocol.text import quote

_FINAL_STATUSES = ("completed", "failed", "cancelled")
# In the extension, the field that a task in each status must have.
_FIELD_OF_STATUS = {"completed": "result", "failed": "error", "input_required": "inputRequests"}

_UNKNOWN_TASK = CLASSES["unknown-task"].code_in("modern")
_RELATED_TASK = "io.modelcontextprotocol/related-task"
_LEGACY_PAGE = "2025-11-25/basic/utilities/tasks"
_EXTENSION = must("ext-tasks")


def _task_of(seen: Seen, task_id: Any) -> TaskNotes | None:
    return seen.server_notes.tasks.get(str(task_id))


def end_of(seen: Seen, request: Request) -> float | None:
    """When the task that this request started was seen to have ended."""
    task = _task_of(seen, request.params.get("taskId"))
    return task.ended_at if task else None


def check_legacy_call(seen: Seen, request: Request, revision: str) -> Iterator[Finding]:
    """On 2025-11-25, each tool says whether a client may, or must, ask for a task."""
    if request.method != "tools/call" or not revisions.has(revision, Feature.SESSION_TASKS):
        return

    tool = seen.server.tools.get(str(request.params.get("name")))
    declared = seen.server.capabilities.get("legacy")
    if tool is None or dig(declared, "tasks", "requests", "tools", "call") is None:
        return

    support = dig(tool, "execution", "taskSupport") or "forbidden"
    asks_for_task = "task" in request.params
    if support == "forbidden" and asks_for_task:
        yield Finding(
            "task-forbidden", "the tool's taskSupport is forbidden, but the call has a task"
        )
    if support == "required" and not asks_for_task:
        yield Finding(
            "task-forbidden", "the tool's taskSupport is required, but the call has no task"
        )


def check_creation(seen: Seen, request: Request, result: Json, revision: str) -> Iterator[Finding]:
    is_modern = revision in revisions.MODERN
    state = result if is_modern else result.get("task")
    task_id = str(dig(state, "taskId"))
    status = dig(state, "status")

    if _task_of(seen, task_id):
        rule = _EXTENSION if is_modern else must(f"{_LEGACY_PAGE}#task-id-requirements")
        detail = f"the task id {quote(task_id)} was already used"
        yield Finding("task-misbehaves", detail, rule, situation="id-reused")

    task = TaskNotes(request.params.get("name"), request.sent_at, _ttl_seconds(state, is_modern))
    task.capabilities = request.capabilities
    seen.server_notes.tasks[task_id] = task
    request.params["taskId"] = task_id  # so that its progress leads to the task
    note_status(seen, state)
    yield from task_states.check_times(state, revision)

    if not is_modern:
        if status in _FINAL_STATUSES or status == "input_required":
            detail = f"the task starts as {quote(status)}, not as working"
            yield Finding("task-misbehaves", detail, situation="first-status")
    elif request.method != "tools/call":
        detail = f"{quote(request.method)} must not return a task"
        yield Finding("invalid-result-type", detail, _EXTENSION)
    elif request.capabilities is not None:
        if dig(request.capabilities, "extensions", envelope.TASKS) is None:
            detail = "a task was returned to a client that did not declare tasks"
            yield Finding("invalid-result-type", detail, _EXTENSION)


def _ttl_seconds(state: Any, is_modern: bool) -> float | None:
    ttl = dig(state, "ttlMs" if is_modern else "ttl")
    if isinstance(ttl, int | float) and abs(ttl) < 2**53:
        return ttl / 1000
    return None


def note_status(seen: Seen, state: Any) -> None:
    task = _task_of(seen, dig(state, "taskId"))
    status = dig(state, "status")
    if task and task.final_status is None and status in _FINAL_STATUSES:
        task.final_status = status
        task.ended_at = seen.frame.time


def check_result(seen: Seen, request: Request, result: Json, revision: str) -> Iterator[Finding]:
    """For the result of a method that starts with `tasks/`."""
    task = _task_of(seen, request.params.get("taskId"))
    is_modern = revision in revisions.MODERN

    if is_modern and request.method in ("tasks/update", "tasks/cancel") and "status" in result:
        detail = f"{request.method} got the task's state, and not an empty result"
        yield Finding("task-misbehaves", detail, _EXTENSION, situation="not-empty")
    if not is_modern and request.method != "tasks/result":
        yield from check_meta_is_not_repeated(request.method, result)

    if request.method == "tasks/get":
        if task is None:
            # It is older than the capture, so any time to live may have passed.
            task = TaskNotes(
                None, created_at=-math.inf, ttl_seconds=_ttl_seconds(result, is_modern)
            )
            seen.server_notes.tasks[str(request.params.get("taskId"))] = task

        yield from _check_status(seen, request, task, result, is_modern)
        yield from _check_outcome(seen, task, result.get("result"), revision)
        yield from task_states.check_times(result, revision)
        yield from task_states.check_explanation(result)
        if is_modern:
            yield from task_states.check_questions(task, result, request.capabilities, revision)

    elif request.method == "tasks/result" and not is_modern:
        if task:
            task.result_at = seen.frame.time
        if not dig(result, "_meta", _RELATED_TASK):
            detail = "the result of tasks/result has no related-task in its _meta"
            yield Finding("task-misbehaves", detail, situation="no-related-task")
        yield from _check_outcome(seen, task, result, revision)

    elif request.method == "tasks/cancel":
        if task:
            task.is_cancelled = True
        if not is_modern:
            yield from _check_legacy_cancel(request, task, result)
            note_status(seen, result)


def check_notified_state(seen: Seen, state: Json, subscription: Request) -> Iterator[Finding]:
    task = _task_of(seen, state.get("taskId"))
    revision = subscription.revision
    if task and revision:
        yield from task_states.check_questions(task, state, subscription.capabilities, revision)


def check_meta_is_not_repeated(method: str, holder: Json) -> Iterator[Finding]:
    """For a message of 2025-11-25 that has the ids of its tasks as fields."""
    if dig(holder, "_meta", _RELATED_TASK) is not None:
        yield Finding("task-meta-needless", f"{quote(method)} has related-task in its _meta")


def _has_ended_before(task: TaskNotes | None, request: Request) -> bool:
    """Two polls may cross, so only what was known when this one was sent counts."""
    return task is not None and task.ended_at is not None and task.ended_at <= request.sent_at


def _is_past_ttl(seen: Seen, task: TaskNotes) -> bool:
    return task.ttl_seconds is not None and seen.frame.time >= task.created_at + task.ttl_seconds


def _check_status(
    seen: Seen, poll: Request, task: TaskNotes | None, state: Json, is_modern: bool
) -> Iterator[Finding]:
    status = state.get("status")
    due_field = _FIELD_OF_STATUS.get(str(status))

    if task and _has_ended_before(task, poll) and status != task.final_status:
        detail = f"the task was {task.final_status}, and is now {quote(status)}"
        if not is_modern:
            yield Finding("task-misbehaves", detail)
        elif not _is_past_ttl(seen, task):  # the extension shows this only in a diagram
            yield Finding("task-restarted", detail)

    elif task and task.result_at is not None and task.result_at <= poll.sent_at:
        if status not in _FINAL_STATUSES:
            detail = f"tasks/result has returned, but the task is still {quote(status)}"
            rule = must(f"{_LEGACY_PAGE}#result-retrieval")
            yield Finding("task-misbehaves", detail, rule, situation="early-result")

    elif is_modern and status == "failed" and dig(state, "result", "isError") is True:
        detail = "a tool error made the task failed, and not completed"
        yield Finding("task-misbehaves", detail, _EXTENSION, situation="tool-error")

    elif is_modern and due_field and due_field not in state:
        detail = f"the task is {status}, and has no {due_field}"
        yield Finding("task-misbehaves", detail, _EXTENSION, situation="outcome-missing")

    note_status(seen, {"taskId": poll.params.get("taskId"), "status": status})


def _check_legacy_cancel(
    request: Request, task: TaskNotes | None, state: Json
) -> Iterator[Finding]:
    rule = must(f"{_LEGACY_PAGE}#task-cancellation")
    if task and _has_ended_before(task, request):
        detail = f"tasks/cancel succeeded on a task that was already {task.final_status}"
        yield Finding("task-misbehaves", detail, rule)
    elif state.get("status") != "cancelled":
        detail = f"tasks/cancel succeeded, but the task is {quote(state.get('status'))}"
        yield Finding("task-misbehaves", detail, rule, situation="not-cancelled")


def _check_outcome(
    seen: Seen, task: TaskNotes | None, outcome: Any, revision: str
) -> Iterator[Finding]:
    if task is None or task.tool_name is None or not isinstance(outcome, dict):
        return

    misfit = shapes.misfit("server-results", "tools/call", revision, outcome, "the task's result")
    if misfit:
        yield Finding("wrong-for-revision", misfit)
    yield from tools.check_outcome(seen.server.tools.get(str(task.tool_name)), outcome, revision)


def check_error(seen: Seen, request: Request, code: int) -> Iterator[Finding]:
    """In the extension, a task can be polled as soon as the server has returned it."""
    if request.method != "tasks/get" or request.revision not in revisions.MODERN:
        return

    task = _task_of(seen, request.params.get("taskId"))
    if task is None or code != _UNKNOWN_TASK or notes_of(request).fault:
        return
    if task.final_status or task.is_cancelled or _is_past_ttl(seen, task):
        return  # the server may have removed it

    # The capture does not show whether this is the same caller. A quick poll surely is.
    if request.sent_at - task.created_at < 10:
        detail = "tasks/get does not find a task that the server has just returned"
        yield Finding("task-misbehaves", detail, _EXTENSION, situation="not-stored")
