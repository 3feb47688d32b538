"""hypercorn's trio worker, made safe for a server that must outlive any one connection.

hypercorn parses and writes all HTTP. This subclass of its private `TCPServer` changes four things:

- An exception on one connection ends that connection, not the server.
- Writes go through an `Outbox`. hypercorn shields its own, so a client that stops reading would block shutdown.
- One deadline watches an idle connection, in place of a trio task that outlives the socket.
- What hypercorn refuses by itself is passed on, so that it can be recorded.
"""

import math
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Protocol

import h11
import trio
from hypercorn.config import Config
from hypercorn.events import Closed, Event, RawData, Updated
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext

from refserver.events.capture import warn
from refserver.protocol.errors import Problem
from refserver.protocol.framing import KEPT_OF_OVERSIZED
from refserver.protocol.text import describe
from refserver.transports.outbox import Outbox

_IDLE_SECONDS = 120
_QUIET_SECONDS = 60
_STATUS_LINE = re.compile(rb"HTTP/1\.1 (\d{3}) ")

Receive = Callable[[], Awaitable[dict[str, Any]]]
Send = Callable[[dict[str, Any]], Awaitable[None]]


class App(Protocol):
    async def serve(
        self, connection: "TcpConnection", scope: dict[str, Any], receive: Receive, send: Send
    ) -> None:
        """Serve one ASGI scope."""

    def connection_failed(
        self, connection: "TcpConnection", problem: Problem, received: bytes, status: int | None
    ) -> None:
        """Hear of a fault below ASGI."""


class TcpConnection(TCPServer):
    """One TCP connection."""

    def __init__(self, app: App, stream: Any, write_timeout: float) -> None:
        config = Config()
        config.include_server_header = False
        config.h11_pass_raw_headers = True
        config.h11_max_incomplete_size = 64 * 1024
        config.keep_alive_max_requests = 2**62
        config.errorlog = None
        super().__init__(self._call_app, config, WorkerContext(None), {}, stream)  # type: ignore[arg-type]
        self._app, self._write_timeout = app, write_timeout
        self.outbox = Outbox(stream.send_all)
        self.name = "?"
        self._reading, self._whole = trio.CancelScope(), trio.CancelScope()
        self._requests_open = 0
        self._received = b""
        self._last_status: int | None = None

    def cut(self) -> None:
        """End the connection at once, whatever is still unsent."""
        self._whole.cancel()

    async def run(self) -> None:
        with self._whole:
            try:
                self.name = "{}:{}".format(*self.stream.socket.getpeername())
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._write)
                    nursery.start_soon(self._watch_for_stall)
                    await super().run()
                    nursery.cancel_scope.cancel()
            except Exception as error:
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                if not isinstance(error, OSError):
                    self._fail(f"the web server gave up on the connection: {describe(error)}", None)

    async def protocol_send(self, event: Event) -> None:
        if isinstance(event, RawData):
            self.outbox.put(event.data)
            if status := _STATUS_LINE.match(event.data):
                self._last_status = int(status[1])
        elif isinstance(event, Updated):
            self._reading.deadline = trio.current_time() + _IDLE_SECONDS if event.idle else math.inf
            if event.idle:
                self._received, self._last_status = b"", None
        elif isinstance(event, Closed):
            parser = getattr(self.protocol.protocol, "connection", None)
            if (
                getattr(parser, "their_state", None) is h11.ERROR
                and not self._requests_open
                and self._received
            ):
                self._fail("the request is not valid HTTP/1.1", self._last_status)
            self._reading.cancel()

    async def _read_data(self) -> None:
        self._reading.deadline = trio.current_time() + _IDLE_SECONDS
        with self._reading, suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            while True:
                data = bytes(await self.stream.receive_some())
                self._received += data[: KEPT_OF_OVERSIZED - len(self._received)]
                await self.protocol.handle(RawData(data))
                if not data:
                    break
                await self.outbox.wait_for_room()
        await self.protocol.handle(Closed())

    async def _idle_timeout(self) -> None:
        """Replaced by the deadline of `_reading`."""

    async def _close(self) -> None:
        await self.outbox.flush()
        await super()._close()

    async def _call_app(
        self, scope: dict[str, Any], receive: Receive, send: Send, *_: object
    ) -> None:
        self._requests_open += 1
        try:
            if scope["type"] != "websocket":
                return await self._app.serve(self, scope, receive, send)
            self._fail("WebSocket is not an MCP transport", 403)
            await receive()
            await send({"type": "websocket.close"})
        except Exception as error:
            self._fail(f"the request could not be served: {describe(error)}", None)
            self.cut()
        finally:
            self._requests_open -= 1
            self._received = b""

    async def _write(self) -> None:
        await self.outbox.run()
        await self._hang_up()

    async def _watch_for_stall(self) -> None:
        await self.outbox.wait_until_stalled(self._write_timeout)
        detail = f"the response was not read for {self._write_timeout:g} s (--write-timeout)"
        self._app.connection_failed(self, Problem("client-not-reading", detail), b"", None)
        await self._hang_up()

    async def _hang_up(self) -> None:
        """Let the app hear of the disconnect, even if hypercorn has paused reading, then end all."""
        self._reading.cancel()
        await self.stream.aclose()
        await trio.sleep(1)
        self.cut()

    def _fail(self, detail: str, status: int | None) -> None:
        received, self._received = self._received, b""
        self._app.connection_failed(self, Problem("malformed-http", detail), received, status)


class HttpServer:
    """Accepts connections for an app, on trio's listeners: hypercorn's backlog of 100 would drop a burst of them."""

    def __init__(self, listeners: list[trio.SocketListener], write_timeout: float) -> None:
        self._listeners, self._write_timeout = listeners, write_timeout
        self._connections: set[TcpConnection] = set()
        host, port, *_ = listeners[0].socket.getsockname()
        self.address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    async def run(self, app: App) -> None:
        async def serve_connection(stream: trio.SocketStream) -> None:
            connection = TcpConnection(app, stream, self._write_timeout)
            self._connections.add(connection)
            try:
                await connection.run()
            finally:
                self._connections.discard(connection)
                stream.socket.close()

        async def accept(listener: trio.SocketListener) -> None:
            # `trio.serve_listeners` would log a traceback ten times a second while descriptors are short.
            warned = -math.inf
            async with listener:
                while True:
                    try:
                        nursery.start_soon(serve_connection, await listener.accept())
                    except OSError as error:
                        if trio.current_time() > warned + _QUIET_SECONDS:
                            warn(
                                f"{self.address}: new connections wait until others close: {error.strerror}"
                            )
                        warned = trio.current_time()
                        await trio.sleep(0.1)

        async with trio.open_nursery() as nursery:
            for listener in self._listeners:
                nursery.start_soon(accept, listener)

    async def flush(self) -> None:
        for connection in list(self._connections):
            await connection.outbox.flush()
