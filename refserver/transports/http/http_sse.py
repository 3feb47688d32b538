"""The deprecated HTTP+SSE transport of 2024-11-05: like stdio, with a GET for stdout and POSTs for stdin."""

from urllib.parse import parse_qs

from refserver import dispatch
from refserver.features.registry import Registry
from refserver.protocol.errors import Problem
from refserver.protocol.framing import sse_event
from refserver.protocol.headers import JSON, SSE
from refserver.protocol.text import quote
from refserver.transports.duplex import DuplexExchange, DuplexPeer
from refserver.transports.http.asgi import SSE_HEADERS
from refserver.transports.http.exchange import HttpExchange

MESSAGES = "/messages"


async def open_stream(opening: HttpExchange) -> None:
    opening.check_accept(SSE)
    request = opening.request
    peer = DuplexPeer(
        opening.runtime,
        "http+sse",
        request.connection.name,
        lambda data: request.write(sse_event(data)),
    )
    peer.served_eras, peer.caller = "legacy", opening.caller
    opening.sessions.add(peer, request.end)
    opening.join(peer)
    opening.recorder.received(opening.request.body)
    opening.recorder.transport = peer.transport
    async with peer.open():
        try:
            endpoint = f"{MESSAGES}?session={peer.session_id}".encode()
            opening.recorder.sent(endpoint, status=200, headers=SSE_HEADERS + request.extra_headers)
            await request.start(200, SSE_HEADERS)
            await request.write(sse_event(endpoint, name="endpoint"))
            await request.wait_until_closed()
        finally:
            opening.sessions.remove(peer)
            opening.recorder.sent(b"", final=True)


async def post(registry: Registry, carrier: HttpExchange) -> None:
    request = carrier.request
    [session_id, *_] = parse_qs(request.query).get("session", [""])
    if not isinstance(peer := carrier.sessions.find(session_id, carrier.caller), DuplexPeer):
        raise Problem("session-unknown", f"no stream has the session {quote(session_id)}")
    # The POST only carries the frame. The exchange is the session's, and is answered on its stream.
    exchange = DuplexExchange(peer)
    exchange.recorder.connection, exchange.recorder.head = request.connection.name, request.head
    exchange.caller, exchange.require_scopes = carrier.caller, carrier.require_scopes
    work = dispatch.admit(registry, exchange, request.body)
    if (
        work.items
        and isinstance(refusal := work.items[0], dispatch.Response)
        and refusal.status == 403
    ):
        # A client steps up only if the POST itself is refused.
        exchange.recorder.sent(refusal.frame, status=403, headers=request.extra_headers, final=True)
        return await request.respond(403, [("content-type", JSON)], refusal.frame)
    exchange.recorder.sent(b"", status=202)
    peer.nursery.start_soon(dispatch.answer, work)
    return await request.respond(202, [("content-length", "0")])
