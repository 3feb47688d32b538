"""The subscriptions of a script that plays the client, in the way of each era."""

from dataclasses import replace

import trio

from inspector.scenario import steps
from inspector.scenario.flights import Connection, Flight
from inspector.scenario.mailbox import Arrival, Mailbox
from inspector.scenario.runner import NotApplicable, NotInTime
from inspector.scenario.sender import Sender
from inspector.scenario.streams import Streams
from inspector.traffic.methods import ACKNOWLEDGED
from inspector.values.lenient import dig
from refserver.protocol import messages
from refserver.protocol.messages import Json


class Subscriptions:
    def __init__(self, sender: Sender, streams: Streams, mailbox: Mailbox) -> None:
        self._sender = sender
        self._streams = streams
        self._mailbox = mailbox

    async def subscribe(self, step: steps.Subscribe, connection: Connection, uri: str) -> None:
        """With no URI, it is to the list of tools."""
        if connection.client.era == "modern":
            await self._subscribe_modern(step, connection, uri)
        else:
            await self._subscribe_legacy(step, connection, uri)

    async def _subscribe_modern(
        self, step: steps.Subscribe, connection: Connection, uri: str
    ) -> None:
        field = "resourceSubscriptions" if uri else "toolsListChanged"
        params = {"notifications": {field: [uri] if uri else True}}
        request_id = self._sender.next_id(connection) if step.id is None else step.id

        message = connection.client.build("subscriptions/listen", params, request_id)
        flight = await self._sender.send_message(step.subscribe, step, connection, message)
        arrival = await self._wait_for(ACKNOWLEDGED, flight)

        if arrival is None:
            raise NotInTime("the server did not acknowledge the subscription")
        if ACKNOWLEDGED not in arrival.kinds:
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

        stream = await self._streams.have_get_stream(step, connection)
        if self._sender.is_http and (stream is None or stream.sent.ending):
            raise NotApplicable("the server has no GET stream for its notifications")

        # A change to the list of tools needs no request. A ping then gives the name its flight.
        method = "resources/subscribe" if uri else "ping"
        request_id = self._sender.next_id(connection) if step.id is None else step.id
        message = client.build(method, {"uri": uri} if uri else {}, request_id)

        flight = await self._sender.send_message("", step, connection, message)
        if dig(await self._response_to(flight), "result") is None:
            raise NotApplicable(f"{method} got no result")

        # Its response has come, but the subscription goes on.
        self._mailbox.forget(step.subscribe)
        self._sender.flights.named[step.subscribe] = replace(flight, name=step.subscribe)
        connection.subscription = step.subscribe

    async def unsubscribe(self, subscription: Flight, uri: str) -> None:
        if not uri:
            raise NotApplicable("a legacy client cannot unsubscribe from the list of tools")

        connection = subscription.connection
        params = {"uri": uri}
        message = messages.request(
            self._sender.next_id(connection), "resources/unsubscribe", params
        )
        flight = await self._sender.send_message("", subscription.step, connection, message)
        if dig(await self._response_to(flight), "result") is None:
            raise NotApplicable("resources/unsubscribe got no result")

    async def _response_to(self, flight: Flight) -> Json | None:
        if not await flight.sent.wait_for_response(flight.message["id"], self._sender.timeout):
            self._sender.link.time_out(flight.sent)
        return flight.sent.response_to(flight.message["id"])

    async def _wait_for(self, kind: str, flight: Flight) -> Arrival | None:
        mailbox = self._mailbox
        with trio.move_on_after(self._sender.timeout):
            while not mailbox.next_of(kind, flight.name) and not mailbox.is_closed:
                await mailbox.wait_for_more()

        arrival = mailbox.next_of(kind, flight.name)
        if arrival is None and not mailbox.is_closed:
            self._sender.link.time_out(flight.sent)
        return arrival
