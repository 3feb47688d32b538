"""SSE streams: which stream a message belongs on, and resuming one."""

from collections.abc import Iterator
from typing import NamedTuple

from inspector.checks.finding import Finding, must
from inspector.checks.state import CROSSING_SECONDS, Seen
from inspector.wire.pairing import Request
from refserver.protocol import revisions
from refserver.protocol.messages import Message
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
    if frame.event_id is None:
        return EventReading([])

    earlier = seen.transcript.add_event(exchange, frame.event_id, frame.data)
    if earlier is None or not frame.data or exchange.revision in revisions.MODERN:
        return EventReading([])

    if earlier.data_hash != hash(frame.data):
        if earlier.data_hash == hash(b""):
            return EventReading([])  # the id was first given by an empty event, to prime the stream
        detail = f"the event id {quote(frame.event_id)} was already used"
        return EventReading([Finding("wrong-stream", detail, _RESUMPTION)])

    if exchange.resumes and earlier.stream is not exchange.resumes:
        detail = f"the event {quote(frame.event_id)} belongs to another stream, and was replayed"
        return EventReading([Finding("replayed-other-stream", detail)], was_checked_before=True)
    return EventReading([], was_checked_before=exchange.http_method == "GET")


def check_response(seen: Seen, request: Request) -> Iterator[Finding]:
    """A response belongs on the stream of the POST that carried its request."""
    exchange = seen.exchange
    if not exchange.is_http or request.is_ambiguous or request.exchange == exchange.stream.number:
        return

    named = f"the response to id {quote(request.id)}"
    if exchange.resumes:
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

    if carrier is None or carrier is seen.exchange:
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
    exchange.stream.was_closed_by_server = frame.ending == "complete"

    if exchange.http_method == "POST" and frame.ending == "hung up" and not frame.status:
        response_times = [request.responded_at for request in exchange.requests]
        if response_times and None not in response_times:
            open_for = frame.time - max(time or 0 for time in response_times)
            if open_for >= CROSSING_SECONDS:
                detail = f"the stream was still open {open_for:.1f} s after its response"
                yield Finding("stream-left-open", detail)

    if exchange.http_method == "GET" and frame.ending == "complete" and not exchange.has_message:
        was_told_to_poll = exchange.stream.number in seen.notes.retry_delays
        if frame.time - exchange.began < _AT_ONCE_SECONDS and not was_told_to_poll:
            seen.notes.empty_streams += 1
            if seen.notes.empty_streams == _MOST_EMPTY_STREAMS:
                detail = f"{_MOST_EMPTY_STREAMS} GET streams in a row ended at once, and empty"
                yield Finding("reconnect-loop", detail)
