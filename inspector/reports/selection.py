"""The events of an export: renumbered, masked, and read from disk one at a time."""

import pickle
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO

from inspector.capture.judging import findings_in
from inspector.capture.model import CapturedExchange, events_of
from inspector.masking.masker import Masker
from inspector.traffic.conversation import name_and_version
from inspector.traffic.events import Classification, Event, Frame

# The events of one exchange.
Group = list[Event]


class Selection:
    """A secret may have its name in an exchange that is left out, so it reads `everything`.

    Masking is slow, and a format may read an event several times. So each is masked once, and
    then waits in `scratch`, an empty temporary file.
    """

    def __init__(
        self,
        exchanges: Iterable[CapturedExchange],
        masker: Masker,
        everything: Iterable[CapturedExchange],
        scratch: IO[bytes],
    ) -> None:
        self.exchanges = sorted(exchanges, key=lambda exchange: (exchange.time, exchange.serial))

        # Exchanges of several processes may share a number.
        numbered = enumerate(self.exchanges, 1)
        self._numbers = {(exchange.run, exchange.number): number for number, exchange in numbered}

        # The numbers of the exchanges in which a frame has been masked.
        self.masked: set[int] = set()

        self._context = list(dict.fromkeys([*everything, *self.exchanges]))
        self._masker = masker.learn_events(events_of(self._context))

        self._scratch = scratch
        # For each exchange: the time of each of its events, and its offset in the scratch file.
        self._stored = [self._store(exchange) for exchange in self.exchanges]

    def groups(self) -> Iterator[Group]:
        for stored in filter(None, self._stored):
            yield [self._load(offset) for _, offset in stored]

    def in_order_of_time(self) -> Iterator[Event]:
        for _, offset in sorted(chain.from_iterable(self._stored)):
            yield self._load(offset)

    def findings_of_the_masked(self) -> Iterator[Classification]:
        """What the checks find in those exchanges before they are masked."""
        if not self.masked:
            return

        for finding, exchange in findings_in(self._context, with_recorded=False):
            number = self._numbers.get((exchange.run, exchange.number))
            if number in self.masked:
                event = finding.as_event()
                event.exchange = number
                self._masker.event(event)
                yield event

    def parties(self) -> list[tuple[str, str]]:
        """The servers, their commands and the clients, each with its label."""
        found = []
        for client in dict.fromkeys(each.client for each in self.exchanges if each.client):
            conversation = client.conversation
            found += [
                ("Server", name_and_version(conversation.server.info)),
                ("Its command", client.server_command),
                ("Client", name_and_version(conversation.client_info)),
            ]
        return [(label, self._masker.text(text)) for label, text in dict.fromkeys(found) if text]

    def _store(self, exchange: CapturedExchange) -> list[tuple[float, int]]:
        stored = []
        for event in exchange.events():
            event.exchange = self._numbers[exchange.run, exchange.number]
            self._masker.event(event)

            if isinstance(event, Frame) and event.parent is not None:
                event.parent = self._numbers.get((exchange.run, event.parent))
            if isinstance(event, Frame) and event.masked:
                self.masked.add(event.exchange)

            stored.append((event.time, self._scratch.tell()))
            pickle.dump(event, self._scratch)
        return stored

    def _load(self, offset: int) -> Event:
        self._scratch.seek(offset)
        event: Event = pickle.load(self._scratch)
        return event
