"""The endpoint of a script that plays the client."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

import trio
from msgspec import UNSET, structs

from inspector.client import answering
from inspector.client.client import Client, HandshakeFailed
from inspector.client.sent import Outgoing, Sent
from inspector.scenario import answers, overlap, silence, steps
from inspector.scenario.flights import Connection, Flight, Flights
from inspector.scenario.mailbox import Arrival, Mailbox
from inspector.scenario.runner import NotApplicable, NotInTime
from inspector.scenario.sender import Sender, with_headers
from inspector.scenario.silence import Health
from inspector.scenario.steps import Step
from inspector.scenario.streams import Streams
from inspector.scenario.subscriptions import Subscriptions
from inspector.scenario.values import HALF, Values
from inspector.system.failures import Unreachable
from inspector.traffic.requests import envelope_for
from inspector.values import placeholders
from inspector.values.lenient import dig, loads
from refserver.protocol import messages, revisions
from refserver.protocol.messages import Json

# For each kind of tool that the user has named: its name, and its argument.
# The change tool has no argument. In its place is the URI that it updates, if any.
Tools = Mapping[str, tuple[str, str]]


# A tool may ask again and again. A script stops answering after this many questions.
_MOST_LATER_QUESTIONS = 10


def outgoing(
    step: steps.Send,
    client: Client,
    values: Mapping[str, str],
    in_headers: Mapping[str, str] | None = None,
) -> Outgoing:
    """Exact bytes, with a correct client's headers unless the step changes them."""
    session = client.session or ""
    of_the_session = {"session": session, f"{HALF}.session": session[: len(session) // 2]}
    in_headers = {**(in_headers or values), **of_the_session}
    values = {**values, **of_the_session}

    body = placeholders.fill(step.send, values)
    frame = Outgoing(body, [], step.method, None, step.newline, step.end_input)

    url = client.link.target.url
    if url is None:
        return frame

    changes: dict[str, str | None] = {}
    for name, text in step.headers.items():
        filled = placeholders.fill(text or "", in_headers).decode("latin-1")
        changes[name] = None if text is False else filled
    frame.headers = client.headers_for(body)
    frame = with_headers(frame, changes)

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
            nursery.start_soon(endpoint.answer_later_questions)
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
        # The first `Proof` that has failed.
        self.lack: overlap.Lack | None = None
        # A step that was to come early in a slow call has come near its end.
        self.was_late = False
        self.has_ended_input = False

        self._sender = Sender(client.link, self.flights, timeout)
        self._streams = Streams(self._sender)
        self._subscriptions = Subscriptions(self._sender, self._streams, self.mailbox)
        self._has_gather_timed_out = False
        self._has_answered = False
        self._later_answers: dict[str, steps.Answer] = {}
        # The frames that the script has gone on from, whether or not they had their responses.
        self._settled: list[Sent] = []

        self._client = client
        self._link = client.link
        self._is_http = client.link.target.url is not None
        self._tools = tools
        self._timeout = timeout
        self._connections = {"": Connection(client)}
        # When the slow calls so far would end, one after the other.
        self._busy_until = 0.0

    @property
    def has_timed_out(self) -> bool:
        return self._has_gather_timed_out or self._streams.has_timed_out

    async def perform(self, step: Step, values: Values) -> None:
        match step:
            case steps.Send():
                connection = self._connections[step.on]
                frame = outgoing(step, connection.client, values.as_json(), values.as_text())
                await self._sender.send(step.name, step, connection, frame)
                self.has_ended_input |= step.end_input and not self._is_http
            case steps.Request():
                await self._prepare_for_questions(step)
                await self._request(step, step.request, step.params)
            case steps.Call():
                await self._call(step)
            case steps.Notify():
                message = messages.notification(step.notify, step.params)
                await self._sender.tell(step, self._connections[step.on], message, step.name)
            case steps.Again():
                await self._send_again(self._sender.named(step.again))
            case steps.Answer():
                await self._answer(step)
            case steps.Cancel():
                await self._cancel(self._sender.named(step.cancel))
            case steps.Subscribe():
                _, uri = self._tools["change"]
                await self._subscriptions.subscribe(step, self._connections[step.on], uri)
            case _:
                await self._use_transport(step)

    async def _use_transport(self, step: Step) -> None:
        match step:
            case steps.Connect():
                await self._connect(step)
            case steps.Listen():
                await self._streams.open_get_stream(step.listen, step, self._connections[step.on])
            case steps.Disconnect():
                await self._streams.disconnect(self._sender.named(step.disconnect))
            case steps.Resume():
                await self._streams.resume(step, self._sender.named(step.resume))
            case steps.End():
                await self._end(step)
            case steps.StopReading():
                self._sender.named(step.stop_reading).sent.inbox.pause()
            case steps.ResumeReading():
                self._sender.named(step.resume_reading).sent.inbox.resume()
            case steps.Gather():
                await self._gather(step)
            case steps.Settle():
                await self._settle(self._sender.named(step.settle))
            case steps.Use():
                raise NotApplicable(f"the server offers nothing for {step.use}")
            case steps.HasAnswered() if not self._has_answered:
                raise NotApplicable(step.reason)
            case steps.ReadList():
                await self._client.list_all(f"{step.list}/list", self._timeout)
            case steps.Proof():
                self.lack = self.lack or overlap.lack_of(step, self.flights.named)
                self.was_late = self.was_late or overlap.is_late(step, self.flights.named)
            case steps.StillServes():
                await self._see_that_it_serves(step)

    def take(self, step: steps.Expect, arrival: Arrival | None) -> None:
        pass

    # Messages.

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

        request_id = self._sender.next_id(connection) if step.id is None else step.id
        message = messages.request(request_id, method, params)
        return await self._sender.send_message(step.name, step, connection, message)

    async def _prepare_for_questions(self, step: steps.Request) -> None:
        """A legacy server may send a tool's question on the GET stream."""
        connection = self._connections[step.on]
        if step.request == "tools/call" and "elicitation" in connection.client.capabilities:
            await self._streams.have_get_stream(step, connection)

    async def _call(self, step: steps.Call) -> None:
        connection = self._connections[step.on]
        is_legacy = connection.client.era == "legacy"
        name, argument = self._tools[step.call]

        params: Json = {"name": name, "arguments": {}}
        if step.call == "any":
            params["arguments"] = loads(argument)
        elif step.argument is not None:
            params["arguments"][argument] = step.argument
        if step.call == "task" and is_legacy:
            params["task"] = {}

        # A legacy server may send its question on the GET stream.
        if step.call == "ask" and is_legacy:
            await self._streams.have_get_stream(step, connection)

        await self._request(step, "tools/call", {**params, **step.params})

        # A server that runs one call at a time is slow, but it is not silent.
        seconds = overlap.seconds_of(step)
        if seconds is not None:
            self._busy_until = max(self._busy_until, trio.current_time()) + seconds
        self.mailbox.due_at[step.name] = self._busy_until

    async def _send_again(self, flight: Flight, params: Json | None = None) -> None:
        if flight.sent.outgoing.method == "GET":
            await self._streams.disconnect(flight)
            await self._streams.send_get(flight.name, flight.step, flight.connection, flight)
            return

        message = {**flight.message, "id": self._sender.next_id(flight.connection)}
        if params is not None:
            message["params"] = params
        await self._sender.send_message(flight.name, flight.step, flight.connection, message)

    async def _answer(self, step: steps.Answer) -> None:
        call = self._sender.named(step.answer)
        question = call.question
        if question is None and not step.later:
            raise NotApplicable(f"{step.answer!r} has asked no question")

        if step.later:
            # A given result is for the first question alone.
            later = step if question is None else structs.replace(step, result=UNSET)
            self._later_answers[step.answer] = later
            self.flights.answers_left.setdefault(step.answer, _MOST_LATER_QUESTIONS)
        if question is None:
            return

        self._has_answered = True
        if "method" in question:
            await self._sender.tell(step, call.connection, answers.response_to(question, step))
        else:
            await self._send_again(call, answers.retry_params(call.message, question, step))

    async def answer_later_questions(self) -> None:
        waiting = self.flights.later_questions
        while True:
            while not waiting:
                await self.mailbox.wait_for_more()
            await self._answer(self._later_answers[waiting.pop(0)])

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
            _, uri = self._tools["change"]
            await self._subscriptions.unsubscribe(flight, uri)
        elif is_modern and self._is_http:
            await self._streams.disconnect(flight)
        else:
            params = {"requestId": flight.message.get("id")}
            cancellation = messages.notification(messages.CANCELLED, params)
            await self._sender.tell(steps.Cancel(flight.name), connection, cancellation)

    # Connections.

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

    async def _end(self, step: steps.End) -> None:
        connection = self._connections[step.on]
        client = connection.client

        if step.end == "input":
            if self._is_http:
                raise NotApplicable("an HTTP server has no input to end")
            await self._sender.send(
                "", step, connection, Outgoing(b"", newline=False, end_input=True)
            )
            self.has_ended_input = True
            return

        if not client.session:
            raise NotApplicable("the server has no sessions")
        frame = Outgoing(b"", client.headers_for(b""), "DELETE")
        deletion = (await self._sender.send("", step, connection, frame)).sent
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
        self._has_gather_timed_out = await silence.gather(
            step, self._client, sent, earlier, self._timeout
        )

    async def _settle(self, flight: Flight) -> None:
        self._settled.append(flight.sent)
        if not await silence.settle(flight.connection.client, flight.sent, self._timeout):
            raise NotInTime("the server stopped responding")

    async def _see_that_it_serves(self, step: steps.StillServes) -> None:
        self._read_on()
        await silence.wait_for_responses(self._settled, step.late_seconds or self._timeout)
        if self.has_ended_input:
            return

        # If the script itself has sent `initialize`, finish the handshake, as a real client would.
        if not step.has_handshake and not self._is_http and self._has_opened_session():
            await self._client.tell(self._client.build("notifications/initialized"))
        self.health = await silence.health_of(step, self._client, self._timeout)

        for sent in self._settled:
            if silence.is_waited_for(sent):
                self._link.time_out(sent)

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
