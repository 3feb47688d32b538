"""Opening: the order of the legacy handshake, and the choice of revision in both eras."""

import re
from collections.abc import Iterator

from inspector.checks.finding import Finding, should
from inspector.checks.state import CROSSING_SECONDS, Seen, notes_of
from inspector.traffic.fallback import UNSUPPORTED_VERSION, rules_out_initialize
from inspector.traffic.pairing import Request
from inspector.values.lenient import dig
from refserver.protocol import envelope, revisions
from refserver.protocol.messages import Json
from refserver.protocol.text import quote

_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_BEFORE_STREAMABLE_HTTP = "2024-11-05"
_NEWEST_RULE = should("2025-11-25/basic/lifecycle#version-negotiation")

# A client that is refused this often for one revision is not choosing another.
_MOST_REFUSALS = 3


def check_legacy_request(seen: Seen, request: Request) -> Iterator[Finding]:
    """For any legacy request but `initialize`."""
    conversation = seen.conversation
    notes = seen.notes
    if request.method == "ping":
        return

    if conversation.offered_revision and not conversation.revision:
        detail = f"{quote(request.method)} was sent before the initialize response"
        yield Finding("client-request-early", detail)

    if conversation.revision and not notes.is_initialized:
        # Over HTTP, a request may overtake the notification.
        notes.early_request = notes.early_request or request
        waited = seen.frame.time - notes.early_request.sent_at
        if not seen.exchange.is_http or waited >= CROSSING_SECONDS:
            yield from check_at_end(seen)


def check_at_end(seen: Seen) -> Iterator[Finding]:
    notes = seen.notes
    if notes.early_request and not notes.is_initialized and notes.first_time("initialized-missing"):
        detail = "notifications/initialized was not sent"
        yield Finding("initialized-missing", detail, about=notes.early_request)


def check_initialize_request(seen: Seen) -> Iterator[Finding]:
    code = seen.server_notes.modern_error
    seen.server_notes.modern_error = None
    if code is not None:
        detail = f"initialize followed the error {code}, which only a modern server sends"
        yield Finding("fallback-after-modern-error", detail)


def check_initialize_result(seen: Seen, request: Request, result: Json) -> Iterator[Finding]:
    offered = request.params.get("protocolVersion")
    chosen = result.get("protocolVersion")
    if not isinstance(chosen, str):
        return

    agreed_before = seen.endpoint.agreed_revisions
    if chosen in revisions.MODERN:
        detail = f"initialize agreed to {chosen}, but that revision has no initialize"
        yield Finding("initialize-modern-revision", detail)
    elif chosen == offered and _DATE.fullmatch(chosen) and chosen < "2024":
        detail = f"initialize agreed to {chosen}, which is older than the protocol"
        yield Finding("version-not-negotiated", detail)
    elif chosen not in revisions.LEGACY:
        yield Finding("unknown-revision", f"protocolVersion is {quote(chosen)}")
    elif chosen != offered and isinstance(offered, str) and offered in agreed_before:
        detail = f"the client offered {offered} and got {chosen}, but another session got {offered}"
        yield Finding("version-not-negotiated", detail)
    else:
        yield from _check_against_the_list(seen, offered, chosen)

        newest = max(agreed_before, default=chosen)
        if isinstance(offered, str) and chosen != offered and chosen < newest:
            detail = (
                f"the client offered {quote(offered)} and got {chosen}, although {newest} is served"
            )
            yield Finding("version-not-negotiated", detail, _NEWEST_RULE)
        agreed_before.add(chosen)


def note_discovery(seen: Seen, result: Json) -> None:
    supported = result.get("supportedVersions")
    if isinstance(supported, list):
        seen.endpoint.listed_revisions = [each for each in revisions.LEGACY if each in supported]


def _check_against_the_list(seen: Seen, offered: object, chosen: str) -> Iterator[Finding]:
    """A server need not list its legacy revisions. If it does, they are those that it supports."""
    listed = seen.endpoint.listed_revisions
    has_this_transport = offered != _BEFORE_STREAMABLE_HTTP or not seen.exchange.is_http

    if chosen != offered and offered in listed and has_this_transport:
        detail = f"the client offered {offered} and got {chosen}, but discovery lists {offered}"
        yield Finding("version-not-negotiated", detail)
    elif listed and chosen not in listed:
        detail = f"initialize agreed to {chosen}, which server/discover does not list"
        yield Finding("revision-not-listed", detail)


def check_modern_request(seen: Seen, meta: Json) -> Iterator[Finding]:
    version = meta[envelope.VERSION]
    if seen.server_notes.refused_versions[version] == _MOST_REFUSALS:
        detail = f"{quote(version)} was sent again, after {_MOST_REFUSALS} refusals in a row"
        yield Finding("unsupported-version-repeated", detail)


def note_result(seen: Seen) -> None:
    seen.server_notes.modern_error = None
    seen.server_notes.refused_versions.clear()


def check_error(seen: Seen, request: Request, error: Json) -> Iterator[Finding]:
    code = error["code"]
    notes = seen.server_notes
    if not request.route or request.route.era != "modern":
        return

    if rules_out_initialize(error):
        notes.modern_error = code

    supported = dig(error, "data", "supported")
    if code != UNSUPPORTED_VERSION or not isinstance(supported, list):
        return

    requested = dig(error, "data", "requested")
    if isinstance(requested, str):
        notes.refused_versions[requested] += 1
        if requested != request.revision:
            return  # it has misread the request, which says nothing about its list

    if request.revision and request.revision in supported and not notes_of(request).fault:
        detail = f"{request.revision} was refused with {code}, but is in the error's own list"
        yield Finding("version-list-contradicted", detail)
