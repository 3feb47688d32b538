"""The screen that draws each call as a bar in time, so that overlapping calls can be seen."""

import time

from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.widgets import Footer

from inspector.capture.model import CapturedExchange
from inspector.ui.sequence.spans import Span, bars_of, spans_of
from inspector.ui.widgets.look import Palette, cell, duration_of, state_of
from inspector.ui.widgets.row_list import Cells, RowList

_TOOK_WIDTH = 7
_OVERLAPS_WIDTH = 9
_WIDEST_NAME = 36
# The mark and the space after it, and the line before the bars with its space.
_MARKS_WIDTH = 4


def _name_width(width: int) -> int:
    return min(_WIDEST_NAME, width // 3)


class _Bars(RowList[Span]):
    """The scale is that of the rows in sight, so it changes as they scroll."""

    header_height = 1

    def header(self, width: int) -> str:
        took = cell("took", _TOOK_WIDTH, right=True)
        overlaps = cell("overlaps", _OVERLAPS_WIDTH, right=True)
        return f"  {cell('call', _name_width(width))}{took}{overlaps} │time →, without the pauses"

    def cells(self, row: Span, line: int, width: int, palette: Palette) -> Cells:
        exchange = row.exchange
        mark, _, style = state_of(exchange, palette)

        name_width = _name_width(width)
        room = max(1, width - name_width - _TOOK_WIDTH - _OVERLAPS_WIDTH - _MARKS_WIDTH)
        in_sight = self.rows_in_sight
        bar = bars_of(in_sight, room)[in_sight.index(row)] if row in in_sight else range(0)

        name = f"{exchange.target or exchange.method} id={exchange.id}"
        return [
            (f"{mark} ", style),
            (cell(name, name_width), None),
            (cell(duration_of(exchange), _TOOK_WIDTH, right=True), palette.muted),
            (cell(str(row.overlaps or ""), _OVERLAPS_WIDTH, right=True), palette.accent),
            (" │", palette.muted),
            (" " * bar.start + "▆" * len(bar), style),
        ]


class Timeline(Screen[CapturedExchange | None]):
    """Gives the call that the user has chosen."""

    BINDINGS = [
        Binding("enter", "choose", "Go to its row"),
        Binding("escape,q,w", "dismiss", "Back"),
    ]

    def __init__(self, exchanges: list[CapturedExchange], selected: CapturedExchange) -> None:
        super().__init__()
        spans = spans_of(exchanges, time.time())
        self._bars = _Bars("Timeline", spans, "no calls", "picture")

        distances = [abs(span.start - selected.time) for span in spans]
        self._bars.cursor = distances.index(min(distances)) if spans else None

    def compose(self) -> ComposeResult:
        yield self._bars
        yield Footer(compact=True, show_command_palette=False)

    def on_resize(self) -> None:
        cursor = self._bars.cursor
        self._bars.show(cursor)
        self.call_after_refresh(self._bars.show, cursor, reveal=cursor)

    def action_choose(self) -> None:
        cursor = self._bars.cursor
        self.dismiss(None if cursor is None else self._bars.rows[cursor].exchange)
