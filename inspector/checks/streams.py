"""SSE streams: which stream a message belongs on, and resuming one."""

from collections.abc import Iterator
from typing import NamedTuple

from inspector.checks.finding import Finding, must
from inspector.checks.state import CROSSING_SECONDS, Seen
from inspector.traffic.ending import Ending
from inspector.traffic.pairing import Request
from inspector.traffic.transcript import Exchange
from inspector.values.lenient import dig, loads, messages_in
from refserver.protocol import revisions
from refserver.protocol.messages import Message, is_response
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

    if frame.data and not frame.status:
        seen.notes.empty_streams = 0
        exchange.has_message = True
    if frame.retry_ms is not None:
        seen.notes.retry_delays[exchange.stream.number] = (frame.retry_ms / 1000, frame.time)

    earlier = None
    if frame.event_id is not None:
        earlier = seen.transcript.add_event(exchange, frame.event_id, frame.data)

    repeated = _request_with_replayed_response(seen)
    if repeated:
        return EventReading(list(check_response(seen, repeated)), was_checked_before=True)
    if _is_question_sent_again(seen):
        return EventReading([], was_checked_before=True)

    if earlier is None or not frame.data or exchange.revision in revisions.MODERN:
        return EventReading([])

    if earlier.data_hash != hash(frame.data):
        if earlier.data_hash == hash(b""):
            return EventReading([])  # the id was first given by an empty event, to prime the stream
        detail = f"the event id {quote(frame.event_id)} was already used"
        return EventReading([Finding("wrong-stream", detail, _RESUMPTION)])

    if _resumes_known_stream(exchange) and earlier.stream is not exchange.resumes:
        detail = f"the event {quote(frame.event_id)} belongs to another stream, and was replayed"
        return EventReading([Finding("replayed-other-stream", detail)], was_checked_before=True)

    if earlier.stream is exchange.resumes and earlier.position <= exchange.resumes_after:
        detail = (
            f"the client resumed after the event {quote(exchange.header('last-event-id'))}, "
            f"but got the event {quote(frame.event_id)} again"
        )
        return EventReading([Finding("replayed-received-event", detail)], was_checked_before=True)

    is_resumption = exchange.header("last-event-id") is not None
    is_sent_again = is_resumption or _is_lost(earlier.stream)
    is_on_same_stream = earlier.stream is exchange.stream
    is_replay = exchange.http_method == "GET" and (is_sent_again or is_on_same_stream)
    return EventReading([], was_checked_before=is_replay)


def _resumes_known_stream(exchange: Exchange) -> bool:
    """Whether the chain of resumptions leads back to the request that opened the stream."""
    return exchange.resumes is not None and exchange.resumes.header("last-event-id") is None


def _is_lost(stream: Exchange) -> bool:
    """Whether the server has reason to think that what it sent there was not received."""
    if stream.http_method == "GET":
        return stream.ending is not None
    return stream.ending not in (None, Ending.COMPLETE)


def _is_question_sent_again(seen: Seen) -> bool:
    """Whether a plain GET repeats a request that is still open, and whose first stream was lost."""
    exchange = seen.exchange
    if exchange.http_method != "GET" or exchange.header("last-event-id") is not None:
        return False

    carrier = seen.notes.carried_by.get(hash(seen.frame.data))
    if carrier is None or not _is_lost(carrier):
        return False

    question = seen.conversation.server_requests.with_id(dig(loads(seen.frame.data), "id"))
    return question is not None and not question.has_response


def _request_with_replayed_response(seen: Seen) -> Request | None:
    """The request of another stream whose response this event repeats, under any event id."""
    if not _resumes_known_stream(seen.exchange) or seen.frame.ending:
        return None

    for response in filter(is_response, messages_in(loads(seen.frame.data))):
        request = seen.conversation.client_requests.with_id(response.get("id"))
        if request and request.has_response and request.exchange != seen.exchange.stream.number:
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


def is_broadcast(seen: Seen, message: Message) -> bool:
    """Whether this very message has been sent on another stream of the session.

    Two equal log messages or change notifications may be two events, so they do not count.
    """
    is_unique = message.id is not None or message.method == "notifications/progress"
    if not is_unique or seen.exchange.header("last-event-id") is not None:
        return False

    key = hash(seen.frame.data)
    carrier = seen.notes.carried_by.get(key)
    seen.notes.carried_by[key] = seen.exchange

    if carrier is None or carrier is seen.exchange or _is_lost(carrier):
        return False
    return "GET" in (carrier.http_method, seen.exchange.http_method)


def check_resumption(seen: Seen) -> Iterator[Finding]:
    """The client has sent a GET. If it resumes a stream, has it waited as it was told to?"""
    stream = seen.exchange.resumes
    revision = seen.exchange.revision
    if stream is None or not revision or not revisions.has(revision, Feature.SSE_POLLING):
        return
    if not stream.was_closed_by_server or stream.number not in seen.notes.retry_delays:
        return

    delay, told_at = seen.notes.retry_delays[stream.number]
    waited = seen.frame.time - told_at
    # Timers fire a little early, and the client may have read the event before it was recorded.
    if waited < 0.8 * delay - 0.05:
        detail = f"it was told to wait {delay * 1000:.0f} ms, and resumed after {waited * 1000:.0f}"
        yield Finding("retry-ignored", detail)


def check_ending(seen: Seen) -> Iterator[Finding]:
    frame = seen.frame
    exchange = seen.exchange
    if not exchange.is_http or exchange.status != 200:
        return
    exchange.stream.was_closed_by_server = frame.ending == Ending.COMPLETE

    if exchange.http_method == "POST" and frame.ending == Ending.HUNG_UP and not frame.status:
        response_times = [request.responded_at for request in exchange.requests]
        if response_times and None not in response_times:
            open_for = frame.time - max(time or 0 for time in response_times)
            if open_for >= CROSSING_SECONDS:
                detail = f"the stream was still open {open_for:.1f} s after its response"
                yield Finding("stream-left-open", detail)

    if (
        exchange.http_method == "GET"
        and frame.ending == Ending.COMPLETE
        and not exchange.has_message
    ):
        was_told_to_poll = exchange.stream.number in seen.notes.retry_delays
        if frame.time - exchange.began < _AT_ONCE_SECONDS and not was_told_to_poll:
            seen.notes.empty_streams += 1
            if seen.notes.empty_streams == _MOST_EMPTY_STREAMS:
                detail = f"{_MOST_EMPTY_STREAMS} GET streams in a row ended at once, and empty"
                yield Finding("reconnect-loop", detail)
