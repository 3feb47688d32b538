from functools import cache

from inspector.capture.model import CapturedExchange
from inspector.ui.widgets.look import Palette, cell, clock, duration_of, state_of
from inspector.ui.widgets.row_list import Cells, RowList

_WIDTHS = {
    "time": 8,
    "via": 5,
    "era": 6,
    "request": 0,
    "id": 4,
    "HTTP": 4,
    "outcome": 10,
    "took": 6,
}
# As the pane narrows, columns go in this order. The detail pane has them all.
_FIRST_TO_GO = ("id", "time", "HTTP", "via", "took")
_ROOM_FOR_REQUEST = 20


@cache
def _columns(width: int) -> dict[str, int]:
    columns = {**_WIDTHS, "era": 7 if width > 70 else 3, "outcome": 10 if width > 40 else 7}

    def room() -> int:
        return width - 1 - sum(each + 1 for each in columns.values())

    for name in _FIRST_TO_GO:
        if room() < _ROOM_FOR_REQUEST:
            del columns[name]
    return {**columns, "request": max(1, room())}


def _request(exchange: CapturedExchange, width: int) -> str:
    prefix = "↳ " if exchange.root else ""
    text = f"{prefix}{exchange.method} {exchange.target}".rstrip()
    # The end of a method says more than its start.
    return (
        text
        if len(text) <= width
        else f"{prefix}{exchange.method.partition('/')[2] or exchange.method} {exchange.target}".rstrip()
    )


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
            outcome = outcome.rpartition("→")[2].replace("cancelled", "cancel")
        values = {
            "time": (clock(row.time), palette.muted),
            "via": (row.transport.replace("http+", "").replace("http-", ""), palette.muted),
            "era": (
                row.era[: columns["era"] - row.is_era_guessed] + "?" * row.is_era_guessed,
                palette.muted,
            ),
            "request": (_request(row, columns["request"]), None),
            "id": (row.id.replace("refinspect-", "r-").replace("server-", "s-"), palette.muted),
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
