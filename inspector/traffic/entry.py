"""The parts of a transcript: an exchange, and the entry of one frame."""

from itertools import repeat
from typing import Any, NamedTuple

import msgspec

from inspector.traffic.conversation import Conversation
from inspector.traffic.ending import Ending
from inspector.traffic.events import Frame
from inspector.traffic.message import Message
from inspector.traffic.pairing import RESPONSES, UNPAIRED, Pairing, Request
from refserver.protocol import headers, revisions
from refserver.protocol.messages import Json


class Exchange(msgspec.Struct, eq=False):
    """One frame from the client, and all that is sent back for it."""

    number: int
    conversation: Conversation
    began: float
    # The probe's case that it belongs to.
    case: str | None = None
    # The client's requests in it.
    requests: list[Request] = []
    # It holds only notifications and responses, so no response is due.
    is_one_way: bool = False

    # These are set only on Streamable HTTP.
    headers: dict[str, str] | None = None
    http_method: str | None = None
    path: str = ""
    status: int | None = None
    status_at: float | None = None
    # For a GET with Last-Event-ID: the exchange that first opened the stream.
    resumes: "Exchange | None" = None
    # And the position of the event that it names.
    resumes_after: int = -1
    # Whether an event has had an id, from which a client can resume.
    is_resumable: bool = False
    # How its HTTP response ended, if it has.
    ending: Ending | None = None

    # The checks keep their notes on it here.
    notes: Any = None

    @property
    def is_http(self) -> bool:
        return self.headers is not None

    @property
    def stream(self) -> "Exchange":
        """The exchange that opened the stream which this one carries."""
        return self.resumes or self

    def header(self, name: str) -> str | None:
        if self.headers is None:
            return None
        return self.headers.get(name)

    @property
    def revision(self) -> str | None:
        """The revision to judge it by, from the most direct evidence that there is."""
        for request in self.requests:
            if request.revision:
                return request.revision

        conversation = self.conversation
        if conversation.revision:
            return conversation.revision
        if self.header(headers.VERSION) in revisions.ALL:
            return self.header(headers.VERSION)
        return conversation.latest_revision or conversation.offered_revision


class StreamEvent(NamedTuple):
    """An SSE event that had an id."""

    stream: Exchange
    data_hash: int
    # Later events have higher positions.
    position: int


class Reuse(NamedTuple):
    """The earlier requests that had a new request's id, and its progress token."""

    of_id: Request | None = None
    of_token: Request | None = None


class Entry(msgspec.Struct, eq=False):
    """A frame, and its place in the traffic."""

    frame: Frame
    message: Message
    exchange: Exchange
    # For each of the message's items: what it is to which request.
    pairings: list[Pairing] = []
    # For each of its requests that reuses an id or a token.
    reuses: dict[Request, Reuse] | None = None

    # For a frame of the server's: the client's request that it belongs to.
    call: Request | None = None
    # Nothing on the wire names that request. It is only the most likely one.
    is_guess: bool = False

    # Over HTTP: the event that has had its id before, and the stream that has carried its bytes.
    earlier_event: StreamEvent | None = None
    earlier_carrier: Exchange | None = None
    # The server has sent it before, and sends it again because it may have been lost.
    is_repeat: bool = False

    @property
    def paired(self) -> list[tuple[Json, Pairing]]:
        """The objects of its message, each with its pairing."""
        pairs = zip(self.message.items, self.pairings or repeat(UNPAIRED), strict=False)
        return [(item, pairing) for item, pairing in pairs if isinstance(item, dict)]

    @property
    def is_response(self) -> bool:
        return any(pairing.relation in RESPONSES for pairing in self.pairings)

    @property
    def is_for_housekeeping(self) -> bool:
        """Whether it is the response to a request that the inspector has sent for itself."""
        return self.is_response and self.call is not None and self.call.is_own and not self.is_guess
