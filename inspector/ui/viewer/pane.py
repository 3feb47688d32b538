from rich.text import Text
from textual.binding import Binding

from inspector.ui.viewer import rows as layout
from inspector.ui.widgets.frame_text import colour
from inspector.ui.widgets.look import Palette
from inspector.ui.widgets.row_list import Cells, RowList

_ROWS_AFTER_A_MATCH = 8


class FramePane(RowList[str]):
    """One frame, whole. It is laid out afresh when its width changes."""

    BINDINGS = [Binding("enter,space", "fold", "Fold")]

    def __init__(self, name: str, empty: str = "") -> None:
        super().__init__("", [], empty, name)
        self.data, self.is_raw, self.is_json, self.needle = b"", False, True, ""
        self._width = 0

    def load(self, data: bytes, *, is_json: bool = True) -> None:
        self.data, self.is_json, self._width = data, is_json, self.size.width
        is_raw = self.is_raw or not is_json
        self.rows[:] = (
            layout.rows_of(data, self._width - 2, is_raw=is_raw) if data and self._width else []
        )
        self.show(0 if self.rows else None, reveal=0)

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

    def action_fold(self) -> None:
        if self.cursor is not None and self.rows:
            self.show(at := layout.toggle_fold(self.rows, self.cursor), reveal=at)

    def find(self, step: int) -> bool:
        self.rows[:] = layout.unfolded(self.rows)
        self.show(self.cursor)
        at = layout.find(self.rows, self.needle, self.cursor or 0, step)
        for row in () if at is None else (min(at + _ROWS_AFTER_A_MATCH, len(self.rows) - 1), at):
            self.show(at, reveal=row)
        return at is not None
