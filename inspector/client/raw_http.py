"""HTTP/1.1 with the request written byte for byte, since h11 refuses to send a bad one."""

import base64
import socket
import ssl
import zlib
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple
from urllib.parse import quote, unquote, urljoin, urlsplit

import h11
import trio

from inspector.client.sent import pieces_of
from inspector.wire.limits import Limits
from refserver.protocol import headers as mcp_headers
from refserver.protocol.headers import Headers
from refserver.protocol.oauth import is_loopback

# The characters that need no percent-encoding in a request's target.
_SAFE_IN_A_TARGET = "%/?:@!$&'()*+,;="

_COMPRESSED_ENCODINGS = ("gzip", "x-gzip", "deflate")
# With this flag, zlib accepts both a gzip header and a zlib header.
_DETECT_HEADER = 32
_INFLATED_AT_ONCE = 2**18
_MOST_INFLATION = 100

_CONNECT_SECONDS = 10
# How long to try one address, if there is another to try after it.
_SECONDS_PER_ADDRESS = 2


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
    # The value of a Host header.
    authority: str
    # The path and the query, percent-encoded.
    target: str

    @classmethod
    def parse(cls, text: str) -> "Url":
        try:
            parts = urlsplit(text)
            given_port = parts.port
            host = (parts.hostname or "").encode("idna").decode()
        except ValueError as error:
            raise ValueError(f"{text!r} is not a URL: {error}") from None

        if parts.scheme not in ("http", "https") or not host:
            raise ValueError(f"{text!r} is not an http:// or https:// URL")
        if parts.username is not None:
            raise ValueError("the URL contains credentials; send them in a header instead")

        is_tls = parts.scheme == "https"
        default_port = 443 if is_tls else 80

        authority = _bracket_ipv6(host)
        if given_port:
            authority += f":{given_port}"

        target = parts.path or "/"
        if parts.query:
            target += f"?{parts.query}"

        return cls(
            text=text,
            is_tls=is_tls,
            host=host,
            port=given_port or default_port,
            authority=authority,
            target=quote(target, safe=_SAFE_IN_A_TARGET),
        )

    @property
    def origin(self) -> tuple[bool, str, int]:
        return self.is_tls, self.host, self.port

    @property
    def root(self) -> str:
        """Its origin as text."""
        scheme = "https" if self.is_tls else "http"
        return f"{scheme}://{self.authority}"

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.host)

    def follow(self, location: str) -> "Url | None":
        """The redirect's target if it has the same origin. Credentials must not go elsewhere."""
        try:
            moved = Url.parse(urljoin(self.text, location))
        except ValueError:
            return None
        return moved if moved.origin == self.origin else None


def _bracket_ipv6(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _response_parser(method: str) -> h11.Connection:
    """h11 needs to have seen a request of the same kind, to know whether a body follows."""
    similar_method = "HEAD" if method == "HEAD" else "GET"

    parser = h11.Connection(h11.CLIENT)
    parser.send(h11.Request(method=similar_method, target="/", headers=[("host", "_")]))
    parser.send(h11.EndOfMessage())
    return parser


class HttpResponse:
    def __init__(self, stream: trio.abc.Stream, method: str) -> None:
        self.method = method
        # Zero until the head has been read.
        self.status = 0
        self.headers: Headers = []
        # The address that responded, unless a proxy did.
        self.peer: str | None = None
        # A compressed body may grow to this size, and beyond it only in proportion.
        self.most_inflated = Limits.frame_bytes

        self._stream = stream
        self._parser = _response_parser(method)

        self._inflater: zlib._Decompress | None = None
        self._raw_bytes = 0
        self._inflated_bytes = 0

    @property
    def media_type(self) -> str:
        return mcp_headers.media_type(self._header("content-type"))

    @property
    def is_compressed(self) -> bool:
        """If it is, `read_some` returns the body decompressed."""
        return self._inflater is not None

    def _header(self, name: str) -> str:
        return mcp_headers.combine(self.headers).get(name, "")

    async def read_head(self) -> None:
        # Interim responses, such as 100 Continue, are skipped.
        event = await self._next_event()
        while not isinstance(event, h11.Response):
            event = await self._next_event()

        self.status = event.status_code
        self.headers = [
            (name.decode("latin-1"), text.decode("latin-1"))
            for name, text in event.headers.raw_items()
        ]

        # A request with no Accept-Encoding allows any (RFC 9110, 12.5.3).
        if self._header("content-encoding").lower() in _COMPRESSED_ENCODINGS:
            self._inflater = zlib.decompressobj(zlib.MAX_WBITS | _DETECT_HEADER)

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
        while not data and not inflater.eof:
            raw = await self._read_raw()
            if not raw:
                break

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
        while len(body) < size:
            chunk = await self.read_some()
            if not chunk:
                break
            body += chunk
        return bytes(body[:size])

    async def _read_raw(self) -> bytes:
        while True:
            event = await self._next_event()
            if not isinstance(event, h11.Data):
                return b""
            if event.data:
                return bytes(event.data)

    async def _next_event(self) -> object:
        try:
            while True:
                event = self._parser.next_event()
                if event is not h11.NEED_DATA:
                    return event

                received = await self._stream.receive_some()
                self._parser.receive_data(bytes(received))
        except (h11.RemoteProtocolError, trio.BrokenResourceError) as error:
            why = str(error) if self.status else "the connection closed with no HTTP response"
            raise Cut(why) from None


class Proxy(NamedTuple):
    url: Url
    credentials: Headers


_Stream = trio.SocketStream | trio.SSLStream[trio.SocketStream]


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


def proxy_for(url: Url) -> Proxy | None:
    """The proxy that the *_PROXY variables name. Never for loopback."""
    if url.is_loopback:
        return None

    from urllib.request import getproxies, proxy_bypass  # slow to import

    proxies = getproxies()
    scheme = "https" if url.is_tls else "http"
    named = proxies.get(scheme) or proxies.get("all")
    if not named or proxy_bypass(url.authority):
        return None
    return _parse_proxy(named)


def _parse_proxy(text: str) -> Proxy:
    if "://" not in text:
        text = f"http://{text}"

    parts = urlsplit(text)
    if parts.scheme != "http":
        raise Unreachable(
            f"the proxy variables name a {parts.scheme}:// proxy; only http:// ones are supported"
        )

    user_and_password, _, authority = parts.netloc.rpartition("@")
    credentials: Headers = []
    if user_and_password:
        secret = base64.b64encode(unquote(user_and_password).encode()).decode()
        credentials.append(("Proxy-Authorization", f"Basic {secret}"))

    try:
        return Proxy(Url.parse(f"http://{authority}"), credentials)
    except ValueError as error:
        raise Unreachable(f"the proxy variables: {error}") from None


def _head(method: str, target: str, headers: Headers) -> bytes:
    lines = [f"{method} {target} HTTP/1.1"]
    lines += [f"{name}: {value}" for name, value in headers]

    text = "\r\n".join(lines) + "\r\n\r\n"
    return text.encode("latin-1")


async def _connect(url: Url, proxy: Proxy | None, addresses: Sequence[str]) -> _Stream:
    try:
        with trio.fail_after(_CONNECT_SECONDS):
            if proxy:
                stream = await _open_any([proxy.url.host], proxy.url.port)
            else:
                stream = await _open_any(addresses or [url.host], url.port)

            if url.is_tls:
                return await _start_tls(stream, url, proxy)
            return stream
    except (OSError, Cut, trio.BrokenResourceError, trio.TooSlowError) as error:
        via = f" through the proxy {proxy.url.authority}" if proxy else ""
        why = _cause_and_remedy(error)
        raise Unreachable(f"cannot reach {url.authority}{via}: {why}") from None


async def _open_any(hosts: Sequence[str], port: int) -> trio.SocketStream:
    """Try each host in turn. If all fail, the last one's error is raised."""
    for host in hosts[:-1]:
        with suppress(OSError), trio.move_on_after(_SECONDS_PER_ADDRESS):
            return await trio.open_tcp_stream(host, port)
    return await trio.open_tcp_stream(hosts[-1], port)


async def _start_tls(stream: trio.SocketStream, url: Url, proxy: Proxy | None) -> _Stream:
    """If this fails or is cancelled, the stream is closed."""
    try:
        if proxy:
            await _tunnel(stream, url, proxy.credentials)

        secured = trio.SSLStream(stream, _tls(), server_hostname=url.host, https_compatible=True)
        await secured.do_handshake()
    except BaseException:
        stream.socket.close()
        raise
    return secured


async def _tunnel(stream: trio.SocketStream, url: Url, credentials: Headers) -> None:
    where = f"{_bracket_ipv6(url.host)}:{url.port}"
    await stream.send_all(_head("CONNECT", where, [("Host", where), *credentials]))

    # As with HEAD, the response has no body.
    response = HttpResponse(stream, "HEAD")
    await response.read_head()
    if response.status != 200:
        raise Cut(f"it responded with HTTP {response.status}; check HTTPS_PROXY and NO_PROXY")


def _peer_address(stream: _Stream) -> str | None:
    plain = stream if isinstance(stream, trio.SocketStream) else stream.transport_stream
    try:
        address: str = plain.socket.getpeername()[0]
    except OSError:
        return None
    return address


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
    proxy = proxy_for(url)
    if proxy and not url.is_tls:
        # Plain HTTP needs no tunnel: the proxy reads the request, and takes the host from it.
        target = f"http://{url.authority}{target}"
        headers = [*headers, *proxy.credentials]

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
        if not proxy:
            response.peer = _peer_address(stream)
        await response.read_head()
        yield response
    finally:
        await trio.aclose_forcefully(stream)
