"""SSE streams: which stream a message belongs on, and resuming one."""

from collections.abc import Iterator
from typing import NamedTuple

from inspector.checks.finding import Doubt, Finding, must
from inspector.checks.state import CROSSING_SECONDS, Seen, is_owed_a_response, notes_on
from inspector.traffic.ending import Ending
from inspector.traffic.entry import Exchange
from inspector.traffic.pairing import Relation, Request
from inspector.traffic.transcript import is_lost
from refserver.protocol import headers, revisions
from refserver.protocol.messages import is_response
from refserver.protocol.revisions import Feature
from refserver.protocol.text import quote

_RESUMPTION = must("2025-11-25/basic/transports#resumability-and-redelivery")

# A GET stream that ends this quickly with no message was of no use. This many in a row are a loop.
_AT_ONCE_SECONDS = 0.5
_MOST_EMPTY_STREAMS = 5


class EventReading(NamedTuple):
    findings: list[Finding]
    # A replayed event's message was checked when it was first sent.
    was_checked_before: bool = False


def read_event(seen: Seen) -> EventReading:
    frame = seen.frame
    exchange = seen.exchange

    if seen.message.data and not frame.status:
        seen.notes.empty_streams = 0
        notes_on(exchange).has_message = True
    if frame.retry_ms is not None:
        seen.notes.retry_delays[exchange.stream.number] = (frame.retry_ms / 1000, frame.time)

    unprimed = _check_priming(seen)
    reading = _read_message_of_event(seen)
    return reading._replace(findings=[*unprimed, *reading.findings])


def _may_poll(seen: Seen) -> bool:
    """Whether the revision has events with no message, and the traffic would show them."""
    revision = seen.conversation.revision
    has_polling = revision is not None and revisions.has(revision, Feature.SSE_POLLING)
    return has_polling and seen.endpoint.has_empty_events


def _check_priming(seen: Seen) -> list[Finding]:
    """Event ids are optional. So only a stream that has them can lack the first."""
    exchange = seen.exchange
    if seen.frame.event_id is None or notes_on(exchange).has_event_id:
        return []
    notes_on(exchange).has_event_id = True

    # The stream of `initialize` begins before the revision is settled.
    is_in_session = any(request.method != "initialize" for request in exchange.requests)
    # A server may take a request with another header for an older client's, which cannot poll.
    names_revision = exchange.header(headers.VERSION) == seen.conversation.revision

    if is_in_session and names_revision and seen.message.data and _may_poll(seen):
        return [Finding("stream-not-primed", "the first event that has an id holds a message")]
    return []


def check_response_head(seen: Seen) -> Iterator[Finding]:
    """A stream that can be resumed was not at its end. Had the server said when to come back?"""
    stream = seen.exchange.resumes
    if stream is None or seen.frame.status != 200 or not _may_poll(seen):
        return

    was_unfinished = any(map(is_owed_a_response, stream.requests))
    was_told = stream.number in seen.notes.retry_delays
    if notes_on(stream).was_closed_by_server and was_unfinished and not was_told:
        yield Finding("retry-not-sent", "the server closed a stream early, and sent no retry field")


def _read_message_of_event(seen: Seen) -> EventReading:
    frame = seen.frame
    exchange = seen.exchange
    earlier = seen.entry.earlier_event

    repeated = _request_with_replayed_response(seen)
    if repeated:
        return EventReading(list(check_response(seen, repeated)), was_checked_before=True)
    if _is_question_sent_again(seen):
        return EventReading([], was_checked_before=True)

    if earlier is None or not seen.message.data or exchange.revision in revisions.MODERN:
        return EventReading([])

    if earlier.data_hash != hash(seen.message.data):
        if earlier.data_hash == hash(b""):
            return EventReading([])  # the id was first given by an empty event, to prime the stream
        detail = f"the event id {quote(frame.event_id)} was already used"
        return EventReading([Finding("wrong-stream", detail, _RESUMPTION, situation="event-id")])

    if _resumes_known_stream(exchange) and earlier.stream is not exchange.resumes:
        detail = f"the event {quote(frame.event_id)} belongs to another stream, and was replayed"
        return EventReading([Finding("replayed-other-stream", detail)], was_checked_before=True)

    if earlier.stream is exchange.resumes and earlier.position <= exchange.resumes_after:
        detail = (
            f"the client resumed after the event {quote(exchange.header('last-event-id'))}, "
            f"but got the event {quote(frame.event_id)} again"
        )
        return EventReading([Finding("replayed-received-event", detail)], was_checked_before=True)

    is_on_two_streams = seen.entry.earlier_carrier is not None
    return EventReading([], was_checked_before=seen.entry.is_repeat and not is_on_two_streams)


def _resumes_known_stream(exchange: Exchange) -> bool:
    """Whether the chain of resumptions leads back to the request that opened the stream."""
    return exchange.resumes is not None and exchange.resumes.header("last-event-id") is None


def _is_question_sent_again(seen: Seen) -> bool:
    """Whether a plain GET repeats a request that is still open, and whose first stream was lost."""
    carrier = seen.entry.earlier_carrier
    return seen.entry.is_repeat and carrier is not None and is_lost(carrier)


def _request_with_replayed_response(seen: Seen) -> Request | None:
    """The request of another stream whose response this event repeats, under any event id."""
    if not _resumes_known_stream(seen.exchange) or seen.frame.ending:
        return None

    for response, pairing in seen.entry.paired:
        is_sent_again = seen.entry.is_repeat or pairing.relation is Relation.SECOND_RESPONSE
        request = seen.conversation.client_requests.with_id(response.get("id"))
        if is_response(response) and is_sent_again and request and request.has_response:
            if request.exchange != seen.exchange.stream.number:
                return request
    return None


def check_response(seen: Seen, request: Request) -> Iterator[Finding]:
    """A response belongs on the stream of the POST that carried its request."""
    exchange = seen.exchange
    if not exchange.is_http or request.is_ambiguous or request.exchange == exchange.stream.number:
        return

    named = f"the response to id {quote(request.id)}"
    if _resumes_known_stream(exchange):
        detail = f"{named} was sent on the resumption of another request's stream"
        yield Finding("replayed-other-stream", detail)
    elif exchange.http_method == "POST":
        yield Finding("response-on-wrong-stream", f"{named} was sent to another request's POST")


def is_broadcast(seen: Seen) -> bool:
    """Whether this very message has been sent on another stream of the session."""
    carrier = seen.entry.earlier_carrier
    if carrier is None or is_lost(carrier):
        return False
    return "GET" in (carrier.http_method, seen.exchange.http_method)


def check_resumption(seen: Seen) -> Iterator[Finding]:
    """The client has sent a GET. If it resumes a stream, has it waited as it was told to?"""
    stream = seen.exchange.resumes
    revision = seen.exchange.revision
    if stream is None or not revision or not revisions.has(revision, Feature.SSE_POLLING):
        return
    if not notes_on(stream).was_closed_by_server or stream.number not in seen.notes.retry_delays:
        return

    delay, told_at = seen.notes.retry_delays[stream.number]
    waited = seen.frame.time - told_at
    # Timers fire a little early, and the client may have read the event before it was recorded.
    if waited < 0.8 * delay - 0.05:
        detail = f"it was told to wait {delay * 1000:.0f} ms, and resumed after {waited * 1000:.0f}"
        yield Finding("retry-ignored", detail, doubt=Doubt.TIMING)


def check_ending(seen: Seen) -> Iterator[Finding]:
    frame = seen.frame
    exchange = seen.exchange
    if not exchange.is_http or exchange.status != 200:
        return
    notes_on(exchange.stream).was_closed_by_server = frame.ending == Ending.COMPLETE

    if exchange.http_method == "POST" and frame.ending == Ending.HUNG_UP and not frame.status:
        response_times = [request.responded_at for request in exchange.requests]
        if response_times and None not in response_times:
            open_for = frame.time - max(time or 0 for time in response_times)
            if open_for >= CROSSING_SECONDS:
                detail = f"the stream was still open {open_for:.1f} s after its response"
                yield Finding("stream-left-open", detail, doubt=Doubt.ABSENCE)

    if (
        exchange.http_method == "GET"
        and frame.ending == Ending.COMPLETE
        and not notes_on(exchange).has_message
    ):
        was_told_to_poll = exchange.stream.number in seen.notes.retry_delays
        if frame.time - exchange.began < _AT_ONCE_SECONDS and not was_told_to_poll:
            seen.notes.empty_streams += 1
            if seen.notes.empty_streams == _MOST_EMPTY_STREAMS:
                detail = f"{_MOST_EMPTY_STREAMS} GET streams in a row ended at once, and empty"
                yield Finding("reconnect-loop", detail)
