"""The pipeline without a wire, for tests and for embedding."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import trio

from refserver import dispatch
from refserver.core.call import Call
from refserver.core.responses import EncodedResponse
from refserver.core.runtime import Runtime
from refserver.core.settings import Settings
from refserver.features.registry import Registry
from refserver.protocol.errors import Problem
from refserver.protocol.framing import RawFrame
from refserver.protocol.text import as_sent
from refserver.transports.duplex import DuplexExchange, DuplexPeer

_MOST_UNREAD_MESSAGES = 10_000


class _InProcessExchange(DuplexExchange):
    """Keeps the response for `handle_json` to return, in place of writing it."""

    response: bytes | None = None

    async def finish(self, frame: bytes | None, status: int = 200) -> None:
        if frame is not None:
            self.recorder.sent(frame, final=True)
        self.response = frame


class Connection:
    """One client. Like a stdio process, it takes modern requests and at most one legacy session."""

    def __init__(self, registry: Registry, runtime: Runtime) -> None:
        self._registry = registry
        self._to_client, self._unread = trio.open_memory_channel[bytes](_MOST_UNREAD_MESSAGES)
        self._peer = DuplexPeer(runtime, "in-process", "in-process", self._queue)

    async def handle_json(self, data: bytes | str) -> bytes | None:
        """Serve one frame, and return its response, or None if it has none.

        Several of these may run at once. Cancelling one cancels its request.
        """
        await trio.lowlevel.checkpoint()
        if self._peer.input_has_ended:
            raise trio.ClosedResourceError("the connection's `async with` block has ended")

        exchange = _InProcessExchange(self._peer)
        items = self._admit(exchange, data)
        await dispatch.respond(exchange, items)
        return exchange.response

    def send(self, data: bytes | str) -> None:
        """Serve one frame in the background. Its response comes from `receive`, as on stdio."""
        exchange = DuplexExchange(self._peer)
        items = self._admit(exchange, data)
        if items:
            self._peer.nursery.start_soon(dispatch.respond, exchange, items)

    async def receive(self) -> bytes:
        """The next notification or request from the server. Respond with `handle_json`."""
        return await self._unread.receive()

    def _admit(self, exchange: DuplexExchange, data: object) -> list[Call | EncodedResponse]:
        if isinstance(data, str):
            data = as_sent(data)

        if not isinstance(data, bytes | bytearray | memoryview):
            error = TypeError(f"handle_json takes bytes or str, not {type(data).__name__}")
            problem = Problem("not-a-frame", str(error), cause=error)
            return dispatch.refuse(exchange, RawFrame.of(b""), problem)

        frame = RawFrame.of(bytes(data), exchange.settings.max_frame_bytes)
        return dispatch.admit(self._registry, exchange, frame)

    async def _queue(self, frame: bytes) -> None:
        # A user who never calls `receive` must not stall the handlers, so drop the oldest message.
        if self._unread.statistics().current_buffer_used == _MOST_UNREAD_MESSAGES:
            self._unread.receive_nowait()

        with suppress(trio.ClosedResourceError):
            self._to_client.send_nowait(frame)


@asynccontextmanager
async def connect(registry: Registry, settings: Settings | None) -> AsyncIterator[Connection]:
    async with registry.run(settings) as runtime:
        connection = Connection(registry, runtime)
        with connection._to_client:
            async with connection._peer.open():
                yield connection

                connection._peer.end_input()
                runtime.close(runtime.settings.grace)
                await runtime.drain()
