"""HTTP/1.1 with the request written byte for byte, since h11 refuses to send a bad one."""

import base64
import socket
import ssl
import zlib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from urllib.parse import quote, unquote, urljoin, urlsplit

import h11
import trio

from inspector.client.sent import pieces_of
from inspector.wire.limits import Limits
from refserver.protocol import headers as mcp_headers
from refserver.protocol.headers import Headers
from refserver.protocol.oauth import is_loopback

_INFLATED_AT_ONCE = 2**18
_MOST_INFLATION = 100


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
            raise ValueError("the URL contains credentials; send them in a header instead")
        is_tls = parts.scheme == "https"
        target = quote(
            (parts.path or "/") + (parts.query and f"?{parts.query}"), safe="%/?:@!$&'()*+,;="
        )
        authority = (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
        return cls(text, is_tls, host, port or (443 if is_tls else 80), authority, target)

    @property
    def origin(self) -> tuple[bool, str, int]:
        return self.is_tls, self.host, self.port

    @property
    def root(self) -> str:
        """Its origin as text."""
        return f"{'https' if self.is_tls else 'http'}://{self.authority}"

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.host)

    def follow(self, location: str) -> "Url | None":
        """The redirect's target if it has the same origin. Credentials must not go elsewhere."""
        with suppress(ValueError):
            if (moved := Url.parse(urljoin(self.text, location))).origin == self.origin:
                return moved
        return None


class HttpResponse:
    def __init__(self, stream: trio.abc.Stream, method: str) -> None:
        self._stream, self.method = stream, method
        self.status = 0
        # The address that responded, unless a proxy did.
        self.peer: str | None = None
        self.headers: Headers = []
        # A compressed body may grow to this size, and beyond it only in proportion.
        self.most_inflated = Limits.frame_bytes
        self._raw_bytes = 0
        self._inflated_bytes = 0
        self._inflater: zlib._Decompress | None = None
        # h11 needs to have seen a request of the same kind, to know whether a body follows.
        self._parser = h11.Connection(h11.CLIENT)
        self._parser.send(
            h11.Request(
                method="HEAD" if method == "HEAD" else "GET", target="/", headers=[("host", "_")]
            )
        )
        self._parser.send(h11.EndOfMessage())

    @property
    def media_type(self) -> str:
        return mcp_headers.media_type(mcp_headers.combine(self.headers).get("content-type", ""))

    @property
    def is_compressed(self) -> bool:
        """Then `read_some` gives the body as it was before."""
        return self._inflater is not None

    async def read_head(self) -> None:
        while not isinstance(event := await self._next_event(), h11.Response):
            pass
        self.status = event.status_code
        self.headers = [
            (name.decode("latin-1"), text.decode("latin-1"))
            for name, text in event.headers.raw_items()
        ]
        # A request with no Accept-Encoding allows any (RFC 9110, 12.5.3).
        if mcp_headers.combine(self.headers).get("content-encoding", "").lower() in (
            "gzip",
            "x-gzip",
            "deflate",
        ):
            self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)

    async def read_some(self) -> bytes:
        """Empty at the end of the body."""
        if self._inflater is None:
            return await self._read_raw()

        try:
            return await self._inflate_some(self._inflater)
        except zlib.error as error:
            raise Cut(f"the body cannot be decompressed: {error}") from None

    async def _inflate_some(self, inflater: "zlib._Decompress") -> bytes:
        """A piece at a time, since a small body may inflate to gigabytes."""
        await trio.lowlevel.checkpoint()
        data = inflater.decompress(inflater.unconsumed_tail, _INFLATED_AT_ONCE)

        # What follows the end of the compressed data would pile up unread.
        while not data and not inflater.eof and (raw := await self._read_raw()):
            self._raw_bytes += len(raw)
            data = inflater.decompress(raw, _INFLATED_AT_ONCE)
            if not data and self._raw_bytes > self.most_inflated + self._inflated_bytes:
                raise Cut(self._too_large("goes on with no content"))

        self._inflated_bytes += len(data)
        if self._inflated_bytes > max(self.most_inflated, _MOST_INFLATION * self._raw_bytes):
            raise Cut(self._too_large(f"inflates over {_MOST_INFLATION} times"))
        return data

    def _too_large(self, how: str) -> str:
        limit = f"refinspect's limit of {self.most_inflated:,} bytes (--max-frame-bytes)"
        return f"a compressed body {how}, past {limit}"

    async def read_up_to(self, size: int) -> bytes:
        """The body, or its start if it is longer."""
        body = bytearray()
        while len(body) < size and (chunk := await self.read_some()):
            body += chunk
        return bytes(body[:size])

    async def _read_raw(self) -> bytes:
        while isinstance(event := await self._next_event(), h11.Data):
            if event.data:
                return bytes(event.data)
        return b""

    async def _next_event(self) -> object:
        try:
            while (event := self._parser.next_event()) is h11.NEED_DATA:
                self._parser.receive_data(bytes(await self._stream.receive_some()))
        except (h11.RemoteProtocolError, trio.BrokenResourceError) as error:
            raise Cut(
                str(error) if self.status else "the connection closed with no HTTP response"
            ) from None
        return event


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


def proxy_for(url: Url) -> tuple[Url, Headers] | None:
    """The proxy and its credentials, from the *_PROXY variables. Never for loopback."""
    if url.is_loopback:
        return None
    from urllib.request import getproxies, proxy_bypass  # slow to import

    proxies = getproxies()
    named = proxies.get("https" if url.is_tls else "http") or proxies.get("all")
    if not named or proxy_bypass(url.authority):
        return None
    parts = urlsplit(named if "://" in named else f"http://{named}")
    user, _, authority = parts.netloc.rpartition("@")
    if parts.scheme != "http":
        raise Unreachable(
            f"the proxy variables name a {parts.scheme}:// proxy; only http:// ones are supported"
        )
    secret = base64.b64encode(unquote(user).encode()).decode()
    try:
        return Url.parse(f"http://{authority}"), [
            ("Proxy-Authorization", f"Basic {secret}")
        ] if user else []
    except ValueError as error:
        raise Unreachable(f"the proxy variables: {error}") from None


def _head(method: str, target: str, headers: Headers) -> bytes:
    return "\r\n".join(
        [f"{method} {target} HTTP/1.1", *(f"{name}: {value}" for name, value in headers), "", ""]
    ).encode("latin-1")


async def _connect(
    url: Url, proxy: tuple[Url, Headers] | None, addresses: Sequence[str]
) -> trio.SocketStream | trio.SSLStream[trio.SocketStream]:
    first = proxy[0] if proxy else url
    try:
        with trio.fail_after(10):
            stream = await _open_any(
                [first.host] if proxy or not addresses else addresses, first.port
            )
            if not url.is_tls:
                return stream
            try:
                if proxy:
                    await _tunnel(stream, url, proxy[1])
                secured = trio.SSLStream(
                    stream, _tls(), server_hostname=url.host, https_compatible=True
                )
                await secured.do_handshake()
            except BaseException:
                stream.socket.close()
                raise
            return secured
    except (OSError, Cut, trio.BrokenResourceError, trio.TooSlowError) as error:
        via = f" through the proxy {first.authority}" if proxy else ""
        raise Unreachable(
            f"cannot reach {url.authority}{via}: {_cause_and_remedy(error)}"
        ) from None


async def _open_any(hosts: Sequence[str], port: int) -> trio.SocketStream:
    for host in hosts[:-1]:
        with suppress(OSError), trio.move_on_after(2):
            return await trio.open_tcp_stream(host, port)
    return await trio.open_tcp_stream(hosts[-1], port)


async def _tunnel(stream: trio.SocketStream, url: Url, credentials: Headers) -> None:
    where = f"[{url.host}]:{url.port}" if ":" in url.host else f"{url.host}:{url.port}"
    await stream.send_all(_head("CONNECT", where, [("Host", where), *credentials]))
    await (response := HttpResponse(stream, "HEAD")).read_head()
    if response.status != 200:
        raise Cut(f"it responded with HTTP {response.status}; check HTTPS_PROXY and NO_PROXY")


def _cause_and_remedy(error: BaseException) -> str:
    cause = error.__cause__ or error
    while isinstance(cause, BaseExceptionGroup):
        cause = cause.exceptions[0]
    if isinstance(cause, ConnectionRefusedError):
        return "connection refused; start the server, or check the port"
    if isinstance(cause, ssl.SSLCertVerificationError):
        return (
            f"its TLS certificate is not trusted ({cause.verify_message}); "
            "set SSL_CERT_FILE to your CA's file"
        )
    if isinstance(cause, ssl.SSLError):
        return f"TLS failed ({cause.reason}); if the server is plain HTTP, use http://"
    if isinstance(cause, socket.gaierror):
        return "the host name was not found; check the URL"
    return str(cause) or "timed out; check the address, and any proxy or firewall"


@asynccontextmanager
async def request(
    url: Url,
    method: str,
    target: str,
    headers: Headers,
    body: bytes,
    *,
    half_close: bool = False,
    addresses: Sequence[str] = (),
    piece_size: int = 0,
    pause: float = 0,
) -> AsyncIterator[HttpResponse]:
    """Send one request with exactly these headers, on a new connection that closes on exit.

    With `addresses`, the host's name is not looked up again. With `piece_size`, the body goes out
    in writes of that size, `pause` seconds apart.
    """
    if (proxy := proxy_for(url)) and not url.is_tls:
        target, headers = f"http://{url.authority}{target}", [*headers, *proxy[1]]
    stream = await _connect(url, proxy, addresses)
    try:
        # A server may refuse before it has read the body, and its response can still be read.
        with suppress(trio.BrokenResourceError):
            first_piece, *later_pieces = pieces_of(body, piece_size)
            await stream.send_all(_head(method, target, headers) + first_piece)
            for piece in later_pieces:
                await trio.sleep(pause)
                await stream.send_all(piece)

            if half_close and isinstance(stream, trio.SocketStream):
                await stream.send_eof()
        response = HttpResponse(stream, method)
        with suppress(OSError):
            plain = stream if isinstance(stream, trio.SocketStream) else stream.transport_stream
            response.peer = None if proxy else plain.socket.getpeername()[0]
        await response.read_head()
        yield response
    finally:
        await trio.aclose_forcefully(stream)
