"""Sends the frames of a script that plays the client, and keeps each as a flight."""

from dataclasses import replace

from inspector.client.link import Link
from inspector.client.sent import Outgoing
from inspector.scenario import steps
from inspector.scenario.flights import Connection, Flight, Flights
from inspector.scenario.runner import NotApplicable
from inspector.scenario.steps import Step
from inspector.traffic.requests import override
from inspector.values.lenient import dumps, id_key
from refserver.protocol.messages import Json


def with_headers(frame: Outgoing, changes: dict[str, str | None]) -> Outgoing:
    """None removes a header. With no Authorization, the link does not sign in either."""
    removed = {name.lower() for name, text in changes.items() if text is None}
    changed = override(frame.headers, changes)
    return replace(frame, headers=changed, is_anonymous="authorization" in removed)


class Sender:
    def __init__(self, link: Link, flights: Flights, timeout: float) -> None:
        self.link = link
        self.flights = flights
        self.timeout = timeout
        self.is_http = link.target.url is not None

    def named(self, name: str) -> Flight:
        if name not in self.flights.named:
            raise NotApplicable(f"{name!r} has not been sent yet")  # by another parallel branch
        return self.flights.named[name]

    async def send(self, name: str, step: Step, connection: Connection, frame: Outgoing) -> Flight:
        if isinstance(step, steps.Sending):
            frame = replace(frame, piece_size=step.pieces, pause=step.pause)

        flight = Flight(name, step, connection, await self.link.send(frame))
        self.flights.add(flight)
        return flight

    async def send_message(
        self, name: str, step: Step, connection: Connection, message: Json
    ) -> Flight:
        body = dumps(message)
        frame = Outgoing(body, connection.client.headers_for(body))
        if isinstance(step, steps.Requesting) and self.is_http:
            changes = {name: None if text is False else text for name, text in step.headers.items()}
            frame = with_headers(frame, changes)
        return await self.send(name, step, connection, frame)

    async def tell(self, step: Step, connection: Connection, message: Json, name: str = "") -> None:
        """Send a notification or a response. Over HTTP, wait for its status, to keep the order."""
        flight = await self.send_message(name, step, connection, message)
        if self.is_http:
            await flight.sent.wait(timeout=self.timeout)

    def next_id(self, connection: Connection) -> int:
        """The next number that no script has used as an id in this session."""
        client = connection.client
        client.last_scripted_id += 1
        while id_key(client.last_scripted_id) in connection.used_ids:
            client.last_scripted_id += 1
        return client.last_scripted_id
