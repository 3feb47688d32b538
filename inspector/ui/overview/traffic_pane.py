"""The list of exchanges."""

from functools import cache
from http import HTTPStatus

from inspector.capture.model import CapturedExchange
from inspector.capture.view import Order
from inspector.traffic.events import OTHER_HTTP
from inspector.traffic.stderr import EXIT, STDERR
from inspector.ui.widgets.look import Palette, byte_count, cell, clock, duration_of, state_of
from inspector.ui.widgets.row_list import Cells, RowList

_WIDTHS = {
    "time": 8,
    "via": 8,
    "era": 7,
    "request": 0,  # it gets the room that is left
    "id": 4,
    "HTTP": 4,
    "outcome": 11,
    "took": 6,
    "size": 6,
}
# As the pane narrows, columns are hidden in this order. The detail pane has them all.
_FIRST_TO_GO = ("size", "id", "time", "HTTP", "via", "took", "era")
_ROOM_FOR_REQUEST = 20
_ROOM_FOR_REQUEST_BESIDE_SIZE = 40
_ROOM_FOR_A_CASE = 10
_ROOM_FOR_A_PRINT = 10
_MARK_WIDTH = 1

_SORTED_COLUMNS = {Order.SLOWEST: "took", Order.LARGEST: "size"}

# The start of a row that is no message.
_FROM_THE_PROCESS = {STDERR: "stderr: ", EXIT: ""}


@cache
def _columns(width: int, hidden: frozenset[str], sorted_by: str | None) -> dict[str, int]:
    """The columns that fit, each with its width."""
    columns = {name: size for name, size in _WIDTHS.items() if name not in hidden}
    for name in _FIRST_TO_GO:
        needed = _ROOM_FOR_REQUEST_BESIDE_SIZE if name == "size" else _ROOM_FOR_REQUEST
        if name != sorted_by and _room_left(width, columns) < needed:
            columns.pop(name, None)

    columns["request"] = max(1, _room_left(width, columns))
    return columns


def _room_left(width: int, columns: dict[str, int]) -> int:
    spaces = len(columns)
    return width - _MARK_WIDTH - spaces - sum(columns.values())


def _aligned(column: str, text: str, width: int) -> str:
    return cell(text, width, right=column in ("took", "size"))


def _end_of(text: str, width: int) -> str:
    """Ids that count up differ at their end."""
    if len(text) <= width:
        return text

    last_part = text.rpartition("-")[2]
    return "…" + last_part[1 - width :]


def _request(exchange: CapturedExchange, width: int) -> str:
    if exchange.process_report:
        said = exchange.target or next((note.text for note in exchange.notes), "")
        return f"{_FROM_THE_PROCESS[exchange.process_report]}{said}"

    prefix = "↳ " if exchange.root else ""
    method = exchange.method
    text = f"{prefix}{method} {exchange.target}".rstrip()

    # A probe sends the same method in many cases.
    case, _, _era = exchange.case.partition("@")
    if case and len(text) + _ROOM_FOR_A_CASE <= width:
        return f"{text} · {case}"
    if exchange.list_change:
        return f"{text} {exchange.list_change.counts}"
    if exchange.printed and len(text) + _ROOM_FOR_A_PRINT <= width:
        return f"{text} · stderr: {exchange.printed}"
    if len(text) <= width:
        return text

    # Beside a target, the end of a method says enough. A bare `create` or `list` does not.
    if exchange.target or method.startswith("notifications/"):
        method = method.partition("/")[2] or method
    return f"{prefix}{method} {exchange.target}".rstrip()


class TrafficPane(RowList[CapturedExchange]):
    header_height = 1
    folds_calls = False
    order = Order.ARRIVAL
    # The columns that would say the same in every row.
    hidden: frozenset[str] = frozenset()

    def hide_uniform_columns(self, routes: set[tuple[str, str, bool]]) -> None:
        """`routes` are those of `Traffic`."""
        transports = {transport for transport, _, _ in routes}
        eras = {(era, is_guess) for _, era, is_guess in routes if era}

        says_nothing = {
            "via": len(transports) == 1,
            "era": len(eras) == 1,
            "HTTP": transports == {"stdio"},
        }
        self.hidden = frozenset(name for name, is_uniform in says_nothing.items() if is_uniform)

    def _columns_at(self, width: int) -> dict[str, int]:
        return _columns(width, self.hidden, _SORTED_COLUMNS.get(self.order))

    def header(self, width: int) -> str:
        titles = [_aligned(name, name, size) for name, size in self._columns_at(width).items()]
        return "  " + " ".join(titles)

    def cells(self, row: CapturedExchange, line: int, width: int, palette: Palette) -> Cells:
        columns = self._columns_at(width)

        mark, outcome, state_style = state_of(row, palette)
        if row.is_pending and "took" not in columns:
            outcome = duration_of(row)
        elif len(outcome) > columns["outcome"]:
            # Of "asks→result", keep how the call ended.
            outcome = outcome.rpartition("→")[2]

        transport = "not MCP" if row.transport == OTHER_HTTP else row.transport
        era = f"{row.era}?" if row.is_era_guessed else row.era
        is_http_error = (row.status or 0) >= HTTPStatus.BAD_REQUEST
        took = duration_of(row, whole_call=self.folds_calls)

        values = {
            "time": (clock(row.time), palette.muted),
            "via": (transport, palette.muted),
            "era": (era, palette.muted),
            "request": (_request(row, columns["request"]), None),
            "id": (_end_of(row.id, _WIDTHS["id"]), palette.muted),
            "HTTP": (str(row.status or ""), palette.bad if is_http_error else palette.muted),
            "outcome": (outcome, state_style),
            "took": (took, palette.accent if row.is_pending else palette.muted),
            "size": (byte_count(row.size) if row.size else "", palette.muted),
        }

        cells: Cells = [(mark, state_style)]
        for name, size in columns.items():
            text, style = values[name]
            cells.append((" " + _aligned(name, text, size), style))
        return cells
