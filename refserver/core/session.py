"""What the server knows about a client.

Both eras have a `ClientProfile`. Only the legacy era has a `Session`: it is all the state that a
legacy server must keep between requests, and that a modern server does without.
"""

from dataclasses import dataclass, field

import msgspec
import trio

from refserver.core.changes import Listener
from refserver.protocol.messages import Json, RequestId, Response


class ClientProfile(msgspec.Struct):
    """What a client has said about itself: once in `initialize`, or in each modern envelope."""

    revision: str
    capabilities: Json
    info: Json | None = None
    # The least severe level of log message that it wants. None means that it wants none.
    log_level: str | None = None


@dataclass
class ServerRequest:
    """A request that the server has sent to the client, and whose response it waits for."""

    id: str
    method: str
    # The number of the exchange whose handler is waiting.
    exchange: int

    # When `settled` is set, there is a response, or else a reason why none will come.
    settled: trio.Event = field(default_factory=trio.Event)
    response: Response | None = None
    failure: str | None = None

    def resolve(self, response: Response) -> None:
        self.response = response
        self.settled.set()

    def fail(self, reason: str) -> None:
        self.failure = reason
        self.settled.set()


class UsedIds:
    """The ids of a session's latest requests. Old ones are forgotten, so memory is bounded."""

    _GENERATION_SIZE = 1024

    def __init__(self) -> None:
        self._newer: set[object] = set()
        self._older: set[object] = set()

    def __contains__(self, request_id: RequestId) -> bool:
        key = self._key(request_id)
        return key in self._newer or key in self._older

    def add(self, request_id: RequestId) -> None:
        self._newer.add(self._key(request_id))
        if len(self._newer) >= self._GENERATION_SIZE:
            self._older = self._newer
            self._newer = set()

    def _key(self, request_id: RequestId) -> object:
        if isinstance(request_id, int):
            return request_id
        # A string may be long, so only its hash is kept.
        return "string", hash(request_id)


class Session:
    """A legacy session. `initialize` opens it."""

    def __init__(
        self, client: ClientProfile, initialize_id: RequestId | None, exchange: int
    ) -> None:
        self.client = client
        # The id of `initialize`, which a client must not cancel, and the number of its exchange.
        self.initialize_id = initialize_id
        self.initialize_exchange = exchange
        # True once the client has sent `notifications/initialized`.
        self.is_initialized = False

        # A client must not use an id twice in a session.
        self.used_ids = UsedIds()
        # The change notifications that the client wants.
        self.listener = Listener()

        # The server's own requests that have no response yet, by id.
        self.waiting: dict[RequestId, ServerRequest] = {}
        self._requests_sent = 0

    def new_request(self, method: str, exchange: int) -> ServerRequest:
        self._requests_sent += 1
        # With the prefix, the id in a damaged frame cannot be taken for one of the client's own.
        request = ServerRequest(f"server-{self._requests_sent}", method, exchange)
        self.waiting[request.id] = request
        return request
