"""The SSE streams of a legacy HTTP session.

A stream outlives the HTTP response that carries it. Its events are kept, so that a client that was
disconnected can get the rest with a GET. An event's id is `STREAM-EVENT`, so the client's
Last-Event-ID says both which stream to resume, and from where.
"""

import itertools
import re
from collections import deque
from dataclasses import dataclass

import trio

from refserver.events.recorder import Recorder
from refserver.protocol.errors import Problem
from refserver.protocol.framing import sse_event
from refserver.protocol.text import quote
from refserver.transports.http.asgi import HttpRequest

_EVENT_ID = re.compile(r"([0-9]{1,18})-([0-9]{1,18})")

# How long a client should wait before it reconnects.
_RETRY_MS = 500
# What a kept event costs in memory, beside its frame.
_BYTES_FOR_AN_EVENT = 200


@dataclass(slots=True)
class _Event:
    stream: "Stream"
    number: int
    frame: bytes

    @property
    def id(self) -> str:
        return f"{self.stream.number}-{self.number}"


class Stream:
    def __init__(self, streams: "Streams", number: int) -> None:
        self.number = number
        self.allows_polling = streams.allows_polling
        # The HTTP request whose response carries the stream now, if there is one.
        self.request: HttpRequest | None = None
        self.is_finished = False

        # Events are numbered from 1. Those after `last_forgotten` can still be replayed.
        self.last_number = 0
        self.last_forgotten = 0

        self._streams = streams
        self._lock = trio.StrictFIFOLock()

    @property
    def is_attached(self) -> bool:
        return self.request is not None and not self.request.is_closed

    async def attach(
        self, request: HttpRequest, recorder: Recorder, replay_after: int | None = None
    ) -> None:
        """Carry the stream in the response to this request, in place of any earlier one."""
        async with self._lock:
            await self.detach()
            self.request = request

            if replay_after is not None:
                await self._replay(request, recorder, replay_after)
            elif self.allows_polling:
                # An empty event gives the client an id to resume from, before there is a message.
                await request.write(b"id: %d-0\nretry: %d\ndata: \n\n" % (self.number, _RETRY_MS))

    async def detach(self, last_data: bytes = b"") -> None:
        """End the HTTP response. Unless the stream is finished, the client may resume it."""
        request = self.request
        self.request = None
        if request:
            await request.end(last_data)

    async def send(self, recorder: Recorder, frame: bytes, *, ends_exchange: bool = False) -> None:
        async with self._lock:
            data = self._add_event(recorder, frame, ends_exchange=ends_exchange)
            if self.request:
                await self.request.write(data)

    async def send_last(self, recorder: Recorder, frame: bytes | None) -> None:
        """Send the response, if there is one, and finish the stream."""
        async with self._lock:
            data = b""
            if frame is not None:
                data = self._add_event(recorder, frame, ends_exchange=True)
            self.finish()
            await self.detach(data)

    def finish(self) -> None:
        # A finished stream is removed along with its last event, so it needs to have one.
        if not self.is_finished and self.last_number == 0:
            self._streams.keep(_Event(self, number=0, frame=b""))
        self.is_finished = True

        if self.last_number > 0 and self.last_forgotten == self.last_number:
            self._streams.remove(self)

    def _add_event(self, recorder: Recorder, frame: bytes, *, ends_exchange: bool) -> bytes:
        self.last_number += 1
        event = _Event(self, self.last_number, frame)
        self._streams.keep(event)

        event_id = event.id
        recorder.sent(frame, event_id=event_id, final=ends_exchange)
        return sse_event(frame, event_id=event_id)

    async def _replay(self, request: HttpRequest, recorder: Recorder, after: int) -> None:
        # The events of another stream MUST NOT be replayed on this one.
        for event in self._streams.events_of(self):
            if event.number > after:
                recorder.sent(event.frame, event_id=event.id)
                await request.write(sse_event(event.frame, event_id=event.id))

        if self.is_finished:
            await self.detach()


class Streams:
    """All the streams of one session, and their latest events, up to `most_bytes`."""

    def __init__(self, most_bytes: int, *, allows_polling: bool) -> None:
        # Whether the revision lets the server close a stream early, for the client to poll.
        self.allows_polling = allows_polling

        self._by_number: dict[int, Stream] = {}
        self._numbers = itertools.count(1)

        self._events: deque[_Event] = deque()
        self._bytes = 0
        self._most_bytes = most_bytes

    def new(self) -> Stream:
        stream = Stream(self, next(self._numbers))
        self._by_number[stream.number] = stream
        return stream

    def remove(self, stream: Stream) -> None:
        self._by_number.pop(stream.number, None)

    def find_event(self, event_id: str) -> tuple[Stream, int]:
        """The stream and the event number that a Last-Event-ID names."""
        match = _EVENT_ID.fullmatch(event_id)
        if match:
            stream = self._by_number.get(int(match[1]))
            number = int(match[2])
            if stream and stream.last_forgotten <= number <= stream.last_number:
                return stream, number

        detail = f"the session cannot resume after the event {quote(event_id)}"
        raise Problem("unknown-event-id", detail)

    def events_of(self, stream: Stream) -> list[_Event]:
        return [event for event in self._events if event.stream is stream]

    def keep(self, event: _Event) -> None:
        """The newest event is always kept, so even a response over the limit can be fetched."""
        while self._events and self._bytes + len(event.frame) > self._most_bytes:
            self._forget_oldest_event()

        self._events.append(event)
        self._bytes += len(event.frame) + _BYTES_FOR_AN_EVENT

    def _forget_oldest_event(self) -> None:
        event = self._events.popleft()
        self._bytes -= len(event.frame) + _BYTES_FOR_AN_EVENT

        stream = event.stream
        stream.last_forgotten = event.number
        if stream.is_finished and event.number == stream.last_number:
            self.remove(stream)
