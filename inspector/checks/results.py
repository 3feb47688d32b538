"""Checks on a result or an error, given its request."""

from collections.abc import Iterator
from typing import Any

from inspector.checks import shapes, tools
from inspector.checks.state import SERVER_CAPABILITY, Observed, bad_meta_key
from inspector.checks.unprompted import check_question
from inspector.wire.conversation import Request
from inspector.wire.lenient import dig
from inspector.wire.recent import Recent
from refserver.protocol import envelope, revisions
from refserver.protocol.errors import RESERVED_CODES, RETIRED_CODES, Problem
from refserver.protocol.messages import Json
from refserver.protocol.observed import ALL_CLASSES, ObservedProblem
from refserver.protocol.revisions import Feature
from refserver.protocol.text import quote

_METHOD_NOT_FOUND = ALL_CLASSES["method-not-found"]
# The classes whose code and status a modern server has no choice about.
_FIXED = [
    ALL_CLASSES[name] for name in ("header-mismatch", "unsupported-version", "capability-missing")
]
_MODERN_STATUS = {
    row.code_in("modern"): row.status_in("modern") for row in (*_FIXED, _METHOD_NOT_FOUND)
}
_MAY_ASK = ("tools/call", "prompts/get", "resources/read")
_ENDED = ("completed", "failed", "cancelled")


def check_result(seen: Observed, asked: Request, result: Json) -> Iterator[Problem]:
    revision = asked.revision
    if asked.method == "initialize":
        chosen = result.get("protocolVersion")
        revision = (
            chosen
            if chosen in revisions.LEGACY
            else None
            if isinstance(chosen, str)
            else revisions.LEGACY[0]
        )
        if revision is None:
            yield ObservedProblem("unknown-revision", f"protocolVersion is {quote(chosen)}")
    if revision is None:
        return
    is_modern = revision in revisions.MODERN
    if (
        is_modern
        and asked.method == "server/discover"
        and not result.keys() & {"resultType", "supportedVersions"}
    ):
        return  # a legacy server that responds to every method
    if (fault := ALL_CLASSES.get(asked.fault or "")) in _FIXED and fault and "resultType" in result:
        yield ObservedProblem(
            "wrong-code-for-era", f"expected the error {fault.code_in('modern')}; got a result"
        )
        return
    kind = (
        result.get("resultType", "complete")
        if is_modern
        else "task"
        if "task" in asked.about and asked.became_task
        else "complete"
    )
    if kind != "complete":
        yield from _check_other_type(seen, asked, result, kind, revision)
    elif wrong := shapes.misfit(
        "server-results", asked.method, revision, result, "result", "Result"
    ):
        yield ObservedProblem("wrong-for-revision", wrong)
    elif is_modern and "resultType" not in result:
        yield ObservedProblem("wrong-for-revision", f"result.resultType is missing, in {revision}")
    if kind == "complete":
        yield from _check_contracts(seen, asked, result, revision)
    if (key := bad_meta_key(result, revision)) is not None:
        yield ObservedProblem("bad-meta-key", f"result._meta has the key {quote(key)}")


def _check_other_type(
    seen: Observed, asked: Request, result: Json, kind: Any, revision: str
) -> Iterator[Problem]:
    server, extensions = seen.conversation.server, dig(asked.capabilities, "extensions")
    extensions = set(extensions) if isinstance(extensions, dict) else set()
    if kind not in ("input_required", "task"):
        agreed = extensions - {envelope.TASKS}  # one of these may have a type of its own
        if (declared := server.capabilities.get("modern")) is not None:
            agreed = {name for name in agreed if dig(declared, "extensions", name) is not None}
        if not agreed or not isinstance(kind, str):
            yield ObservedProblem(
                "invalid-result-type",
                f"resultType is {quote(kind)}, which no agreed extension defines",
            )
    elif wrong := shapes.misfit("server-results", kind, revision, result, "result", "Result"):
        yield ObservedProblem("wrong-for-revision", wrong)
    if kind == "input_required":
        rule, questions = ("MUST", f"{revision}/basic/patterns/mrtr"), result.get("inputRequests")
        if asked.method not in _MAY_ASK:
            yield ObservedProblem(
                "invalid-result-type",
                f"{quote(asked.method)} must not return input_required",
                rule=rule,
            )
        elif not questions and "requestState" not in result:
            yield ObservedProblem(
                "invalid-result-type",
                "input_required has neither inputRequests nor requestState",
                rule=rule,
            )
        for question in questions.values() if isinstance(questions, dict) else ():
            yield from check_question(
                dig(question, "method"), dig(question, "params"), asked.capabilities, revision
            )
        key, state = (asked.method, str(asked.about.get("name"))), result.get("requestState")
        server.states[key] = given = server.states.get(key) or Recent()
        given[hash(state) if isinstance(state, str) else None] = None
        asked.about["asked"] = True
    elif kind == "task":
        task = result if revision in revisions.MODERN else result.get("task")
        server.tasks[str(dig(task, "taskId"))] = dig(task, "status"), asked.about.get("name")
        if revision not in revisions.MODERN:
            if dig(task, "status") in _ENDED or dig(task, "status") == "input_required":
                yield ObservedProblem(
                    "task-misbehaves",
                    f"the task starts as {quote(dig(task, 'status'))}, not as working",
                )
        elif asked.method != "tools/call":
            yield ObservedProblem(
                "invalid-result-type",
                f"{quote(asked.method)} must not return a task",
                rule=("MUST", "ext-tasks"),
            )
        elif asked.capabilities is not None and envelope.TASKS not in extensions:
            yield ObservedProblem(
                "invalid-result-type",
                "a task was returned to a client that did not declare tasks",
                rule=("MUST", "ext-tasks"),
            )


def _check_contracts(
    seen: Observed, asked: Request, result: Json, revision: str
) -> Iterator[Problem]:
    server, method = seen.conversation.server, asked.method
    if method == "tools/list":
        yield from tools.check_listing(result.get("tools"), revision)
    elif method == "tools/call":
        yield from tools.check_outcome(
            server.tools.get(str(asked.about.get("name"))), result, revision
        )
    elif method == "completion/complete" and isinstance(
        values := dig(result, "completion", "values"), list
    ):
        if len(values) > 100:
            yield ObservedProblem(
                "wrong-for-revision",
                f"result.completion.values has {len(values)} items; the limit is 100",
            )
    elif method in ("tasks/get", "tasks/result") and revision >= "2025-11-25":
        yield from _check_task(seen, asked, result, revision)
    cursor, following = asked.about.get("cursor"), result.get("nextCursor")
    if method.endswith("/list") and isinstance(following, str):
        server.cursors[method, following[:1000]] = result.get("cacheScope")
        if following == cursor:
            yield ObservedProblem("cursor-loop", f"nextCursor is {quote(following)} again")
    if revision in revisions.MODERN and isinstance(cursor, str):
        if (before := server.cursors.get((method, cursor[:1000]))) not in (
            None,
            scope := result.get("cacheScope"),
        ):
            rule = "MUST", f"{revision}/server/utilities/caching#interaction-with-pagination"
            yield ObservedProblem(
                "wrong-for-revision",
                f"cacheScope is {quote(scope)} after a page with {quote(before)}",
                rule=rule,
            )


def _check_task(seen: Observed, asked: Request, result: Json, revision: str) -> Iterator[Problem]:
    server, task_id = seen.conversation.server, str(asked.about.get("taskId"))
    before, name = server.tasks.get(task_id, (None, None))
    outcome = result.get("result") if asked.method == "tasks/get" else result
    if asked.method == "tasks/get":
        status = result.get("status")
        due = {"completed": "result", "failed": "error", "input_required": "inputRequests"}.get(
            str(status)
        )
        # Two polls may cross, so the status is compared with what was known when this one was sent.
        if asked.about.get("status") in _ENDED and status != asked.about["status"]:
            yield ObservedProblem(
                "task-misbehaves",
                f"the task was {asked.about['status']}, and is now {quote(status)}",
            )
        elif revision in revisions.MODERN and due and due not in result:
            yield ObservedProblem("task-misbehaves", f"the task is {status}, and has no {due}")
        server.tasks[task_id] = before if before in _ENDED else status, name
    elif revisions.has(revision, Feature.SESSION_TASKS) and not dig(
        result, "_meta", "io.modelcontextprotocol/related-task"
    ):
        yield ObservedProblem(
            "task-misbehaves", "the result of tasks/result has no related-task in its _meta"
        )
    if name is not None and isinstance(outcome, dict):
        if wrong := shapes.misfit(
            "server-results", "tools/call", revision, outcome, "the task's result"
        ):
            yield ObservedProblem("wrong-for-revision", wrong)
        yield from tools.check_outcome(server.tools.get(str(name)), outcome, revision)


def check_error(
    seen: Observed, asked: Request, error: Json, status: int | None
) -> Iterator[Problem]:
    code, server = error["code"], seen.conversation.server
    era: revisions.Era = "modern" if asked.revision in revisions.MODERN else "legacy"
    if (
        code == _METHOD_NOT_FOUND.code_in(era)
        and asked.revision
        and (needed := _advertised(seen, asked, era))
    ):
        yield ObservedProblem(
            "capability-refused",
            f"{asked.method} got {code}, though {'.'.join(needed)} is advertised",
        )
    if asked.revision and (code == ALL_CLASSES["url-elicitation-required"].code) == (
        era == "legacy"
    ):
        if wrong := shapes.misfit(
            "error-data", str(code), asked.revision, error.get("data"), "error.data"
        ):
            yield ObservedProblem("wrong-for-revision", wrong)
    # Until the server is known to be modern, this may be a legacy response to era detection.
    if era == "legacy" or (asked.method == "server/discover" and code not in RESERVED_CODES):
        return
    if "modern" not in server.capabilities and code not in (*RESERVED_CODES, *RETIRED_CODES):
        return
    if code in RETIRED_CODES or (code in RESERVED_CODES and code not in _MODERN_STATUS):
        yield ObservedProblem(
            "wrong-code-for-era", f"{asked.revision} does not allow the code {code}"
        )
    elif status and (due := _MODERN_STATUS.get(code)) and status != due:
        yield ObservedProblem(
            "wrong-status-for-era", f"{code} was sent with HTTP {status}, not {due}"
        )


def _advertised(seen: Observed, asked: Request, era: revisions.Era) -> tuple[str, ...] | None:
    """The capability that promised this method, if -32601 can only mean a missing method."""
    server, needed = seen.conversation.server, SERVER_CAPABILITY.get(asked.method)
    if (
        asked.method in _MAY_ASK
    ):  # it may mean that the name is unknown, or that a task is required or forbidden
        tool = (
            server.tools.get(str(asked.about.get("name"))) if asked.method == "tools/call" else None
        )
        if (
            tool is None
            or "task" in asked.about
            or dig(tool, "execution", "taskSupport") == "required"
        ):
            return None
    if era == "modern" and asked.method in ("logging/setLevel", "resources/subscribe"):
        return None
    return (
        needed
        if needed and dig(server.capabilities.get(era), *needed) not in (None, False)
        else None
    )
