"""An exchange over Streamable HTTP: which session it belongs to, and whether it is answered as JSON or SSE."""

import re
from functools import lru_cache
from typing import Any

from refserver.core.caller import Caller
from refserver.core.exchange import Exchange
from refserver.core.peer import ClientProfile, Peer
from refserver.core.runtime import Runtime
from refserver.protocol import headers, routing
from refserver.protocol.errors import Problem
from refserver.protocol.framing import sse_event
from refserver.protocol.headers import JSON, SSE, Headers
from refserver.protocol.text import quote
from refserver.transports.http.asgi import SSE_HEADERS, HttpRequest
from refserver.transports.http.sessions import HttpSession, Sessions, Stream

_REFUSED_TYPE = re.compile(r";\s*q=0(\.0*)?\s*(;|$)")


@lru_cache(maxsize=16)
def _read_accept(accept: str) -> tuple[frozenset[str], frozenset[str]]:
    """The types that are named, and those of our two that the client can read."""
    parts = accept.split(",") if accept else ["*/*"]
    refused = {headers.media_type(part) for part in parts if _REFUSED_TYPE.search(part)}
    named = frozenset(map(headers.media_type, parts)) - refused
    covered = (kind for kind in (JSON, SSE) if named & {kind, kind.split("/")[0] + "/*", "*/*"})
    return named, frozenset(covered) - refused


class HttpExchange(Exchange):
    is_http = True

    def __init__(
        self,
        runtime: Runtime,
        sessions: Sessions,
        request: HttpRequest,
        caller: Caller | None = None,
    ) -> None:
        self.caller, named = caller, sessions.find(request.headers.get(headers.SESSION), caller)
        super().__init__(
            named
            if isinstance(named, HttpSession)
            else Peer(runtime, "http", request.connection.name)
        )
        self.recorder.connection, self.recorder.head = request.connection.name, request.head
        self.request, self.headers, self.sessions = request, request.headers, sessions
        self.can_stream = self._takes_json = True
        self.is_streaming = self.has_request = False
        self._stream: Stream | None = None

    def choose_route(self, value: Any = routing.UNREAD) -> None:
        super().choose_route(value)
        if (
            self.route.era == "modern" and self.peer.session
        ):  # it has no part in the session that it names
            self.join(Peer(self.runtime, "http", self.recorder.connection))

    def join(self, peer: Peer) -> None:
        self.peer, self.recorder.session = peer, peer.session_id

    def open_session(self, session: ClientProfile) -> None:
        self.join(HttpSession(self.runtime, self.recorder.connection, self.sessions))
        self.peer.session, self.peer.caller = session, self.caller
        self.request.extra_headers.append((headers.SESSION, str(self.peer.session_id)))

    def check_accept(self, *due: str) -> None:
        """Note which types the client can read. It should name all that are `due`."""
        accept = self.headers.get("accept", "")
        named, readable = _read_accept(accept)
        if readable.intersection(due):
            self.can_stream, self._takes_json = SSE in readable, JSON in readable or JSON not in due
        if not named.issuperset(due):
            detail = f"Accept is {quote(accept) if accept else 'missing'}, and should name {' and '.join(due)}"
            if not readable.intersection(due):
                raise Problem("not-acceptable", detail)
            self.tolerate(Problem("accept-incomplete", detail))

    @property
    def prefers_stream(self) -> bool:
        return self.can_stream and not (self.settings.json_response and self._takes_json)

    async def open_stream(self, stream: Stream | None = None, after: int | None = None) -> None:
        self.is_streaming = True
        if isinstance(self.peer, HttpSession):
            self._stream = stream or self.peer.new_stream()
        self.recorder.sent(b"", status=200, headers=SSE_HEADERS + self.request.extra_headers)
        await self.request.start(200, SSE_HEADERS)
        if self._stream:
            await self._stream.attach(self.request, self.recorder, after)

    async def emit(self, frame: bytes, *, needed: bool = False) -> bool:
        if not self.is_streaming and not self.prefers_stream:
            # The answer is to be JSON. What cannot be left out takes the GET stream, or forces SSE after all.
            if needed and isinstance(self.peer, HttpSession) and self.peer.is_listening:
                await self.peer.push(frame, self.recorder)
                return True
            if not needed or not self.can_stream:
                return False
        await self._send_event(frame, final=False)
        return True

    async def finish(self, frame: bytes | None, status: int = 200) -> None:
        # A request that was cancelled has no answer, and only a stream can be empty.
        if self.is_streaming or (frame is None and self.has_request and self.can_stream):
            await self._send_event(frame, final=True)
        elif frame is None:
            await self.respond(202)
        elif self._takes_json:
            await self.respond(status, [("content-type", JSON)], frame)
        else:
            await self.respond(status, SSE_HEADERS, frame, sse_event(frame))

    async def close_stream(self) -> None:
        if self._stream and self._stream.session.can_poll:
            await self._stream.detach()

    async def respond(
        self, status: int, head: Headers | None = None, frame: bytes = b"", body: bytes = b""
    ) -> None:
        head = [
            *(head or []),
            *([] if status == 204 else [("content-length", str(len(body or frame)))]),
        ]
        if not self.request.is_closed:
            self.recorder.sent(
                frame, status=status, headers=head + self.request.extra_headers, final=True
            )
        await self.request.respond(status, head, body or frame)

    async def _send_event(self, frame: bytes | None, *, final: bool) -> None:
        if not self.is_streaming:
            await self.open_stream()
        if self._stream:
            return await self._stream.send(self.recorder, frame, final=final, is_last=final)
        if frame is not None:
            self.recorder.sent(frame, final=final)
        data = sse_event(frame) if frame else b""
        return await (self.request.end(data) if final else self.request.write(data))
