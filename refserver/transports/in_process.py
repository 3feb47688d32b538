"""The pipeline with no wire, for tests and for embedding."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import trio

from refserver import dispatch
from refserver.core.runtime import Runtime
from refserver.core.settings import Settings
from refserver.features.registry import Registry
from refserver.protocol.errors import Problem
from refserver.protocol.framing import RawFrame
from refserver.protocol.text import as_sent
from refserver.transports.duplex import DuplexExchange, DuplexPeer

_UNREAD_MESSAGES = 10_000


class _ReturnedExchange(DuplexExchange):
    answer: bytes | None = None

    async def finish(self, frame: bytes | None, status: int = 200) -> None:
        if frame is not None:
            self.recorder.sent(frame, final=True)
        self.answer = frame


class Connection:
    """One client. Like a stdio process, it has at most one legacy session, and takes modern requests too."""

    def __init__(self, registry: Registry, runtime: Runtime) -> None:
        self._registry = registry
        self._outgoing, self._unread = trio.open_memory_channel[bytes](_UNREAD_MESSAGES)
        self._peer = DuplexPeer(runtime, "in-process", "in-process", self._queue)

    async def handle_json(self, data: bytes | str) -> bytes | None:
        """Serve one frame, and return its answer, or None if it has none. Several may run at once.

        Cancelling the caller cancels the request.
        """
        await trio.lowlevel.checkpoint()
        if self._peer.has_left:
            raise trio.ClosedResourceError("the connection's `async with` block has ended")
        exchange = _ReturnedExchange(self._peer)
        if isinstance(data, str | bytes | bytearray | memoryview):
            sent = as_sent(data) if isinstance(data, str) else bytes(data)
            work = dispatch.admit(
                self._registry, exchange, RawFrame.of(sent, exchange.settings.max_frame_bytes)
            )
        else:
            error = TypeError(f"handle_json takes bytes or str, not {type(data).__name__}")
            work = dispatch.refuse(
                exchange, RawFrame.of(b""), Problem("not-a-frame", str(error), cause=error)
            )
        await dispatch.answer(work)
        return exchange.answer

    async def receive(self) -> bytes:
        """The next notification or request from the server. Reply to a request with `handle_json`."""
        return await self._unread.receive()

    async def _queue(self, frame: bytes) -> None:
        # A caller who never receives must not stall the handlers: the oldest message gives way.
        if self._unread.statistics().current_buffer_used == _UNREAD_MESSAGES:
            self._unread.receive_nowait()
        with suppress(trio.ClosedResourceError):
            self._outgoing.send_nowait(frame)


@asynccontextmanager
async def connect(registry: Registry, settings: Settings | None) -> AsyncIterator[Connection]:
    async with registry.run(settings) as runtime:
        connection = Connection(registry, runtime)
        with connection._outgoing:
            async with connection._peer.open():
                yield connection
                connection._peer.end_input()
                runtime.close(runtime.settings.grace)
                await runtime.drain()
