"""HTTP/1.1 with the request written byte for byte, since h11 refuses to send a bad one."""

import os
import socket
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import trio

from inspector.system.failures import Unreachable
from inspector.system.http_response import Cut, HttpResponse
from inspector.system.proxy import Proxy, proxy_for
from inspector.system.url import Url, bracket_ipv6
from refserver.protocol.headers import Headers
from refserver.transports.http import tls

_CONNECT_SECONDS = 10
# How long to try one address, if there is another to try after it.
_SECONDS_PER_ADDRESS = 2

# OpenSSL's codes for a certificate that is not valid yet or any more, and for one of another name.
_OUT_OF_DATE = (9, 10)
_OF_ANOTHER_HOST = (62, 64)

_Stream = trio.SocketStream | trio.SSLStream[trio.SocketStream]


def pieces_of(data: bytes, size: int) -> list[bytes]:
    """The data in writes of this size. Zero leaves it whole."""
    if not size or not data:
        return [data]
    return [data[start : start + size] for start in range(0, len(data), size)]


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

        context = tls.client_context()
        secured = trio.SSLStream(stream, context, server_hostname=url.host, https_compatible=True)
        await secured.do_handshake()
    except BaseException:
        stream.socket.close()
        raise
    return secured


async def _tunnel(stream: trio.SocketStream, url: Url, credentials: Headers) -> None:
    where = f"{bracket_ipv6(url.host)}:{url.port}"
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


def _remedy_for_certificate(verify_code: int) -> str:
    if verify_code in _OUT_OF_DATE:
        return "renew it, or check this machine's clock"
    if verify_code in _OF_ANOTHER_HOST:
        return "use a name that it has, or add this one to its subjectAltName"

    ca_file = os.environ.get("SSL_CERT_FILE")
    if not ca_file:
        return "set SSL_CERT_FILE to your CA's file"
    if not os.path.isfile(ca_file):
        return f"SSL_CERT_FILE names {ca_file}, which is not a file"
    return f"check that {ca_file} has its root CA as PEM, and that the server sends the whole chain"


def _cause_and_remedy(error: BaseException) -> str:
    cause = error.__cause__ or error
    while isinstance(cause, BaseExceptionGroup):
        cause = cause.exceptions[0]

    if isinstance(cause, ConnectionRefusedError):
        return "connection refused; start the server, or check the port"
    if isinstance(cause, ssl.SSLCertVerificationError):
        remedy = _remedy_for_certificate(cause.verify_code)
        return f"its TLS certificate is not trusted ({cause.verify_message}); {remedy}"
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
