"""The endpoint of a script that plays the client."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import trio

from inspector.client import answering
from inspector.client.client import Client, HandshakeFailed
from inspector.client.sent import Outgoing, Sent
from inspector.scenario import answers, overlap, silence, steps
from inspector.scenario.flights import Connection, Flight, Flights
from inspector.scenario.mailbox import Arrival, Mailbox
from inspector.scenario.runner import NotApplicable, NotInTime
from inspector.scenario.silence import Health
from inspector.scenario.steps import Step
from inspector.scenario.values import Values
from inspector.system.failures import Unreachable
from inspector.traffic.requests import envelope_for, override
from inspector.values import placeholders
from inspector.values.lenient import dig, dumps, id_key
from refserver.protocol import headers, messages, revisions
from refserver.protocol.messages import Json

# For each kind of tool that the user has named: its name, and its argument.
# The change tool has no argument. In its place is the URI that it updates, if any.
Tools = Mapping[str, tuple[str, str]]

_ACKNOWLEDGED = "notifications/subscriptions/acknowledged"

# Some servers send the head of a GET stream only with its first event. So the wait for the head
# takes only this share of the timeout.
_SHARE_FOR_A_HEAD = 0.25


def outgoing(step: steps.Send, client: Client, values: Mapping[str, str]) -> Outgoing:
    """Exact bytes, with a correct client's headers unless the step changes them."""
    values = {**values, "session": client.session or ""}
    body = placeholders.fill(step.send, values)
    frame = Outgoing(body, [], step.method, None, step.newline, step.end_input)

    url = client.link.target.url
    if url is None:
        return frame

    changes: dict[str, str | None] = {}
    for name, text in step.headers.items():
        changes[name] = None if text is False else placeholders.fill(text, values).decode("latin-1")
    frame.headers = override(client.headers_for(body), changes)

    if step.path:
        endpoint = url.target.partition("?")[0].rstrip("/")
        frame.target = placeholders.fill(step.path, {**values, "path": endpoint}).decode("latin-1")
    return frame


@asynccontextmanager
async def open_endpoint(
    client: Client, tools: Tools, timeout: float, *, responds: bool = True
) -> AsyncIterator["ClientEndpoint"]:
    """With `responds`, a request of the server's that is no question gets its response at once."""
    async with trio.open_nursery() as nursery:
        endpoint = ClientEndpoint(nursery, client, tools, timeout)
        if responds:
            nursery.start_soon(endpoint.respond_to_unscripted)
        try:
            yield endpoint
        finally:
            endpoint.hang_up()

        await endpoint.end_other_sessions()
        nursery.cancel_scope.cancel()


class ClientEndpoint:
    def __init__(self, nursery: trio.Nursery, client: Client, tools: Tools, timeout: float) -> None:
        self.mailbox = Mailbox()
        self.flights = Flights(nursery, self.mailbox)
        # What the last `StillServes` saw.
        self.health = Health()
        # Whether the time has run out for a `Gather`, or for the head of a GET stream.
        self.has_timed_out = False
        # The first `Proof` that has failed.
        self.lack: overlap.Lack | None = None
        self.has_ended_input = False

        self._client = client
        self._link = client.link
        self._is_http = client.link.target.url is not None
        self._tools = tools
        self._timeout = timeout
        self._connections = {"": Connection(client)}
        # When the slow calls so far would end, one after the other.
        self._busy_until = 0.0

    async def perform(self, step: Step, values: Values) -> None:
        match step:
            case steps.Send():
                connection = self._connections[step.on]
                frame = outgoing(step, connection.client, values.as_json())
                await self._send(step.name, step, connection, frame)
                self.has_ended_input |= step.end_input and not self._is_http
            case steps.Request():
                await self._request(step, step.request, step.params)
            case steps.Call():
                await self._call(step)
            case steps.Notify():
                message = messages.notification(step.notify, step.params)
                await self._tell(step, self._connections[step.on], message, step.name)
            case steps.Again():
                await self._send_again(self._named(step.again))
            case steps.Answer():
                await self._answer(step)
            case steps.Cancel():
                await self._cancel(self._named(step.cancel))
            case steps.Subscribe():
                await self._subscribe(step)
            case _:
                await self._use_transport(step)

    async def _use_transport(self, step: Step) -> None:
        match step:
            case steps.Connect():
                await self._connect(step)
            case steps.Listen():
                await self._open_get_stream(step.listen, step, self._connections[step.on])
            case steps.Disconnect():
                await self._disconnect(self._named(step.disconnect))
            case steps.Resume():
                await self._resume(step, self._named(step.resume))
            case steps.End():
                await self._end(step)
            case steps.StopReading():
                self._named(step.stop_reading).sent.inbox.pause()
            case steps.ResumeReading():
                self._named(step.resume_reading).sent.inbox.resume()
            case steps.Gather():
                await self._gather(step)
            case steps.Proof():
                self.lack = self.lack or overlap.lack_of(step, self.flights.named)
            case steps.StillServes():
                await self._see_that_it_serves(step)

    def take(self, step: steps.Expect, arrival: Arrival | None) -> None:
        pass

    def _named(self, name: str) -> Flight:
        if name not in self.flights.named:
            raise NotApplicable(f"{name!r} has not been sent yet")  # by another parallel branch
        return self.flights.named[name]

    # Messages.

    async def _send(self, name: str, step: Step, connection: Connection, frame: Outgoing) -> Flight:
        if isinstance(step, steps.Sending):
            frame = replace(frame, piece_size=step.pieces, pause=step.pause)

        flight = Flight(name, step, connection, await self._link.send(frame))
        self.flights.add(flight)
        return flight

    async def _send_message(
        self, name: str, step: Step, connection: Connection, message: Json
    ) -> Flight:
        body = dumps(message)
        frame = Outgoing(body, connection.client.headers_for(body))
        return await self._send(name, step, connection, frame)

    async def _tell(
        self, step: Step, connection: Connection, message: Json, name: str = ""
    ) -> None:
        """Send a notification or a response. Over HTTP, wait for its status, to keep the order."""
        flight = await self._send_message(name, step, connection, message)
        if self._is_http:
            await flight.sent.wait(timeout=self._timeout)

    def _next_id(self, connection: Connection) -> int:
        """The next number that the script has not used as an id."""
        connection.last_id += 1
        while id_key(connection.last_id) in connection.used_ids:
            connection.last_id += 1
        return connection.last_id

    async def _request(self, step: steps.Requesting, method: str, params: Json) -> Flight:
        connection = self._connections[step.on]
        client = connection.client

        meta = {}
        if client.era == "modern":
            declared = client.capabilities if step.capabilities is None else step.capabilities
            meta = envelope_for(client.revision, declared)
        if step.progress is not None:
            meta["progressToken"] = step.progress
        if isinstance(params.get("_meta"), dict):
            meta.update(params["_meta"])
        if meta:
            params = {**params, "_meta": meta}

        request_id = self._next_id(connection) if step.id is None else step.id
        message = messages.request(request_id, method, params)
        return await self._send_message(step.name, step, connection, message)

    async def _call(self, step: steps.Call) -> None:
        connection = self._connections[step.on]
        is_legacy = connection.client.era == "legacy"
        name, argument = self._tools[step.call]

        params: Json = {"name": name, "arguments": {}}
        if step.argument is not None:
            params["arguments"][argument] = step.argument
        if step.call == "task" and is_legacy:
            params["task"] = {}

        # A legacy server may send its question on the GET stream.
        if step.call == "ask" and is_legacy:
            await self._have_get_stream(step, connection)

        await self._request(step, "tools/call", {**params, **step.params})

        # A server that runs one call at a time is slow, but it is not silent.
        seconds = overlap.seconds_of(step)
        if seconds is not None:
            self._busy_until = max(self._busy_until, trio.current_time()) + seconds
        self.mailbox.due_at[step.name] = self._busy_until

    async def _send_again(self, flight: Flight, params: Json | None = None) -> None:
        if flight.sent.outgoing.method == "GET":
            await self._disconnect(flight)
            await self._send_get(flight.name, flight.step, flight.connection, flight)
            return

        message = {**flight.message, "id": self._next_id(flight.connection)}
        if params is not None:
            message["params"] = params
        await self._send_message(flight.name, flight.step, flight.connection, message)

    async def _answer(self, step: steps.Answer) -> None:
        call = self._named(step.answer)
        question = call.question
        if question is None:
            raise NotApplicable(f"{step.answer!r} has asked no question")

        if "method" in question:
            await self._tell(step, call.connection, answers.response_to(question, step))
        else:
            await self._send_again(call, answers.retry_params(call.message, question, step))

    async def respond_to_unscripted(self) -> None:
        done = 0
        while True:
            while done == len(self.flights.unscripted):
                await self.mailbox.wait_for_more()

            connection, request = self.flights.unscripted[done]
            done += 1
            if connection.client.era == "legacy" and not self.has_ended_input:
                await connection.client.send(answering.response_without_asking(request))

    async def _cancel(self, flight: Flight) -> None:
        connection = flight.connection
        is_modern = connection.client.era == "modern"

        if isinstance(flight.step, steps.Subscribe) and not is_modern:
            await self._unsubscribe(flight)
        elif is_modern and self._is_http:
            await self._disconnect(flight)
        else:
            params = {"requestId": flight.message.get("id")}
            cancellation = messages.notification(messages.CANCELLED, params)
            await self._tell(steps.Cancel(flight.name), connection, cancellation)

    # Subscriptions.

    async def _subscribe(self, step: steps.Subscribe) -> None:
        connection = self._connections[step.on]
        _, uri = self._tools["change"]

        if connection.client.era == "modern":
            await self._subscribe_modern(step, connection, uri)
        else:
            await self._subscribe_legacy(step, connection, uri)

    async def _subscribe_modern(
        self, step: steps.Subscribe, connection: Connection, uri: str
    ) -> None:
        field = "resourceSubscriptions" if uri else "toolsListChanged"
        params = {"notifications": {field: [uri] if uri else True}}
        request_id = self._next_id(connection) if step.id is None else step.id

        message = connection.client.build("subscriptions/listen", params, request_id)
        flight = await self._send_message(step.subscribe, step, connection, message)
        arrival = await self._wait_for(_ACKNOWLEDGED, flight)

        if arrival is None:
            raise NotInTime("the server did not acknowledge the subscription")
        if _ACKNOWLEDGED not in arrival.kinds:
            raise NotApplicable("the server did not acknowledge the subscription")
        if not dig(arrival.message, "params", "notifications", field):
            raise NotApplicable(f"the server does not offer {field}")

    async def _subscribe_legacy(
        self, step: steps.Subscribe, connection: Connection, uri: str
    ) -> None:
        client = connection.client
        needed = ("resources", "subscribe") if uri else ("tools", "listChanged")
        if not dig(client.conversation.server.capabilities.get("legacy"), *needed):
            raise NotApplicable(f"the server does not declare {'.'.join(needed)}")

        stream = await self._have_get_stream(step, connection)
        if self._is_http and (stream is None or stream.sent.ending):
            raise NotApplicable("the server has no GET stream for its notifications")

        # A change to the list of tools needs no request. A ping then gives the name its flight.
        method = "resources/subscribe" if uri else "ping"
        request_id = self._next_id(connection) if step.id is None else step.id
        message = client.build(method, {"uri": uri} if uri else {}, request_id)

        flight = await self._send_message("", step, connection, message)
        if dig(await self._response_to(flight), "result") is None:
            raise NotApplicable(f"{method} got no result")

        # Its response has come, but the subscription goes on.
        self.mailbox.forget(step.subscribe)
        self.flights.named[step.subscribe] = replace(flight, name=step.subscribe)
        connection.subscription = step.subscribe

    async def _unsubscribe(self, subscription: Flight) -> None:
        _, uri = self._tools["change"]
        if not uri:
            raise NotApplicable("a legacy client cannot unsubscribe from the list of tools")

        connection = subscription.connection
        params = {"uri": uri}
        message = messages.request(self._next_id(connection), "resources/unsubscribe", params)
        flight = await self._send_message("", subscription.step, connection, message)
        if dig(await self._response_to(flight), "result") is None:
            raise NotApplicable("resources/unsubscribe got no result")

    async def _response_to(self, flight: Flight) -> Json | None:
        if not await flight.sent.wait_for_response(flight.message["id"], self._timeout):
            self._link.time_out(flight.sent)
        return flight.sent.response_to(flight.message["id"])

    async def _wait_for(self, kind: str, flight: Flight) -> Arrival | None:
        mailbox = self.mailbox
        with trio.move_on_after(self._timeout):
            while not mailbox.next_of(kind, flight.name) and not mailbox.is_closed:
                await mailbox.wait_for_more()

        arrival = mailbox.next_of(kind, flight.name)
        if arrival is None and not mailbox.is_closed:
            self._link.time_out(flight.sent)
        return arrival

    # Connections and streams.

    async def _connect(self, step: steps.Connect) -> None:
        if not self._is_http:
            raise NotApplicable("a stdio server has only one client")

        first = self._client
        revision = step.revision or first.revision
        declared = first.capabilities if step.capabilities is None else step.capabilities
        client = Client(self._link, revision, declared)
        self._connections[step.connect] = Connection(client)

        if revision in revisions.LEGACY:
            try:
                await client.handshake(self._timeout)
            except HandshakeFailed as failure:
                raise NotInTime(f"a second client could not connect: {failure}") from None

    async def _have_get_stream(self, step: Step, connection: Connection) -> Flight | None:
        if connection.get_stream is None and connection.client.session:
            await self._open_get_stream("", step, connection)
        return connection.get_stream

    async def _open_get_stream(self, name: str, step: Step, connection: Connection) -> None:
        if not connection.client.session:
            raise NotApplicable("the server has no sessions")

        flight = await self._send_get(name, step, connection)
        await flight.sent.wait(lambda: flight.sent.status == 200, self._timeout * _SHARE_FOR_A_HEAD)
        if flight.sent.status is None:
            self.has_timed_out = True

    async def _send_get(
        self, name: str, step: Step, connection: Connection, earlier: Flight | None = None
    ) -> Flight:
        """With `earlier`, it goes on from where that flight's stream was."""
        last_event_id = None
        if earlier and isinstance(step, steps.Resume):
            last_event_id = earlier.sent.last_event_id or earlier.resumed_from

        changes = {
            "Accept": headers.SSE,
            "Content-Type": None,
            "Content-Length": None,
            "Last-Event-ID": last_event_id,
        }
        frame = Outgoing(b"", override(connection.client.headers_for(b""), changes), "GET")
        flight = await self._send(name, step, connection, frame)

        flight.resumed_from = last_event_id
        if earlier and earlier.message:
            flight.message = earlier.message
            flight.resumes = earlier
            flight.question = earlier.question
        else:
            connection.get_stream = flight
        return flight

    async def _disconnect(self, flight: Flight) -> None:
        if not self._is_http:
            raise NotApplicable("stdio has no connection for each request")
        flight.sent.hang_up()
        await flight.sent.wait()

    async def _resume(self, step: steps.Resume, flight: Flight) -> None:
        await self._disconnect(flight)
        if silence.responses_on(flight.sent):
            raise NotInTime("the response came before the stream could be resumed")
        if not flight.sent.last_event_id and not flight.resumed_from:
            raise NotApplicable("the server's events have no ids")
        await self._send_get(flight.name, step, flight.connection, flight)

    async def _end(self, step: steps.End) -> None:
        connection = self._connections[step.on]
        client = connection.client

        if step.end == "input":
            if self._is_http:
                raise NotApplicable("an HTTP server has no input to end")
            await self._send("", step, connection, Outgoing(b"", newline=False, end_input=True))
            self.has_ended_input = True
            return

        if not client.session:
            raise NotApplicable("the server has no sessions")
        frame = Outgoing(b"", client.headers_for(b""), "DELETE")
        deletion = (await self._send("", step, connection, frame)).sent
        await deletion.wait(timeout=self._timeout)
        if deletion.status is None:
            raise NotInTime("the DELETE of the session got no response")
        if deletion.status >= 300:
            raise NotApplicable("the server does not let a client end its session")

    # Ending.

    async def _gather(self, step: steps.Gather) -> None:
        sent = self.sent_as(step.gather)
        assert sent
        earlier = self.sent_as(step.after)
        self.has_timed_out = await silence.gather(step, self._client, sent, earlier, self._timeout)

    async def _see_that_it_serves(self, step: steps.StillServes) -> None:
        self._read_on()
        if self.has_ended_input:
            return

        # If the script itself has sent `initialize`, finish the handshake, as a real client would.
        if not step.has_handshake and not self._is_http and self._has_opened_session():
            await self._client.tell(self._client.build("notifications/initialized"))
        self.health = await silence.health_of(step, self._client, self._timeout)

    def _has_opened_session(self) -> bool:
        flights = self.flights.all
        if not flights or any(_is_initialized(flight.step) for flight in flights):
            return False
        responses = silence.responses_on(flights[0].sent)
        return any(dig(response, "result", "protocolVersion") for response in responses)

    def sent_as(self, name: str) -> Sent | None:
        flight = self.flights.named.get(name)
        return flight.sent if flight else None

    def _read_on(self) -> None:
        for flight in self.flights.all:
            flight.sent.inbox.resume()

    def hang_up(self) -> None:
        self._read_on()
        for flight in self.flights.all:
            flight.sent.hang_up()

    async def end_other_sessions(self) -> None:
        for name, connection in self._connections.items():
            if name:
                with suppress(Unreachable):
                    await connection.client.end_session()


def _is_initialized(step: Step) -> bool:
    return isinstance(step, steps.Notify) and step.notify == "notifications/initialized"
