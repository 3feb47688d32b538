"""An inspector's end of the control channels, to each tap of this user's that is running."""

import queue
import threading
import time
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client

import msgspec

from inspector.tap import orders
from inspector.tap.rules import Rule

_SCAN_SECONDS = 0.25


class RemoteTap:
    """Its threads do all the waiting, so that a stopped tap cannot stop the screen."""

    def __init__(self, door: orders.Door, outcomes: "queue.SimpleQueue[orders.Outcome]") -> None:
        self.pid = door.pid
        self.is_gone = False
        # By their numbers, oldest first.
        self.held: dict[int, orders.Held] = {}

        self._outcomes = outcomes
        self._orders: queue.SimpleQueue[orders.Order | None] = queue.SimpleQueue()
        threading.Thread(target=self._talk, args=[door], daemon=True).start()

    def order(self, order: orders.Order | None) -> None:
        """None closes the channel."""
        self._orders.put(order)

    def decide(self, decision: orders.Decide) -> None:
        """The frame leaves `held` at once, so that it is not offered again."""
        self._take(orders.Gone(decision.number))
        self.order(decision)

    def _talk(self, door: orders.Door) -> None:
        decoder = msgspec.json.Decoder(orders.News)
        failures = (OSError, EOFError, AuthenticationError, msgspec.DecodeError)

        with suppress(*failures), Client(door.address, authkey=door.key) as connection:
            while True:
                with suppress(queue.Empty):
                    order = self._orders.get(timeout=0 if connection.poll() else 0.05)
                    if order is None:
                        break
                    connection.send_bytes(msgspec.json.encode(order))
                if connection.poll():
                    self._take(decoder.decode(connection.recv_bytes()))

        self.held = {}
        self.is_gone = True

    def _take(self, news: orders.News) -> None:
        match news:
            case orders.Held():
                self.held[news.number] = news
            case orders.Gone():
                self.held.pop(news.number, None)
            case orders.Outcome():
                self._outcomes.put(news)


class Taps:
    """The rules hold in each tap, also in one that starts later.

    Args:
        only_pid: That of the one tap to talk to, where one capture is shown.
    """

    def __init__(self, only_pid: int | None = None) -> None:
        self.rules: list[Rule] = []
        self.outcomes: queue.SimpleQueue[orders.Outcome] = queue.SimpleQueue()
        self._only_pid = only_pid
        self._by_address: dict[str, RemoteTap] = {}
        self._scanned_at = 0.0

    @property
    def running(self) -> list[RemoteTap]:
        return [tap for tap in self._by_address.values() if not tap.is_gone]

    @property
    def held(self) -> list[tuple[RemoteTap, orders.Held]]:
        found = [(tap, held) for tap in self.running for held in tap.held.copy().values()]
        return sorted(found, key=lambda pair: pair[1].since)

    def of_process(self, pid: int | None) -> RemoteTap | None:
        return next((tap for tap in self.running if tap.pid == pid), None)

    def set_rules(self, rules: list[Rule]) -> None:
        self.rules = rules
        if self._only_pid is None:
            orders.note_rules(has_rules=bool(rules))

        for tap in self.running:
            tap.order(orders.SetRules(rules))

    def stop(self) -> None:
        """Remove all rules, and release all frames."""
        self.set_rules([])
        for tap in self.running:
            tap.order(orders.ReleaseAll())

    def scan(self) -> None:
        """Connect to the taps that have started since the last look."""
        if time.monotonic() < self._scanned_at + _SCAN_SECONDS:
            return
        self._scanned_at = time.monotonic()

        doors = {
            each.address: each for each in orders.doors() if self._only_pid in (None, each.pid)
        }
        for address in self._by_address.keys() - doors.keys():
            self._by_address.pop(address).order(None)
        for address in doors.keys() - self._by_address.keys():
            self._by_address[address] = RemoteTap(doors[address], self.outcomes)
            self._by_address[address].order(orders.SetRules(self.rules))

    def close(self) -> None:
        orders.note_rules(has_rules=False)
        for tap in self.running:
            tap.order(None)
