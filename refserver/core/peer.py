"""One client as the server sees it, and the owner of that client's running calls.

A peer is a stdio process, a legacy HTTP session, or a single modern HTTP request.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from refserver.core.runtime import Runtime, Stop
from refserver.core.session import Session
from refserver.events.recorder import Recorder
from refserver.protocol import codec
from refserver.protocol.errors import Problem
from refserver.protocol.messages import RequestId, notification


class Peer:
    def __init__(self, runtime: Runtime, transport: str, connection: str) -> None:
        self.runtime = runtime
        self.served_eras = runtime.settings.era

        # How the capture names this peer. Only the HTTP transports give it a session id.
        self.transport = transport
        self.connection = connection
        self.session_id: str | None = None

        # None until the client sends `initialize`. A modern client never does.
        self.session: Session | None = None
        # A frame that cannot be parsed shows no revision, so its error uses this one.
        self.latest_revision: str | None = None

        # Where its calls run. `open` replaces this with a nursery of the peer's own.
        self.nursery = runtime.nursery
        # The running calls, by request id. A client that repeats an id has several under it.
        # Of each call, the peer keeps its `stop` method and the recorder of its exchange.
        self.running: dict[RequestId | None, dict[Stop, Recorder]] = {}
        self.input_has_ended = False

    def new_recorder(self) -> Recorder:
        return self.runtime.new_recorder(self.transport, self.connection, self.session_id)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Own this peer's calls. When the block ends, those that still run are stopped."""
        async with trio.open_nursery() as nursery:
            self.nursery = nursery
            try:
                yield
            finally:
                self.stop_calls("the connection or session ended")
                if self.session:
                    self._close_session(self.session)

    def add_call(self, request_id: RequestId | None, stop: Stop, recorder: Recorder) -> None:
        """From now on the call can be cancelled, and counts toward the server's limit."""
        calls_with_this_id = self.running.setdefault(request_id, {})
        calls_with_this_id[stop] = recorder
        self.runtime.in_flight.add(stop)

    def remove_call(self, request_id: RequestId | None, stop: Stop) -> None:
        calls_with_this_id = self.running[request_id]
        del calls_with_this_id[stop]
        if not calls_with_this_id:
            del self.running[request_id]

    def stop_calls(self, reason: str) -> None:
        for calls_with_this_id in self.running.values():
            for stop in calls_with_this_id:
                stop(Problem("cancelled", reason))

    def end_input(self) -> None:
        """Note that the client can send nothing more."""
        self.input_has_ended = True
        if self.session:
            for request in self.session.waiting.values():
                request.fail("the client's input ended before its response")

    # The rest is for a peer with a legacy session.

    async def push(self, frame: bytes) -> None:
        """Send a message that belongs to no request. A peer that has a stream overrides this."""

    def start_sending_changes(self, session: Session) -> None:
        self.runtime.listeners.add(session.listener)
        self.nursery.start_soon(self._send_changes, session)

    async def _send_changes(self, session: Session) -> None:
        async for method, params in session.listener:
            try:
                frame = codec.encode(notification(method, params), "message-unencodable")
            except Problem as problem:
                self.new_recorder().classify(problem, method)
            else:
                await self.push(frame)

    def _close_session(self, session: Session) -> None:
        self.runtime.listeners.discard(session.listener)
        session.listener.close()

        for task in self.runtime.tasks.values():
            if task.owner is self:
                task.lifetime.cancel()
