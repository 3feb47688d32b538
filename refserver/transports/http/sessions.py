"""Legacy sessions over HTTP. The response to `initialize` gives the client an Mcp-Session-Id."""

import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import trio

from refserver.core.caller import Caller
from refserver.core.peer import Peer
from refserver.core.runtime import Runtime
from refserver.core.session import Session
from refserver.events.recorder import Recorder
from refserver.protocol import revisions
from refserver.protocol.errors import over_capacity
from refserver.protocol.revisions import Feature
from refserver.transports.http.streams import Stream, Streams


@dataclass
class _Entry:
    peer: Peer
    # Only this caller can use the session.
    caller: Caller | None
    end: Callable[[], Awaitable[None]]


class SessionTable:
    """The peers that later requests can find by a session id."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._entries: dict[str | None, _Entry] = {}

    def add(self, peer: Peer, caller: Caller | None, end: Callable[[], Awaitable[None]]) -> str:
        """Give the peer a session id, and return it. `end` is called at shutdown."""
        if len(self._entries) >= self._limit:
            raise over_capacity("sessions", self._limit, "--max-sessions")

        peer.session_id = os.urandom(16).hex()
        self._entries[peer.session_id] = _Entry(peer, caller, end)
        return peer.session_id

    def find(self, session_id: str | None, caller: Caller | None) -> Peer | None:
        """The session of another caller is not found."""
        entry = self._entries.get(session_id)
        if entry and entry.caller == caller:
            return entry.peer
        return None

    def remove(self, peer: Peer) -> None:
        self._entries.pop(peer.session_id, None)

    async def end_all(self) -> None:
        for entry in list(self._entries.values()):
            await entry.end()


class SessionPeer(Peer):
    """The peer behind a session id. It outlives any one connection, until DELETE or idleness."""

    def __init__(
        self, runtime: Runtime, connection: str, session: Session, table: SessionTable
    ) -> None:
        super().__init__(runtime, "http", connection)
        self.session = session
        self._table = table

        allows_polling = revisions.has(session.client.revision, Feature.SSE_POLLING)
        self.streams = Streams(runtime.settings.resume_bytes, allows_polling=allows_polling)
        # The streams that a GET opened, oldest first. They carry what belongs to no request.
        self._standalone_streams: list[Stream] = []

        self._lifetime = trio.CancelScope()
        self._last_used = trio.current_time()

    def start(self) -> None:
        self.runtime.nursery.start_soon(self._live)

    def touch(self) -> None:
        """Note that the session is in use, so that it does not end for being idle."""
        self._last_used = trio.current_time()

    async def end(self) -> None:
        """Stop the session's requests, and end its streams."""
        self._table.remove(self)
        self.stop_calls("the session ended")
        self._lifetime.cancel()

        for stream in list(self._standalone_streams):
            await stream.detach()

    @property
    def has_listening_client(self) -> bool:
        return any(stream.is_attached for stream in self._standalone_streams)

    def new_standalone_stream(self) -> Stream:
        # A client that opens a new stream will not resume the ones that it has left.
        for earlier in list(self._standalone_streams):
            if earlier.request and not earlier.is_attached:
                self._standalone_streams.remove(earlier)
                earlier.finish()

        stream = self.streams.new()
        self._standalone_streams.append(stream)
        return stream

    async def push(self, frame: bytes, recorder: Recorder | None = None) -> None:
        """Send a message on a GET stream. With `recorder`, it is part of that exchange."""
        # A message MUST go on only one stream. If none is open, it waits for a resumption.
        attached = [stream for stream in self._standalone_streams if stream.is_attached]
        candidates = attached or self._standalone_streams
        if not candidates:
            return

        newest = candidates[-1]
        if recorder:
            await newest.send(recorder, frame)
        else:
            await newest.send(self.new_recorder(), frame, ends_exchange=True)

    async def _live(self) -> None:
        async with self.open():
            assert self.session
            self.start_sending_changes(self.session)

            with self._lifetime:
                await self._wait_until_idle()
            self._table.remove(self)

    async def _wait_until_idle(self) -> None:
        idle_seconds = self.runtime.settings.session_idle
        while trio.current_time() < self._last_used + idle_seconds:
            await trio.sleep_until(self._last_used + idle_seconds)
            if self.running or self.has_listening_client:
                self.touch()
