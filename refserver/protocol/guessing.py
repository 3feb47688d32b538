"""What to assume about a frame that has not been checked, so that an error has the right form.

`in_header` is the frame's MCP-Protocol-Version, and `latest` the revision of the last request.
"""

from typing import Any

from refserver.protocol import envelope, revisions
from refserver.protocol.messages import Json, is_id
from refserver.protocol.revisions import LEGACY, MODERN


def modern_revision(meta: Json, in_header: str | None, latest: str | None) -> str:
    """The revision to respond in. If the request's is not served, the lifecycle says so later."""
    for revision in (meta.get(envelope.VERSION), in_header, latest):
        if revision in MODERN:
            return revision
    return revisions.NEWEST["modern"]


def legacy_revision(value: Any, in_header: str | None, latest: str | None) -> str | None:
    """The revision to respond in, outside a session. None if nothing shows one."""
    if isinstance(value, dict) and value.get("method") == "initialize" and is_id(value.get("id")):
        params = value.get("params")
        requested = params.get("protocolVersion") if isinstance(params, dict) else None
        return revisions.negotiate(requested)

    # A request with no envelope is not of a modern revision, whatever came before it.
    message = value[-1] if isinstance(value, list) else value
    has_method = isinstance(message, dict) and "method" in message
    if has_method and (in_header in MODERN or latest in MODERN):
        return None

    if latest is None and in_header in LEGACY:
        return in_header
    return latest


def may_have_meant_an_envelope(message: Json) -> bool:
    """Whether this is a request that could have an envelope, but whose `_meta` breaks rule C."""
    if "id" not in message or message.get("method") == "initialize":
        return False

    params = message.get("params")
    return isinstance(params, dict) and not isinstance(params.get("_meta"), dict | None)
