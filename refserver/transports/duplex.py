"""A transport with one ordered stream of frames in each direction.

stdio, the in-process connection and the deprecated HTTP+SSE are all of this kind.
"""

from collections.abc import Awaitable, Callable

from refserver.core.exchange import Exchange
from refserver.core.peer import Peer
from refserver.core.runtime import Runtime
from refserver.core.session import Session
from refserver.protocol.framing import RawFrame

# Writes one frame to the client. It waits while the client is behind with reading.
Write = Callable[[bytes], Awaitable[None]]


class DuplexPeer(Peer):
    def __init__(self, runtime: Runtime, transport: str, connection: str, write: Write) -> None:
        super().__init__(runtime, transport, connection)
        self.write = write

    async def push(self, frame: bytes) -> None:
        self.new_recorder().sent(frame, final=True)
        await self.write(frame)


class DuplexExchange(Exchange):
    peer: DuplexPeer

    def record_frame(self, frame: RawFrame, *, has_request: bool) -> None:
        self.recorder.received(frame, final=not has_request)

    def open_session(self, session: Session) -> None:
        self.peer.session = session
        self.peer.start_sending_changes(session)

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
