"""One frame from the client and all that is sent back for it. Each transport has a subclass that does the sending."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

from refserver.core.caller import Caller
from refserver.core.peer import ClientProfile, Peer
from refserver.protocol import routing
from refserver.protocol.errors import Problem
from refserver.protocol.messages import cancelled_id
from refserver.protocol.routing import Evidence, Route


class Exchange(ABC):
    # Set once, by `choose_route`.
    route: Route
    # True on Streamable HTTP alone, where a frame comes with headers and always gets a status.
    is_http = False
    headers: Mapping[str, str] = MappingProxyType({})
    # Whether the client can read messages that come before the answer.
    can_stream = True
    # Set where the server takes an issuer's tokens. The function raises if the caller lacks a scope.
    caller: Caller | None = None
    require_scopes: Callable[[tuple[str, ...]], None] | None = None

    def __init__(self, peer: Peer) -> None:
        self.peer, self.runtime, self.settings = peer, peer.runtime, peer.runtime.settings
        self.recorder = peer.new_recorder()
        self.recorder.held = []

    def choose_route(self, value: Any = routing.UNREAD) -> None:
        """The first call decides."""
        if self.recorder.route is None:
            peer, target = self.peer, cancelled_id(value)
            cancels = (
                peer.jobs[target][0].recorder.route
                if target is not None and target in peer.jobs
                else None
            )
            session = peer.session.revision if peer.session else None
            known = Evidence(
                peer.served_eras, self.is_http, self.headers, session, peer.latest_revision, cancels
            )
            self.route = self.recorder.route = routing.choose(value, known)

    def tolerate(self, problem: Problem) -> None:
        if self.settings.strict:
            raise problem
        self.recorder.classify(problem)

    @abstractmethod
    def open_session(self, session: ClientProfile) -> None:
        """Keep the session, so that later frames from this client find it."""

    @abstractmethod
    async def emit(self, frame: bytes, *, needed: bool = False) -> bool:
        """Send a message ahead of the answer, and say whether it could go. Unless `needed`, it may be left out."""

    @abstractmethod
    async def finish(self, frame: bytes | None, status: int = 200) -> None:
        """Send the answer, if there is one."""

    @abstractmethod
    async def close_stream(self) -> None:
        """Hang up, if the client can come back for the rest."""
