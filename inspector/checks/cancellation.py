"""Cancellation: it names a real request, and nothing more is sent for that request."""

import re
from collections.abc import Iterator

from inspector.checks import questions, waiting
from inspector.checks.finding import Doubt, Finding, must, should
from inspector.checks.state import CROSSING_SECONDS, Seen, first_time, notes_of
from inspector.traffic.pairing import Pairing, Relation, Request
from inspector.values.lenient import dig, messages_in
from refserver.protocol import headers, messages, revisions
from refserver.protocol.messages import Json
from refserver.protocol.text import quote

_SAYS_TIMEOUT = re.compile(r"time(d)? ?out", re.IGNORECASE)
_SAYS_CANCELLED = re.compile(r"cancel|abort", re.IGNORECASE)

# Seconds for a handler to stop, once the server has shown that it has read the cancellation.
_SECONDS_TO_STOP = 0.5

_LEGACY_RULE = should("2025-11-25/basic/utilities/cancellation#behavior-requirements")


def check_from_client(seen: Seen, params: Json, pairing: Pairing) -> Iterator[Finding]:
    request = pairing.request
    seen.notes.last_cancellation = (params.get("requestId"), seen.frame.time)

    if seen.exchange.header(headers.VERSION) in revisions.MODERN:
        named = quote(params.get("requestId"))
        detail = f"only closing its connection cancels the request with id {named}"
        yield Finding("cancellation-over-http", detail)
    elif request and _has_been_a_task_for_a_while(seen, request):
        detail = f"the request with id {quote(request.id)} had become a task"
        yield Finding("task-cancelled-as-request", detail)
    elif request is None:
        yield from _check_unknown_id(seen, params.get("requestId"))
    elif request.method == "initialize":
        detail = f"the request with id {quote(request.id)} was initialize"
        yield Finding("initialize-cancelled", detail)
    elif pairing.relation is Relation.CANCELLATION and not notes_of(request).is_excused:
        yield from questions.check_still_open(seen)
        if _SAYS_TIMEOUT.search(str(params.get("reason"))):
            yield from waiting.check_given_up(seen, request)


def _has_been_a_task_for_a_while(seen: Seen, request: Request) -> bool:
    """A client that has polled the task has certainly read the response that started it."""
    if not notes_of(request).became_task or request.responded_at is None:
        return False

    task = seen.server_notes.tasks.get(str(request.params.get("taskId")))
    is_polled = task is not None and task.is_polled
    return is_polled or seen.frame.time - request.responded_at >= CROSSING_SECONDS


def _check_unknown_id(seen: Seen, request_id: object) -> Iterator[Finding]:
    # Over HTTP, a cancellation may overtake its request.
    if seen.exchange.is_http or not messages.is_id(request_id):
        return

    conversation = seen.conversation
    has_seen_every_request = conversation.client_requests.is_complete
    has_seen_opening = conversation.revision or "modern" in seen.server.capabilities
    if has_seen_opening and has_seen_every_request and not seen.notes.has_had_unreadable_frame:
        detail = f"the client has sent no request with id {quote(request_id)}"
        yield Finding("cancel-unknown-request", detail)


def check_from_server(seen: Seen, pairing: Pairing, revision: str | None) -> Iterator[Finding]:
    request = pairing.request
    ends_subscription = request is not None and request.method == "subscriptions/listen"

    if revision in revisions.MODERN and not seen.conversation.revision:
        if not ends_subscription:
            rule = must(f"{revision}/basic/patterns/cancellation")
            detail = "a modern server cancels only a subscription"
            yield Finding("wrong-for-revision", detail, rule, situation="modern-cancellation")
    elif request and pairing.relation is Relation.CANCELLATION and not ends_subscription:
        yield from questions.check_given_up(seen, request)

    if request and ends_subscription and pairing.relation is Relation.CANCELLATION:
        notes_of(request).was_ended_by_server = True


def check_message_about(seen: Seen, request: Request, message: Json) -> Iterator[Finding]:
    """The server has sent a response or a notification for this request. Was it cancelled?"""
    if request.cancelled_at is None or request.is_ambiguous or notes_of(request).became_task:
        return
    if notes_of(request).was_ended_by_server:
        return  # the rule is for the side that receives the cancellation
    if request.method == "initialize" or seen.frame.status:
        return  # a POST that is served as JSON has to end with some body

    # An error that says so proves that the server has read the cancellation.
    says_cancelled = bool(_SAYS_CANCELLED.search(_error_text(message)))
    if not says_cancelled and not _cannot_have_crossed(seen, request):
        return
    if not first_time(request, "sent-after-cancel"):
        return

    what = message.get("method") or "the response"
    delay = seen.frame.time - request.cancelled_at
    detail = f"{what} for id {quote(request.id)} was sent {delay:.1f} s after its cancellation"

    doubt = None if says_cancelled else Doubt.TIMING
    situation = "error-for-it" if says_cancelled else None
    if request.revision in revisions.MODERN:
        yield Finding("sent-after-cancel", detail, about=request, doubt=doubt, situation=situation)
    elif says_cancelled:
        yield Finding("sent-after-cancel", detail, _LEGACY_RULE, about=request, situation=situation)
    else:
        # A legacy server MAY ignore the cancellation of a request that it cannot stop.
        yield Finding("cancellation-ignored", detail, about=request, doubt=doubt)


def _error_text(message: Json) -> str:
    """The words of a JSON-RPC error, or of a tool error."""
    if dig(message, "result", "isError") is True:
        blocks = messages_in(dig(message, "result", "content"))
        return " ".join(str(block.get("text")) for block in blocks)
    return str(dig(message, "error", "message") or "")


def _cannot_have_crossed(seen: Seen, request: Request) -> bool:
    cancelled_in = notes_of(request).cancelled_in
    assert request.cancelled_at is not None and cancelled_in is not None
    now = seen.frame.time
    if _may_have_overtaken(seen, request, request.cancelled_at):
        return False

    # A response to a later request shows that the server has read past the cancellation.
    later = notes_of(request).read_past_by
    if later and later.responded_at is not None:
        has_had_time_to_stop = now - later.responded_at >= _SECONDS_TO_STOP
        return has_had_time_to_stop or later.sent_at - request.cancelled_at >= CROSSING_SECONDS

    # If a later request is waiting too, the server has not read that far. That is blocking.
    newest = seen.workload.newest_sent
    if newest and newest.exchange > cancelled_in and not newest.has_response:
        if not notes_of(newest).is_acknowledged and now - newest.sent_at >= _SECONDS_TO_STOP:
            return False
    return now - request.cancelled_at >= CROSSING_SECONDS


def _may_have_overtaken(seen: Seen, request: Request, cancelled_at: float) -> bool:
    """Over HTTP, the server may have read the cancellation before the request, and ignored it."""
    exchange = seen.transcript.exchange_numbered(request.exchange)
    if exchange is None or not exchange.is_http:
        return False

    was_accepted = exchange.status_at is not None and exchange.status_at <= cancelled_at
    return not was_accepted and cancelled_at - request.sent_at < _SECONDS_TO_STOP
