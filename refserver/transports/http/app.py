"""Streamable HTTP: both eras on one endpoint."""

import os
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import trio

from refserver import dispatch
from refserver.core.call import Call
from refserver.core.runtime import FLUSH_SECONDS, Runtime
from refserver.features.registry import Registry
from refserver.lifecycles import legacy
from refserver.protocol import codec, headers
from refserver.protocol.errors import Problem
from refserver.protocol.framing import RawFrame
from refserver.protocol.headers import JSON, SSE
from refserver.protocol.text import quote
from refserver.transports.http import http_sse
from refserver.transports.http.asgi import HttpRequest
from refserver.transports.http.authorization import ResourceServer
from refserver.transports.http.exchange import HttpExchange
from refserver.transports.http.guard import TOKEN_VARIABLE, Guard, is_preflight
from refserver.transports.http.hypercorn_fixes import HttpServer, Receive, Send, TcpConnection
from refserver.transports.http.sessions import HttpSession, Sessions

ENDPOINT = "/mcp"

_Endpoint = Callable[[HttpExchange], Awaitable[None]]


async def serve(
    registry: Registry, runtime: Runtime, host: str, port: int, started: Callable[[str], None]
) -> None:
    settings = runtime.settings
    if settings.issuer and os.environ.get(TOKEN_VARIABLE):
        raise ValueError(f"--issuer and {TOKEN_VARIABLE} exclude each other")
    guard = Guard(
        host,
        settings.allow_origin,
        settings.allow_host,
        no_auth=settings.no_auth or bool(settings.issuer),
    )
    server = HttpServer(await trio.open_tcp_listeners(port, host=host), settings.write_timeout)
    app = _App(
        registry,
        runtime,
        guard,
        ResourceServer(settings, server.address + ENDPOINT) if settings.issuer else None,
    )
    async with trio.open_nursery() as nursery:
        nursery.start_soon(server.run, app)
        started(server.address + ENDPOINT)
        await runtime.closing.wait()
        await runtime.drain()
        with trio.move_on_after(FLUSH_SECONDS):
            # Open streams get no signal from hypercorn, so end them before their connections are cut.
            await app.sessions.end_all()
            await server.flush()
        nursery.cancel_scope.cancel()


class _App:
    def __init__(
        self, registry: Registry, runtime: Runtime, guard: Guard, protection: ResourceServer | None
    ) -> None:
        self._protection = protection
        self._runtime, self._guard, self._post = runtime, guard, partial(_post, registry)
        self.sessions = Sessions(runtime.settings.max_sessions)
        self._paths: dict[str, dict[str, _Endpoint]] = {ENDPOINT: {"POST": self._post}}
        for path in protection.metadata_paths if protection else ():
            self._paths[path] = {"GET": self._metadata}
        if runtime.settings.era != "modern":
            self._paths[ENDPOINT] |= {"GET": _get, "DELETE": _delete}
            self._paths["/sse"] = {"GET": http_sse.open_stream}
            self._paths[http_sse.MESSAGES] = {"POST": partial(http_sse.post, registry)}

    async def serve(
        self, connection: TcpConnection, scope: dict[str, Any], receive: Receive, send: Send
    ) -> None:
        request, settings, exchange = (
            HttpRequest(connection, scope, receive, send),
            self._runtime.settings,
            None,
        )
        try:
            self._guard.check(request)
            caller = None
            if not is_preflight(request):
                if self._protection and not request.path.startswith("/.well-known/"):
                    caller = await self._protection.caller_of(request)
                await request.read_body(settings.max_frame_bytes, settings.body_timeout)
            exchange = HttpExchange(self._runtime, self.sessions, request, caller)
            if self._protection and caller:
                exchange.require_scopes = partial(self._protection.require, request, caller)
            return await self._endpoint_for(exchange)(exchange)
        except Problem as problem:
            exchange = exchange or HttpExchange(self._runtime, self.sessions, request)
            refusal = dispatch.refuse(exchange, request.body, problem)
        return await dispatch.answer(refusal)

    def connection_failed(
        self, connection: TcpConnection, problem: Problem, came: bytes, status: int | None
    ) -> None:
        recorder = self._runtime.new_recorder("http", connection.name)
        recorder.received(RawFrame.of(came), final=status is None)
        recorder.classify(problem)
        if status:
            recorder.sent(b"", status=status, final=True)

    async def _metadata(self, exchange: HttpExchange) -> None:
        assert self._protection
        exchange.recorder.transport = "http-other"
        exchange.recorder.received(exchange.request.body)
        await exchange.respond(
            200, [("content-type", JSON)], codec.encode(self._protection.metadata(exchange.request))
        )

    def _endpoint_for(self, exchange: HttpExchange) -> _Endpoint:
        request = exchange.request
        if request.body.is_oversized:
            return self._post  # the pipeline refuses it
        if (methods := self._paths.get(request.path)) is None:
            if "/.well-known/" in request.path:
                raise Problem("no-metadata", f"there is nothing at {quote(request.path)}")
            raise Problem(
                "unknown-path",
                f"the path is {quote(request.path or '/')}; the endpoint is {ENDPOINT}",
            )
        if request.method != "POST":  # there is no body to choose the era by
            exchange.choose_route()
            if is_preflight(request):
                return _preflight
            if exchange.route.era == "modern" and request.path == ENDPOINT:
                methods = {"POST": self._post}
        if request.method not in methods:
            request.extra_headers.append(("allow", ", ".join(methods)))
            raise Problem(
                "http-method-not-allowed",
                f"{quote(request.method)} is not among {', '.join(methods)}",
            )
        if request.method == "POST":
            _check_content_type(request)
        return methods[request.method]


def _check_content_type(request: HttpRequest) -> None:
    # Any other type is one that a web page may POST across origins without asking first.
    sent = request.headers.get("content-type", "")
    if headers.media_type(sent) != JSON:
        raise Problem(
            "content-type-not-json", f"Content-Type is {quote(sent) if sent else 'missing'}"
        )
    if (encoding := request.headers.get("content-encoding", "identity")).lower() != "identity":
        raise Problem("content-type-not-json", f"Content-Encoding is {quote(encoding)}")


async def _post(registry: Registry, exchange: HttpExchange) -> None:
    if not exchange.request.body.is_oversized:
        exchange.check_accept(JSON, SSE)
    work = dispatch.admit(registry, exchange, exchange.request.body)
    if isinstance(exchange.peer, HttpSession):
        exchange.peer.touch()
    exchange.has_request = any(isinstance(item, Call) for item in work.items)
    if not exchange.has_request:
        await dispatch.answer(work)
    elif isinstance(exchange.peer, HttpSession):
        # The session owns the request: on the legacy lifecycle a disconnect is not a cancellation.
        exchange.peer.nursery.start_soon(_answer_on_session, exchange, work)
        await exchange.request.wait_until_closed()
    else:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(dispatch.answer, work)
            try:
                await exchange.request.wait_until_closed()
            finally:
                exchange.peer.stop_jobs("the client disconnected")


async def _answer_on_session(exchange: HttpExchange, work: dispatch.Work) -> None:
    if exchange.prefers_stream:
        await exchange.open_stream()
    await dispatch.answer(work)


async def _get(exchange: HttpExchange) -> None:
    exchange.check_accept(SSE)
    session = _session_of(exchange)
    if (last := exchange.headers.get("last-event-id")) is None:
        stream, after = session.new_stream(standalone=True), None
    else:
        stream, after = session.find_event(last)
    exchange.recorder.received(exchange.request.body)
    if stream.is_finished and after == stream.sent:
        return await exchange.respond(204)  # in SSE this means: do not reconnect
    try:
        await exchange.open_stream(stream, after)
        return await exchange.request.wait_until_closed()
    finally:
        session.touch()
        exchange.recorder.sent(b"", final=True)


async def _delete(exchange: HttpExchange) -> None:
    session = _session_of(exchange)
    exchange.recorder.received(exchange.request.body)
    await session.end()
    await exchange.respond(200)


async def _preflight(exchange: HttpExchange) -> None:
    exchange.recorder.received(exchange.request.body)
    await exchange.respond(204)


def _session_of(exchange: HttpExchange) -> HttpSession:
    legacy.check_version_header(exchange, legacy.require_session(exchange))
    assert isinstance(exchange.peer, HttpSession)
    exchange.peer.touch()
    return exchange.peer
