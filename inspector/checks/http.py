"""Checks on the headers of a Streamable HTTP request, and on the head of its response."""

import re
from collections.abc import Iterator

from inspector.checks import streams
from inspector.checks.finding import NO_CLAUSE, Doubt, Finding, must
from inspector.checks.state import Seen, excuse, notes_of, notes_on
from inspector.traffic.pairing import Request
from refserver.protocol import headers, revisions
from refserver.protocol.credentials import MASK
from refserver.protocol.headers import JSON, SSE
from refserver.protocol.revisions import Feature
from refserver.protocol.text import quote

# A gateway gives these while its server is down or slow.
GATEWAY_STATUSES = (502, 503, 504)
# These tell the client to try again after a redirect, a sign-in, a new session or a wait.
_TRY_AGAIN = (307, 308, 401, 403, 404, 429)
# What a GET may get in place of a stream. 409 is how the official SDKs refuse a second one.
_NO_STREAM = (405, 409, 307, 308, 401, 403, 429)

_WELL_FORMED_ORIGIN = re.compile(r"null|[\w+.-]+://([\w.-]+|\[[\da-fA-F:.]+\])(:\d+)?")
_VISIBLE_ASCII = re.compile(r"[!-~]+")
_LEGACY_PAGE = "2025-11-25/basic/transports"


# The client's request.


def has_unread_body(seen: Seen) -> bool:
    """Whether the server refused the request before it read, and recorded, the body."""
    exchange = seen.exchange
    if seen.message.data:
        return False
    declared_length = exchange.header("content-length")
    if declared_length is not None:
        return declared_length != "0"
    return exchange.header("transfer-encoding") is not None


def has_cut_body(seen: Seen) -> bool:
    declared_length = seen.exchange.header("content-length") or ""
    if not declared_length.isdecimal() or len(declared_length) > 18:
        return False

    # Masking a credential changes the length of the recorded body.
    data = seen.message.data
    return len(data) < int(declared_length) and MASK.encode() not in data


def _accepted_types(seen: Seen) -> set[str]:
    accept = seen.exchange.header("accept") or ""
    return {headers.media_type(part) for part in accept.split(",")}


def _shown_header(seen: Seen, name: str) -> str:
    value = seen.exchange.header(name)
    return quote(value) if value else "missing"


def check_post_request(seen: Seen) -> Iterator[Finding]:
    if not _accepted_types(seen) >= {JSON, SSE}:
        yield Finding("accept-incomplete", f"Accept is {_shown_header(seen, 'accept')}")

    if headers.media_type(seen.exchange.header("content-type") or "") != JSON:
        detail = f"Content-Type is {_shown_header(seen, 'content-type')}"
        yield Finding("content-type-not-json", detail)


def check_get_request(seen: Seen) -> Iterator[Finding]:
    revision = seen.conversation.revision
    if revision is None or seen.exchange.path not in seen.endpoint.paths:
        return

    if SSE not in _accepted_types(seen):
        detail = f"the Accept of a GET is {_shown_header(seen, 'accept')}"
        rule = must(f"{_LEGACY_PAGE}#listening-for-messages-from-the-server")
        yield Finding("accept-incomplete", detail, rule)

    yield from check_version_header(seen, revision)
    yield from streams.check_resumption(seen)


def check_version_header(seen: Seen, revision: str) -> Iterator[Finding]:
    if not seen.exchange.is_http:
        return

    sent = seen.exchange.header(headers.VERSION)
    is_required = revisions.has(revision, Feature.VERSION_HEADER)

    if sent is None and is_required:
        yield Finding("version-header-missing", f"the session uses {revision}")
    elif sent is not None and sent != revision:
        detail = f"MCP-Protocol-Version is {quote(sent)}, not {revision}"
        yield Finding("version-header-differs", detail, None if is_required else NO_CLAUSE)


# The head of the server's response.


def check_response_head(seen: Seen) -> Iterator[Finding]:
    response_headers = headers.combine(seen.frame.headers or [])
    media_type = headers.media_type(response_headers.get("content-type", ""))
    status = seen.frame.status or 0
    http_method = seen.exchange.http_method

    if http_method == "GET":
        yield from _check_response_to_get(seen, status, media_type)
    elif http_method == "POST" and status < 300:
        yield from _check_accepted_post(seen, status, media_type)
        yield from _check_new_session(seen, response_headers.get(headers.SESSION))
    elif http_method == "POST":
        yield from _check_refused_post(seen, status)


def _check_accepted_post(seen: Seen, status: int, media_type: str) -> Iterator[Finding]:
    exchange = seen.exchange

    # A server that could have refused the frame has opened a stream for it, so a response is due.
    if notes_on(exchange).may_be_refused and status == 200 and media_type == SSE:
        for request in exchange.requests:
            notes_of(request).is_excused = notes_of(request).fault is not None

    is_response_due = any(map(seen.was_owed_a_response, exchange.requests))

    if exchange.is_one_way and status != 202 and not seen.message.data:
        if not notes_on(exchange).has_client_fault:
            detail = f"a notification or response got HTTP {status}, not 202"
            yield Finding("wrong-status-for-era", detail, situation="not-202")
    elif is_response_due and status == 200 and media_type not in (JSON, SSE):
        detail = f"Content-Type is {quote(media_type)}, not JSON or an event stream"
        yield Finding("wrong-status-for-era", detail, situation="content-type")

    if seen.notes.was_refused_a_stream and is_response_due:
        seen.notes.was_refused_a_stream = False
        detail = "a GET got HTTP 404, not 405, although its session is still open"
        yield Finding("wrong-stream", detail)


def _check_new_session(seen: Seen, session_id: str | None) -> Iterator[Finding]:
    requests = seen.exchange.requests
    if not any(
        request.method == "initialize" and not notes_of(request).fault for request in requests
    ):
        return

    endpoint = seen.endpoint
    endpoint.paths.add(seen.exchange.path)
    endpoint.gives_sessions = bool(endpoint.gives_sessions) or session_id is not None

    if session_id is not None and not _VISIBLE_ASCII.fullmatch(session_id):
        detail = f"the session id {quote(session_id)} is not visible ASCII"
        rule = must(f"{_LEGACY_PAGE}#session-management")
        yield Finding("wrong-stream", detail, rule, situation="session-id")


def _check_refused_post(seen: Seen, status: int) -> Iterator[Finding]:
    exchange = seen.exchange
    owed = filter(seen.was_owed_a_response, exchange.requests)
    valid = [each for each in owed if not notes_of(each).fault]

    excuse(exchange.requests)

    if notes_on(exchange).has_client_fault or _is_era_detection(seen, valid):
        return
    if not valid and not exchange.is_one_way:
        return
    if not _WELL_FORMED_ORIGIN.fullmatch(exchange.header("origin") or "null"):
        return

    what = quote(valid[0].method) if valid else "a notification or response"
    has_json_rpc_body = b'"jsonrpc"' in seen.message.data[:4096]

    if status == 503 and has_json_rpc_body:
        return  # the server is at a limit, and says so

    doubt = Doubt.ABSENCE if status in GATEWAY_STATUSES else None
    if status >= 500 and (has_json_rpc_body or not valid):
        yield Finding("refused-with-5xx", f"{what} got HTTP {status}", doubt=doubt)
    elif status >= 500:
        yield Finding("http-server-error", f"{what} got HTTP {status}", doubt=doubt)
    elif valid and status not in _TRY_AGAIN and not has_json_rpc_body:
        yield Finding("request-refused", f"{what} got HTTP {status}, and no JSON-RPC error")


def _is_era_detection(seen: Seen, requests: list[Request]) -> bool:
    """A legacy server may refuse a modern client's first request in any way."""
    if "modern" in seen.server.capabilities:
        return False
    return any(request.revision in revisions.MODERN for request in requests)


def _check_response_to_get(seen: Seen, status: int, media_type: str) -> Iterator[Finding]:
    exchange = seen.exchange
    notes = seen.notes
    if notes_on(exchange).has_client_fault or exchange.path not in seen.endpoint.paths:
        return
    if exchange.header(headers.VERSION) not in (None, *revisions.LEGACY):
        return  # an unknown version must get 400, and the modern era has no GET
    if exchange.header("last-event-id"):
        return

    has_ended = notes.delete_sent_at is not None or notes.refusal is not None
    is_in_session = seen.conversation.revision is not None and not has_ended
    names_session = exchange.header(headers.SESSION) is not None
    needs_no_session = seen.endpoint.gives_sessions is False and not names_session
    if not is_in_session and not needs_no_session:
        return
    if status in _NO_STREAM or (status == 200 and media_type == SSE):
        return
    if exchange.case and exchange.header("host") != seen.frame.connection:
        return  # a probe has named another host, which a server may refuse in any way

    if status == 404 and is_in_session:
        notes.was_refused_a_stream = True
        detail = "a GET got HTTP 404: either the session has ended, or the status should be 405"
        yield Finding("request-refused", detail)
    elif "ended-session-not-404" not in notes.reported:
        body = quote(media_type) if media_type else "no stream"
        detail = f"a GET got HTTP {status} with {body}, not an event stream or 405"
        yield Finding("wrong-stream", detail)
