"""The frames that a client's script has sent, and which of them each arrival is about."""

import time
from dataclasses import dataclass, field

import trio

from inspector.checks.state import is_owed_a_response
from inspector.client.client import Client
from inspector.client.sent import Inbox, Sent
from inspector.scenario.mailbox import Arrival, Mailbox, kinds_of, kinds_of_head
from inspector.scenario.steps import Send, Step
from inspector.traffic.ending import Ending
from inspector.traffic.entry import Entry
from inspector.traffic.pairing import Pairing, Relation, Request
from inspector.values.lenient import id_key, is_request, loads, messages_in
from refserver.protocol import headers
from refserver.protocol.messages import Json, is_id


@dataclass(eq=False)
class Connection:
    """One client of the server."""

    client: Client
    # The key of each id that the script has used.
    used_ids: set[str] = field(default_factory=set)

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
    # For a resumed stream: the flight that has opened it.
    resumes: "Flight | None" = None
    # By the real clock, which goes on while the inspector is paused.
    began: float = field(default_factory=time.monotonic)

    # What it has asked: a legacy request, or a modern `input_required` response.
    question: Json | None = None
    # The id of the last event of an earlier connection to the same stream.
    resumed_from: str | None = None
    # Its round has ended, and the next one is about to take its name.
    is_retried: bool = False

    @property
    def request(self) -> Request | None:
        """As the transcript has it. Over HTTP it is there only once the frame has gone out."""
        if self.resumes:
            return self.resumes.request
        return self.sent.requests[-1] if self.sent.requests else None

    @property
    def is_open(self) -> bool:
        request = self.request
        return request.is_open if request else bool(self.message)


class Flights:
    """Reads every stream, and puts what arrives into the mailbox under the right name."""

    def __init__(self, nursery: trio.Nursery, mailbox: Mailbox) -> None:
        self._nursery = nursery
        self._mailbox = mailbox

        self.all: list[Flight] = []
        self.named: dict[str, Flight] = {}
        # The server's requests that are no questions, and that no step can answer.
        self.unscripted: list[tuple[Connection, Json]] = []
        # For each call whose later questions get answers by themselves: how many may still.
        self.answers_left: dict[str, int] = {}
        # The names of those calls, once for each such question.
        self.later_questions: list[str] = []
        self._senders: dict[Request, Flight] = {}
        self._inboxes: set[Inbox] = set()

    def add(self, flight: Flight) -> None:
        for frame in self._frames_of(flight):
            for request in filter(is_request, messages_in(loads(frame))):
                flight.message = request
                flight.connection.used_ids.add(id_key(request["id"]))

        self._senders.update(dict.fromkeys(flight.sent.requests, flight))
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

            entries = sent.inbox.since(count)
            count = sent.inbox.count
            for entry in entries:
                self._take_frame(flight, entry)

        if is_http:
            is_dropped = sent.status is None and sent.ending == Ending.CUT
            self._put(flight, Arrival({"end", "internal-error"} if is_dropped else {"end"}))
        else:
            self._mailbox.close()

    def _take_head(self, flight: Flight, status_before: int | None, id_before: str | None) -> None:
        sent = flight.sent
        content_type = headers.combine(sent.headers).get("content-type", "")
        is_stream = sent.status == 200 and headers.media_type(content_type) == headers.SSE

        if sent.status and status_before is None:
            head = {"status": sent.status, "headers": headers.combine(sent.headers)}
            self._put(flight, Arrival(kinds_of_head(sent.status, is_stream), message=head))
        if sent.last_event_id != id_before:
            self._put(flight, Arrival({"event-id"}, message={"event": sent.last_event_id}))

    def _put(self, flight: Flight, arrival: Arrival) -> None:
        """For what belongs to a stream. The name may have passed to another flight since."""
        if self.named.get(flight.name) is flight and not flight.is_retried:
            arrival.about = flight.name
        arrival.status = flight.sent.status
        self._mailbox.put(arrival)

    def _take_frame(self, stream: Flight, entry: Entry) -> None:
        if entry.is_for_housekeeping:
            return
        if not entry.message.objects:
            self._end_excused_requests()

        for message, pairing in entry.paired:
            arrival = Arrival(kinds_of(message), message=message, status=stream.sent.status)
            arrival.about = self._name_of_subject(stream, arrival, entry, pairing)
            if "question" in arrival.kinds and arrival.about:
                self.named[arrival.about].question = message
                self._keep_from_the_script(arrival)
            elif is_request(message) and is_id(message["id"]):
                self.unscripted.append((stream.connection, message))
            self._mailbox.put(arrival)

    def _keep_from_the_script(self, question: Arrival) -> None:
        """If it is to be answered by itself, no step may take it for its call's response."""
        name = question.about
        if self.answers_left.get(name):
            self.answers_left[name] -= 1
            self.later_questions.append(name)
            self.named[name].is_retried = question.is_last
            question.about = ""
            question.is_taken = True

    def _end_excused_requests(self) -> None:
        """A frame could not be read. If the checks take it for a response, none will follow."""
        for flight in self.named.values():
            request = flight.request
            if request and request.is_open and not is_owed_a_response(request):
                self._put(flight, Arrival({"end"}))

    def _name_of_subject(
        self, stream: Flight, arrival: Arrival, entry: Entry, pairing: Pairing
    ) -> str:
        """The script's name for the call that the transcript has found."""
        connection = stream.connection
        is_http = connection.client.link.target.url is not None
        is_stream_named = self.named.get(stream.name) is stream

        if pairing.request and pairing.relation is not Relation.REQUEST:
            if self._sender_of(pairing.request):
                return self._name_of(pairing.request)

        is_a_change = "change" in arrival.kinds and connection.client.era == "legacy"
        if is_a_change and connection.subscription:
            return connection.subscription
        if is_http and is_stream_named and (stream.message or not is_request(arrival.message)):
            return stream.name
        if is_request(arrival.message):
            is_own_stream = is_http and is_stream_named
            return self._name_of(entry.call) or (stream.name if is_own_stream else "")
        if "response" not in arrival.kinds:
            return ""
        if is_http:
            return stream.name if is_stream_named else ""

        # A response that names no request is for the latest raw frame, which may be no request.
        own = [each for each in self.named.values() if each.connection is connection]
        raw = [each for each in own if isinstance(each.step, Send)]
        return raw[-1].name if raw else ""

    def _name_of(self, request: Request | None) -> str:
        """It has none if its name has passed to another request."""
        sender = request and self._sender_of(request)
        current = sender and self.named.get(sender.name)
        return current.name if current and current.request is request else ""

    def _sender_of(self, request: Request) -> Flight | None:
        if request in self._senders:
            return self._senders[request]
        return next((each for each in reversed(self.all) if request in each.sent.requests), None)
