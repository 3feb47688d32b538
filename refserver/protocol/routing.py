"""Choosing the era in which a frame is served.

This comes before every check of the message, because an error's code and status depend on the era.
So it must work on any JSON value, however malformed.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from refserver.protocol import envelope, headers, revisions
from refserver.protocol.messages import Json, is_id
from refserver.protocol.revisions import LEGACY, MODERN, Era, ServedEras
from refserver.protocol.text import quote

# Stands for the value of a frame that could not be parsed, or of an HTTP request with no body.
UNREAD = object()


class Route(msgspec.Struct, frozen=True):
    """How a frame is served."""

    era: Era
    # None until a revision has been stated or agreed.
    revision: str | None
    # Why it is this era, for the capture. None if nothing shows the era.
    reason: str | None
    # True if the frame itself does not show the era, and it was taken from earlier frames.
    is_guess: bool = False


class Evidence(msgspec.Struct):
    """What is known about a frame, apart from its content."""

    served: ServedEras = "dual"
    is_http: bool = False
    headers: Mapping[str, str] = {}
    # The revision of the client's legacy session, if it has one.
    session_revision: str | None = None
    # The revision of the client's latest request.
    latest_revision: str | None = None
    # For a cancellation: the route of the request that it cancels.
    cancels: Route | None = None


def choose(value: Any, known: Evidence) -> Route:
    if value is UNREAD or value == []:
        return _route_without_content(known)
    if known.cancels and not known.is_http:
        return Route(known.cancels.era, known.cancels.revision, "it cancels a request of that era")

    # One modern item makes a whole batch modern. The modern lifecycle then refuses the batch.
    items = value if isinstance(value, list) else [value]
    for item in items:
        message = item if isinstance(item, dict) else {}
        era, reason = _era_of(message, known)

        if era == "modern":
            return Route("modern", _modern_revision(message, known), reason)
        if known.latest_revision in MODERN and _has_unreadable_envelope(message, known):
            reason = "_meta is not an object, and the last request was modern"
            return Route("modern", known.latest_revision, reason, is_guess=True)

    return Route("legacy", _legacy_revision(value, known), reason)


def _era_of(message: Json, known: Evidence) -> tuple[Era, str]:
    """The era, and the reason for it. The first rule that applies decides."""
    if known.served != "dual":
        return known.served, f"only the {known.served} era is served here"

    if envelope.is_in(message):
        return "modern", "params._meta holds the envelope"

    method = message.get("method")
    if method == "initialize":
        return "legacy", "the method is initialize"

    version = known.headers.get(headers.VERSION)
    has_session_header = headers.SESSION in known.headers
    is_unknown_version = bool(version) and version not in revisions.ALL
    if version in MODERN or (is_unknown_version and not has_session_header):
        return "modern", f"MCP-Protocol-Version is {quote(version)}"
    if has_session_header:
        return "legacy", "Mcp-Session-Id is sent, and no envelope"

    if known.session_revision:
        return "legacy", "this connection has had initialize, and there is no envelope"
    if method == "server/discover":
        return "modern", "the method is server/discover"

    # A notification has no envelope in either era.
    if "id" not in message and known.latest_revision in MODERN:
        return "modern", "this connection has had only modern requests"
    return "legacy", "there is no envelope, and no session"


def _has_unreadable_envelope(message: Json, known: Evidence) -> bool:
    """Whether this is a stdio request, outside any session, whose `_meta` breaks rule C."""
    if known.is_http or known.session_revision:
        return False
    if "id" not in message or message.get("method") == "initialize":
        return False

    params = message.get("params")
    return isinstance(params, dict) and not isinstance(params.get("_meta"), dict | None)


def _modern_revision(message: Json, known: Evidence) -> str:
    """The revision to respond in. If the request's is not served, the lifecycle says so later."""
    in_envelope: str = envelope.meta_of(message).get(envelope.VERSION, "")
    if in_envelope in MODERN:
        return in_envelope

    in_header = known.headers.get(headers.VERSION, "")
    if in_header in MODERN:
        return in_header

    if known.latest_revision and known.latest_revision in MODERN:
        return known.latest_revision
    return revisions.NEWEST["modern"]


def _legacy_revision(value: Any, known: Evidence) -> str | None:
    if known.session_revision:
        return known.session_revision

    if isinstance(value, dict) and value.get("method") == "initialize" and is_id(value.get("id")):
        params = value.get("params")
        requested = params.get("protocolVersion") if isinstance(params, dict) else None
        return revisions.negotiate(requested)

    # A request with no envelope is not of a modern revision, whatever came before it.
    revision = _route_without_content(known).revision
    message = value[-1] if isinstance(value, list) else value
    if revision in MODERN and isinstance(message, dict) and "method" in message:
        return None
    return revision


def _route_without_content(known: Evidence) -> Route:
    version = known.headers.get(headers.VERSION)
    if version in MODERN and known.served != "legacy":
        return Route("modern", version, f"MCP-Protocol-Version is {version}")
    if known.is_http and known.session_revision:
        return Route("legacy", known.session_revision, "Mcp-Session-Id is sent")

    if known.latest_revision:
        era = revisions.ERAS[known.latest_revision]
        return Route(era, known.latest_revision, "the last request was of that era", is_guess=True)

    if known.served == "modern":
        return Route("modern", revisions.NEWEST["modern"], reason=None)
    if version in LEGACY:
        return Route("legacy", version, reason=None)
    return Route("legacy", revision=None, reason=None)
