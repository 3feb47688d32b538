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
# How long to wait for the start of a body that Content-Length has shown to be too large.
_OVERSIZED_WAIT_SECONDS = 0.1

# The start of a request target that is a whole URL, as clients send it to a proxy.
_ABSOLUTE_FORM = re.compile(r"https?://(?P<host>[^/]*)", re.IGNORECASE)


class HttpRequest:
    """A request, with the methods that read its body and send its response.

    Attributes:
        connection: The TCP connection that the request arrived on.
        method: The HTTP method.
        path: The decoded path, without trailing slashes.
        query: The query string, not decoded.
        target: The path and the query as they were sent.
        raw_headers: The headers as they were sent.
        headers: The headers by lower-case name.
        head: The method, target and headers, as fields for a frame in the capture.
        body: Empty until `read_body` has been called.
        extra_headers: Headers to add to whichever response is sent.
        is_streaming: True while an SSE response is open.
        is_closed: True once the response is known to have ended, or the client to have gone.
    """

    def __init__(
        self, connection: TcpConnection, scope: dict[str, Any], receive: Receive, send: Send
    ) -> None:
        self.connection = connection
        self._receive = receive
        self._send = send

        self.method: str = scope["method"]
        self.path: str = scope["path"].rstrip("/")
        self.query: str = scope["query_string"].decode("latin-1")
        self.target: str = scope["raw_path"].decode("latin-1")
        if self.query:
            self.target += f"?{self.query}"

        self.raw_headers = [
            (name.decode("latin-1"), value.decode("latin-1")) for name, value in scope["headers"]
        ]
        self.headers = headers.combine(self.raw_headers)

        # A host in the target overrides the Host header (RFC 9112, 3.2.2).
        absolute = _ABSOLUTE_FORM.match(self.path)
        if absolute:
            self.path = self.path[absolute.end() :]
            self.headers["host"] = absolute["host"]

        self.head = {"method": self.method, "path": self.target, "headers": self.raw_headers}
        self.body = RawFrame.of(b"")
        self.extra_headers: Headers = []
        self.is_streaming = False
        self.is_closed = False
        self._has_more_body = True

    async def read_body(self, limit: int, timeout: float) -> None:
        """Set `body`. If the body has more than `limit` bytes, only its start is kept.

        Raises a Problem if the body is cut off, or if nothing arrives for `timeout` seconds.
        `body` then holds the bytes that did arrive.
        """
        declared = self.headers.get("content-length", "")

        if declared.isdigit() and int(declared) > limit:
            # Read only the first bytes, for the capture.
            chunks, _ = await self._read_chunks(0, min(timeout, _OVERSIZED_WAIT_SECONDS))
            self.body = _oversized(chunks, int(declared), limit)
            return

        chunks, size = await self._read_chunks(limit, timeout)
        if size > limit:
            self.body = _oversized(chunks, size, limit)
            return

        self.body = RawFrame.of(b"".join(chunks))
        if self._has_more_body:
            if self.is_closed:
                cause = "the body was cut or wrongly framed"
            else:
                cause = f"nothing came for {timeout:g} s"
            raise Problem("body-incomplete", f"{cause} after {size} of {declared or 'its'} bytes")

    async def _read_chunks(self, limit: int, timeout: float) -> tuple[list[bytes], int]:
        """Read until the body ends, stalls or exceeds `limit`. Return the chunks and their size."""
        chunks = []
        size = 0
        while self._has_more_body and size <= limit:
            with trio.move_on_after(timeout) as waiting:
                chunk = await self._next_chunk()
            if waiting.cancelled_caught or self.is_closed:
                break

            chunks.append(chunk)
            size += len(chunk)
        return chunks, size

    async def respond(self, status: int, response_headers: Headers, body: bytes = b"") -> None:
        """Send a complete response."""
        await self.start(status, response_headers)

        if self._has_more_body:
            await self.write(body)
            await self._drain()
            await self.end()
        else:
            await self.end(body)

    async def start(self, status: int, response_headers: Headers) -> None:
        """Send the status and the headers. Follow this with any number of `write`, then `end`."""
        all_headers = response_headers + self.extra_headers
        raw = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in all_headers]

        await self._send_message({"type": "http.response.start", "status": status, "headers": raw})
        self.is_streaming = ("content-type", SSE) in response_headers

    async def write(self, data: bytes) -> None:
        await self._send_message({"type": "http.response.body", "body": data, "more_body": True})

    async def end(self, data: bytes = b"") -> None:
        self.is_streaming = False
        await self.connection.outbox.wait_for_room()

        # hypercorn prepares the connection for its next request during this call. The shield keeps
        # that from being cancelled halfway.
        with trio.move_on_after(_DRAIN_SECONDS, shield=True):
            await self._send_message({"type": "http.response.body", "body": data})

    async def wait_until_closed(self, *, keep_alive: bool = True) -> None:
        """Wait until the response has ended or the client has disconnected.

        ASGI reports both only through `receive`. With `keep_alive`, an open SSE stream gets a
        comment at regular intervals.
        """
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
        """Discard the rest of a refused body. If that takes too long, cut the connection.

        An unread body could reset the connection before the client has read the response. It could
        also fill hypercorn's queue, and then the last send would never finish.
        """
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
            # This may run in a session's trio task, which must outlive a failed connection.
            self.is_closed = True
            self.connection.cut()


def _oversized(chunks: list[bytes], size: int, limit: int) -> RawFrame:
    """A frame with the size of a body that is too large, and only its first bytes."""
    start = b"".join(chunks[:2])
    kept = min(KEPT_OF_OVERSIZED, limit)
    return RawFrame(start[:kept], size)
