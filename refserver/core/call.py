"""A call is a request or notification that has passed the checks, and is ready to run."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from refserver.core.exchange import Exchange
from refserver.core.question import Question
from refserver.core.session import ClientProfile, Session
from refserver.protocol import codec
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, Message, notification
from refserver.protocol.revisions import Era

# The function that serves one method, such as `call_tool` for `tools/call`.
Serve = Callable[["Call"], Awaitable[Json]]


class Call(ABC):
    """Features and handlers see only this class, so they are written once for both eras.

    Each lifecycle has a subclass, which fills in `result` and `ask`.
    """

    # True in the subclasses for tasks, which go on after their request has had its response.
    is_task = False

    def __init__(
        self,
        exchange: Exchange,
        message: Message,
        *,
        meta: Json,
        client: ClientProfile,
        serve: Serve,
    ) -> None:
        self.exchange = exchange
        # None for a notification.
        self.id = message.id
        self.method = message.method
        self.params = message.params
        self.meta = meta
        self.client = client
        self.serve = serve

        # What the handler adds to the `_meta` of its result.
        self.result_meta: Json = {}
        # Who may share a cached result, if a user's own method says so.
        self.cache_scope: str | None = None

        # The call runs inside this scope. Cancelling the scope interrupts it at its next `await`.
        self.scope = trio.CancelScope()
        self.stopped_by: Problem | None = None
        self.has_ended = False

    @abstractmethod
    async def result(self) -> Json:
        """Serve the method, and return the result in the form that this era has."""

    @abstractmethod
    async def ask(self, question: Question) -> Any:
        """Put the handler's question to the client, and return the answer."""

    @property
    def era(self) -> Era:
        return self.exchange.route.era

    @property
    def session(self) -> Session:
        """Only for code that runs on a legacy session."""
        session = self.exchange.peer.session
        assert session, f"{self.method} ran without a session"
        return session

    def stop(self, reason: Problem) -> None:
        """A cancellation, a disconnect, the end of a session and shutdown all call this.

        The class of `reason` decides whether the client still gets an error response.
        """
        if self.stopped_by is None:
            self.stopped_by = reason
            self.scope.cancel()

    def end(self) -> None:
        self.has_ended = True
        self.params = {}  # they may be large, so free them before the response is encoded
        self.exchange.peer.remove_call(self.id, self.stop)

    def classify(self, problem: Problem) -> None:
        self.exchange.recorder.classify(problem, self.method, self.id)

    async def notify(self, method: str, params: Json, *, needed: bool = False) -> None:
        await self.send(notification(method, params), needed=needed)

    async def send(self, message: Json, *, needed: bool = False) -> bool:
        """Send a message about this call before its response, and return whether it was sent."""
        await trio.lowlevel.checkpoint()
        if self.has_ended:
            return False
        if self.stopped_by and not needed:
            return False

        try:
            frame = codec.encode(message, "message-unencodable")
        except Problem as problem:
            # Rule B: the message is reported and not sent, and the call goes on.
            self.classify(problem)
            return False
        return await self.send_frame(frame, needed=needed)

    async def send_frame(self, frame: bytes, *, needed: bool) -> bool:
        # A notification gets no response, so there is nothing for a message to go before.
        if self.id is None:
            return False
        return await self.exchange.emit(frame, needed=needed)
