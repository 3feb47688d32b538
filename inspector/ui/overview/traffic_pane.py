from functools import cache

from inspector.capture.model import CapturedExchange
from inspector.checks.checker import OTHER_HTTP
from inspector.ui.widgets.look import Palette, cell, clock, duration_of, state_of
from inspector.ui.widgets.row_list import Cells, RowList
from inspector.wire.stderr import STDERR

_WIDTHS = {
    "time": 8,
    "via": 8,
    "era": 7,
    "request": 0,
    "id": 4,
    "HTTP": 4,
    "outcome": 11,
    "took": 6,
}
# As the pane narrows, columns go in this order. The detail pane has them all.
_FIRST_TO_GO = ("id", "time", "HTTP", "via", "took", "era")
_ROOM_FOR_REQUEST = 20


@cache
def _columns(width: int) -> dict[str, int]:
    columns = dict(_WIDTHS)

    def room() -> int:
        return width - 1 - sum(each + 1 for each in columns.values())

    for name in _FIRST_TO_GO:
        if room() < _ROOM_FOR_REQUEST:
            del columns[name]
    return {**columns, "request": max(1, room())}


def _end_of(text: str, width: int) -> str:
    """Ids that count up differ at their end."""
    if len(text) <= width:
        return text

    last_part = text.rpartition("-")[2]
    return "…" + last_part[1 - width :]


def _request(exchange: CapturedExchange, width: int) -> str:
    if exchange.method == f"({STDERR})" and exchange.target:
        return f"stderr: {exchange.target}"

    prefix = "↳ " if exchange.root else ""
    method = exchange.shown_method
    text = f"{prefix}{method} {exchange.target}".rstrip()
    if len(text) <= width:
        return text

    # The end of a method says more than its start.
    method = method.partition("/")[2] or method
    return f"{prefix}{method} {exchange.target}".rstrip()


class TrafficPane(RowList[CapturedExchange]):
    header_height = 1
    folds_calls = False

    def header(self, width: int) -> str:
        return "  " + " ".join(
            cell(name, size, right=name == "took") for name, size in _columns(width).items()
        )

    def cells(self, row: CapturedExchange, line: int, width: int, palette: Palette) -> Cells:
        columns = _columns(width)
        mark, outcome, style = state_of(row, palette)
        if len(outcome) > columns["outcome"]:
            outcome = outcome.rpartition("→")[2]
        values = {
            "time": (clock(row.time), palette.muted),
            "via": ("not MCP" if row.transport == OTHER_HTTP else row.transport, palette.muted),
            "era": (f"{row.era}?" if row.is_era_guessed else row.era, palette.muted),
            "request": (_request(row, columns["request"]), None),
            "id": (_end_of(row.id, _WIDTHS["id"]), palette.muted),
            "HTTP": (
                str(row.status or ""),
                palette.bad if (row.status or 0) >= 400 else palette.muted,
            ),
            "outcome": (
                duration_of(row) if row.is_pending and "took" not in columns else outcome,
                style,
            ),
            "took": (
                duration_of(row, whole_call=self.folds_calls),
                palette.accent if row.is_pending else palette.muted,
            ),
        }
        return [(mark, style)] + [
            (" " + cell(values[name][0], size, right=name == "took"), values[name][1])
            for name, size in columns.items()
        ]
