"""The choice of era. It comes before every check, because an error's code and status depend on it."""

from collections.abc import Mapping
from typing import Any

import msgspec

from refserver.protocol import envelope, headers, revisions
from refserver.protocol.messages import Json, is_id
from refserver.protocol.revisions import LEGACY, MODERN, Era, ServedEras
from refserver.protocol.text import quote

# Stands for the value of a frame that was refused before it was parsed, or that has no body.
UNREAD = object()


class Route(msgspec.Struct, frozen=True):
    """How a frame is served. `revision` is None until one is settled. `reason` is None when nothing shows the era."""

    era: Era
    revision: str | None
    reason: str | None
    # The frame itself does not show the era.
    is_guess: bool = False


class Evidence(msgspec.Struct, frozen=True):
    """What is known of a frame apart from its content."""

    served: ServedEras = "dual"
    is_http: bool = False
    headers: Mapping[str, str] = {}
    # Of the client's legacy session, if it has one, and of its latest request.
    session_revision: str | None = None
    latest_revision: str | None = None
    # For a cancellation: the route of the request that it names.
    cancels: Route | None = None


def choose(value: Any, known: Evidence) -> Route:
    """The route of any JSON value, however malformed."""
    if value is UNREAD or value == []:
        return _guess(known)
    if known.cancels and not known.is_http:
        return Route(known.cancels.era, known.cancels.revision, "it cancels a request of that era")
    for item in value if isinstance(value, list) else [value]:
        message = item if isinstance(item, dict) else {}
        era, reason = _era_of(message, known)
        if (
            era == "legacy"
            and known.latest_revision in MODERN
            and _hides_its_envelope(message, known)
        ):
            return Route(
                "modern",
                known.latest_revision,
                "_meta is no object, and the last request was modern",
                True,
            )
        if era == "modern":  # one modern item makes a batch modern, and so refused
            named = (
                envelope.meta_of(message).get(envelope.VERSION),
                known.headers.get(headers.VERSION),
                known.latest_revision,
            )
            return Route(
                era, next((each for each in named if each in MODERN), revisions.NEWEST[era]), reason
            )
    if known.session_revision:
        return Route(era, known.session_revision, reason)
    if (
        isinstance(value, dict)
        and message.get("method") == "initialize"
        and is_id(message.get("id"))
    ):
        params = message.get("params")
        return Route(
            era,
            revisions.negotiate(isinstance(params, dict) and params.get("protocolVersion")),
            reason,
        )
    guessed = _guess(known).revision
    return Route(era, None if guessed in MODERN and "method" in message else guessed, reason)


def _hides_its_envelope(message: Json, known: Evidence) -> bool:
    if known.session_revision or known.is_http or message.get("method") == "initialize":
        return False
    params = message.get("params")
    return (
        isinstance(params, dict)
        and not isinstance(params.get("_meta"), dict | None)
        and "id" in message
    )


def _era_of(message: Json, known: Evidence) -> tuple[Era, str]:
    if known.served != "dual":
        return known.served, f"only the {known.served} era is served here"
    method, version = message.get("method"), known.headers.get(headers.VERSION)
    if envelope.is_in(message):
        return "modern", "params._meta holds the envelope"
    if method == "initialize":
        return "legacy", "the method is initialize"
    if version in MODERN or (
        version and version not in LEGACY and headers.SESSION not in known.headers
    ):
        return "modern", f"MCP-Protocol-Version is {quote(version)}"
    if headers.SESSION in known.headers:
        return "legacy", "Mcp-Session-Id is sent, and no envelope"
    if known.session_revision:
        return "legacy", "this connection has had initialize, and there is no envelope"
    if method == "server/discover":
        return "modern", "the method is server/discover"
    if "id" not in message and known.latest_revision in MODERN:
        return "modern", "this connection has had modern requests alone"
    return "legacy", "there is no envelope, and no session"


def _guess(known: Evidence) -> Route:
    version = known.headers.get(headers.VERSION)
    if version in MODERN and known.served != "legacy":
        return Route("modern", version, f"MCP-Protocol-Version is {version}")
    if known.is_http and known.session_revision:
        return Route("legacy", known.session_revision, "Mcp-Session-Id is sent")
    if known.latest_revision:
        return Route(
            revisions.ERAS[known.latest_revision],
            known.latest_revision,
            "the last request was of that era",
            True,
        )
    if known.served == "modern":
        return Route("modern", revisions.NEWEST["modern"], None)
    return Route("legacy", version if version in LEGACY else None, None)
