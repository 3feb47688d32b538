"""The deprecated HTTP+SSE transport of 2024-11-05.

It works like stdio. One GET stream takes the place of stdout, and POSTs take the place of stdin.
"""

from urllib.parse import parse_qs

from refserver import dispatch
from refserver.core.responses import EncodedResponse
from refserver.features.registry import Registry
from refserver.protocol.errors import Problem
from refserver.protocol.framing import sse_event
from refserver.protocol.headers import JSON, SSE
from refserver.protocol.text import quote
from refserver.transports.duplex import DuplexExchange, DuplexPeer
from refserver.transports.http import pacing
from refserver.transports.http.asgi import SSE_HEADERS
from refserver.transports.http.exchange import HttpExchange

MESSAGES = "/messages"


async def open_stream(exchange: HttpExchange) -> None:
    """Serve the GET. The session lasts as long as this stream."""
    exchange.check_accept(SSE)
    request = exchange.request
    recorder = exchange.recorder

    async def write(frame: bytes) -> None:
        await request.write(sse_event(frame))

    peer = DuplexPeer(exchange.runtime, "http+sse", request.connection.name, write)
    peer.served_eras = "legacy"
    session_id = exchange.sessions.add(peer, exchange.caller, end=request.end)
    exchange.move_to(peer)

    recorder.received(request.body)
    recorder.transport = peer.transport

    async with peer.open():
        try:
            # The first event tells the client where to POST its messages.
            endpoint = f"{MESSAGES}?session={session_id}".encode()
            recorder.sent(endpoint, status=200, headers=SSE_HEADERS + request.extra_headers)
            await request.start(200, SSE_HEADERS)
            await request.write(sse_event(endpoint, name="endpoint"))

            await exchange.hold_stream_open()
        finally:
            exchange.sessions.remove(peer)
            recorder.sent(b"", final=True)


async def post(registry: Registry, carrier: HttpExchange) -> None:
    """Serve a POST. It only carries the frame: the response goes on the session's stream."""
    request = carrier.request

    session_ids = parse_qs(request.query).get("session", [""])
    peer = carrier.sessions.find(session_ids[0], carrier.caller)
    if not isinstance(peer, DuplexPeer):
        raise Problem("session-unknown", f"no stream has the session {quote(session_ids[0])}")

    exchange = _PostedExchange(peer, carrier)
    items = dispatch.admit(registry, exchange, request.body)

    # A client asks for more scopes only if the POST itself is refused.
    first_item = items[0] if items else None
    if isinstance(first_item, EncodedResponse) and first_item.status == 403:
        refusal = first_item.frame
        exchange.recorder.sent(refusal, status=403, headers=request.extra_headers, final=True)
        await request.respond(403, [("content-type", JSON)], refusal)
        return

    exchange.recorder.sent(b"", status=202)
    peer.nursery.start_soon(dispatch.respond, exchange, items)
    await request.respond(202, [("content-length", "0")])


class _PostedExchange(DuplexExchange):
    def __init__(self, peer: DuplexPeer, carrier: HttpExchange) -> None:
        super().__init__(peer)
        self.caller = carrier.caller
        self.require_scopes = carrier.require_scopes
        self.recorder.connection = carrier.request.connection.name
        self.recorder.head = carrier.request.head

    async def finish(self, frame: bytes | None, status: int = 200) -> None:
        if frame and pacing.is_large(len(frame)):
            await pacing.pause()
        await super().finish(frame, status)
