"""The rows that the three panes show, kept up to date without going over all of them again."""

from bisect import bisect_left, insort
from collections.abc import Callable
from enum import Enum
from operator import attrgetter
from typing import Any, TypeVar

from inspector.capture.filter import Predicate
from inspector.capture.model import CapturedExchange, Note
from inspector.capture.traffic import Traffic

Row = TypeVar("Row", CapturedExchange, Note)

_SERIAL = attrgetter("serial")


# The rows are in the order of these. The serial comes last, so no two are equal.
_Rank = tuple[float, int]


class Order(Enum):
    ARRIVAL = "in order of arrival"
    SLOWEST = "slowest first"
    LARGEST = "largest first"


def position(rows: list[Row], row: Row, key: Callable[[Row], Any] = _SERIAL) -> int | None:
    """`rows` must be sorted by `key`."""
    index = bisect_left(rows, key(row), key=key)
    if index < len(rows) and rows[index] is row:
        return index
    return None


class View:
    """The three lists are changed in place. The notes are always in the order of arrival."""

    def __init__(self, traffic: Traffic) -> None:
        self._traffic = traffic
        self.exchanges: list[CapturedExchange] = []
        self.classifications: list[Note] = []
        self.reports: list[Note] = []

        # The filter. None lets all through.
        self.holds: Predicate | None = None
        # Whether later rounds, responses and polls are hidden behind the start of their call.
        self.folds_calls = False
        self.order = Order.ARRIVAL
        # In any other order: the rank by which each shown exchange has been placed.
        self._ranks: dict[CapturedExchange, _Rank] = {}

    @property
    def is_sorted(self) -> bool:
        return self.order is not Order.ARRIVAL

    def position_of(self, exchange: CapturedExchange) -> int | None:
        if not self.is_sorted:
            return position(self.exchanges, exchange)
        if exchange not in self._ranks:
            return None
        return position(self.exchanges, exchange, self._ranks.__getitem__)

    def rebuild(self) -> None:
        """Go over all the traffic again, as is needed for another filter or order."""
        self._traffic.changed.clear()
        passing = list(filter(self.holds, self._traffic.exchanges))

        if self.folds_calls:
            self.exchanges[:] = [exchange for exchange in passing if exchange.root is None]
        else:
            self.exchanges[:] = passing

        self._ranks = {}
        if self.is_sorted:
            self._ranks = {exchange: self._rank_of(exchange) for exchange in self.exchanges}
            self.exchanges.sort(key=self._ranks.__getitem__)

        notes = [note for exchange in passing for note in exchange.notes]
        notes.sort(key=_SERIAL)
        self.classifications[:] = [note for note in notes if not note.is_report]
        self.reports[:] = [note for note in notes if note.is_report]

    def update(self) -> set[CapturedExchange]:
        """Bring the rows up to date. Returns the exchanges that have changed."""
        changed = self._traffic.changed
        self._traffic.changed = set()

        if self._traffic.trim():
            remaining = self._traffic.exchanges
            oldest = remaining[0].serial if remaining else float("inf")
            self._drop_rows_before(oldest)
            changed = {exchange for exchange in changed if exchange.serial >= oldest}

        for exchange in sorted(changed, key=_SERIAL):
            self._update_rows_of(exchange)
        return changed

    def _drop_rows_before(self, serial: float) -> None:
        if self.is_sorted:
            self.exchanges[:] = [each for each in self.exchanges if each.serial >= serial]
            self._ranks = {each: self._ranks[each] for each in self.exchanges}
        else:
            count = bisect_left(self.exchanges, serial, key=_SERIAL)
            del self.exchanges[:count]

        for notes in (self.classifications, self.reports):
            notes[:] = [note for note in notes if note.exchange.serial >= serial]

    def _update_rows_of(self, exchange: CapturedExchange) -> None:
        passes = self.holds is None or self.holds(exchange)
        is_folded = self.folds_calls and exchange.root is not None
        if self.order is Order.ARRIVAL:
            _show_or_hide(self.exchanges, exchange, is_shown=passes and not is_folded)
        else:
            self._place_by_rank(exchange, is_shown=passes and not is_folded)

        for note in exchange.notes:
            rows = self.reports if note.is_report else self.classifications
            _show_or_hide(rows, note, is_shown=passes)

    def _place_by_rank(self, exchange: CapturedExchange, is_shown: bool) -> None:
        index = self.position_of(exchange)
        if index is not None:
            del self.exchanges[index]
            del self._ranks[exchange]

        if is_shown:
            self._ranks[exchange] = self._rank_of(exchange)
            insort(self.exchanges, exchange, key=self._ranks.__getitem__)

    def _rank_of(self, exchange: CapturedExchange) -> _Rank:
        if self.order is Order.LARGEST:
            amount = float(exchange.size)
        elif exchange.is_stream:
            amount = 0  # it is not slow, however long it stays open
        elif exchange.is_pending:
            amount = float("inf")
        else:
            amount = exchange.took or 0
        return -amount, exchange.serial


def _show_or_hide(rows: list[Row], row: Row, is_shown: bool) -> None:
    # Most rows are new, and need no search.
    is_newest = not rows or rows[-1].serial < row.serial
    if is_newest:
        if is_shown:
            rows.append(row)
        return

    index = bisect_left(rows, row.serial, key=_SERIAL)
    is_there = rows[index] is row
    if is_shown and not is_there:
        rows.insert(index, row)
    elif is_there and not is_shown:
        del rows[index]
