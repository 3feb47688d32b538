"""What the pipeline asks of a lifecycle. The modules `legacy` and `modern` each provide this."""

from typing import Any, Protocol

from refserver.core.call import Call
from refserver.core.exchange import Exchange
from refserver.features.registry import Registry
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, Message


class Lifecycle(Protocol):
    """Each function raises `Problem` to refuse the message. None of them awaits."""

    def check_session(self, exchange: Exchange, value: Any) -> None:
        """Check that the frame names a session, where one is required."""

    def check_batch(self, exchange: Exchange, values: list[Any]) -> None:
        """Check that this client may send this batch."""

    def admit_request(
        self, registry: Registry, exchange: Exchange, message: Message, meta: Json
    ) -> Call:
        """Find out who the client is, and which function serves the method."""

    def admit_notification(
        self, registry: Registry, exchange: Exchange, message: Message, meta: Json
    ) -> Call | None:
        """The same for a notification. None if there is no handler to run."""

    def take_response(self, exchange: Exchange, value: Json) -> None:
        """Take the client's response to a request that the server sent."""

    def take_unparsable_frame(self, exchange: Exchange, frame: bytes, problem: Problem) -> None:
        """Take note of a frame that could not be parsed, since it may have been such a response."""
