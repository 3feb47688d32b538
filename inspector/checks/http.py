"""Checks on the status and headers of a Streamable HTTP response."""

import re
from collections.abc import Iterator

from inspector.checks.state import Observed
from refserver.events.types import Frame
from refserver.protocol import headers, revisions
from refserver.protocol.errors import Problem
from refserver.protocol.headers import JSON, SSE
from refserver.protocol.observed import ObservedProblem
from refserver.protocol.text import quote

# These tell the client to retry after a redirect, a sign-in, a new session or a wait.
_TRY_AGAIN = (307, 308, 401, 403, 404, 429)


def check_head(seen: Observed, frame: Frame) -> Iterator[Problem]:
    received, status = headers.combine(frame.headers or []), frame.status or 0
    kind = headers.media_type(received.get("content-type", ""))
    if seen.http_method == "GET":
        yield from _check_get(seen, status, kind)
    elif seen.http_method == "POST" and status < 300:
        yield from _check_accepted(seen, frame, kind, received.get(headers.SESSION))
    elif seen.http_method == "POST":
        yield from _check_refused(seen, frame, status)


def _check_accepted(
    seen: Observed, frame: Frame, kind: str, session: str | None
) -> Iterator[Problem]:
    conversation, is_due = (
        seen.conversation,
        any(asked.is_owed_a_response for asked in seen.requests),
    )
    if seen.is_one_way and frame.status != 202 and not frame.data:
        yield ObservedProblem(
            "wrong-status-for-era", f"a notification or response got HTTP {frame.status}, not 202"
        )
    elif is_due and frame.status == 200 and kind not in (JSON, SSE):
        yield ObservedProblem(
            "wrong-status-for-era", f"Content-Type is {quote(kind)}, not JSON or an event stream"
        )
    if any(asked.method == "initialize" and not asked.fault for asked in seen.requests):
        conversation.server.endpoints.add(seen.path)
        conversation.server.gives_sessions = (
            session is not None or conversation.server.gives_sessions or False
        )
        if session is not None and not re.fullmatch(r"[!-~]+", session):
            rule = "MUST", f"{revisions.LEGACY[0]}/basic/transports#session-management"
            yield ObservedProblem(
                "wrong-stream", f"the session id {quote(session)} is not visible ASCII", rule=rule
            )
    elif conversation.was_refused_a_stream and is_due:
        conversation.was_refused_a_stream = False
        yield ObservedProblem(
            "wrong-stream", "a GET got HTTP 404, not 405, although its session is still open"
        )


def _check_refused(seen: Observed, frame: Frame, status: int) -> Iterator[Problem]:
    server, is_rpc = seen.conversation.server, b'"jsonrpc"' in frame.data[:4096]
    valid = [asked for asked in seen.requests if asked.is_owed_a_response and not asked.fault]
    for asked in seen.requests:  # it did not run, so it may be retried with the same id
        asked.has_response = asked.about["refused"] = True
    # A legacy server may respond to a modern client's first request in any way.
    is_probe = "modern" not in server.capabilities and any(
        asked.revision in revisions.MODERN for asked in valid
    )
    if seen.has_client_fault or is_probe or not (valid or seen.is_one_way):
        return
    what = quote(valid[0].method) if valid else "a notification or response"
    if status >= 500 and not (status == 503 and is_rpc):
        yield ObservedProblem("http-server-error", f"{what} got HTTP {status}")
    elif valid and status not in _TRY_AGAIN and not is_rpc:
        yield ObservedProblem("request-refused", f"{what} got HTTP {status}, and no JSON-RPC error")


def _check_get(seen: Observed, status: int, kind: str) -> Iterator[Problem]:
    conversation, sent = seen.conversation, seen.headers or {}
    is_in_session = conversation.revision is not None and not conversation.has_ended
    is_sessionless = conversation.server.gives_sessions is False and headers.SESSION not in sent
    if (
        seen.has_client_fault
        or seen.path not in conversation.server.endpoints
        or not (is_in_session or is_sessionless)
    ):
        return
    if sent.get(headers.VERSION) in revisions.MODERN or "last-event-id" in sent:
        return
    # 409 is how the official SDKs refuse a second stream.
    if status in (405, 409, 307, 308, 401, 403, 429) or (status == 200 and kind == SSE):
        return
    if status == 404 and is_in_session:
        conversation.was_refused_a_stream = True
        yield ObservedProblem(
            "request-refused",
            "a GET got HTTP 404: either the session has ended, or the status should be 405",
        )
    else:
        yield ObservedProblem(
            "wrong-stream",
            f"a GET got HTTP {status} with {quote(kind) if kind else 'no stream'}, "
            "not an event stream or 405",
        )
