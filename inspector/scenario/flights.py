"""The frames that a client's script has sent, and which of them each arrival is about."""

from dataclasses import dataclass, field

import trio

from inspector.client.client import Client, is_own_id
from inspector.client.sent import Inbox, Sent
from inspector.scenario.mailbox import Arrival, Mailbox, kinds_of
from inspector.scenario.steps import Send, Step
from inspector.traffic.conversation import Conversation
from inspector.traffic.pairing import Relation, Request
from inspector.values.lenient import is_request, loads, messages_in
from refserver.protocol import headers
from refserver.protocol.messages import Json, is_id


@dataclass(eq=False)
class Connection:
    """One client of the server."""

    client: Client
    # Pairs what arrives with what the script has sent.
    conversation: Conversation = field(default_factory=Conversation)
    last_id: int = 0

    # A legacy session has one GET stream, and its changes name no subscription.
    get_stream: "Flight | None" = None
    subscription: str = ""


@dataclass(eq=False)
class Flight:
    """A frame that has been sent, under the name that the script gave it."""

    name: str
    step: Step
    connection: Connection
    sent: Sent
    # The request in the frame, if it has one.
    message: Json = field(default_factory=dict)
    request: Request | None = None

    # What it has asked: a legacy request, or a modern `input_required` response.
    question: Json | None = None
    # The id of the last event of an earlier connection to the same stream.
    resumed_from: str | None = None

    @property
    def is_open(self) -> bool:
        request = self.request
        return request is not None and not request.has_response and request.cancelled_at is None


class Flights:
    """Reads every stream, and puts what arrives into the mailbox under the right name."""

    def __init__(self, nursery: trio.Nursery, mailbox: Mailbox) -> None:
        self._nursery = nursery
        self._mailbox = mailbox

        self.all: list[Flight] = []
        self.named: dict[str, Flight] = {}
        # The server's requests that are no questions, and that no step can answer.
        self.unscripted: list[tuple[Connection, Json]] = []
        self._names: dict[Request, str] = {}
        self._inboxes: set[Inbox] = set()

    def add(self, flight: Flight) -> None:
        for frame in self._frames_of(flight):
            for message in messages_in(loads(frame)):
                relation, request = flight.connection.conversation.client_sent(message)
                if request and relation is Relation.REQUEST:
                    flight.message = message
                    flight.request = request
                    self._names[request] = flight.name

        self.all.append(flight)
        if flight.name:
            self._mailbox.forget(flight.name)
            self.named[flight.name] = flight

        if flight.sent.inbox not in self._inboxes:
            self._inboxes.add(flight.sent.inbox)
            self._nursery.start_soon(self._read, flight)

    def _frames_of(self, flight: Flight) -> list[bytes]:
        body = flight.sent.outgoing.body
        return [body] if flight.connection.client.link.target.url else body.split(b"\n")

    async def _read(self, flight: Flight) -> None:
        """On stdio, the first flight reads for all."""
        sent = flight.sent
        is_http = flight.connection.client.link.target.url is not None
        count = sent.start
        head: tuple[int | None, str | None] = (None, None)

        def has_news() -> bool:
            return sent.inbox.count > count or (sent.status, sent.last_event_id) != head

        while sent.ending is None or has_news():
            await sent.wait(has_news)
            self._take_head(flight, *head)
            head = (sent.status, sent.last_event_id)

            frames = sent.inbox.since(count)
            count = sent.inbox.count
            for _, messages in frames:
                self._take_frame(flight, messages, is_http)

        if is_http:
            self._put(flight, Arrival({"end"}))
        else:
            self._mailbox.close()

    def _take_head(self, flight: Flight, status_before: int | None, id_before: str | None) -> None:
        sent = flight.sent
        content_type = headers.combine(sent.headers).get("content-type", "")
        is_stream = sent.status == 200 and headers.media_type(content_type) == headers.SSE

        if sent.status and status_before is None:
            self._put(flight, Arrival({"status", "stream"} if is_stream else {"status"}))
        if sent.last_event_id != id_before:
            self._put(flight, Arrival({"event-id"}))

    def _put(self, flight: Flight, arrival: Arrival) -> None:
        """For what belongs to a stream. The name may have passed to another flight since."""
        if self.named.get(flight.name) is flight:
            arrival.about = flight.name
        arrival.status = flight.sent.status
        self._mailbox.put(arrival)

    def _take_frame(self, stream: Flight, messages: list[Json], is_http: bool) -> None:
        if not messages:
            self._end_excused_requests()

        for message in messages:
            if is_own_id(message.get("id")) and "method" not in message:
                continue

            arrival = Arrival(kinds_of(message), message=message, status=stream.sent.status)
            arrival.about = self._name_of_subject(stream, arrival, is_http)
            if "question" in arrival.kinds and arrival.about:
                self.named[arrival.about].question = message
            elif is_request(message) and is_id(message["id"]):
                self.unscripted.append((stream.connection, message))
            self._mailbox.put(arrival)

    def _end_excused_requests(self) -> None:
        """A frame could not be read. If the checks take it for a response, none will follow."""
        for flight in self.named.values():
            if flight.is_open and not flight.connection.client.link.is_response_owed(flight.sent):
                self._put(flight, Arrival({"end"}))

    def _name_of_subject(self, stream: Flight, arrival: Arrival, is_http: bool) -> str:
        connection = stream.connection
        message = arrival.message
        relation, request = connection.conversation.server_sent(message)

        if request in self._names and relation is not Relation.REQUEST:
            name = self._names[request]
            is_current = name in self.named and self.named[name].request is request
            return name if is_current else ""

        if "change" in arrival.kinds and connection.client.era == "legacy":
            return connection.subscription
        if is_http and stream.request and self.named.get(stream.name) is stream:
            return stream.name

        # Nothing on the wire says what these are about.
        own = [each for each in self.named.values() if each.connection is connection]
        if is_request(message):
            calls = [each for each in own if each.is_open and each.question is None]
            return calls[-1].name if calls else ""
        if "response" in arrival.kinds and is_http:
            return stream.name if self.named.get(stream.name) is stream else ""
        if "response" in arrival.kinds:
            raw = [each for each in own if isinstance(each.step, Send)]
            return raw[-1].name if raw else ""
        return ""
