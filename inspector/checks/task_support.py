"""A server runs and shows tasks only where both sides, and the tool, have declared them."""

from collections.abc import Iterator

from inspector.checks.finding import Finding, must, should
from inspector.checks.state import Seen, notes_of
from inspector.traffic.pairing import Request
from inspector.values.lenient import dig
from refserver.protocol import envelope, revisions
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Feature
from refserver.protocol.text import quote

_EXTENSION_METHODS = ("tasks/get", "tasks/update", "tasks/cancel")
_LEGACY_PAGE = "2025-11-25/basic/utilities/tasks"


def check_result(seen: Seen, request: Request, result: Json, revision: str) -> Iterator[Finding]:
    if revision in revisions.MODERN:
        if request.method in _EXTENSION_METHODS and _only_server_has_extension(seen, request):
            detail = f"{request.method} was served to a client that did not declare tasks"
            yield Finding("task-served-undeclared", detail)

    elif request.method == "tools/call" and revisions.has(revision, Feature.SESSION_TASKS):
        yield from _check_legacy_call(seen, request, result)


def check_subscription(seen: Seen, subscription: Request) -> Iterator[Finding]:
    """The server has acknowledged it."""
    names_tasks = dig(subscription.params, "notifications", "taskIds")
    if names_tasks and _only_server_has_extension(seen, subscription):
        detail = "a subscription to tasks was accepted from a client that did not declare them"
        yield Finding("task-served-undeclared", detail)


def _only_server_has_extension(seen: Seen, request: Request) -> bool:
    if request.capabilities is None:
        return False

    server_has_it = dig(seen.server.capabilities.get("modern"), "extensions", envelope.TASKS)
    client_has_it = dig(request.capabilities, "extensions", envelope.TASKS)
    return server_has_it is not None and client_has_it is None


def _check_legacy_call(seen: Seen, request: Request, result: Json) -> Iterator[Finding]:
    declared = seen.server.capabilities.get("legacy")
    if declared is None or notes_of(request).fault:
        return

    became_task = notes_of(request).became_task
    if dig(declared, "tasks", "requests", "tools", "call") is None:
        if became_task:
            detail = "a call became a task, but tasks.requests.tools.call is not declared"
            rule = must(f"{_LEGACY_PAGE}#task-support-and-handling")
            yield Finding("capability-undeclared", detail, rule, subject="tasks")
        return

    name = str(request.params.get("name"))
    if name not in seen.server.tools:
        return
    support = dig(seen.server.tools[name], "execution", "taskSupport") or "forbidden"
    asked_for_task = "task" in request.params
    named = f"tool {quote(name)}"

    if support == "required" and not asked_for_task:
        detail = f"{named} needs a task, but a plain call got a result, and not -32601"
        yield Finding("task-support-ignored", detail, subject=name)

    elif support == "forbidden" and asked_for_task:
        detail = f"{named} has no tasks, but a call for one got a result, and not -32601"
        rule = should(f"{_LEGACY_PAGE}#tool-level-negotiation")
        yield Finding("task-support-ignored", detail, rule, subject=name)

    # With a tool error, the server may have refused the call.
    elif asked_for_task and not became_task and result.get("isError") is not True:
        detail = f"{named} was called as a task, and gave a plain result"
        rule = must(f"{_LEGACY_PAGE}#result-retrieval")
        yield Finding("task-support-ignored", detail, rule, subject=name, situation="no-task")
