"""The pane that shows one frame whole."""

from collections.abc import Iterator
from itertools import islice

from rich.text import Text
from textual.binding import Binding

from inspector.ui.viewer import rows as layout
from inspector.ui.widgets.frame_text import colour
from inspector.ui.widgets.look import Palette
from inspector.ui.widgets.row_list import Cells, RowList

_ROWS_AFTER_A_MATCH = 8
# A large frame is laid out only as far as it is read.
_ROWS_AT_ONCE = 10_000
_ROWS_IN_RESERVE = 1000


class FramePane(RowList[str]):
    """It is laid out afresh when its width changes."""

    BINDINGS = [Binding("enter,space", "fold", "Fold")]

    def __init__(self, name: str, empty: str = "") -> None:
        super().__init__("", [], empty, name)
        self.data = b""
        self.is_raw = False
        self.is_json = True
        self.needle = ""

        self._width = 0
        self._later_rows: Iterator[str] = iter(())
        self._is_whole = True

    def load(self, data: bytes, *, is_json: bool = True) -> None:
        self.data = data
        self.is_json = is_json
        self._width = self.size.width

        self._later_rows = iter(())
        if data and self._width:
            is_raw = self.is_raw or not is_json
            self._later_rows = layout.rows_of(data, self._width - 2, is_raw=is_raw)

        self.rows.clear()
        self._lay_out_more()
        self.show(0 if self.rows else None, reveal=0)

    def _lay_out_more(self) -> None:
        more = list(islice(self._later_rows, _ROWS_AT_ONCE))
        self.rows += more
        self._is_whole = len(more) < _ROWS_AT_ONCE
        self.show(self.cursor if self.rows else None)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        if not self._is_whole and new_value + _ROWS_IN_RESERVE > len(self.rows):
            self._lay_out_more()

    def show_count(self) -> None:
        super().show_count()
        if not self._is_whole:
            self.border_subtitle = f"over {len(self.rows):,}"

    def all_rows(self) -> list[str]:
        self.rows += self._later_rows
        self._is_whole = True
        return self.rows

    def on_resize(self) -> None:
        if self.size.width != self._width:
            self.load(self.data, is_json=self.is_json)

    def cells(self, row: str, line: int, width: int, palette: Palette) -> Cells:
        text = Text(row)
        if row.lstrip().startswith(layout.TEXT):
            text.stylize(palette.muted, 0, row.index(layout.TEXT) + 1)
        elif self.is_json:
            colour(text, palette)

        if self.needle:
            text.highlight_words([self.needle], palette.mark, case_sensitive=False)
        return [(piece.text, piece.style) for piece in text.render(self.app.console)]

    def action_step(self, by: int) -> None:
        if (self.cursor or 0) + by >= len(self.rows):
            self.all_rows()
        super().action_step(by)

    def action_fold(self) -> None:
        if self.cursor is not None and self.rows:
            index = layout.toggle_fold(self.all_rows(), self.cursor)
            self.show(index, reveal=index)

    def find(self, step: int) -> bool:
        self.rows[:] = layout.unfolded(self.all_rows(), self.needle)
        self.show(self.cursor)

        index = layout.find(self.rows, self.needle, self.cursor or 0, step)
        if index is None:
            return False

        self.show(index, reveal=min(index + _ROWS_AFTER_A_MATCH, len(self.rows) - 1))
        self.show(index, reveal=index)
        return True
