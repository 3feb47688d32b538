"""The changes that one session or subscription wants, and has not yet been sent."""

from collections.abc import AsyncIterator

import trio

from refserver.protocol.messages import Json

# A notification's method, and the URI, task or elicitation that it is about, if any.
Topic = tuple[str, str | None]

LISTS = ("tools", "prompts", "resources")
RESOURCE_UPDATED = "notifications/resources/updated"
TASK_CHANGED = "notifications/tasks"
ELICITATION_COMPLETE = "notifications/elicitation/complete"


def list_changed(kind: str) -> Topic:
    return f"notifications/{kind}/list_changed", None


class Listener:
    """Keeps the latest change of each topic, so a slow client costs bounded memory and delays no other."""

    def __init__(self) -> None:
        self.topics: set[Topic] = set()
        self._pending: dict[Topic, Json] = {}
        self._closed = False
        self._wake = trio.lowlevel.ParkingLot()

    def note(self, topic: Topic, params: Json) -> None:
        if topic in self.topics:
            self.tell(topic, params)
            if topic[0] == ELICITATION_COMPLETE:  # it happens once
                self.topics.remove(topic)

    def tell(self, topic: Topic, params: Json) -> None:
        """Send this, whether it was asked for or not."""
        self._pending[topic] = params
        self._wake.unpark_all()

    def close(self) -> None:
        self._closed = True
        self._wake.unpark_all()

    def __aiter__(self) -> AsyncIterator[tuple[str, Json]]:
        return self

    async def __anext__(self) -> tuple[str, Json]:
        while not self._pending:
            if self._closed:
                raise StopAsyncIteration
            await self._wake.park()
        topic = next(iter(self._pending))
        return topic[0], self._pending.pop(topic)
