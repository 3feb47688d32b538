"""Streamable HTTP: both eras on one endpoint.

POST    carries one frame to the pipeline
GET     opens or resumes a stream of a legacy session
DELETE  ends a legacy session
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import trio

from refserver import dispatch
from refserver.core.call import Call
from refserver.core.responses import EncodedResponse
from refserver.core.runtime import Runtime
from refserver.features.registry import Registry
from refserver.lifecycles import legacy
from refserver.protocol import codec, headers
from refserver.protocol.errors import Problem
from refserver.protocol.framing import RawFrame
from refserver.protocol.headers import JSON, SSE
from refserver.protocol.text import quote
from refserver.transports.http import http_sse
from refserver.transports.http.asgi import HttpRequest
from refserver.transports.http.authorization import Access, ResourceServer
from refserver.transports.http.exchange import HttpExchange
from refserver.transports.http.guard import Guard, is_preflight
from refserver.transports.http.hypercorn_fixes import Receive, Send, TcpConnection
from refserver.transports.http.sessions import SessionPeer, SessionTable

ENDPOINT = "/mcp"

# The function that serves one HTTP method on one path.
_View = Callable[[HttpExchange], Awaitable[None]]


class App:
    def __init__(
        self, registry: Registry, runtime: Runtime, guard: Guard, oauth: ResourceServer | None
    ) -> None:
        self._registry = registry
        self._runtime = runtime
        self._guard = guard
        self._oauth = oauth
        self.sessions = SessionTable(runtime.settings.max_sessions)

        self._views: dict[str, dict[str, _View]] = {ENDPOINT: {"POST": self._post}}
        if runtime.settings.era != "modern":
            self._views[ENDPOINT].update({"GET": _get, "DELETE": _delete})
            self._views["/sse"] = {"GET": http_sse.open_stream}
            self._views[http_sse.MESSAGES] = {"POST": partial(http_sse.post, registry)}
        if oauth:
            for path in oauth.metadata_paths:
                self._views[path] = {"GET": partial(_get_oauth_metadata, oauth)}

    async def serve(
        self, connection: TcpConnection, scope: dict[str, Any], receive: Receive, send: Send
    ) -> None:
        """Serve one HTTP request."""
        request = HttpRequest(connection, scope, receive, send)
        exchange = None

        try:
            self._guard.check(request)
            access = await self._authenticate(request)
            if not is_preflight(request):
                settings = self._runtime.settings
                await request.read_body(settings.max_frame_bytes, settings.body_timeout)

            exchange = HttpExchange(self._runtime, self.sessions, request, access)
            view = self._view_for(exchange)
            await view(exchange)
            return
        except Problem as problem:
            exchange = exchange or HttpExchange(self._runtime, self.sessions, request)
            refusal = dispatch.refuse(exchange, request.body, problem)

        await dispatch.respond(exchange, refusal)

    def connection_failed(
        self, connection: TcpConnection, problem: Problem, received: bytes, status: int | None
    ) -> None:
        """Record a failure below the level of requests, such as bytes that are not HTTP."""
        recorder = self._runtime.new_recorder("http", connection.name)
        recorder.received(RawFrame.of(received), final=status is None)
        recorder.classify(problem)
        if status:
            recorder.sent(b"", status=status, final=True)

    async def _authenticate(self, request: HttpRequest) -> Access | None:
        # A client has no token yet when it sends a preflight or reads the metadata.
        if not self._oauth or is_preflight(request) or request.path.startswith("/.well-known/"):
            return None
        return await self._oauth.admit(request)

    def _view_for(self, exchange: HttpExchange) -> _View:
        request = exchange.request
        if request.body.is_oversized:
            return self._post  # the pipeline refuses it

        views = self._views.get(request.path)
        if views is None:
            raise _unknown_path(request.path)

        if request.method != "POST":
            exchange.choose_route()  # there is no body, so only the headers can show the era
            if is_preflight(request):
                return _preflight
            if exchange.route.era == "modern" and request.path == ENDPOINT:
                views = {"POST": self._post}

        if request.method not in views:
            allowed = ", ".join(views)
            request.extra_headers.append(("allow", allowed))
            detail = f"{quote(request.method)} is not among {allowed}"
            raise Problem("http-method-not-allowed", detail)

        if request.method == "POST":
            _check_content_type(request)
        return views[request.method]

    async def _post(self, exchange: HttpExchange) -> None:
        request = exchange.request
        if not request.body.is_oversized:
            exchange.check_accept(JSON, SSE)

        items = dispatch.admit(self._registry, exchange, request.body)
        exchange.has_call = any(isinstance(item, Call) for item in items)

        peer = exchange.peer
        if isinstance(peer, SessionPeer):
            peer.touch()

        # `wait_until_closed` returns when the response is complete, or the client disconnects.
        if not exchange.has_call:
            await _respond(exchange, items)
        elif isinstance(peer, SessionPeer):
            # Legacy: the session owns the call. It goes on after a disconnect, and the client may
            # resume its stream.
            peer.nursery.start_soon(_respond, exchange, items)
            await request.wait_until_closed()
        else:
            # Modern: this HTTP request owns the call. A disconnect is how the client cancels it.
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_respond, exchange, items)
                try:
                    await request.wait_until_closed()
                finally:
                    peer.stop_calls("the client disconnected")


async def _respond(exchange: HttpExchange, items: list[Call | EncodedResponse]) -> None:
    await exchange.prepare_to_respond()
    await dispatch.respond(exchange, items)


async def _get(exchange: HttpExchange) -> None:
    exchange.check_accept(SSE)
    peer = _session_peer_of(exchange)

    last_event_id = exchange.headers.get("last-event-id")
    if last_event_id is None:
        stream = peer.new_standalone_stream()
        last_number = None
    else:
        stream, last_number = peer.streams.find_event(last_event_id)
    exchange.recorder.received(exchange.request.body)

    if stream.is_finished and last_number == stream.last_number:
        await exchange.send_http_response(204)  # in SSE, 204 means: do not reconnect
        return

    try:
        await exchange.open_stream(stream, replay_after=last_number)
        await exchange.hold_stream_open()
    finally:
        peer.touch()
        exchange.recorder.sent(b"", final=True)


async def _delete(exchange: HttpExchange) -> None:
    peer = _session_peer_of(exchange)
    exchange.recorder.received(exchange.request.body)

    await peer.end()
    await exchange.send_http_response(200)


async def _preflight(exchange: HttpExchange) -> None:
    """A browser asks whether its page may call. The guard has already added the CORS headers."""
    exchange.recorder.received(exchange.request.body)
    await exchange.send_http_response(204)


async def _get_oauth_metadata(oauth: ResourceServer, exchange: HttpExchange) -> None:
    exchange.recorder.transport = "http-other"  # the capture's name for HTTP that is not MCP
    exchange.recorder.received(exchange.request.body)

    metadata = codec.encode(oauth.metadata(exchange.request))
    await exchange.send_http_response(200, JSON, metadata)


def _session_peer_of(exchange: HttpExchange) -> SessionPeer:
    session = legacy.require_session(exchange)
    legacy.check_version_header(exchange, session)

    assert isinstance(exchange.peer, SessionPeer)
    exchange.peer.touch()
    return exchange.peer


def _check_content_type(request: HttpRequest) -> None:
    # This is also a guard: a web page may POST some other types to any origin without a preflight.
    content_type = request.headers.get("content-type", "")
    if not content_type:
        raise Problem("content-type-not-json", "Content-Type is missing")
    if headers.media_type(content_type) != JSON:
        raise Problem("content-type-not-json", f"Content-Type is {quote(content_type)}")

    encoding = request.headers.get("content-encoding", "identity")
    if encoding.lower() != "identity":
        raise Problem("content-type-not-json", f"Content-Encoding is {quote(encoding)}")


def _unknown_path(path: str) -> Problem:
    if "/.well-known/" in path:
        return Problem("no-metadata", f"there is nothing at {quote(path)}")
    return Problem("unknown-path", f"the path is {quote(path or '/')}; the endpoint is {ENDPOINT}")
