"""hypercorn's trio worker, adapted so that no single connection can stop or block the server.

hypercorn parses and writes all HTTP. A subclass of its private `TCPServer` changes four things:

- An exception on a connection ends only that connection.
- Writes go through an `Outbox`. hypercorn's own writes cannot be cancelled, so a client that stops
  reading would block shutdown.
- An idle connection is closed by a deadline. hypercorn uses a trio task, which outlives the socket.
- A request that hypercorn itself refuses is reported to the app, so that it can be recorded.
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
# How long the app has to notice a disconnect before it is cancelled.
_HANG_UP_SECONDS = 1
_MAX_HEAD_BYTES = 64 * 1024

_ACCEPT_RETRY_SECONDS = 0.1
# A failure to accept gets a warning only if there was no other failure for this long.
_QUIET_SECONDS = 60

# The start of a response.
_STATUS_LINE = re.compile(rb"HTTP/1\.1 (?P<status>\d{3}) ")

Receive = Callable[[], Awaitable[dict[str, Any]]]
Send = Callable[[dict[str, Any]], Awaitable[None]]


class App(Protocol):
    """What `HttpServer` serves."""

    async def serve(
        self, connection: "TcpConnection", scope: dict[str, Any], receive: Receive, send: Send
    ) -> None:
        """Serve one ASGI scope."""

    def connection_failed(
        self, connection: "TcpConnection", problem: Problem, received: bytes, status: int | None
    ) -> None:
        """Called for a problem that ASGI does not show, such as malformed HTTP.

        `received` is the start of the request. `status` is that of the response, if one was sent.
        """


def _hypercorn_config() -> Config:
    config = Config()
    config.include_server_header = False
    config.h11_pass_raw_headers = True
    config.h11_max_incomplete_size = _MAX_HEAD_BYTES
    config.keep_alive_max_requests = 2**62  # in effect, no limit
    config.errorlog = None
    return config


class TcpConnection(TCPServer):
    """One TCP connection.

    Attributes:
        name: The client's address and port.
        outbox: The bytes that are waiting to be written.
    """

    def __init__(self, app: App, stream: Any, write_timeout: float) -> None:
        config = _hypercorn_config()
        context = WorkerContext(None)
        super().__init__(self._call_app, config, context, {}, stream)  # type: ignore[arg-type]

        self.name = "?"
        self.outbox = Outbox(stream.send_all)

        self._app = app
        self._write_timeout = write_timeout
        self._requests_open = 0

        # Cancelling the first stops only the reading. Cancelling the second stops everything.
        self._read_scope = trio.CancelScope()
        self._connection_scope = trio.CancelScope()

        # The start of the current request and the status of its response, for `connection_failed`.
        self._received = b""
        self._last_status: int | None = None

    def cut(self) -> None:
        """End the connection immediately, and discard any unsent output."""
        self._connection_scope.cancel()

    # These methods override those of TCPServer.

    async def run(self) -> None:
        with self._connection_scope:
            try:
                host, port, *_ = self.stream.socket.getpeername()
                self.name = f"{host}:{port}"

                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._write)
                    nursery.start_soon(self._watch_for_stall)
                    await super().run()
                    nursery.cancel_scope.cancel()
            except Exception as error:
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]

                # An OSError is an ordinary loss of the connection, and is not recorded.
                if not isinstance(error, OSError):
                    self._fail(f"the web server gave up on the connection: {describe(error)}", None)

    async def protocol_send(self, event: Event) -> None:
        """hypercorn calls this with bytes to write, and when the connection's state changes."""
        if isinstance(event, RawData):
            self.outbox.put(event.data)
            status_line = _STATUS_LINE.match(event.data)
            if status_line:
                self._last_status = int(status_line["status"])

        elif isinstance(event, Updated):
            if event.idle:
                self._read_scope.deadline = trio.current_time() + _IDLE_SECONDS
                self._received = b""
                self._last_status = None
            else:
                self._read_scope.deadline = math.inf

        elif isinstance(event, Closed):
            if self._received and not self._requests_open and self._has_parse_error():
                self._fail("the request is not valid HTTP/1.1", self._last_status)
            self._read_scope.cancel()

    async def _read_data(self) -> None:
        self._read_scope.deadline = trio.current_time() + _IDLE_SECONDS

        with self._read_scope, suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            while True:
                data = bytes(await self.stream.receive_some())
                room = KEPT_OF_OVERSIZED - len(self._received)
                self._received += data[:room]

                await self.protocol.handle(RawData(data))
                if not data:
                    break

                # Do not read more requests while the client is not reading the responses.
                await self.outbox.wait_for_room()

        await self.protocol.handle(Closed())

    async def _idle_timeout(self) -> None:
        """Does nothing. The deadline of `_read_scope` replaces it."""

    async def _close(self) -> None:
        await self.outbox.flush()
        await super()._close()

    # The remaining methods are not in TCPServer.

    def _has_parse_error(self) -> bool:
        # For HTTP/1.1 this is an `h11.Connection`. The HTTP/2 parser has no `their_state`.
        parser = getattr(self.protocol.protocol, "connection", None)
        return getattr(parser, "their_state", None) is h11.ERROR

    async def _call_app(
        self, scope: dict[str, Any], receive: Receive, send: Send, *_: object
    ) -> None:
        self._requests_open += 1
        try:
            if scope["type"] == "websocket":
                await self._refuse_websocket(receive, send)
            else:
                await self._app.serve(self, scope, receive, send)
        except Exception as error:
            self._fail(f"the request could not be served: {describe(error)}", None)
            self.cut()
        finally:
            self._requests_open -= 1
            self._received = b""

    async def _refuse_websocket(self, receive: Receive, send: Send) -> None:
        # In ASGI, closing a WebSocket before accepting it sends the status 403.
        self._fail("WebSocket is not an MCP transport", 403)
        await receive()
        await send({"type": "websocket.close"})

    async def _write(self) -> None:
        await self.outbox.run()
        await self._hang_up()

    async def _watch_for_stall(self) -> None:
        await self.outbox.wait_until_stalled(self._write_timeout)

        detail = f"the response was not read for {self._write_timeout:g} s (--write-timeout)"
        self._app.connection_failed(self, Problem("client-not-reading", detail), b"", None)
        await self._hang_up()

    async def _hang_up(self) -> None:
        """Close the socket, give the app time to see the disconnect, and then cancel the rest."""
        # hypercorn may have paused reading, and then it would not notice that the socket is closed.
        self._read_scope.cancel()
        await self.stream.aclose()

        await trio.sleep(_HANG_UP_SECONDS)
        self.cut()

    def _fail(self, detail: str, status: int | None) -> None:
        received = self._received
        self._received = b""
        self._app.connection_failed(self, Problem("malformed-http", detail), received, status)


class HttpServer:
    """Accepts connections for an app.

    It uses trio's listeners, because hypercorn's backlog of 100 would drop a burst of connections.

    Attributes:
        address: The URL of the first listener, with no path.
    """

    def __init__(self, listeners: list[trio.SocketListener], write_timeout: float) -> None:
        self._listeners = listeners
        self._write_timeout = write_timeout
        self._connections: set[TcpConnection] = set()

        host, port, *_ = listeners[0].socket.getsockname()
        if ":" in host:
            host = f"[{host}]"  # IPv6
        self.address = f"http://{host}:{port}"

    async def run(self, app: App) -> None:
        """Serve until cancelled."""
        async with trio.open_nursery() as nursery:
            for listener in self._listeners:
                nursery.start_soon(self._accept, listener, app, nursery)

    async def flush(self) -> None:
        """Wait until the output of every open connection has been written."""
        for connection in list(self._connections):
            await connection.outbox.flush()

    async def _accept(self, listener: trio.SocketListener, app: App, nursery: trio.Nursery) -> None:
        # When the process runs out of file descriptors, `trio.serve_listeners` would log a
        # traceback ten times a second. This loop warns once.
        last_failure = -math.inf

        async with listener:
            while True:
                try:
                    stream = await listener.accept()
                except OSError as error:
                    if trio.current_time() > last_failure + _QUIET_SECONDS:
                        warn(
                            f"{self.address}: new connections wait until others close: "
                            f"{error.strerror}"
                        )
                    last_failure = trio.current_time()
                    await trio.sleep(_ACCEPT_RETRY_SECONDS)
                else:
                    nursery.start_soon(self._serve_connection, stream, app)

    async def _serve_connection(self, stream: trio.SocketStream, app: App) -> None:
        connection = TcpConnection(app, stream, self._write_timeout)
        self._connections.add(connection)
        try:
            await connection.run()
        finally:
            self._connections.discard(connection)
            stream.socket.close()
