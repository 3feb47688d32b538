"""A request that has passed the checks. Both eras make the same `Call`, so one handler serves both."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import trio

from refserver.core.exchange import Exchange
from refserver.core.job import Answer, Job, Question, Task
from refserver.core.peer import ClientProfile
from refserver.protocol.codec import encode
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, notification
from refserver.protocol.revisions import Era


@dataclass(slots=True, eq=False)
class Call(Job):
    exchange: Exchange
    params: Json
    meta: Json
    client: ClientProfile
    # The feature that serves the method, and the era's way to put a question to the client.
    serve: Callable[["Call"], Awaitable[Json]]
    ask: Callable[["Call", Question], Awaitable[Any]]
    # A modern client repeats a request with its replies to the handler's questions; each try is a round.
    # These are its replies in this and earlier rounds, and those of them that the handler has used.
    replies: dict[str, Answer] = field(default_factory=dict)
    used_replies: dict[str, Answer] = field(default_factory=dict)
    # What the handler adds to its result's `_meta`.
    result_meta: Json = field(default_factory=dict)
    # A request that is answered with a task has a `continuation`: the call that runs as that `task`.
    continuation: "Call | None" = None
    task: Task | None = None
    is_over: bool = False

    @property
    def era(self) -> Era:
        return self.exchange.route.era

    async def send(self, message: Json, *, needed: bool = False) -> bool:
        """Send a message about this call, and say whether it went. Nothing follows the call's end."""
        await trio.lowlevel.checkpoint()
        if self.is_over or self.task or (self.stopped_by and not needed):
            return False
        try:
            frame = encode(message, "message-unencodable")
        except Problem as problem:
            self.classify(problem)
            return False
        if self.id is not None:
            return await self.exchange.emit(frame, needed=needed)
        # A notification has no response stream, so use the session's own. A modern client has none.
        if self.era == "legacy":
            await self.exchange.peer.push(frame)
        return self.era == "legacy"

    async def notify(self, method: str, params: Json, *, needed: bool = False) -> None:
        await self.send(notification(method, params), needed=needed)
