"""Checks on a result, given its request."""

from collections.abc import Iterator
from typing import Any

from inspector.checks import (
    apps,
    declarations,
    eras,
    errors,
    legacy_clients,
    lifecycle,
    notifications,
    paging,
    prompts,
    resources,
    rounds,
    shapes,
    skills,
    task_support,
    tasks,
    tools,
)
from inspector.checks.finding import Finding
from inspector.checks.meta import check_server_meta
from inspector.checks.state import Seen, notes_of
from inspector.traffic.pairing import Request
from inspector.values.lenient import dig
from refserver.protocol import envelope, revisions
from refserver.protocol.messages import Json
from refserver.protocol.text import quote

_MOST_COMPLETIONS = 100


def check_result(seen: Seen, request: Request, result: Json) -> Iterator[Finding]:
    lifecycle.note_result(seen)

    revision = request.revision
    if request.method == "initialize":
        yield from lifecycle.check_initialize_result(seen, request, result)
        revision = _revision_of_initialize_result(result)
    if revision is None:
        return

    is_modern = revision in revisions.MODERN
    looks_modern = "resultType" in result or "supportedVersions" in result
    if is_modern and request.method == "server/discover" and not looks_modern:
        return  # a legacy server that responds to every method

    if "resultType" in result:
        due_error = errors.check_error_was_not_due(seen, request)
        if due_error:
            yield due_error
            return

    kind = _kind_of(request, result, is_modern)
    if kind == "complete":
        yield from _check_complete(seen, request, result, revision)
    else:
        yield from _check_other_kind(seen, request, result, kind, revision)

    if is_modern:
        yield from notifications.check_level_was_known(seen, request)
    yield from eras.check_result(seen, request, result, revision)
    yield from task_support.check_result(seen, request, result, revision)
    yield from check_server_meta(seen, result, "result", revision)


def _revision_of_initialize_result(result: Json) -> str | None:
    chosen = result.get("protocolVersion")
    if not isinstance(chosen, str):
        return revisions.NEWEST["legacy"]  # whose shape then shows what is wrong
    return chosen if chosen in revisions.LEGACY else None


def _kind_of(request: Request, result: Json, is_modern: bool) -> Any:
    if is_modern:
        return result.get("resultType", "complete")
    if "task" in request.params and notes_of(request).became_task:
        return "task"
    return "complete"


def _check_complete(seen: Seen, request: Request, result: Json, revision: str) -> Iterator[Finding]:
    method = request.method

    misfit = shapes.misfit("server-results", method, revision, result, "result", "Result")
    may_repeat_a_bad_uri = method == "resources/read" and notes_of(request).fault
    if misfit and not may_repeat_a_bad_uri:
        detail = f"{method}: {misfit}"
        yield Finding("wrong-for-revision", detail, subject=method, revision=revision)
    elif revision in revisions.MODERN and "resultType" not in result:
        detail = f"{quote(method)}: result.resultType is missing, in {revision}"
        yield Finding("wrong-for-revision", detail, situation="no-result-type")

    yield from declarations.check_result(seen, request, result, revision)
    if method.endswith("/list"):
        yield from paging.check_page(seen, request, result, revision)

    if skills.is_declared(seen):
        yield from skills.check_result(seen, request, result, revision)

    if method == "tools/list":
        apps.note_tools(seen, result.get("tools"))
        for finding in tools.check_listing(result.get("tools"), revision):
            finding.detail = f"{method}: {finding.detail}"
            yield finding
    elif method == "tools/call":
        tool = seen.server.tools.get(str(request.params.get("name")))
        yield from tools.check_outcome(tool, result, revision)
        yield from apps.check_outcome(tool, result)
    elif method == "prompts/list":
        prompts.note_listing(seen, result.get("prompts"))
    elif method == "prompts/get":
        yield from prompts.check_result(request, result)
    elif method == "server/discover" and revision in revisions.MODERN:
        legacy_clients.note_discovery(seen, result)
        lifecycle.note_discovery(seen, result)
    elif method == "resources/list":
        resources.note_listing(seen, result.get("resources"))
    elif method == "resources/read":
        yield from resources.check_contents(seen, result.get("contents"))
        yield from apps.check_read(seen, request, result, revision)
    elif method == "completion/complete":
        yield from _check_completion(result)
    elif method.startswith("tasks/") and revision >= "2025-11-25":
        yield from tasks.check_result(seen, request, result, revision)
    elif method == "subscriptions/listen" and revision in revisions.MODERN:
        yield from notifications.check_end_of_subscription(request, result)


def _check_completion(result: Json) -> Iterator[Finding]:
    values = dig(result, "completion", "values")
    if isinstance(values, list) and len(values) > _MOST_COMPLETIONS:
        detail = f"result.completion.values has {len(values)} items; the limit is 100"
        yield Finding("wrong-for-revision", detail)


def _check_other_kind(
    seen: Seen, request: Request, result: Json, kind: Any, revision: str
) -> Iterator[Finding]:
    if kind not in ("input_required", "task"):
        if not isinstance(kind, str) or not _has_other_extension(seen, request):
            detail = f"resultType is {quote(kind)}, which no agreed extension defines"
            yield Finding("invalid-result-type", detail)
        return

    misfit = shapes.misfit("server-results", kind, revision, result, "result", "Result")
    if misfit:
        yield Finding("wrong-for-revision", f"{request.method}: {misfit}", subject=request.method)

    if kind == "input_required":
        yield from rounds.check_input_required(seen, request, result, revision)
    else:
        yield from tasks.check_creation(seen, request, result, revision)


def _has_other_extension(seen: Seen, request: Request) -> bool:
    """Whether both sides may have an extension that defines a type of result of its own."""
    client_extensions = dig(request.capabilities, "extensions")
    if not isinstance(client_extensions, dict):
        return False

    server_capabilities = seen.server.capabilities.get("modern")
    for name in client_extensions.keys() - {envelope.TASKS}:
        if server_capabilities is None or dig(server_capabilities, "extensions", name) is not None:
            return True
    return False
