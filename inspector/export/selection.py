"""The events of an export: read from disk one at a time, renumbered, and masked."""

from collections.abc import Iterable, Iterator

from inspector.capture.model import CapturedExchange
from inspector.capture.reader import Place
from inspector.export.redact import Redactor
from refserver.events.masking import mask, masker_for_this_process
from refserver.events.types import Event, Frame

# The events of one exchange.
Group = list[Event]


class Selection:
    def __init__(self, exchanges: Iterable[CapturedExchange], keys: Iterable[str]) -> None:
        self.exchanges = sorted(exchanges, key=lambda exchange: exchange.serial)
        # Exchanges of several processes may share a number.
        self._numbers = {
            (each.run, each.number): number for number, each in enumerate(self.exchanges, 1)
        }
        self._masker = (
            masker_for_this_process()
        )  # a capture may be older than the rule that masks it
        everything = (event for exchange in self.exchanges for event in exchange.events())
        self._redactor = Redactor(keys, everything) if keys else None

    def groups(self) -> Iterator[Group]:
        for exchange in self.exchanges:
            if group := [
                event for place in exchange.places if (event := self._load(place, exchange))
            ]:
                yield group

    def in_order_of_time(self) -> Iterator[Event]:
        places = [(place, exchange) for exchange in self.exchanges for place in exchange.places]
        for place, exchange in sorted(places, key=lambda pair: pair[0].time):
            if event := self._load(place, exchange):
                yield event

    def _load(self, place: Place, exchange: CapturedExchange) -> Event | None:
        if event := place.load():
            event.exchange = self._numbers[exchange.run, exchange.number]
            if isinstance(event, Frame) and event.parent is not None:
                event.parent = self._numbers.get((exchange.run, event.parent))
            mask(event, self._masker)
            if self._redactor:
                self._redactor.redact(event)
        return event
