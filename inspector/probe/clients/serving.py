"""Serves the scripted server on stdio or over HTTP, and records its traffic."""

import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Protocol

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.capture.watches import HttpWatch, StdioWatch
from inspector.probe.clients.scripted_server import Response, ScriptedServer, refusal
from inspector.wire.lenient import is_request, loads, messages_in
from inspector.wire.requests import override
from refserver.protocol import headers
from refserver.protocol.errors import Problem
from refserver.protocol.framing import LineSplitter, RawFrame, sse_event
from refserver.protocol.headers import JSON, SSE
from refserver.transports.http.asgi import HttpRequest
from refserver.transports.http.guard import Guard
from refserver.transports.http.hypercorn_fixes import Receive, Send, TcpConnection

_LARGEST_REQUEST = 2**20
_LARGEST_WITH_A_QUESTION = 10_000
# Seconds: before the last of several frames, between the pieces of one, and for a response.
_BEFORE_THE_LAST, _BETWEEN_PIECES, _FOR_A_RESPONSE = 0.3, 0.002, 1.5

_Write = Callable[[bytes], Awaitable[None]]


class _Input(Protocol):
    async def receive_some(self) -> bytes | bytearray: ...


async def _deliver(
    server: ScriptedServer,
    response: Response,
    write: _Write,
    framed: Callable[[bytes], bytes],
    sent: Callable[[bytes], None],
) -> None:
    """The pause before the last frame shows a client that takes an earlier one for its response."""
    case = response.case
    for index, frame in enumerate(response.frames, 1):
        is_last = index == len(response.frames)
        if case and is_last and index > 1:
            await trio.sleep(_BEFORE_THE_LAST)
        data = (
            framed(frame).rstrip(b"\n")
            if case and is_last and case.then == "cut"
            else framed(frame)
        )
        messages = messages_in(loads(frame)) if len(frame) < _LARGEST_WITH_A_QUESTION else []
        questions = [server.ask(message) for message in messages if is_request(message)]
        sent(frame)
        whole = len(data.rstrip())  # a client need not wait for the last line ends
        size = (case and case.pieces) or len(data) or 1
        for start in range(0, len(data), size):
            await trio.sleep(_BETWEEN_PIECES if start else 0)
            if case and is_last and start + size >= whole:
                server.delivered()
            await write(data[start : start + size])
        for question in questions:
            with trio.move_on_after(_FOR_A_RESPONSE):
                while question and not question.has_response:
                    await server.changed.park()
    if case:
        server.delivered()


def _injected(response: Response) -> str | None:
    """The checks skip a broken response, and judge an unusual one like any other."""
    return response.case.name if response.case and response.case.family == "broken" else None


async def serve_stdio(
    server: ScriptedServer, source: _Input, write: _Write, recorder: TrafficRecorder, label: str
) -> None:
    """Until the input ends, or the case has the server die."""
    watch, splitter, writing = (
        StdioWatch(recorder, f"stdio-{next(recorder.numbers)}"),
        LineSplitter(_LARGEST_REQUEST),
        trio.Lock(),
    )
    watch.case = label

    async def send_response(response: Response) -> None:
        if fault := _injected(response):
            watch.from_server(RawFrame(b"", 0), fault, response.frames)
        async with writing:
            with suppress(trio.BrokenResourceError, OSError):
                await _deliver(
                    server,
                    response,
                    write,
                    lambda frame: frame + b"\n",
                    lambda frame: None if fault else watch.from_server(RawFrame.of(frame)),
                )
        if response.case and response.case.then != "goes on":
            nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        with suppress(trio.BrokenResourceError):
            while (chunk := bytes(await source.receive_some())) and not server.is_flooded:
                watch.from_client(chunk)
                for message in (
                    each for line in splitter.feed(chunk) for each in messages_in(loads(line.data))
                ):
                    server.note(message)
                    if not server.is_flooded and (response := server.respond_to(message)):
                        nursery.start_soon(send_response, response)
        nursery.cancel_scope.cancel()


class ScriptedApp:
    def __init__(self, server: ScriptedServer, recorder: TrafficRecorder, label: str) -> None:
        self._server, self._recorder, self._label = server, recorder, label
        self._guard = Guard("127.0.0.1", no_auth=True)
        self._ended_sessions: set[str] = set()
        self._resumed: bytes | None = None

    def connection_failed(
        self, connection: TcpConnection, problem: Problem, data: bytes, status: int | None
    ) -> None:
        self._recorder.unreadable_http(connection.name, problem, data)

    async def serve(
        self, connection: TcpConnection, scope: dict[str, Any], receive: Receive, send: Send
    ) -> None:
        request = HttpRequest(connection, scope, receive, send)
        try:
            self._guard.check(request)
            await request.read_body(_LARGEST_REQUEST, 30)
        except Problem as problem:
            return await request.respond(problem.error_class.status_in("legacy") or 400, [])
        if self._server.is_flooded:
            return await request.respond(429, [])
        sent = request.method, request.target, request.raw_headers, request.body.data
        watch = HttpWatch(
            self._recorder, connection.name, *sent, request.path == "/mcp", case=self._label
        )
        ending = "hung up"
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_cancel_when_closed, request, nursery.cancel_scope)
            try:
                ending = await self._respond(request, self._response_for(request), watch)
            finally:
                watch.end(ending)
            if ending == "cut":
                await connection.outbox.flush()
                connection.cut()
                await trio.lowlevel.checkpoint()
            else:
                await request.end()
        return None

    def _response_for(self, request: HttpRequest) -> Response:
        [message, *_] = messages_in(loads(request.body.data)) or [{}]
        self._server.note(message, request.headers)
        if request.path != "/mcp":
            return Response([], 404)
        if (session := request.headers.get(headers.SESSION)) in self._ended_sessions:
            return refusal("session-unknown", message, 404)
        if request.method == "GET" and self._resumed and "last-event-id" in request.headers:
            return Response([], stream=self._resumed)
        if request.method != "POST":
            return Response([], 200 if request.method == "DELETE" else 405)
        response = self._server.respond_to(message) or Response([], 202)
        self._resumed = response.resumed or self._resumed
        if response.case and response.status == 404 and session:
            self._ended_sessions.add(session)
        return response

    async def _respond(self, request: HttpRequest, response: Response, watch: HttpWatch) -> str:
        case, fault = response.case, _injected(response)
        is_stream = response.stream is not None or len(response.frames) > 1 or response.stays_open
        head = (
            [("Content-Type", SSE if is_stream else JSON)] if is_stream or response.frames else []
        )
        head += [("Mcp-Session-Id", secrets.token_hex(8))] if response.opens_session else []
        head = override(
            head, {name: value or None for name, value in case.headers.items()} if case else {}
        )
        if response.stream is not None:
            response.frames = [response.stream]
        if fault:
            watch.fault(fault, response.frames, response.status)
        else:
            watch.head(response.status, head)
        framed = (
            (lambda frame: sse_event(frame)) if is_stream and response.stream is None else bytes
        )

        async def write(data: bytes) -> None:
            await request.write(data)
            await request.connection.outbox.flush()

        def sent(frame: bytes) -> None:
            if not fault:
                (watch.stream if is_stream else watch.body)(framed(frame))

        await request.start(response.status, head)
        await _deliver(self._server, response, write, framed, sent)
        if response.stays_open:
            await trio.sleep_forever()
        return "cut" if case and case.then != "goes on" else "complete"


async def _cancel_when_closed(request: HttpRequest, scope: trio.CancelScope) -> None:
    await request.wait_until_closed(keep_alive=False)
    scope.cancel()
