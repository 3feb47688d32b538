"""HTTP/1.1 with the request written byte for byte. h11 reads the response, but would refuse to send a bad request."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from urllib.parse import quote, urlsplit

import h11
import trio

from refserver.protocol import headers as mcp_headers
from refserver.protocol.headers import Headers


class Unreachable(Exception):
    """The target cannot be reached or started."""


class Cut(Exception):
    """The response broke off, or never began."""


@dataclass(frozen=True)
class Url:
    text: str
    is_tls: bool
    host: str
    port: int
    authority: str
    target: str

    @classmethod
    def parse(cls, text: str) -> "Url":
        try:
            parts = urlsplit(text)
            port, host = parts.port, (parts.hostname or "").encode("idna").decode()
        except ValueError as error:
            raise ValueError(f"{text!r} is not a URL: {error}") from None
        if parts.scheme not in ("http", "https") or not host:
            raise ValueError(f"{text!r} is not an http:// or https:// URL")
        if parts.username is not None:
            raise ValueError("the URL holds credentials: send them in a header")
        is_tls = parts.scheme == "https"
        target = quote((parts.path or "/") + (parts.query and f"?{parts.query}"), safe="%/?:@!$&'()*+,;=")
        authority = (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
        return cls(text, is_tls, host, port or (443 if is_tls else 80), authority, target)


class HttpResponse:
    def __init__(self, stream: trio.abc.Stream, method: str) -> None:
        self._stream = stream
        self.status = 0
        self.headers: Headers = []
        # h11 needs to have seen a request of the same kind, to know whether a body follows.
        self._parser = h11.Connection(h11.CLIENT)
        self._parser.send(
            h11.Request(method="HEAD" if method == "HEAD" else "GET", target="/", headers=[("host", "_")])
        )
        self._parser.send(h11.EndOfMessage())

    @property
    def media_type(self) -> str:
        return mcp_headers.media_type(mcp_headers.combine(self.headers).get("content-type", ""))

    async def read_head(self) -> None:
        while not isinstance(event := await self._next_event(), h11.Response):
            pass
        self.status = event.status_code
        self.headers = [(name.decode("latin-1"), text.decode("latin-1")) for name, text in event.headers.raw_items()]

    async def read_some(self) -> bytes:
        """Empty at the end of the body."""
        while isinstance(event := await self._next_event(), h11.Data):
            if event.data:
                return bytes(event.data)
        return b""

    async def _next_event(self) -> object:
        try:
            while (event := self._parser.next_event()) is h11.NEED_DATA:
                self._parser.receive_data(bytes(await self._stream.receive_some()))
        except (h11.RemoteProtocolError, trio.BrokenResourceError) as error:
            raise Cut(str(error) if self.status else "the connection closed with no HTTP response") from None
        return event


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


async def _connect(url: Url) -> trio.SocketStream | trio.SSLStream[trio.SocketStream]:
    try:
        with trio.fail_after(10):
            stream = await trio.open_tcp_stream(url.host, url.port)
            if not url.is_tls:
                return stream
            secured = trio.SSLStream(stream, _tls(), server_hostname=url.host, https_compatible=True)
            try:
                await secured.do_handshake()
            except BaseException:
                stream.socket.close()
                raise
            return secured
    except (OSError, trio.BrokenResourceError, trio.TooSlowError) as error:
        cause: BaseException = error.__cause__ or error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        why = "connection refused" if isinstance(cause, ConnectionRefusedError) else str(cause) or "timed out"
        raise Unreachable(f"cannot reach {url.authority}: {why}") from None


@asynccontextmanager
async def request(
    url: Url, method: str, target: str, headers: Headers, body: bytes, *, half_close: bool = False
) -> AsyncIterator[HttpResponse]:
    """Send one request on a connection of its own, with these headers and no others. Leaving hangs up."""
    lines = [f"{method} {target} HTTP/1.1", *(f"{name}: {value}" for name, value in headers), "", ""]
    stream = await _connect(url)
    try:
        # A server may refuse before it has read all, and its answer can still be read.
        with suppress(trio.BrokenResourceError):
            await stream.send_all("\r\n".join(lines).encode("latin-1") + body)
            if half_close and isinstance(stream, trio.SocketStream):
                await stream.send_eof()
        response = HttpResponse(stream, method)
        await response.read_head()
        yield response
    finally:
        await trio.aclose_forcefully(stream)
