"""The events of an export: read from disk one at a time, renumbered, and masked."""

from collections.abc import Iterable, Iterator

from inspector.capture.model import CapturedExchange
from inspector.capture.reader import Place
from inspector.export.redact import Redactor
from inspector.wire.conversation import name_and_version
from refserver.events.masking import mask, masker_for_this_process
from refserver.events.types import Event, Frame

# The events of one exchange.
Group = list[Event]


class Selection:
    def __init__(self, exchanges: Iterable[CapturedExchange], keys: Iterable[str]) -> None:
        """`keys` are those of `--redact`."""
        self.exchanges = sorted(exchanges, key=lambda exchange: (exchange.time, exchange.serial))

        # Exchanges of several processes may share a number.
        numbered = enumerate(self.exchanges, 1)
        self._numbers = {(exchange.run, exchange.number): number for number, exchange in numbered}

        # A capture may be older than the rule that masks it.
        self._masker = masker_for_this_process()
        everything = (event for exchange in self.exchanges for event in exchange.events())
        self._redactor = Redactor(keys, everything) if keys else None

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
        return [(label, self._masked(text)) for label, text in dict.fromkeys(found) if text]

    def _masked(self, text: str) -> str:
        text = self._masker.echoes(text)
        return self._redactor.hide(text) if self._redactor else text

    def _load(self, place: Place, exchange: CapturedExchange) -> Event | None:
        event = place.load()
        if event is None:
            return None

        event.exchange = self._numbers[exchange.run, exchange.number]
        if isinstance(event, Frame) and event.parent is not None:
            event.parent = self._numbers.get((exchange.run, event.parent))
        if isinstance(event, Frame) and event.command:
            event.command = self._masked(event.command)

        mask(event, self._masker)
        if self._redactor:
            self._redactor.redact(event)
        return event
