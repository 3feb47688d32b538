"""What a client sends for progress, for tasks, and for the skills and apps extensions."""

from collections.abc import Iterator
from typing import Any

from inspector.checks import shapes
from inspector.checks.finding import Finding, must, should
from inspector.checks.state import Seen, notes_of
from inspector.traffic.extensions import APPS, SKILLS
from inspector.traffic.pairing import Request
from inspector.values.lenient import dig
from refserver.extensions.skill_format import MAIN_FILE
from refserver.protocol import envelope, revisions
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Feature
from refserver.protocol.text import quote

_RELATED_TASK = "io.modelcontextprotocol/related-task"
_EXTENSION_OF = {"tasks": envelope.TASKS, "skills": SKILLS}
_ONLY_WITH_THE_EXTENSION = must("2026-07-28/basic/versioning#extension-negotiation")
_ONLY_IF_DECLARED = should("2025-11-25/basic/utilities/tasks#capability-negotiation")


def check_request(seen: Seen, request: Request, params: Json) -> Iterator[Finding]:
    method = request.method
    if method.startswith("notifications/"):
        yield Finding("notification-with-id", f"{quote(method)} has the id {quote(request.id)}")

    task = seen.server_notes.tasks.get(str(params["taskId"])) if "taskId" in params else None
    if task:
        task.is_polled = True

    uri = params.get("uri")
    if method == "skills/get" and isinstance(uri, str) and not uri.endswith(f"/{MAIN_FILE}"):
        yield Finding("skill-uri-not-main-file", f"params.uri is {quote(uri)}")

    declared = params.get("capabilities") or dig(params, "_meta", envelope.CAPABILITIES)
    settings = dig(declared, "extensions", APPS)
    has_no_types = settings is not None and not isinstance(dig(settings, "mimeTypes"), list)
    if has_no_types and seen.notes.first_time("app-types-missing"):
        yield Finding("app-types-missing", f"{APPS} is declared as {quote(settings)}")

    extension = _EXTENSION_OF.get(method.partition("/")[0])
    offered = seen.server.capabilities.get("modern")
    if extension and offered is not None and request.revision in revisions.MODERN and not task:
        if dig(offered, "extensions", extension) is None:
            detail = f"{quote(method)} needs the extension {extension}"
            yield Finding("server-capability-undeclared", detail, _ONLY_WITH_THE_EXTENSION)

    if request.revision and revisions.has(request.revision, Feature.SESSION_TASKS):
        yield from _check_legacy_task_request(seen, method, params)


def _check_legacy_task_request(seen: Seen, method: str, params: Json) -> Iterator[Finding]:
    if method.startswith("tasks/") and dig(params, "_meta", _RELATED_TASK) is not None:
        yield Finding("client-task-meta-needless", f"{quote(method)} has related-task in its _meta")

    declared = seen.server.capabilities.get("legacy")
    path = ("tasks", "requests", *method.split("/"))
    if params.get("task") is not None and declared is not None and dig(declared, *path) is None:
        detail = f"a task needs {quote('.'.join(path))}"
        yield Finding("server-capability-undeclared", detail, _ONLY_IF_DECLARED)


def check_task_of_client(request: Request, result: Json, revision: str) -> Iterator[Finding]:
    """For the client's result, if it starts a task or tells the state of one."""
    starts_a_task = "task" in result and "task" in request.params
    if not starts_a_task and request.method not in ("tasks/get", "tasks/cancel", "tasks/list"):
        return

    row = "task" if starts_a_task else request.method
    misfit = shapes.misfit("server-results", row, revision, result, "result")
    status = dig(result, "task", "status")
    if misfit:
        yield Finding("client-task-misbehaves", misfit)
    elif starts_a_task and status != "working":
        yield Finding("client-task-misbehaves", f"the task starts as {quote(status)}")


def check_progress(seen: Seen, params: Json, request: Request | None) -> Iterator[Finding]:
    """`request` is the server's, with the token of this notification."""
    conversation = seen.conversation
    if not conversation.revision:
        return  # the capture lacks the start of the session, or it is modern

    if request is None:
        if conversation.server_requests.is_complete:
            token = quote(params.get("progressToken"))
            yield Finding("client-progress-invalid", f"no request has the token {token}")
        return

    # Over HTTP each message has a POST of its own, and may overtake another.
    if seen.exchange.is_http:
        return

    progress: Any = params.get("progress")
    earlier = notes_of(request).progress
    if request.has_response and "task" not in request.params:
        detail = f"progress was sent after the response for id {quote(request.id)}"
        yield Finding("client-progress-invalid", detail)
    elif isinstance(progress, int | float):
        notes_of(request).progress = progress
        if earlier is not None and progress <= earlier:
            detail = f"progress {quote(progress)} was sent after {quote(earlier)}"
            yield Finding("client-progress-invalid", detail)
