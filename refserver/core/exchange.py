"""An exchange is one frame from the client, and everything that is sent back for it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

import trio

from refserver.core.caller import Caller
from refserver.core.peer import Peer
from refserver.core.session import Session
from refserver.protocol import routing
from refserver.protocol.errors import Problem
from refserver.protocol.framing import RawFrame
from refserver.protocol.messages import cancelled_id
from refserver.protocol.routing import Evidence, Route


class Exchange(ABC):
    """All that the pipeline sees of a transport. Each transport has a subclass that sends."""

    # The era and the revision of this frame. `choose_route` sets it.
    route: Route
    # True once the frame has been admitted as a batch, whose response is an array.
    is_batch = False

    # True only on Streamable HTTP, where a frame comes with headers and always gets a status.
    is_http = False
    headers: Mapping[str, str] = MappingProxyType({})
    # Whether the client can read messages that are sent before the response.
    can_stream = True

    # Set only on a server that requires OAuth.
    caller: Caller | None = None
    # Raises if the caller lacks a scope. None where scopes do not apply, as on stdio.
    require_scopes: Callable[[tuple[str, ...]], None] | None = None

    def __init__(self, peer: Peer) -> None:
        self.peer = peer
        self.runtime = peer.runtime
        self.settings = peer.runtime.settings

        self.recorder = peer.new_recorder()
        self.recorder.held = []  # events wait here until `record_frame` has written the frame

    def choose_route(self, value: Any = routing.UNREAD) -> None:
        """Choose the era from the frame's value. Only the first call has an effect."""
        if self.recorder.route is not None:
            return

        peer = self.peer
        evidence = Evidence(
            served=peer.served_eras,
            is_http=self.is_http,
            headers=self.headers,
            session_revision=peer.session.client.revision if peer.session else None,
            latest_revision=peer.latest_revision,
        )

        # A cancellation has no envelope, so it takes the era of the request that it names.
        request_id = cancelled_id(value)
        if request_id is not None and request_id in peer.running:
            oldest, *_ = peer.running[request_id].values()
            evidence.cancels = oldest.route

        self.route = routing.choose(value, evidence)
        self.recorder.route = self.route

    def tolerate(self, problem: Problem) -> None:
        """Record the client's mistake and go on. With `--strict`, refuse the message instead."""
        if self.settings.strict:
            raise problem
        self.recorder.classify(problem)

    async def wait_until_token_ends(self) -> None:
        """Return when the caller's token has expired or been revoked. With no token, never."""
        await trio.sleep_forever()

    @abstractmethod
    def record_frame(self, frame: RawFrame, *, has_request: bool) -> None:
        """Write the client's frame to the capture. Only a request may get a response."""

    @abstractmethod
    def open_session(self, session: Session) -> None:
        """Keep the session, so that later frames from this client find it."""

    @abstractmethod
    async def emit(self, frame: bytes, *, needed: bool = False) -> bool:
        """Send a message before the response, and return whether it was sent.

        A transport may leave out a message that is not `needed`, such as progress.
        """

    @abstractmethod
    async def finish(self, frame: bytes | None, status: int = 200) -> None:
        """Send the response, if there is one. Only HTTP uses the status."""

    @abstractmethod
    async def close_stream(self) -> None:
        """Close this exchange's stream early, if the client is able to resume it."""
