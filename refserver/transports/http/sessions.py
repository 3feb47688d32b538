"""Legacy HTTP sessions, and their SSE streams, which outlive a connection so that a client can resume."""

import itertools
import os
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import trio

from refserver.core.caller import Caller
from refserver.core.peer import Peer
from refserver.core.runtime import Runtime
from refserver.events.recorder import Recorder
from refserver.protocol.errors import Problem, over_capacity
from refserver.protocol.framing import sse_event
from refserver.protocol.revisions import Feature, has
from refserver.protocol.text import quote
from refserver.transports.http.asgi import HttpRequest

_RETRY_MS = 500
_EVENT_OVERHEAD = 200


class Sessions:
    """The peers that later requests find by a session id."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._open: dict[str | None, tuple[Peer, Callable[[], Awaitable[None]]]] = {}

    def add(self, peer: Peer, end: Callable[[], Awaitable[None]]) -> None:
        if len(self._open) >= self._limit:
            raise over_capacity("sessions", self._limit, "--max-sessions")
        peer.session_id = os.urandom(16).hex()
        self._open[peer.session_id] = peer, end

    def find(self, session_id: str | None, caller: Caller | None) -> Peer | None:
        """Another caller's session is as good as none."""
        peer = self._open[session_id][0] if session_id in self._open else None
        return peer if peer and peer.caller == caller else None

    def remove(self, peer: Peer) -> None:
        self._open.pop(peer.session_id, None)

    async def end_all(self) -> None:
        for _, end in list(self._open.values()):
            await end()


@dataclass(slots=True)
class _Event:
    stream: "Stream"
    number: int
    frame: bytes


class Stream:
    """An event's id is `stream-event`, so Last-Event-ID says which stream to resume, and from where."""

    def __init__(self, session: "HttpSession", number: int) -> None:
        self.session, self.number = session, number
        self.request: HttpRequest | None = None
        self.is_finished = False
        # The session holds the events after `forgotten`, up to `sent`.
        self.sent = self.forgotten = 0
        self._lock = trio.StrictFIFOLock()

    @property
    def is_attached(self) -> bool:
        return self.request is not None and not self.request.is_closed

    async def attach(
        self, request: HttpRequest, recorder: Recorder, after: int | None = None
    ) -> None:
        """Go on over this response: from the start, or replaying the events after one."""
        async with self._lock:
            await self.detach()
            self.request = request
            if after is not None:
                for event in [
                    each
                    for each in self.session.events
                    if each.stream is self and each.number > after
                ]:
                    event_id = f"{self.number}-{event.number}"
                    recorder.sent(event.frame, event_id=event_id)
                    await request.write(sse_event(event.frame, event_id=event_id))
                if self.is_finished:
                    await self.detach()
            elif self.session.can_poll:
                # Gives the client an id to come back with, before there is any message.
                await request.write(b"id: %d-0\nretry: %d\ndata: \n\n" % (self.number, _RETRY_MS))

    async def send(
        self, recorder: Recorder, frame: bytes | None, *, final: bool = False, is_last: bool = False
    ) -> None:
        """`final` ends the frame's exchange, and `is_last` the stream."""
        async with self._lock:
            data = b""
            if frame is not None:
                self.sent += 1
                event_id = f"{self.number}-{self.sent}"
                recorder.sent(frame, event_id=event_id, final=final)
                self.session.keep(_Event(self, self.sent, frame))
                data = sse_event(frame, event_id=event_id)
            if is_last:
                self.finish()
                await self.detach(data)
            elif self.request:
                await self.request.write(data)

    async def detach(self, last: bytes = b"") -> None:
        request, self.request = self.request, None
        if request:
            await request.end(last)

    def finish(self) -> None:
        if not self.is_finished and not self.sent:
            self.session.keep(
                _Event(self, 0, b"")
            )  # a placeholder, whose eviction will remove this stream
        self.is_finished = True
        if self.sent and self.forgotten == self.sent:
            self.session.streams.pop(self.number, None)


class HttpSession(Peer):
    def __init__(self, runtime: Runtime, connection: str, sessions: Sessions) -> None:
        super().__init__(runtime, "http", connection)
        sessions.add(self, self.end)
        self._sessions = sessions
        self.streams: dict[int, Stream] = {}
        self.events: deque[_Event] = deque()
        self._event_bytes = 0
        self._stream_numbers = itertools.count(1)
        # The streams that a GET opened, oldest first.
        self._standalone: list[Stream] = []
        self._alive = trio.CancelScope()
        self.touch()
        runtime.nursery.start_soon(self._live)

    @property
    def can_poll(self) -> bool:
        return self.session is not None and has(self.session.revision, Feature.SSE_POLLING)

    @property
    def is_listening(self) -> bool:
        return any(stream.is_attached for stream in self._standalone)

    def touch(self) -> None:
        self._last_used = trio.current_time()

    async def end(self) -> None:
        """Stop the session's requests, and end its streams."""
        self._sessions.remove(self)
        self.stop_jobs("the session ended")
        self._alive.cancel()
        for stream in list(self._standalone):
            await stream.detach()

    def new_stream(self, *, standalone: bool = False) -> Stream:
        stream = Stream(self, next(self._stream_numbers))
        self.streams[stream.number] = stream
        if standalone:
            for earlier in [
                each for each in self._standalone if each.request and not each.is_attached
            ]:
                self._standalone.remove(earlier)
                earlier.finish()
            self._standalone.append(stream)
        return stream

    def find_event(self, event_id: str) -> tuple[Stream, int]:
        stream_number, _, number = event_id.partition("-")
        if all(
            part.isascii() and part.isdigit() and len(part) < 19 for part in (stream_number, number)
        ):
            stream = self.streams.get(int(stream_number))
            if stream and stream.forgotten <= int(number) <= stream.sent:
                return stream, int(number)
        raise Problem(
            "unknown-event-id", f"the session cannot resume after the event {quote(event_id)}"
        )

    def keep(self, event: _Event) -> None:
        """The newest event is always kept, so that an answer larger than the buffer can still be fetched."""
        while (
            self.events
            and self._event_bytes + len(event.frame) > self.runtime.settings.resume_bytes
        ):
            oldest = self.events.popleft()
            self._event_bytes -= len(oldest.frame) + _EVENT_OVERHEAD
            oldest.stream.forgotten = oldest.number
            if oldest.stream.is_finished and oldest.number == oldest.stream.sent:
                self.streams.pop(oldest.stream.number, None)
        self.events.append(event)
        self._event_bytes += len(event.frame) + _EVENT_OVERHEAD

    async def push(self, frame: bytes, recorder: Recorder | None = None) -> None:
        """On one GET stream alone: the newest that is open, or else the newest, to be resumed."""
        if streams := [each for each in self._standalone if each.is_attached] or self._standalone:
            await streams[-1].send(recorder or self.new_recorder(), frame, final=recorder is None)

    async def _live(self) -> None:
        idle = self.runtime.settings.session_idle
        async with self.open():
            with self._alive:
                while trio.current_time() < self._last_used + idle:
                    await trio.sleep_until(self._last_used + idle)
                    if self.jobs or self.is_listening:
                        self.touch()
            self._sessions.remove(self)
