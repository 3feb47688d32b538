"""Choosing the era in which a frame is served. `_era_of` is the table that decides.

This comes before every check of the message, because an error's code and status depend on the era.
So it must work on any JSON value, however malformed.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from refserver.protocol import envelope, guessing, headers, revisions
from refserver.protocol.messages import Json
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


def _era_of(message: Json, meta: Json, known: Evidence) -> tuple[Era, str]:
    """The era, and the reason for it. The first row that applies decides."""
    if known.served != "dual":  # `--era` leaves no choice
        return known.served, f"only the {known.served} era is served here"

    # 1. The envelope, whatever came before it.
    if envelope.VERSION in meta or envelope.CAPABILITIES in meta:
        return "modern", "params._meta has the modern fields"

    # 2. The legacy opening.
    if message.get("method") == "initialize":
        return "legacy", "the method is initialize"

    # 3. The version header.
    if headers.claim_modern_era(known.headers):
        return "modern", f"MCP-Protocol-Version is {quote(known.headers[headers.VERSION])}"

    # 4. A session, on HTTP or on stdio.
    if headers.SESSION in known.headers:
        return "legacy", "Mcp-Session-Id is sent"
    if known.session_revision:
        return "legacy", "this connection has had initialize"

    # 5. What a modern client may send first, and its notifications, which have no envelope.
    if message.get("method") == "server/discover":
        return "modern", "the method is server/discover"
    if "id" not in message and known.latest_revision in MODERN:
        return "modern", "this connection has had only modern requests"

    # 6. Anything else. The legacy lifecycle refuses it, unless it needs no session.
    return "legacy", "params._meta lacks the modern fields, and there is no session"


def choose(value: Any, known: Evidence) -> Route:
    """Apply the table to a frame, and add the revision."""
    if value is UNREAD or value == []:
        return _route_without_content(known)
    if known.cancels and not known.is_http:
        return Route(known.cancels.era, known.cancels.revision, "it cancels a request of that era")

    in_header = known.headers.get(headers.VERSION)
    latest = known.latest_revision

    # One modern item makes a whole batch modern. The modern lifecycle then refuses the batch.
    items = value if isinstance(value, list) else [value]
    for item in items:
        message = item if isinstance(item, dict) else {}
        meta = envelope.meta_of(message)

        era, reason = _era_of(message, meta, known)
        if era == "modern":
            return Route("modern", guessing.modern_revision(meta, in_header, latest), reason)

        is_modern_stdio = latest in MODERN and not known.is_http and not known.session_revision
        if is_modern_stdio and guessing.may_have_meant_an_envelope(message):
            reason = "_meta is not an object, and the last request was modern"
            return Route("modern", latest, reason, is_guess=True)

    revision = known.session_revision or guessing.legacy_revision(value, in_header, latest)
    return Route("legacy", revision, reason)


def _route_without_content(known: Evidence) -> Route:
    """With no message for the table to read, the headers or the last request decide."""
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
