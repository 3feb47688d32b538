"""The change notifications that one session or subscription wants, and has not yet been sent."""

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
    """Iterate over it to get the method and params of each notification to send.

    It keeps only the latest change of each topic. So a slow client costs bounded memory, and
    delays no other client.
    """

    def __init__(self) -> None:
        self.topics: set[Topic] = set()
        self._pending: dict[Topic, Json] = {}
        self._is_closed = False
        self._changed = trio.lowlevel.ParkingLot()

    def queue_if_wanted(self, topic: Topic, params: Json) -> None:
        if topic not in self.topics:
            return

        self.queue(topic, params)
        method, _ = topic
        if method == ELICITATION_COMPLETE:  # an elicitation completes only once
            self.topics.remove(topic)

    def queue(self, topic: Topic, params: Json) -> None:
        self._pending[topic] = params
        self._changed.unpark_all()

    def close(self) -> None:
        """Take no more changes. End the iteration, once what is queued has been taken."""
        self.topics.clear()
        self._is_closed = True
        self._changed.unpark_all()

    def __aiter__(self) -> AsyncIterator[tuple[str, Json]]:
        return self

    async def __anext__(self) -> tuple[str, Json]:
        while not self._pending:
            if self._is_closed:
                raise StopAsyncIteration
            await self._changed.park()

        oldest_topic = next(iter(self._pending))
        method, _ = oldest_topic
        return method, self._pending.pop(oldest_topic)
