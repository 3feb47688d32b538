"""Capabilities: each side uses only what the other has declared, and serves its own."""

from collections.abc import Iterator
from typing import Any

from inspector.checks.finding import Finding, must, should
from inspector.checks.state import Seen
from inspector.traffic.extensions import DIRECTORY_READ, SKILLS, SKILLS_SPECIFICATION
from inspector.traffic.pairing import Request
from inspector.values.lenient import dig
from refserver.protocol import envelope, revisions
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Era, Feature

# The capability that the server must have declared, for each of the client's methods.
_SERVER_CAPABILITY = {
    "tools/list": ("tools",),
    "tools/call": ("tools",),
    "prompts/list": ("prompts",),
    "prompts/get": ("prompts",),
    "resources/list": ("resources",),
    "resources/read": ("resources",),
    "resources/subscribe": ("resources", "subscribe"),
    "completion/complete": ("completions",),
    "logging/setLevel": ("logging",),
}
_SKILLS_RULE = must(f"{SKILLS_SPECIFICATION}#capability-negotiation")
_EXTENSION_SETTING = {
    "skills/list": ("extensions", SKILLS),
    "skills/get": ("extensions", SKILLS),
    DIRECTORY_READ: ("extensions", SKILLS, "directoryRead"),
}
# The capability that the client must have declared, for each kind of question.
_CLIENT_CAPABILITY = {
    "sampling/createMessage": "sampling",
    "elicitation/create": "elicitation",
    "roots/list": "roots",
}


def is_declared(capabilities: Json | None, path: tuple[str, ...]) -> bool:
    return dig(capabilities, *path) not in (None, False)


def check_legacy_request(seen: Seen, request: Request, revision: str) -> Iterator[Finding]:
    declared = seen.server.capabilities.get("legacy")
    needed = _SERVER_CAPABILITY.get(request.method)
    if declared is None or needed is None or is_declared(declared, needed):
        return

    # The first revision has completion, and no capability for it.
    has_completions_capability = revision >= revisions.FIELDS_SINCE["capabilities"]["completions"]
    if needed != ("completions",) or has_completions_capability:
        yield Finding("server-capability-undeclared", f"{request.method} needs {'.'.join(needed)}")


def check_directory_read(seen: Seen, request: Request) -> Iterator[Finding]:
    declared = seen.server.capabilities.get("modern")
    if request.method != DIRECTORY_READ or declared is None:
        return

    if not is_declared(declared, _EXTENSION_SETTING[DIRECTORY_READ]):
        detail = f"{DIRECTORY_READ} needs directoryRead"
        yield Finding("server-capability-undeclared", detail, _SKILLS_RULE)


def check_question(
    method: Any, params: Any, declared: Json | None, revision: str | None
) -> Iterator[Finding]:
    """`declared` is the client's capabilities, or None if the traffic has not shown them."""
    if declared is None or not isinstance(method, str) or method not in _CLIENT_CAPABILITY:
        return

    needed: tuple[str, ...] = (_CLIENT_CAPABILITY[method],)
    has_parts = revision is not None and revisions.has(revision, Feature.URL_ELICITATION)
    if has_parts and dig(declared, *needed) is not None:
        needed += _part_needed(method, params)

    if not envelope.declares(declared, needed):
        yield Finding("client-capability-undeclared", f"{method} needs {'.'.join(needed)}")
    elif revision and has_parts:
        yield from _check_options(method, params, declared, revision)


def _check_options(method: str, params: Any, declared: Json, revision: str) -> Iterator[Finding]:
    """Using these without their capability is against a SHOULD only."""
    wants_context = dig(params, "includeContext") in ("thisServer", "allServers")
    if wants_context and not envelope.declares(declared, ("sampling", "context")):
        rule = should(f"{revision}/client/sampling#capabilities")
        yield Finding("client-capability-undeclared", "includeContext needs sampling.context", rule)

    wants_task = dig(params, "task") is not None and revisions.has(revision, Feature.SESSION_TASKS)
    needed = ("tasks", "requests", *method.split("/"))
    if wants_task and not envelope.declares(declared, needed):
        rule = should(f"{revision}/basic/utilities/tasks#capability-negotiation")
        yield Finding("client-capability-undeclared", f"a task needs {'.'.join(needed)}", rule)


def _part_needed(method: str, params: Any) -> tuple[str, ...]:
    if method == "elicitation/create":
        return ("url",) if dig(params, "mode") == "url" else ("form",)
    if method == "sampling/createMessage" and (dig(params, "tools") or dig(params, "toolChoice")):
        return ("tools",)
    return ()


def check_method_not_found(seen: Seen, request: Request, era: Era) -> Iterator[Finding]:
    """The request got -32601. Had a capability promised its method?"""
    needed = _SERVER_CAPABILITY.get(request.method) or _EXTENSION_SETTING.get(request.method)
    if needed is None or not is_declared(seen.server.capabilities.get(era), needed):
        return
    if era == "modern" and request.method in ("logging/setLevel", "resources/subscribe"):
        return  # the modern era has these capabilities, but not these methods

    # Here the code may also mean an unknown name, or that a task is required or forbidden.
    if request.method in ("prompts/get", "resources/read"):
        return
    if request.method == "tools/call":
        tool = seen.server.tools.get(str(request.params.get("name")))
        needs_task = dig(tool, "execution", "taskSupport") == "required"
        if tool is None or needs_task or "task" in request.params:
            return

    detail = f"{request.method} got -32601, though {'.'.join(needed)} is advertised"
    rule = _SKILLS_RULE if request.method in _EXTENSION_SETTING else None
    yield Finding("capability-refused", detail, rule)
