"""An exchange over Streamable HTTP: finding its peer, and responding with JSON or with SSE."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import trio

from refserver.core.exchange import Exchange
from refserver.core.peer import Peer
from refserver.core.runtime import Runtime
from refserver.core.session import Session
from refserver.protocol import headers, routing
from refserver.protocol.errors import Problem
from refserver.protocol.framing import RawFrame, sse_event
from refserver.protocol.headers import JSON, SSE, Headers
from refserver.protocol.text import quote
from refserver.transports.http import pacing
from refserver.transports.http.asgi import SSE_HEADERS, HttpRequest
from refserver.transports.http.authorization import Access, refuse_any_scope
from refserver.transports.http.sessions import SessionPeer, SessionTable
from refserver.transports.http.streams import Stream


class HttpExchange(Exchange):
    is_http = True

    def __init__(
        self,
        runtime: Runtime,
        sessions: SessionTable,
        request: HttpRequest,
        access: Access | None = None,
    ) -> None:
        caller = access.caller if access else None

        # A request that names no open session is a peer by itself.
        peer = sessions.find(request.headers.get(headers.SESSION), caller)
        if not isinstance(peer, SessionPeer):
            peer = Peer(runtime, "http", request.connection.name)
        super().__init__(peer)

        self.request = request
        self.headers = request.headers
        self.caller = caller
        self.require_scopes = access.require_scopes if access else refuse_any_scope
        self._access = access
        self.sessions = sessions
        self.recorder.connection = request.connection.name
        self.recorder.head = request.head

        # Whether the frame holds a request that runs, as opposed to one that the checks refused.
        self.has_call = False
        self._can_read_json = True
        self._is_streaming = False
        # On a legacy session, the stream that keeps this exchange's events for resumption.
        self._resumable_stream: Stream | None = None
        self._unrecorded_frame: RawFrame | None = None

    # Finding the peer.

    def choose_route(self, value: Any = routing.UNREAD) -> None:
        super().choose_route(value)

        # A modern request takes no part in a session, even if it names one.
        if self.route.era == "modern" and self.peer.session:
            self.move_to(Peer(self.runtime, "http", self.recorder.connection))

    def open_session(self, session: Session) -> None:
        peer = SessionPeer(self.runtime, self.recorder.connection, session, self.sessions)
        session_id = self.sessions.add(peer, self.caller, end=peer.end)
        peer.start()

        self.move_to(peer)
        self.request.extra_headers.append((headers.SESSION, session_id))

    def move_to(self, peer: Peer) -> None:
        self.peer = peer
        self.recorder.session = peer.session_id

    # A stream lasts no longer than its token.

    async def wait_until_token_ends(self) -> None:
        if self._access is None:
            await trio.sleep_forever()
        else:
            self.recorder.classify(await self._access.wait_until_ended())

    async def hold_stream_open(self) -> None:
        """Wait until the stream is closed. Close it if its token ends first."""

        async def close_when_token_ends() -> None:
            await self.wait_until_token_ends()
            await self.request.end()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(close_when_token_ends)
            await self.request.wait_until_closed()
            nursery.cancel_scope.cancel()

    # Choosing between JSON and SSE.

    def check_accept(self, *expected_types: str) -> None:
        """Note which types the client can read. Its Accept header should name all these."""
        header = self.headers.get("accept", "")
        accept = _read_accept(header)

        can_read_one = not accept.readable.isdisjoint(expected_types)
        if can_read_one:
            self.can_stream = SSE in accept.readable
            # A refusal is sent as JSON, even where a success could only be a stream.
            self._can_read_json = JSON in accept.readable or JSON not in expected_types
        if accept.named.issuperset(expected_types):
            return

        shown = quote(header) if header else "missing"
        detail = f"Accept is {shown}, and should name {' and '.join(expected_types)}"
        if not can_read_one:
            raise Problem("not-acceptable", detail)
        self.tolerate(Problem("accept-incomplete", detail))

    @property
    def _prefers_stream(self) -> bool:
        if self.settings.json_response and self._can_read_json:
            return False
        return self.can_stream

    # Sending.

    def record_frame(self, frame: RawFrame, *, has_request: bool) -> None:
        if has_request and pacing.is_large(frame.size):
            self._unrecorded_frame = frame  # `prepare_to_respond` records it, after a pause
        else:
            self.recorder.received(frame)

    async def prepare_to_respond(self) -> None:
        if self._unrecorded_frame:
            await pacing.pause()
            self.recorder.received(self._unrecorded_frame)
            await pacing.pause()

        # A legacy stream opens at once, so that the client has an event id to resume from.
        # A modern one opens only if a message is sent before the response.
        if self.has_call and isinstance(self.peer, SessionPeer) and self._prefers_stream:
            await self.open_stream()

    async def open_stream(
        self, stream: Stream | None = None, replay_after: int | None = None
    ) -> None:
        self._is_streaming = True
        if isinstance(self.peer, SessionPeer):
            self._resumable_stream = stream or self.peer.streams.new()

        self.recorder.sent(b"", status=200, headers=SSE_HEADERS + self.request.extra_headers)
        await self.request.start(200, SSE_HEADERS)

        if self._resumable_stream:
            await self._resumable_stream.attach(self.request, self.recorder, replay_after)

    async def emit(self, frame: bytes, *, needed: bool = False) -> bool:
        # A JSON response has no room for other messages. One that is needed goes on the session's
        # GET stream, or else this response becomes SSE after all.
        will_be_json = not self._is_streaming and not self._prefers_stream
        if will_be_json:
            if not needed:
                return False
            if isinstance(self.peer, SessionPeer) and self.peer.has_listening_client:
                await self.peer.push(frame, self.recorder)
                return True
            if not self.can_stream:
                return False

        await self._send_event(frame)
        return True

    async def finish(self, frame: bytes | None, status: int = 200) -> None:
        if frame and pacing.is_large(len(frame)):
            await pacing.pause()

        # A cancelled request has no response. A stream can end empty, and a JSON body cannot.
        was_cancelled = frame is None and self.has_call
        if self._is_streaming or (was_cancelled and self.can_stream):
            await self._end_stream(frame)
        elif frame is None:
            await self.send_http_response(202)
        elif self._can_read_json:
            await self.send_http_response(status, JSON, frame)
        else:
            await self.send_http_response(status, SSE, frame)

    async def close_stream(self) -> None:
        stream = self._resumable_stream
        if stream and stream.allows_polling:
            await stream.detach()

    async def send_http_response(
        self, status: int, media_type: str | None = None, frame: bytes = b""
    ) -> None:
        """Send a whole HTTP response at once."""
        body = frame
        response_headers: Headers = []
        if media_type == SSE:
            body = sse_event(frame)
            response_headers += SSE_HEADERS
        elif media_type:
            response_headers.append(("content-type", media_type))
        if status != 204:
            response_headers.append(("content-length", str(len(body))))

        if not self.request.is_closed:
            all_headers = response_headers + self.request.extra_headers
            self.recorder.sent(frame, status=status, headers=all_headers, final=True)
        await self.request.respond(status, response_headers, body)

    async def _send_event(self, frame: bytes) -> None:
        if not self._is_streaming:
            await self.open_stream()

        if self._resumable_stream:
            await self._resumable_stream.send(self.recorder, frame)
        else:
            self.recorder.sent(frame)
            await self.request.write(sse_event(frame))

    async def _end_stream(self, frame: bytes | None) -> None:
        if not self._is_streaming:
            await self.open_stream()

        if self._resumable_stream:
            await self._resumable_stream.send_last(self.recorder, frame)
        elif frame is None:
            await self.request.end()
        else:
            self.recorder.sent(frame, final=True)
            await self.request.end(sse_event(frame))


class _Accept(NamedTuple):
    # The media types that the header names, wildcards among them.
    named: frozenset[str]
    # Which of JSON and SSE it allows, by name or by a wildcard.
    readable: frozenset[str]


# `q=0` after a media type means that the client cannot read it.
_QUALITY_ZERO = re.compile(r";\s*q=0(\.0*)?\s*(;|$)")


@lru_cache(maxsize=16)
def _read_accept(header: str) -> _Accept:
    parts = (header or "*/*").split(",")
    refused = {headers.media_type(part) for part in parts if _QUALITY_ZERO.search(part)}
    named = {headers.media_type(part) for part in parts} - refused

    readable = set()
    if named & {JSON, "application/*", "*/*"}:
        readable.add(JSON)
    if named & {SSE, "text/*", "*/*"}:
        readable.add(SSE)
    return _Accept(frozenset(named), frozenset(readable - refused))
