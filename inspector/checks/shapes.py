"""Whether one message fits its revision, by the official types. The server does not use them, so that it
stays a second reading of the specification."""

from collections.abc import Callable
from typing import Any

from inspector.wire.lenient import dig
from refserver.protocol import envelope, revisions
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Feature
from refserver.protocol.text import quote, shorten, visible


def load_types() -> Any:
    from mcp_types import methods  # slow to import, and needed only when traffic is checked

    return methods


def _misfit(validate: Callable[..., object], method: str, revision: str, value: Any, root: str) -> str | None:
    try:
        validate(method, revision, value)
    except KeyError:
        return None  # a method of the server's own, or of an extension
    except ValueError as error:
        faults = error.errors() if hasattr(error, "errors") else []
        # A union reports every arm. The deepest complaint is the one about what was meant.
        fault = max(faults, key=lambda each: len(each["loc"]), default=None)
        if fault is None or fault["type"] == "string_unicode":
            return None  # invalid text has classes of its own
        steps = [str(step) for step in fault["loc"] if not str(step)[:1].isupper() and "[" not in str(step)]
        return visible(shorten(f"{'.'.join([root, *steps]).strip('.')}: {fault['msg'].lower()} in {revision}", 300))
    return None


def request_misfit(method: str, revision: str, params: Json) -> str | None:
    return _misfit(load_types().validate_client_request, method, revision, params, "")


def server_message_misfit(message: Json, revision: str) -> str | None:
    types, method = load_types(), message["method"]
    if "id" in message and revision in revisions.MODERN:
        return f"a modern server sends no requests, but this is {quote(method)}"
    if method == "elicitation/create" and not revisions.has(revision, Feature.ELICITATION):
        return f"{revision} has no elicitation"
    parse = types.parse_server_request if "id" in message else types.parse_server_notification
    return _misfit(parse, method, revision, message.get("params"), "")


def result_misfit(method: str, revision: str, result: Json) -> str | None:
    if revision in revisions.MODERN:
        kind = result.get("resultType")
        if not isinstance(kind, str):
            return f"result.resultType is {'missing' if kind is None else quote(kind)}"
        if kind not in ("complete", "input_required"):
            return None  # an extension's
        if kind == "complete" and method in envelope.CACHE_SCOPES:
            if type(ttl := result.get("ttlMs")) not in (int, float) or ttl < 0:  # type: ignore[operator]
                return f"result.ttlMs is {'missing' if ttl is None else quote(ttl)}"
            if "cacheScope" not in result:
                return "result.cacheScope is missing"
        if kind == "complete" and method in ("tools/call", "prompts/get", "resources/read"):
            # The modern type is a union with `input_required`, which any object fits.
            content = {key: value for key, value in result.items() if key != "structuredContent"}
            misfit = _misfit(load_types().validate_server_result, method, revisions.LEGACY[0], content, "result")
            return misfit and misfit.replace(revisions.LEGACY[0], revision)
    blocks = result.get("content") if method == "tools/call" else None
    for kind in (dig(block, "type") for block in (blocks if isinstance(blocks, list) else ())):
        if (needed := revisions.CONTENT_TYPES.get(str(kind))) and not revisions.has(revision, needed):
            return f"{revision} has no content of type {kind}"
    return _misfit(load_types().validate_server_result, method, revision, result, "result")
