"""Being the server on stdio or over HTTP, with exact bytes, and recording the traffic.

Each message of the client's goes to a handler as an `Incoming`.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

import trio

from inspector.capture.http_watch import HttpWatch
from inspector.capture.recorder import TrafficRecorder
from inspector.capture.stdio_watch import StdioWatch
from inspector.mock.incoming import ENDPOINT, Handler, Incoming, Writing
from inspector.system.raw_http import pieces_of
from inspector.traffic.ending import Ending
from inspector.values.lenient import loads, messages_in
from refserver.protocol import headers
from refserver.protocol.errors import Problem
from refserver.protocol.framing import LineSplitter, RawFrame, sse_event
from refserver.protocol.headers import Headers
from refserver.protocol.messages import Json
from refserver.transports.http.asgi import HttpRequest
from refserver.transports.http.guard import Guard
from refserver.transports.http.hypercorn_fixes import Receive, Send, TcpConnection

_BODY_SECONDS = 30

_Write = Callable[[bytes], Awaitable[None]]


async def _write_pieces(write: _Write, data: bytes, writing: Writing) -> None:
    if not writing.has_line_end:
        data = data.rstrip(b"\n")
    # A client need not wait for the last line ends.
    bytes_to_go = len(data.rstrip())

    for index, piece in enumerate(pieces_of(data, writing.piece_size)):
        await trio.sleep(writing.pause if index else 0)
        bytes_to_go -= len(piece)
        if bytes_to_go <= 0:
            writing.on_last_piece()
        await write(piece)


# stdio


class _Input(Protocol):
    async def receive_some(self) -> bytes | bytearray: ...


@dataclass
class _Pipe:
    write: _Write
    watch: StdioWatch
    # Cancelling it ends the server.
    scope: trio.CancelScope
    writing: trio.StrictFIFOLock = field(default_factory=trio.StrictFIFOLock)
    # What has been written since the last line end.
    unfinished: bytes = b""

    def record_line(self) -> None:
        self.watch.from_server(RawFrame.of(self.unfinished))
        self.unfinished = b""


class _StdioIncoming(Incoming):
    def __init__(self, frame: bytes, message: Json, pipe: _Pipe) -> None:
        super().__init__(frame, message)
        self._pipe = pipe

    async def write(self, frame: bytes, writing: Writing) -> None:
        pipe = self._pipe
        async with pipe.writing:
            if pipe.scope.cancel_called:
                return
            if not self._is_spoiled:
                pipe.unfinished += frame
            if writing.has_line_end and not self._is_spoiled:
                pipe.record_line()
            with suppress(trio.BrokenResourceError, trio.ClosedResourceError, OSError):
                await _write_pieces(pipe.write, frame + b"\n", writing)

    def end(self, *, is_cut: bool = False) -> None:
        self.has_ended = True
        if is_cut and self._pipe.unfinished:
            self._pipe.record_line()
        if is_cut:
            self._pipe.scope.cancel()

    def spoil(self, fault: str, frames: list[bytes], status: int) -> None:
        self._is_spoiled = True
        self._pipe.watch.fault(fault, frames)


async def serve_stdio(
    handler: Handler,
    source: _Input,
    write: _Write,
    recorder: TrafficRecorder,
    label: str | None,
    *,
    whole_frames: bool = False,
) -> Ending:
    """Until the input ends, which is complete, or either side breaks the connection off.

    With `whole_frames`, the handler takes each frame once, as over HTTP, and not each message.
    """
    watch = StdioWatch(recorder, f"stdio-{next(recorder.numbers)}")
    watch.case = label
    splitter = LineSplitter(handler.largest_frame)
    pipe = _Pipe(write, watch, trio.CancelScope())

    with pipe.scope, suppress(trio.BrokenResourceError):
        while not handler.is_flooded:
            chunk = bytes(await source.receive_some())
            if not chunk:
                return Ending.COMPLETE

            watch.from_client(chunk)
            for line in splitter.feed(chunk):
                messages = messages_in(loads(line.data))
                if whole_frames:
                    messages = messages[:1] or [{}]
                for message in messages:
                    handler.take(_StdioIncoming(line.data, message, pipe))
    return Ending.CUT if pipe.scope.cancel_called else Ending.HUNG_UP


# HTTP


class _HttpIncoming(Incoming):
    def __init__(self, request: HttpRequest, watch: HttpWatch) -> None:
        [message, *_] = messages_in(loads(request.body.data)) or [{}]
        super().__init__(request.body.data, message)
        self.is_http = True
        self.http_method = request.method
        self.path = request.path
        self.query = request.query
        self.headers = request.headers

        # complete, cut or hung up.
        self.ending = Ending.HUNG_UP
        self._request = request
        self._watch = watch
        self._is_stream = False

    async def begin(self, status: int, head: Headers, media_type: str | None) -> None:
        self.status = status
        self._is_stream = media_type == headers.SSE
        if self.has_ended:
            return

        if media_type and "content-type" not in headers.combine(head):
            head = [("Content-Type", media_type), *head]
        head = [(name, value) for name, value in head if value]

        if not self._is_spoiled:
            self._watch.head(status, head)
        await self._request.start(status, head)

    async def write(self, frame: bytes, writing: Writing) -> None:
        if self.has_ended:
            return

        if self._is_stream and writing.keeps_lines:
            frame = b"\ndata: ".join(frame.splitlines())
        data = sse_event(frame) if self._is_stream and not writing.is_framed else frame
        if self._is_stream and not self._is_spoiled:
            self._watch.stream(data)
        elif not self._is_spoiled:
            self._watch.body(data)
        await _write_pieces(self._write_now, data, writing)

    async def _write_now(self, data: bytes) -> None:
        if not self.has_ended:
            await self._request.write(data)
            await self._request.connection.outbox.flush()

    def end(self, *, is_cut: bool = False) -> None:
        if not self.has_ended:
            self.ending = Ending.CUT if is_cut else Ending.COMPLETE
        self.close()

    def close(self) -> None:
        self.has_ended = True
        self.ended.set()

    def spoil(self, fault: str, frames: list[bytes], status: int) -> None:
        self._is_spoiled = True
        self._watch.fault(fault, frames, status)


class HttpApp:
    def __init__(self, handler: Handler, recorder: TrafficRecorder, label: str | None) -> None:
        self._handler = handler
        self._recorder = recorder
        self._label = label
        self._guard = Guard("127.0.0.1", no_auth=True)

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
            await request.read_body(self._handler.largest_frame, _BODY_SECONDS)
        except Problem as problem:
            await request.respond(problem.error_class.status_in("legacy") or 400, [])
            return

        if self._handler.is_flooded:
            await request.respond(429, [])
        else:
            await self._serve_request(request)

    async def _serve_request(self, request: HttpRequest) -> None:
        connection = request.connection
        watch = HttpWatch(
            self._recorder,
            connection.name,
            request.method,
            request.target,
            request.raw_headers,
            request.body.data,
            is_mcp=request.path == ENDPOINT,
            case=self._label,
        )
        incoming = _HttpIncoming(request, watch)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(_cancel_when_closed, request, nursery.cancel_scope)
            try:
                self._handler.take(incoming)
                await incoming.ended.wait()
            finally:
                if not incoming.has_ended:
                    incoming.on_hang_up()
                incoming.close()
                watch.end(incoming.ending)

            if incoming.ending == Ending.CUT:
                await connection.outbox.flush()
                connection.cut()
                await trio.lowlevel.checkpoint()
            else:
                await request.end()


async def _cancel_when_closed(request: HttpRequest, scope: trio.CancelScope) -> None:
    await request.wait_until_closed(keep_alive=False)
    scope.cancel()
