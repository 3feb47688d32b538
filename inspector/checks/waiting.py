"""Requests that get no response, or get it late: silence, a hang, a death, and blocking."""

from collections.abc import Iterator

from inspector.checks import questions
from inspector.checks.finding import Doubt, Finding
from inspector.checks.state import Seen, excuse, first_time, is_owed_a_response, notes_of, notes_on
from inspector.traffic.ending import Ending
from inspector.traffic.pairing import Request
from refserver.protocol import revisions
from refserver.protocol.text import quote

# Seconds of silence before the client left. The first is worth a note, and the second is a hang.
_NOTED_SECONDS = 0.5
_HUNG_SECONDS = 2
# A request that does work, or that waits for the server's start, gets longer.
_HUNG_AT_WORK_SECONDS = 10

# A quick request was blocked if it took this long, and ended this soon after an earlier call.
_BLOCKED_SECONDS = 0.8
_RIGHT_AFTER_SECONDS = 0.3
# A process that ends this soon after a cancellation may have died of it.
_SOON_AFTER_SECONDS = 5

_DOES_WORK = ("initialize", "server/discover", "tools/call", "prompts/get", "resources/read")
_STAYS_OPEN = ("subscriptions/listen", "tasks/result")
_NEEDS_NO_WORK = ("ping", "server/discover")


def note_request(seen: Seen, request: Request) -> None:
    seen.notes.first_request = seen.notes.first_request or request

    workload = seen.workload
    workload.newest_sent = request
    if request.method == "tools/call":
        workload.calls.append(request)


def note_response(seen: Seen, request: Request, *, has_result: bool) -> None:
    seen.endpoint.has_responded = True
    if has_result:
        seen.endpoint.has_had_result = True

    workload = seen.workload
    if request.method == "tools/call":
        workload.last_finished_call = request
    if workload.newest_responded is None or workload.newest_responded.exchange < request.exchange:
        workload.newest_responded = request

    # A call takes as long as its tool does, and a first response as long as its process's start.
    has_waited_for_start = not seen.exchange.is_http and request is seen.notes.first_request
    if request.method != "tools/call" and not has_waited_for_start:
        seconds = seen.frame.time - request.sent_at
        workload.quickest = min(seconds, workload.quickest or seconds)

    unread = seen.notes.unread_cancellations
    while unread and (notes_of(unread[0]).cancelled_in or 0) < request.exchange:
        notes_of(unread.popleft()).read_past_by = request

    # The calls that this request has overtaken do not block the server.
    while workload.calls and workload.calls[0].exchange <= request.exchange:
        workload.calls.popleft()


def call_that_blocks(seen: Seen, request: Request) -> Request | None:
    """An earlier tool call that may still be running, and after which nothing got a response."""
    for call in seen.workload.calls:
        if call.exchange >= request.exchange:
            break
        if not call.has_response and not notes_of(call).fault and not notes_of(call).is_excused:
            return call
    return None


def check_response_time(seen: Seen, request: Request) -> Iterator[Finding]:
    """A request that needs no work should not have to wait for a tool call."""
    call = seen.workload.last_finished_call
    if request.method not in _NEEDS_NO_WORK or call is None or call.responded_at is None:
        return
    if call.exchange > request.exchange or seen.workload.newest_responded is not call:
        return

    now = seen.frame.time
    waited = call.responded_at - request.sent_at - 2 * seen.workload.quickest
    if waited >= _BLOCKED_SECONDS and now - call.responded_at <= _RIGHT_AFTER_SECONDS:
        yield from _blocked(request, call, now)


def _blocked(request: Request, call: Request, now: float) -> Iterator[Finding]:
    if first_time(call, "requests-blocked"):
        detail = (
            f"the server serves one request at a time: {quote(request.method)} waited "
            f"{now - request.sent_at:.1f} s behind a call of {quote(call.params.get('name'))}"
        )
        yield Finding("requests-blocked", detail, about=request, doubt=Doubt.TIMING)


def check_ending(seen: Seen) -> Iterator[Finding]:
    """An HTTP response or a process has ended, or the client has stopped waiting."""
    frame = seen.frame
    owed = [request for request in seen.exchange.requests if is_owed_a_response(request)]

    if frame.ending == Ending.TIMED_OUT:
        for request in seen.exchange.requests:
            yield from _check_timed_out(seen, request)
    elif frame.ending == Ending.HUNG_UP:
        for request in owed:
            notes_of(request).is_excused = True
            yield from check_given_up(seen, request)
    elif frame.ending in (Ending.UNREACHABLE, Ending.FLOOD):
        excuse(owed)
        yield from _check_lost_server(seen)
    elif frame.ending == Ending.EXIT:
        yield from _check_exit(seen, owed)
    else:
        yield from _check_end_of_http_response(seen, owed)


def _check_timed_out(seen: Seen, request: Request) -> Iterator[Finding]:
    """A probe has waited for its whole timeout."""
    if not is_owed_a_response(request):
        return

    blocking_call = call_that_blocks(seen, request)
    notes_of(request).is_excused = True
    waited = f"{seen.frame.time - request.sent_at:.1f} s"

    if blocking_call:
        yield from _blocked(request, blocking_call, seen.frame.time)
    elif request.method == "subscriptions/listen":
        if not notes_of(request).is_acknowledged:
            yield Finding("subscription-unacknowledged", f"nothing was sent for it in {waited}")
    elif _is_era_detection(seen, request) or _has_open_question(seen, request):
        return
    elif follows_faulty_frame(seen) and not notes_on(seen.exchange).has_client_fault:
        detail = f"after a faulty frame, {quote(request.method)} got no response for {waited}"
        yield Finding("request-hung", detail)
    else:
        yield Finding("request-unanswered", f"{_named(request)}, got no response for {waited}")


def _check_lost_server(seen: Seen) -> Iterator[Finding]:
    frame = seen.frame
    if frame.ending == Ending.FLOOD:
        yield Finding("server-floods", "the server sent far more than any request asked for")

    # Behind the tap, a server may be restarted on purpose. Under a probe it is not.
    elif frame.case and seen.endpoint.has_responded:
        yield Finding("server-died", "a new connection to the server was not accepted")


def _check_exit(seen: Seen, owed: list[Request]) -> Iterator[Finding]:
    for request in owed:
        notes_of(request).is_excused = True
        if request.method == "subscriptions/listen" or _is_era_detection(seen, request):
            continue
        if _is_probes_own_opening(seen, request):
            continue  # the process could not start, and the probe reports the case as skipped

        # No clause says that a server must survive a faulty frame. But the session is lost.
        if not follows_faulty_frame(seen):
            detail = f"the process ended{_after_what(seen)} with no response to {_named(request)}"
            yield Finding("request-unanswered", detail)
        elif seen.notes.first_time("server-died"):
            yield Finding("server-died", "the process ended after a frame that it could refuse")


def _after_what(seen: Seen) -> str:
    """Names a cancellation, if that has just come. Many a server dies of one."""
    if seen.notes.last_cancellation is None:
        return ""

    cancelled_id, cancelled_at = seen.notes.last_cancellation
    if seen.frame.time - cancelled_at > _SOON_AFTER_SECONDS:
        return ""
    return f" after the cancellation of id {quote(cancelled_id)},"


def _check_end_of_http_response(seen: Seen, owed: list[Request]) -> Iterator[Finding]:
    is_legacy = all(request.revision not in revisions.MODERN for request in owed)
    if seen.exchange.is_resumable and is_legacy:
        return  # the client may resume the stream to get the response

    if seen.frame.ending == Ending.CUT and owed:
        if seen.exchange.status is None and _has_faulty_headers(seen):
            return  # a web server may hang up on a request that it cannot read
        yield Finding("stream-cut", "the stream broke off before the JSON-RPC response")

        # The server may be dying of an earlier frame, which no clause forbids.
        is_after_fault = follows_faulty_frame(seen) and not notes_on(seen.exchange).has_client_fault
        if seen.exchange.status is None and is_after_fault:
            excuse(owed)
            return

    for request in owed:
        notes_of(request).is_excused = True
        if request.method != "subscriptions/listen" and not _is_era_detection(seen, request):
            detail = f"the HTTP response ended with no response to {_named(request)}"
            yield Finding("request-unanswered", detail, doubt=Doubt.ABSENCE)


def _has_faulty_headers(seen: Seen) -> bool:
    faults = [notes_of(request).fault for request in seen.exchange.requests]
    return notes_on(seen.exchange).has_client_fault and faults in ([None], ["header-mismatch"])


def check_given_up(seen: Seen, request: Request, *, is_at_end: bool = False) -> Iterator[Finding]:
    """The client has stopped waiting. It may do so, but a long wait means that the request hung.

    With `is_at_end`, it is the capture that has ended, and the client may still be waiting.
    """
    if request.method in _STAYS_OPEN or _is_era_detection(seen, request):
        return
    if _is_of_a_case(seen, request):
        return  # a probe leaves when its script is over; it records a timeout where it means one

    # The time that the client took to answer a question was not the server's.
    last_active = max(
        notes_of(request).last_active or request.sent_at, seen.notes.last_client_response_at
    )
    silence = seen.frame.time - last_active
    if silence < _NOTED_SECONDS and not is_at_end:
        return

    limit = _HUNG_AT_WORK_SECONDS if request.method in _DOES_WORK else _HUNG_SECONDS
    exchange = seen.transcript.exchange_numbered(request.exchange)
    may_be_resumed = is_at_end and exchange is not None and exchange.is_resumable
    is_hung = silence >= limit and not may_be_resumed and not _has_open_question(seen, request)

    detail = f"{_named(request)}, got no response for {silence:.1f} s"
    yield Finding("request-hung" if is_hung else "request-abandoned", detail, about=request)


def _is_of_a_case(seen: Seen, request: Request) -> bool:
    exchange = seen.transcript.exchange_numbered(request.exchange)
    return exchange is not None and bool(exchange.case)


def check_at_end(seen: Seen) -> Iterator[Finding]:
    for request in seen.conversation.client_requests.open_requests():
        if is_owed_a_response(request):
            yield from check_given_up(seen, request, is_at_end=True)
    yield from questions.check_still_open(seen)


def _named(request: Request) -> str:
    return f"{quote(request.method)}, id {quote(request.id)}"


def _has_open_question(seen: Seen, request: Request) -> bool:
    """Whether the server has been waiting for the client while this request was open."""
    for question in seen.conversation.server_requests.open_requests():
        if question.cancelled_at is None or question.cancelled_at >= request.sent_at:
            return True
    return False


def follows_faulty_frame(seen: Seen) -> bool:
    """Whether the server has responded to nothing that was sent after the latest faulty frame."""
    faulty = seen.workload.last_faulty
    if faulty is None:
        return False

    newest = seen.workload.newest_responded
    return newest is None or newest.exchange <= faulty.number


def _is_probes_own_opening(seen: Seen, request: Request) -> bool:
    is_opening = request.method in ("initialize", "server/discover")
    is_first = request is seen.notes.first_request
    return bool(seen.frame.case) and is_opening and is_first and request.is_own


def _is_era_detection(seen: Seen, request: Request) -> bool:
    """A legacy server may ignore `server/discover`."""
    return request.method == "server/discover" and "modern" not in seen.server.capabilities
