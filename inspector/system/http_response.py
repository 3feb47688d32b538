"""An HTTP/1.1 response, read a piece at a time and within limits."""

import zlib

import h11
import trio

from inspector.traffic.limits import Limits
from refserver.protocol import headers as mcp_headers
from refserver.protocol.headers import Headers

_COMPRESSED_ENCODINGS = ("gzip", "x-gzip", "deflate")
# With this flag, zlib accepts both a gzip header and a zlib header.
_DETECT_HEADER = 32
_FIRST_BYTE_OF_GZIP = b"\x1f"
_INFLATED_AT_ONCE = 2**18
_MOST_INFLATION = 100


class Cut(Exception):
    """The response broke off, or never began."""


def _response_parser(method: str) -> h11.Connection:
    """h11 needs to have seen a request of the same kind, to know whether a body follows."""
    similar_method = "HEAD" if method == "HEAD" else "GET"

    parser = h11.Connection(h11.CLIENT)
    parser.send(h11.Request(method=similar_method, target="/", headers=[("host", "_")]))
    parser.send(h11.EndOfMessage())
    return parser


def _new_inflater() -> "zlib._Decompress":
    return zlib.decompressobj(zlib.MAX_WBITS | _DETECT_HEADER)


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
            self._inflater = _new_inflater()

    async def read_some(self) -> bytes:
        """Empty at the end of the body."""
        if self._inflater is None:
            return await self._read_raw()

        try:
            return await self._inflate_some()
        except zlib.error as error:
            raise Cut(f"the body cannot be decompressed: {error}") from None

    async def _inflate_some(self) -> bytes:
        """A piece at a time, since a small body may inflate to gigabytes."""
        assert self._inflater
        await trio.lowlevel.checkpoint()

        while True:
            compressed = self._inflater.unconsumed_tail
            if self._inflater.eof:
                # A gzip body is a series of members (RFC 1952, 2.2). Padding after it is ignored.
                compressed = self._inflater.unused_data or await self._read_compressed()
                if not compressed.startswith(_FIRST_BYTE_OF_GZIP):
                    return b""
                self._inflater = _new_inflater()

            data = self._inflater.decompress(compressed, _INFLATED_AT_ONCE)
            if not data and not self._inflater.eof:
                compressed = await self._read_compressed()
                if not compressed:
                    return b""
                data = self._inflater.decompress(compressed, _INFLATED_AT_ONCE)

            if data:
                break
            if self._raw_bytes > self.most_inflated + self._inflated_bytes:
                raise Cut(self._too_large("goes on with no content"))

        self._inflated_bytes += len(data)
        if self._inflated_bytes > max(self.most_inflated, _MOST_INFLATION * self._raw_bytes):
            raise Cut(self._too_large(f"inflates over {_MOST_INFLATION} times"))
        return data

    async def _read_compressed(self) -> bytes:
        raw = await self._read_raw()
        self._raw_bytes += len(raw)
        return raw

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
