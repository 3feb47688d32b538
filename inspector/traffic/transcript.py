"""The transcript: all traffic with one server, indexed by session, by stream and by id.

Transcript
└── Conversation    a session, a stdio process, or one stateless request
    ├── Request     by id, for each side (pairing.py)
    └── Exchange    by number. Over HTTP, each is a stream.
        └── Entry   one frame. `add` returns it, and the transcript does not keep it.

Each frame is added once. The checks, the client, the mock and the exports all read its entry.
"""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from inspector.traffic.attribution import Attribution, attribute
from inspector.traffic.conversation import Conversation, ServerFacts
from inspector.traffic.ending import Ending
from inspector.traffic.entry import Entry, Exchange, Reuse, StreamEvent
from inspector.traffic.events import Frame
from inspector.traffic.message import Message
from inspector.traffic.pairing import UNPAIRED, Pairing, Relation, RequestIndex
from inspector.values.lenient import dig, is_request
from inspector.values.recent import Pending, Recent
from refserver.protocol import envelope, headers, messages, revisions
from refserver.protocol.errors import Problem
from refserver.protocol.messages import CANCELLED, Json, is_notification, is_response

# The `exchange` of a live frame on a server's stdout, for which the transcript is to find one.
UNPLACED = 0

_FIRST_REFUSING_STATUS = 300
_KEYS_OF_A_RESPONSE = ("jsonrpc", "result", "error")
_NO_WHOLE_EVENT = (Ending.PARTIAL, Ending.UNTERMINATED)
_BROKEN_OFF = (Ending.HUNG_UP, Ending.FLOOD, Ending.CUT)


class Transcript:
    """`numbers` gives the number of an exchange that the server begins."""

    def __init__(self, numbers: Iterator[int] | None = None) -> None:
        self._numbers = numbers or itertools.count(1)
        self._conversations: Recent[str, Conversation] = Recent()
        self._stateless_server = ServerFacts()

        self._exchanges: Recent[int, Exchange] = Recent()
        # An exchange that waits for its end is kept, however many others follow.
        self._unfinished: Pending[int, Exchange] = Pending()
        # On stdio, the exchanges that may get an error with no id, oldest first.
        self._unreadable: Recent[Conversation, Recent[int, None]] = Recent()

        self._events: Recent[tuple[Conversation, str], StreamEvent] = Recent()
        self._positions = itertools.count()
        # For each message that must not be on two streams, by its hash: the stream that carried it.
        self._carriers: Recent[tuple[Conversation, int], Exchange] = Recent()

    def add(self, frame: Frame, message: Message | None = None) -> Entry:
        """Call it for each MCP frame, in order."""
        message = message or Message.of(frame.data)
        if frame.direction == "to-server":
            return self._add_from_the_client(frame, message)
        if frame.exchange == UNPLACED:
            return self._place(frame, message)
        return self._add_from_the_server(frame, message)

    def exchange_numbered(self, number: int) -> Exchange | None:
        return self._unfinished.get(number) or self._exchanges.get(number)

    def is_stateless(self, conversation: Conversation) -> bool:
        return conversation.server is self._stateless_server

    def exchanges(self) -> list[Exchange]:
        return list(self._exchanges.values())

    def unfinished_exchanges(self, connection: str) -> list[Exchange]:
        """Those of one process, oldest first."""
        conversation = self._conversations.get(connection)
        return [each for each in self._unfinished.values() if each.conversation is conversation]

    def exchange_of_a_fault(self, connection: str, message: Message) -> int:
        """The exchange of a frame that is sent on stdout in the place of a response."""
        conversation = self._conversations.get(connection) or Conversation()
        named = conversation.client_requests.with_id(dig(message.value, "id"))
        if named and is_response(message.value):
            return named.exchange

        unfinished = self.unfinished_exchanges(connection)
        return unfinished[-1].number if unfinished else next(self._numbers)

    def conversations(self) -> Iterator[Conversation]:
        """Each conversation once: the named ones, and those of the stateless requests."""
        stateless = [exchange.conversation for exchange in self._exchanges.values()]
        yield from dict.fromkeys([*self._conversations.values(), *stateless])

    # The client's frames.

    def _add_from_the_client(self, frame: Frame, message: Message) -> Entry:
        exchange = self.exchange_numbered(frame.exchange) or self._begin_exchange(frame)
        entry = Entry(frame, message, exchange)
        if exchange.is_http and exchange.http_method != "POST":
            return entry

        items = message.items
        entry.pairings = [self._pair_from_the_client(entry, item) for item in items]

        if exchange.requests and not frame.final:
            self._unfinished[exchange.number] = exchange
            self._unfinished.trim()
        if (
            not exchange.requests
            and items
            and all(is_notification(item) or is_response(item) for item in items)
        ):
            exchange.is_one_way = message.faults().refusal is None

        if not exchange.is_http and not all(map(_has_method_or_outcome, items)):
            self._unreadable.setdefault(exchange.conversation, Recent())[exchange.number] = None
        return entry

    def _pair_from_the_client(self, entry: Entry, item: Any) -> Pairing:
        if not isinstance(item, dict) or not _counts(item, entry.message):
            return UNPAIRED

        exchange = entry.exchange
        conversation = exchange.conversation
        reuse = _reuse_in(item, conversation.client_requests)

        moment = entry.frame.time
        pairing = conversation.client_sent(item, exchange.number, moment, exchange.headers)
        if pairing.request and pairing.relation is Relation.REQUEST:
            pairing.request.is_own = entry.frame.own
            exchange.requests.append(pairing.request)
            _note_reuse(entry, pairing, reuse)
        return pairing

    # The server's frames.

    def _add_from_the_server(self, frame: Frame, message: Message) -> Entry:
        exchange = self.exchange_numbered(frame.exchange) or self._begin_exchange(frame)
        entry = Entry(frame, message, exchange)

        if exchange.is_http:
            self._note_http(entry)
        if _holds_a_whole_message(entry):
            entry.pairings = [self._pair_from_the_server(entry, item) for item in message.items]
            _attribute(entry, exchange)

        if frame.final:
            self._finish(exchange, frame.ending)
        return entry

    def _place(self, frame: Frame, message: Message) -> Entry:
        """stdout has no streams. So the message is paired first, and then shows its exchange."""
        conversation = self._conversation_of(frame)
        entry = Entry(frame, message, Exchange(UNPLACED, conversation, frame.time, frame.case))

        entry.pairings = [self._pair_from_the_server(entry, item) for item in message.items]
        number = self._number_for(entry, _attribute(entry, None))

        frame.exchange = number or next(self._numbers)
        frame.final = number is None or any(map(is_response, message.objects))
        entry.exchange = self.exchange_numbered(frame.exchange) or self._begin_exchange(frame)

        # The client's response to a question joins the exchange that the question was put in.
        for relation, request in entry.pairings:
            if request and relation is Relation.REQUEST:
                request.exchange = frame.exchange
        if frame.final:
            self._finish(entry.exchange, None)
        return entry

    def _number_for(self, entry: Entry, attribution: Attribution) -> int | None:
        """The exchange that a frame of stdout joins, if there is little doubt about it."""
        for first, (relation, request) in entry.paired[:1]:
            if request and relation is not Relation.REQUEST:
                return request.exchange

            has_no_id = is_response(first) and first.get("id") is None
            unreadable = self._unreadable.get(entry.exchange.conversation)
            if has_no_id and unreadable:
                oldest, _ = unreadable.popitem(last=False)
                return oldest

            is_log = first.get("method") == "notifications/message"
            is_of_a_call = has_no_id or is_log or relation is Relation.REQUEST
            if is_of_a_call and attribution.call and attribution.is_only_candidate:
                exchange = self.exchange_numbered(attribution.call.exchange)
                return exchange.number if exchange and exchange.case == entry.frame.case else None
        return None

    def _pair_from_the_server(self, entry: Entry, item: Any) -> Pairing:
        exchange = entry.exchange
        if not isinstance(item, dict) or entry.is_repeat or not _counts(item, entry.message):
            return UNPAIRED

        if "method" not in item:
            is_log_line = item.keys().isdisjoint(_KEYS_OF_A_RESPONSE) and entry.message.is_json
            # What the tap has sent in the server's place does not end the request for the server.
            is_of_the_tap = entry.frame.injected or entry.frame.ending is Ending.REFUSED
            if is_log_line or is_of_the_tap:
                return UNPAIRED
            if exchange.is_http and exchange.is_one_way:
                return Pairing(Relation.STRAY_RESPONSE)

        reuse = _reuse_in(item, exchange.conversation.server_requests) if "method" in item else None
        pairing = exchange.conversation.server_sent(item, exchange.number, entry.frame.time)
        _note_reuse(entry, pairing, reuse)
        return pairing

    def _finish(self, exchange: Exchange, ending: Ending | None) -> None:
        self._unfinished.pop(exchange.number, None)

        # Over HTTP, a legacy request outlives its connection.
        if exchange.is_http:
            exchange.ending = ending or Ending.COMPLETE
        if ending and not exchange.is_http:
            for request in exchange.requests:
                request.is_given_up = True

    # What only HTTP has.

    def _note_http(self, entry: Entry) -> None:
        frame = entry.frame
        exchange = entry.exchange
        if frame.session:
            self._name_session(exchange, frame.session)
        if frame.injected or frame.ending is Ending.REFUSED:
            return

        if frame.status:
            exchange.status = frame.status
            exchange.status_at = frame.time
            self._unfinished[exchange.number] = exchange
            for request in exchange.requests:
                request.was_refused = frame.status >= _FIRST_REFUSING_STATUS

        if frame.event_id is not None:
            self._note_event(entry, frame.event_id)
        if any(map(_may_be_sent_only_once, entry.message.objects)):
            self._note_carrier(entry)

    def _note_event(self, entry: Entry, event_id: str) -> None:
        exchange = entry.exchange
        exchange.is_resumable = True
        key = (exchange.conversation, event_id)
        data = entry.message.data

        earlier = entry.earlier_event = self._events.get(key)
        if earlier is None or (data and earlier.data_hash != hash(data)):
            self._events[key] = StreamEvent(exchange.stream, hash(data), next(self._positions))
        elif data and exchange.http_method == "GET" and exchange.revision not in revisions.MODERN:
            is_resumption = exchange.header("last-event-id") is not None
            is_on_same_stream = earlier.stream is exchange.stream
            entry.is_repeat = is_resumption or is_on_same_stream or is_lost(earlier.stream)

    def _note_carrier(self, entry: Entry) -> None:
        exchange = entry.exchange
        if entry.is_repeat or exchange.header("last-event-id") is not None:
            return

        key = (exchange.conversation, hash(entry.message.data))
        carrier = self._carriers.get(key)
        self._carriers[key] = exchange
        if carrier is None or carrier is exchange:
            return

        entry.earlier_carrier = carrier
        question = exchange.conversation.server_requests.with_id(entry.message.objects[0].get("id"))
        is_open_question = question is not None and not question.has_response
        is_on_a_get = "GET" in (carrier.http_method, exchange.http_method)
        entry.is_repeat = is_open_question and is_on_a_get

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

    # Finding the exchange and the conversation.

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

        if name in self._conversations:
            self._conversations.move_to_end(name)  # so that it is the last to be forgotten
        else:
            self._conversations[name] = Conversation()
        return self._conversations[name]


def is_lost(stream: Exchange) -> bool:
    """Whether the server has reason to think that what it sent there was not received."""
    if stream.http_method == "GET":
        return stream.ending is not None
    return stream.ending not in (None, Ending.COMPLETE)


def is_broken_off(entry: Entry) -> bool:
    """Whether the connection has ended in the middle of this body."""
    frame = entry.frame
    if not frame.status or frame.ending not in _BROKEN_OFF or entry.message.is_json:
        return False

    declared_length = headers.combine(frame.headers or []).get("content-length")
    return declared_length != str(len(entry.message.data))


def _holds_a_whole_message(entry: Entry) -> bool:
    frame = entry.frame
    is_head_of_http_sse = frame.transport == "http+sse" and frame.status
    if not entry.message.data or is_head_of_http_sse or frame.ending in _NO_WHOLE_EVENT:
        return False
    return not is_broken_off(entry)


def _counts(item: Json, message: Message) -> bool:
    """A request or a response counts however broken it is. A cancellation must be well formed."""
    if "id" in item or item.get("method") != CANCELLED:
        return True

    with suppress(Problem):
        messages.read_message(item)
        return message.faults().refusal is None
    return False


def _has_method_or_outcome(item: Any) -> bool:
    return isinstance(item, dict) and ("method" in item or is_response(item))


def _may_be_sent_only_once(item: Json) -> bool:
    """Two equal log messages or change notifications may be two events, so they do not count."""
    return is_request(item) or item.get("method") == "notifications/progress"


def _reuse_in(item: Json, requests: RequestIndex) -> Reuse | None:
    """Call it before the item is paired."""
    if "id" not in item:
        return None

    token = envelope.meta_of(item).get("progressToken")
    of_id = requests.with_id(item["id"])
    of_token = None if token is None else requests.with_token(token)
    return Reuse(of_id, of_token) if of_id or of_token else None


def _note_reuse(entry: Entry, pairing: Pairing, reuse: Reuse | None) -> None:
    if reuse and pairing.request and pairing.relation is Relation.REQUEST:
        entry.reuses = entry.reuses or {}
        entry.reuses[pairing.request] = reuse


def _attribute(entry: Entry, carrier: Exchange | None) -> Attribution:
    first = entry.pairings[0] if entry.pairings else UNPAIRED
    attribution = attribute(entry.exchange.conversation, first, carrier)

    entry.call = attribution.call
    entry.is_guess = attribution.is_guess
    if entry.call and first.relation is Relation.REQUEST:
        entry.call.question = first.request
    return attribution
