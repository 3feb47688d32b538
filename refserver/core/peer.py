"""One client as the server sees it: a stdio process, a legacy HTTP session, or one modern HTTP request."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import trio

from refserver.core.caller import Caller
from refserver.core.changes import Listener
from refserver.core.job import Job
from refserver.core.runtime import Runtime
from refserver.events.recorder import Recorder
from refserver.protocol.codec import encode
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, Reply, RequestId, notification

_REMEMBERED_IDS = 1024


@dataclass(slots=True)
class ClientProfile:
    """What a client has said of itself: once in `initialize` for a legacy session, or in each modern envelope."""

    revision: str
    capabilities: Json
    info: Json | None = None
    log_level: str | None = None
    # On a session: whether `notifications/initialized` has come.
    initialized: bool = False


@dataclass
class Waiter:
    """A request of the server's that has no reply yet. A string as the outcome says why none will come."""

    id: str
    method: str
    exchange: int
    outcome: Reply | str | None = None
    settled: trio.Event = field(default_factory=trio.Event)

    def settle(self, outcome: Reply | str) -> None:
        self.outcome = outcome
        self.settled.set()


class Peer:
    def __init__(self, runtime: Runtime, transport: str, connection: str) -> None:
        self.runtime, self.transport, self.connection = runtime, transport, connection
        self.served_eras = runtime.settings.era
        self.nursery = runtime.nursery
        self.session: ClientProfile | None = None
        self.session_id: str | None = None
        # Only this caller can use the session.
        self.caller: Caller | None = None
        # The revision of the latest request, for errors about frames that cannot be read.
        self.latest_revision: str | None = None
        self.jobs: dict[RequestId | None, list[Job]] = {}
        self.waiting: dict[RequestId | None, Waiter] = {}
        self.questions_asked = 0
        # On a session: the id of its `initialize`, and those of its latest requests, in two generations.
        self.initialize_id: RequestId | None = None
        self._used_ids: tuple[set[object], set[object]] = set(), set()
        self.has_left = False
        self.listener = Listener()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Own this peer's requests. On leaving, those that still run are stopped and waited for."""
        async with trio.open_nursery() as self.nursery:
            self.nursery.start_soon(self._forward_changes)
            self.runtime.listeners.add(self.listener)
            try:
                yield
            finally:
                self.runtime.listeners.discard(self.listener)
                self.listener.close()
                self.stop_jobs("the connection or session ended")
                for task in self.runtime.tasks.values():
                    if task.owner is self:
                        task.lifetime.cancel()

    def new_recorder(self) -> Recorder:
        return self.runtime.new_recorder(self.transport, self.connection, self.session_id)

    def use_id(self, request_id: RequestId) -> bool:
        """Note the id, and say whether it is new. A string may be long, so its hash stands for it."""
        key, (newer, older) = (
            request_id if isinstance(request_id, int) else (hash(request_id),),
            self._used_ids,
        )
        if key in newer or key in older:
            return False
        newer.add(key)
        if len(newer) >= _REMEMBERED_IDS:
            self._used_ids = set(), newer
        return True

    async def push(self, frame: bytes) -> None:
        """Send a message that belongs to no request. Only a peer with a stream of its own can."""

    def end_input(self) -> None:
        """No reply can come any more."""
        self.has_left = True
        for waiter in self.waiting.values():
            waiter.settle("the client's input ended before its reply")

    def stop_jobs(self, why: str) -> None:
        for jobs in self.jobs.values():
            for job in jobs:
                job.stop(Problem("cancelled", why))

    async def _forward_changes(self) -> None:
        async for method, params in self.listener:
            try:
                await self.push(encode(notification(method, params), "message-unencodable"))
            except Problem as problem:
                self.new_recorder().classify(problem, method=method)
