"""What a server with no legacy era gives a legacy client.

A server counts as such only if it lists no legacy revision, and has refused a valid `initialize`.
"""

from collections.abc import Iterator

from inspector.checks.finding import Finding
from inspector.checks.state import EndpointNotes, Seen, notes_of, notes_on
from inspector.traffic.pairing import Request
from inspector.values.lenient import dumps
from refserver.protocol import headers, revisions
from refserver.protocol.errors import CLASSES
from refserver.protocol.messages import Json

# The errors that refuse a request for what it is. Any other may be a passing failure.
_REFUSALS = {
    CLASSES[name].code_in("modern")
    for name in (
        "invalid-message",
        "method-not-found",
        "invalid-params",
        "header-mismatch",
        "unsupported-version",
    )
}
# With these a server turns down a method. Others may come from what stands in front of it.
_NOT_405 = (200, 202, 204, 400, 404)


def note_discovery(seen: Seen, result: Json) -> None:
    supported = result.get("supportedVersions")
    if not isinstance(supported, list):
        return

    is_only_modern = all(str(each) > revisions.NEWEST["legacy"] for each in supported)
    seen.endpoint.only_modern_revisions = list(map(str, supported)) if is_only_modern else []
    seen.endpoint.modern_paths.add(seen.exchange.path)


def _has_no_legacy_era(endpoint: EndpointNotes) -> bool:
    has_served_initialize = bool(endpoint.agreed_revisions)
    return (
        bool(endpoint.only_modern_revisions)
        and endpoint.has_refused_initialize
        and not has_served_initialize
    )


def check_refused_initialize(seen: Seen, request: Request, error: Json) -> Iterator[Finding]:
    is_valid = not notes_of(request).fault and not notes_on(seen.exchange).has_client_fault
    # A server with a legacy era may still refuse an older revision.
    is_legacy = request.params.get("protocolVersion") == revisions.NEWEST["legacy"]
    if not (is_valid and is_legacy) or error["code"] not in _REFUSALS:
        return

    # A process of both eras may keep to the era of its first request. So only that one is proof.
    endpoint = seen.endpoint
    if seen.conversation.latest_revision is None:
        endpoint.has_refused_initialize = True

    text = dumps(error)
    is_named = any(each.encode(errors="replace") in text for each in endpoint.only_modern_revisions)
    if _has_no_legacy_era(endpoint) and not is_named:
        detail = f"initialize got {error['code']}, and the error names no supported revision"
        yield Finding("revisions-not-named", detail)


def check_response_head(seen: Seen) -> Iterator[Finding]:
    exchange = seen.exchange
    status = seen.frame.status
    if not _has_no_legacy_era(seen.endpoint) or exchange.path not in seen.endpoint.modern_paths:
        return
    if notes_on(exchange).has_client_fault:
        return

    if headers.SESSION in headers.combine(seen.frame.headers or []):
        detail = "a response has Mcp-Session-Id"
        yield Finding("legacy-http-mishandled", detail, situation="session")

    elif exchange.http_method in ("GET", "DELETE") and status in _NOT_405:
        detail = f"a {exchange.http_method} got HTTP {status}, not 405"
        yield Finding("legacy-http-mishandled", detail)

    elif status in (400, 404) and _is_discovery_with_legacy_header(seen):
        detail = f"server/discover got HTTP {status} when it had a session id or an event id"
        yield Finding("legacy-http-mishandled", detail, situation="session")


def _is_discovery_with_legacy_header(seen: Seen) -> bool:
    exchange = seen.exchange
    has_header = exchange.header(headers.SESSION) or exchange.header("last-event-id")
    return bool(has_header) and any(
        request.method == "server/discover" and request.revision in revisions.MODERN
        for request in exchange.requests
    )
