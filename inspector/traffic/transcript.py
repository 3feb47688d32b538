"""The transcript: all traffic with one server, indexed by session, by stream and by id.

Transcript
└── Conversation    a session, a stdio process, or one stateless request
    ├── Request     by id, for each side (pairing.py)
    └── Exchange    by number. Over HTTP, each is a stream.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from inspector.traffic.conversation import Conversation, ServerFacts
from inspector.traffic.ending import Ending
from inspector.traffic.events import Frame
from inspector.traffic.pairing import Request
from inspector.values.recent import Recent
from refserver.protocol import headers, revisions


@dataclass(eq=False, slots=True)
class Exchange:
    """One frame from the client, and all that is sent back for it."""

    number: int
    conversation: Conversation
    began: float
    # The probe's case that it belongs to.
    case: str | None = None
    # The client's requests in it.
    requests: list[Request] = field(default_factory=list)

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

    # The checks set the rest.
    has_message: bool = False
    was_closed_by_server: bool = False
    # It holds only notifications and responses, so no response is due.
    is_one_way: bool = False
    has_client_fault: bool = False
    # It is one request that some parsers refuse, and others read.
    may_be_refused: bool = False
    # The tap or a probe responded in the server's place.
    is_spoiled: bool = False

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


@dataclass(slots=True)
class StreamEvent:
    """An SSE event that had an id."""

    stream: Exchange
    data_hash: int
    # Later events have higher positions.
    position: int


class Transcript:
    def __init__(self) -> None:
        self._conversations: Recent[str, Conversation] = Recent()
        self._exchanges: Recent[int, Exchange] = Recent()
        # A stream may stay open for longer than its exchange would be kept.
        self._open_streams: Recent[int, Exchange] = Recent()
        self._events: Recent[tuple[Conversation, str], StreamEvent] = Recent()
        self._positions = itertools.count()
        self._stateless_server = ServerFacts()

    def exchange_of(self, frame: Frame) -> Exchange:
        """The exchange that a frame belongs to. Call it for each frame, in order."""
        exchange = self.exchange_numbered(frame.exchange) or self._begin_exchange(frame)

        if exchange.is_http and frame.final:
            exchange.ending = frame.ending or Ending.COMPLETE
            self._open_streams.pop(exchange.number, None)
        elif exchange.is_http and frame.status:
            self._open_streams[exchange.number] = exchange

        if frame.direction == "to-client" and frame.session:
            self._name_session(exchange, frame.session)
        return exchange

    def exchange_numbered(self, number: int) -> Exchange | None:
        return self._exchanges.get(number) or self._open_streams.get(number)

    def is_stateless(self, conversation: Conversation) -> bool:
        return conversation.server is self._stateless_server

    def exchanges(self) -> list[Exchange]:
        return list(self._exchanges.values())

    def conversations(self) -> Iterator[Conversation]:
        """Each conversation once: the named ones, and those of the stateless requests."""
        stateless = [exchange.conversation for exchange in self._exchanges.values()]
        yield from dict.fromkeys([*self._conversations.values(), *stateless])

    def add_event(self, exchange: Exchange, event_id: str, data: bytes) -> StreamEvent | None:
        """Index an event by its id, and return the earlier event with that id, if there was one."""
        exchange.is_resumable = True
        key = (exchange.conversation, event_id)

        earlier = self._events.get(key)
        if earlier is None or (data and earlier.data_hash != hash(data)):
            self._events[key] = StreamEvent(exchange.stream, hash(data), next(self._positions))
        return earlier

    def _begin_exchange(self, frame: Frame) -> Exchange:
        exchange = Exchange(frame.exchange, self._conversation_of(frame), frame.time, frame.case)
        self._exchanges[frame.exchange] = exchange
        if frame.transport != "http":
            return exchange

        exchange.headers = headers.combine(frame.headers or [])
        exchange.http_method = frame.method
        path_without_query = (frame.path or "").partition("?")[0]
        exchange.path = path_without_query.rstrip("/")

        last_event_id = exchange.headers.get("last-event-id")
        if frame.method == "GET" and last_event_id is not None:
            last_event = self._events.get((exchange.conversation, last_event_id))
            if last_event:
                exchange.resumes = last_event.stream
                exchange.resumes_after = last_event.position
        return exchange

    def _conversation_of(self, frame: Frame) -> Conversation:
        if frame.transport != "http":
            name = frame.session or frame.connection or ""
        elif frame.session is None or frame.era == "modern":
            return Conversation(self._stateless_server)
        else:
            name = frame.session

        conversation = self._conversations.get(name) or Conversation()
        self._conversations[name] = conversation  # which also marks it as recently used
        return conversation

    def _name_session(self, exchange: Exchange, session_id: str) -> None:
        """The response to `initialize` has given a stateless request's conversation an id."""
        conversation = exchange.conversation
        if not self.is_stateless(conversation):
            return
        if exchange.revision in revisions.MODERN or exchange.header(headers.SESSION) is not None:
            return

        conversation.session_id = session_id
        conversation.server = ServerFacts()  # two sessions may be offered different tools
        self._conversations[session_id] = conversation
