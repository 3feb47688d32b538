"""The end of a legacy HTTP session: the server responds with 404, and the client starts anew."""

import re
from collections.abc import Iterator

from inspector.checks import waiting
from inspector.checks.finding import Doubt, Finding
from inspector.checks.state import Seen, is_owed_a_response, notes_of, notes_on
from inspector.values.lenient import is_request
from refserver.protocol import headers
from refserver.protocol.text import quote

# A request that begins this soon after a 404 may have been on its way before the client read that.
_IN_FLIGHT_SECONDS = 0.5
# So several of them, one after the other, are needed to show that the client ignores it.
_MOST_QUICK_RETRIES = 1

_SAYS_SESSION_IS_UNKNOWN = re.compile(
    rb"(no valid|invalid|unknown|expired|terminated|no such) session"
    rb"|session( id)? (is |was |has |has been )?(not found|unknown|invalid|expired|terminated)",
    re.IGNORECASE,
)

# A server may give these to any request, before it looks at the session.
_BEFORE_THE_SESSION = (307, 308, 401, 403, 429)


def _given_session_id(seen: Seen) -> str | None:
    """The id that this request names, if the transcript shows that the server gave it."""
    session_id = seen.exchange.header(headers.SESSION)
    if session_id is not None and session_id == seen.conversation.session_id:
        return session_id
    return None


def check_request(seen: Seen) -> Iterator[Finding]:
    notes = seen.notes
    exchange = seen.exchange

    if exchange.http_method == "DELETE":
        notes.delete_sent_at = notes.delete_sent_at or seen.frame.time
        yield from _check_open_requests(seen)
        return

    session_id = exchange.header(headers.SESSION)
    refusal = notes.refusal
    if session_id is None or refusal is None or exchange.http_method != "POST":
        return

    methods = [each["method"] for each in seen.message.objects if is_request(each)]
    if not methods:
        return  # a late cancellation or response belongs to the old session

    is_late = seen.frame.time - refusal.first_at >= _IN_FLIGHT_SECONDS
    has_read_404 = is_late or refusal.in_a_row > _MOST_QUICK_RETRIES or "initialize" in methods
    if has_read_404 and notes.first_time("not-restarted"):
        detail = f"the session {quote(session_id)} got HTTP 404, but the client goes on using it"
        yield Finding("session-not-restarted", detail, doubt=Doubt.TIMING)


def _check_open_requests(seen: Seen) -> Iterator[Finding]:
    """The client ends the session. No response is due from now on, but one may be overdue."""
    for request in seen.conversation.client_requests.open_requests():
        exchange = seen.transcript.exchange_numbered(request.exchange)
        is_left_to_client = exchange is not None and exchange.is_resumable and exchange.ending

        if is_owed_a_response(request) and not is_left_to_client:
            yield from waiting.check_given_up(seen, request)
        notes_of(request).is_excused = True


def note_not_found(seen: Seen) -> None:
    """A POST that names a session has got 404."""
    exchange = seen.exchange
    if exchange.http_method != "POST" or exchange.header(headers.SESSION) is None:
        return
    if seen.endpoint.paths and exchange.path not in seen.endpoint.paths:
        return
    if b"-32601" in seen.message.data[:1000]:
        return  # some servers send "Method not found" with 404 in either era

    seen.notes.note_refusal(exchange.began, seen.frame.time)


def check_status(seen: Seen) -> Iterator[Finding]:
    notes = seen.notes
    exchange = seen.exchange
    status = seen.frame.status or 0

    if status == 404:
        note_not_found(seen)
    elif status < 300 and notes.refusal and exchange.began >= notes.refusal.first_at:
        notes.refusal = None  # the session works, so that 404 was about something else

    session_id = _given_session_id(seen)
    if session_id is None or status == 404 or status in _BEFORE_THE_SESSION:
        return

    has_ended = notes.ended_at is not None and exchange.began >= notes.ended_at
    if exchange.http_method == "DELETE":
        if status < 300 and notes.ended_at is None:
            notes.ended_at = seen.frame.time
        return
    if notes_on(exchange).has_client_fault or (exchange.http_method == "GET" and status == 405):
        return

    says_unknown = status == 400 and _SAYS_SESSION_IS_UNKNOWN.search(seen.message.data[:1000])
    if (has_ended or says_unknown) and notes.first_time("ended-session-not-404"):
        detail = (
            f"the session {quote(session_id)} had ended, but a request for it got HTTP {status}"
        )
        yield Finding("ended-session-not-404", detail)
