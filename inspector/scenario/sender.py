"""Sends the frames of a script that plays the client, and keeps each as a flight."""

from dataclasses import replace

from inspector.client.link import Link
from inspector.client.sent import Outgoing
from inspector.scenario import steps
from inspector.scenario.flights import Connection, Flight, Flights
from inspector.scenario.runner import NotApplicable
from inspector.scenario.steps import Step
from inspector.values.lenient import dumps, id_key
from refserver.protocol.messages import Json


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
        return await self.send(name, step, connection, frame)

    async def tell(self, step: Step, connection: Connection, message: Json, name: str = "") -> None:
        """Send a notification or a response. Over HTTP, wait for its status, to keep the order."""
        flight = await self.send_message(name, step, connection, message)
        if self.is_http:
            await flight.sent.wait(timeout=self.timeout)

    def next_id(self, connection: Connection) -> int:
        """The next number that the script has not used as an id."""
        connection.last_id += 1
        while id_key(connection.last_id) in connection.used_ids:
            connection.last_id += 1
        return connection.last_id
