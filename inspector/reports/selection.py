"""The events of an export: read from disk one at a time, renumbered, and masked."""

import pickle
from collections.abc import Iterable, Iterator
from copy import copy
from typing import IO

from inspector.capture.judging import findings_in
from inspector.capture.model import CapturedExchange, events_of
from inspector.capture.reader import CaptureReader, Place
from inspector.masking.masker import Masker
from inspector.traffic.conversation import name_and_version
from inspector.traffic.events import Classification, Event, Frame

# The events of one exchange.
Group = list[Event]


class Selection:
    """A secret may have its name in an exchange that is left out, so it reads `everything`.

    Masking is slow, and a format may read an event several times. So each is masked once. If that
    changes it, it then waits in `scratch`, an empty temporary file.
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
        # The offset of each changed event in the scratch file, by its place in the capture.
        self._changed: dict[tuple[CaptureReader, int], int] = {}
        for number, exchange in enumerate(self.exchanges, 1):
            for place in exchange.places:
                self._mask(place, number)

    def groups(self) -> Iterator[Group]:
        for exchange in self.exchanges:
            loaded = [self._load(place, exchange) for place in exchange.places]
            group = [event for event in loaded if event]
            if group:
                yield group

    def in_order_of_time(self) -> Iterator[Event]:
        places = [(place, exchange) for exchange in self.exchanges for place in exchange.places]
        for place, exchange in sorted(places, key=lambda pair: pair[0].time):
            event = self._load(place, exchange)
            if event:
                yield event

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

    def _mask(self, place: Place, number: int) -> None:
        original = place.load()
        if original is None:
            return

        event = copy(original)
        self._masker.event(event)
        if event != original:
            self._changed[place.reader, place.offset] = self._scratch.tell()
            pickle.dump(event, self._scratch)
        if isinstance(event, Frame) and event.masked:
            self.masked.add(number)

    def _load(self, place: Place, exchange: CapturedExchange) -> Event | None:
        offset = self._changed.get((place.reader, place.offset))
        if offset is None:
            event = place.load()
        else:
            self._scratch.seek(offset)
            event = pickle.load(self._scratch)

        if event:
            event.exchange = self._numbers[exchange.run, exchange.number]
        if isinstance(event, Frame) and event.parent is not None:
            event.parent = self._numbers.get((exchange.run, event.parent))
        return event
