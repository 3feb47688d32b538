"""The `refserver` command with a tap inside it, for the server that the inspector starts.

The server captures its own traffic. Only streams go through the tap, and all requests while there
is a rule. The tap has a capture of its own, with only the exchanges that it has changed.
"""

import gc
from typing import TYPE_CHECKING, Any, NoReturn

import trio

from inspector.tap import control
from inspector.tap.gate import Gate
from inspector.tap.streams import OpenStreams
from refserver.cli.command import refserver
from refserver.cli.plumbing import run_command
from refserver.protocol.errors import Problem
from refserver.transports.http.app import ENDPOINT
from refserver.transports.http.hypercorn_fixes import (
    App,
    HttpServer,
    Receive,
    Send,
    TcpConnection,
)

if TYPE_CHECKING:
    from inspector.tap.inner import InnerTap

_WRITE_TIMEOUT_SECONDS = 30
_LISTENS = (b"mcp-method", b"subscriptions/listen")


class _Front:
    """Sends each request to the server, or through the tap."""

    def __init__(self, app: App, inner_address: str) -> None:
        self.gate = Gate([])
        self.streams = OpenStreams(self.gate)

        self._app = app
        self._inner_address = inner_address
        self._tap: InnerTap | None = None

    def connection_failed(
        self, connection: TcpConnection, problem: Problem, received: bytes, status: int | None
    ) -> None:
        self._app.connection_failed(connection, problem, received, status)

    async def serve(
        self, connection: TcpConnection, scope: dict[str, Any], receive: Receive, send: Send
    ) -> None:
        listens = any((name.lower(), value) == _LISTENS for name, value in scope["headers"])
        opens_a_stream = listens or scope.get("method") == "GET"
        is_mcp = scope["type"] == "http" and scope["path"].rstrip("/") == ENDPOINT
        if not is_mcp or not (opens_a_stream or self.gate.is_active):
            await self._app.serve(connection, scope, receive, send)
            return

        if self._tap is None:
            from inspector.tap.inner import InnerTap  # slow to import

            self._tap = InnerTap(self._inner_address + ENDPOINT, self.gate, self.streams)
        await self._tap.serve(connection, scope, receive, send)


async def _put_in_front(app: App, nursery: trio.Nursery) -> App:
    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    inner_server = HttpServer(listeners, _WRITE_TIMEOUT_SECONDS)
    front = _Front(app, inner_server.address)

    async def serve_the_tap() -> None:
        with control.listening(front.gate, front.streams):
            await inner_server.run(app)

    nursery.start_soon(serve_the_tap)
    return front


def main() -> NoReturn:
    gc.disable()  # as `refserver` itself does, until it has started
    refserver.context_settings["obj"] = _put_in_front
    run_command(refserver)


if __name__ == "__main__":
    main()
