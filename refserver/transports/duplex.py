"""A transport with one ordered stream of frames each way: stdio, the in-process connection, and HTTP+SSE."""

from collections.abc import Awaitable, Callable

from refserver.core.exchange import Exchange
from refserver.core.peer import ClientProfile, Peer
from refserver.core.runtime import Runtime


class DuplexPeer(Peer):
    def __init__(
        self,
        runtime: Runtime,
        transport: str,
        connection: str,
        write: Callable[[bytes], Awaitable[None]],
    ):
        super().__init__(runtime, transport, connection)
        self.write = write

    async def push(self, frame: bytes) -> None:
        self.new_recorder().sent(frame, final=True)
        await self.write(frame)


class DuplexExchange(Exchange):
    peer: DuplexPeer

    def open_session(self, session: ClientProfile) -> None:
        self.peer.session = session

    async def emit(self, frame: bytes, *, needed: bool = False) -> bool:
        self.recorder.sent(frame)
        await self.peer.write(frame)
        return True

    async def finish(self, frame: bytes | None, status: int = 200) -> None:
        if frame is not None:
            self.recorder.sent(frame, final=True)
            await self.peer.write(frame)

    async def close_stream(self) -> None:
        """All requests share the one stream, so it stays open."""
