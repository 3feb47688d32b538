"""The rows that the three panes show, kept up to date without going over all of them again."""

from bisect import bisect_left
from operator import attrgetter
from typing import TypeVar

from inspector.capture.filter import Predicate
from inspector.capture.model import CapturedExchange, Note, Traffic

Row = TypeVar("Row", CapturedExchange, Note)

_SERIAL = attrgetter("serial")


def position(rows: list[Row], row: Row) -> int | None:
    index = bisect_left(rows, row.serial, key=_SERIAL)
    return index if index < len(rows) and rows[index] is row else None


class View:
    """The three lists are changed in place, and are in the order of arrival."""

    def __init__(self, traffic: Traffic) -> None:
        self._traffic = traffic
        self.exchanges: list[CapturedExchange] = []
        self.classifications: list[Note] = []
        self.reports: list[Note] = []
        self.holds: Predicate | None = None
        # Whether later rounds, responses and polls are hidden behind the start of their call.
        self.folds_calls = False

    def rebuild(self) -> None:
        self._traffic.changed.clear()
        passing = list(filter(self.holds, self._traffic.exchanges))
        self.exchanges[:] = (
            [each for each in passing if each.root is None] if self.folds_calls else passing
        )
        notes = sorted((note for each in passing for note in each.notes), key=_SERIAL)
        self.classifications[:] = [note for note in notes if not note.is_report]
        self.reports[:] = [note for note in notes if note.is_report]

    def update(self) -> set[CapturedExchange]:
        """Take in what has changed, and return that."""
        changed, self._traffic.changed = self._traffic.changed, set()
        if self._traffic.trim():
            oldest = self._traffic.exchanges[0].serial if self._traffic.exchanges else float("inf")
            del self.exchanges[: bisect_left(self.exchanges, oldest, key=_SERIAL)]
            for notes in (self.classifications, self.reports):
                notes[:] = [note for note in notes if note.exchange.serial >= oldest]
            changed = {each for each in changed if each.serial >= oldest}
        for exchange in sorted(changed, key=_SERIAL):
            passes = self.holds is None or self.holds(exchange)
            _place(self.exchanges, exchange, passes and not (self.folds_calls and exchange.root))
            for note in exchange.notes:
                _place(self.reports if note.is_report else self.classifications, note, passes)
        return changed


def _place(rows: list[Row], row: Row, is_shown: bool) -> None:
    is_newest = not rows or rows[-1].serial < row.serial
    index = len(rows) if is_newest else bisect_left(rows, row.serial, key=_SERIAL)
    is_there = not is_newest and rows[index] is row
    if is_shown and not is_there:
        rows.insert(index, row)
    elif is_there and not is_shown:
        del rows[index]
