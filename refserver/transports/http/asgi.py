"""One HTTP request and its response, over ASGI."""

import re
from typing import Any

import trio

from refserver.protocol import headers
from refserver.protocol.errors import Problem
from refserver.protocol.framing import KEPT_OF_OVERSIZED, RawFrame
from refserver.protocol.headers import SSE, Headers
from refserver.transports.http.hypercorn_fixes import Receive, Send, TcpConnection

SSE_HEADERS = [("content-type", SSE), ("cache-control", "no-cache"), ("x-accel-buffering", "no")]

_KEEP_ALIVE_SECONDS = 15
_DRAIN_SECONDS = 5
_ABSOLUTE_FORM = re.compile(r"https?://([^/]*)", re.IGNORECASE)


class HttpRequest:
    def __init__(
        self, connection: TcpConnection, scope: dict[str, Any], receive: Receive, send: Send
    ) -> None:
        self.connection, self._receive, self._send = connection, receive, send
        self.method: str = scope["method"]
        self.path: str = scope["path"].rstrip("/")
        self.query: str = scope["query_string"].decode("latin-1")
        self.target: str = scope["raw_path"].decode("latin-1") + (self.query and f"?{self.query}")
        self.raw_headers = [
            (name.decode("latin-1"), text.decode("latin-1")) for name, text in scope["headers"]
        ]
        self.headers = headers.combine(self.raw_headers)
        if absolute := _ABSOLUTE_FORM.match(
            self.path
        ):  # its host counts, and not the header (RFC 9112, 3.2.2)
            self.path, self.headers["host"] = self.path[absolute.end() :], absolute[1]
        self.head = {"method": self.method, "path": self.target, "headers": self.raw_headers}
        self.body = RawFrame.of(b"")
        # Added to whatever response is sent.
        self.extra_headers: Headers = []
        self.is_streaming = False
        self.is_closed = False
        self._has_more_body = True

    async def read_body(self, limit: int, timeout: float) -> None:
        """Fill `body`. If it is oversized, or reading it fails, it holds the start of what came."""
        declared = self.headers.get("content-length", "")
        is_too_large = declared.isdigit() and int(declared) > limit
        chunks, size = [], 0
        while self._has_more_body and size <= limit and not (is_too_large and size):
            with trio.move_on_after(min(timeout, 0.1) if is_too_large else timeout) as waiting:
                chunks.append(await self._next_chunk())
            if waiting.cancelled_caught or self.is_closed:
                break
            size += len(chunks[-1])
        if is_too_large or size > limit:
            start = b"".join(chunks[:2])[: min(KEPT_OF_OVERSIZED, limit)]
            self.body = RawFrame(start, int(declared) if is_too_large else size)
            return
        self.body = RawFrame.of(b"".join(chunks))
        if self._has_more_body:
            how = (
                "the body was cut or wrongly framed"
                if self.is_closed
                else f"nothing came for {timeout:g} s"
            )
            raise Problem("body-incomplete", f"{how} after {size} of {declared or 'its'} bytes")

    async def respond(self, status: int, response_headers: Headers, body: bytes = b"") -> None:
        await self.start(status, response_headers)
        if self._has_more_body:
            await self.write(body)
            await self._drain()
            body = b""
        await self.end(body)

    async def start(self, status: int, response_headers: Headers) -> None:
        sent = response_headers + self.extra_headers
        raw = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in sent]
        await self._send_message({"type": "http.response.start", "status": status, "headers": raw})
        self.is_streaming = ("content-type", SSE) in response_headers

    async def write(self, data: bytes) -> None:
        await self._send_message({"type": "http.response.body", "body": data, "more_body": True})

    async def end(self, data: bytes = b"") -> None:
        self.is_streaming = False
        await self.connection.outbox.wait_for_room()
        # Shielded: hypercorn readies the connection for its next request here, and must not be cancelled halfway.
        with trio.move_on_after(_DRAIN_SECONDS, shield=True):
            await self._send_message({"type": "http.response.body", "body": data})

    async def wait_until_closed(self, *, keep_alive: bool = True) -> None:
        """Until the response has ended or the client has gone. ASGI tells of either in no other way."""
        while not self.is_closed:
            with trio.move_on_after(_KEEP_ALIVE_SECONDS) as waiting:
                await self._next_chunk()
            if waiting.cancelled_caught and self.is_streaming and keep_alive:
                await self.write(b": keep-alive\n\n")

    async def _next_chunk(self) -> bytes:
        message = await self._receive()
        if message["type"] == "http.disconnect":
            self.is_closed = True
            return b""
        self._has_more_body = message["more_body"]
        return bytes(message["body"])

    async def _drain(self) -> None:
        """Discard the rest of a refused body. Left unread, it would reset the connection before the client
        has read the refusal, or fill hypercorn's queue and deadlock the last send."""
        with trio.move_on_after(_DRAIN_SECONDS):
            while self._has_more_body and not self.is_closed:
                await self._next_chunk()
        if self._has_more_body:
            await self.connection.outbox.flush()
            self.connection.cut()
            await trio.lowlevel.checkpoint()

    async def _send_message(self, message: dict[str, Any]) -> None:
        await self.connection.outbox.wait_for_room()
        if self.is_closed:
            return
        try:
            await self._send(message)
        except Exception:
            # The caller may be a session's trio task, which must survive the failure of one connection.
            self.is_closed = True
            self.connection.cut()
