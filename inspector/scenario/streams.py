"""The HTTP streams of a script that plays the client: opening, closing and resuming them."""

from inspector.client.sent import Outgoing
from inspector.scenario import silence, steps
from inspector.scenario.flights import Connection, Flight
from inspector.scenario.runner import NotApplicable, NotInTime
from inspector.scenario.sender import Sender
from inspector.scenario.steps import Step
from inspector.traffic.requests import override
from refserver.protocol import headers

# Some servers send the head of a GET stream only with its first event. So the wait for the head
# takes only this share of the timeout.
_SHARE_FOR_A_HEAD = 0.25


class Streams:
    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        # Whether the wait for the head of a GET stream has run out.
        self.has_timed_out = False

    async def have_get_stream(self, step: Step, connection: Connection) -> Flight | None:
        if connection.get_stream is None and connection.client.session:
            await self.open_get_stream("", step, connection)
        return connection.get_stream

    async def open_get_stream(self, name: str, step: Step, connection: Connection) -> None:
        if not connection.client.session:
            raise NotApplicable("the server has no sessions")

        flight = await self.send_get(name, step, connection)
        await flight.sent.wait(
            lambda: flight.sent.status == 200, self._sender.timeout * _SHARE_FOR_A_HEAD
        )
        if flight.sent.status is None:
            self.has_timed_out = True

    async def send_get(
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
        flight = await self._sender.send(name, step, connection, frame)

        flight.resumed_from = last_event_id
        if earlier and earlier.message:
            flight.message = earlier.message
            flight.resumes = earlier
            flight.question = earlier.question
        else:
            connection.get_stream = flight
        return flight

    async def disconnect(self, flight: Flight) -> None:
        if not self._sender.is_http:
            raise NotApplicable("stdio has no connection for each request")
        flight.sent.hang_up()
        await flight.sent.wait()

    async def resume(self, step: steps.Resume, flight: Flight) -> None:
        await self.disconnect(flight)
        if silence.responses_on(flight.sent):
            raise NotInTime("the response came before the stream could be resumed")
        if not flight.sent.last_event_id and not flight.resumed_from:
            raise NotApplicable("the server's events have no ids")
        await self.send_get(flight.name, step, flight.connection, flight)
