"""A list that renders only its visible lines, so its length costs nothing."""

from typing import Any, Generic, TypeVar

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from inspector.ui.widgets.look import Palette, cell

T = TypeVar("T")
Cells = list[tuple[str, Style | None]]


class RowList(ScrollView, Generic[T], can_focus=True):
    BINDINGS = [
        Binding("up,k", "step(-1)", "Up", show=False),
        Binding("down,j", "step(1)", "Down", show=False),
        Binding("pageup", "page(-1)", "Page up", show=False),
        Binding("pagedown", "page(1)", "Page down", show=False),
        Binding("home", "step(-1000000000)", "First", show=False),
        Binding("end", "step(1000000000)", "Last", show=False),
        Binding("left", "app.focus_previous", "Previous pane", show=False),
        Binding("right", "app.focus_next", "Next pane", show=False),
    ]
    COMPONENT_CLASSES = {"row-list--cursor"}

    row_height = 1
    header_height = 0

    class Chosen(Message):
        def __init__(self, row: Any, pane: "RowList[Any]") -> None:
            super().__init__()
            self.row, self.pane = row, pane

    def __init__(self, title: str, rows: list[T], empty: str, name: str) -> None:
        super().__init__(id=name, classes="pane")
        self.border_title, self.rows, self.empty = title, rows, empty
        self.cursor: int | None = None

    def cells(self, row: T, line: int, width: int, palette: Palette) -> Cells:
        raise NotImplementedError

    def header(self, width: int) -> str:
        return ""

    def show(self, cursor: int | None, *, reveal: int | None = None) -> None:
        """After the rows have changed. `reveal` is a row to scroll to."""
        self.cursor = cursor
        height = len(self.rows) * self.row_height + self.header_height
        if height != self.virtual_size.height:
            self.virtual_size = Size(0, height)
            self.border_subtitle = f"{len(self.rows):,}" if self.rows else ""
        if (
            reveal is not None
            and (room := self.scrollable_content_region.height - self.header_height) > 0
        ):
            top = reveal * self.row_height
            wanted = min(top, max(self.scroll_offset.y, top + self.row_height - room))
            self.scroll_to(
                y=wanted + -wanted % self.row_height, animate=False, immediate=True, force=True
            )
        self.refresh()

    def watch_show_vertical_scrollbar(self, is_shown: bool) -> None:
        # Textual moves the thumb only while the bar is shown, and `show` may scroll earlier.
        if is_shown:
            self.vertical_scrollbar.position = self.scroll_y

    def render_line(self, y: int) -> Strip:
        width, base, palette = (
            self.scrollable_content_region.width,
            self.rich_style,
            Palette.of(self.app),
        )
        index, line = divmod(self.scroll_offset.y + y - self.header_height, self.row_height)
        cells: Cells = []
        if y < self.header_height:
            cells = [(cell(f" {self.header(width - 1)}", width), palette.muted)]
        elif index < len(self.rows):
            is_cursor = index == self.cursor
            base = self.get_component_rich_style("row-list--cursor") if is_cursor else base
            cells = [
                ("▌" if is_cursor else " ", palette.accent),
                *self.cells(self.rows[index], line, width - 1, palette),
            ]
        elif not self.rows and y == self.header_height:
            cells = [(cell(f" {self.empty}", width), palette.muted)]
        return Strip([Segment(text, base + style) for text, style in cells]).adjust_cell_length(
            width, base
        )

    def action_step(self, by: int) -> None:
        # With no cursor, the first step lands on the nearest row that can be seen.
        top = self.scroll_offset.y // self.row_height
        start = (
            self.cursor
            if self.cursor is not None
            else top - 1
            if by > 0
            else min(len(self.rows), top + self._page)
        )
        self._choose(max(0, min(len(self.rows) - 1, start + by)))

    def action_page(self, direction: int) -> None:
        self.action_step(direction * self._page)

    def on_click(self, event: events.Click) -> None:
        if (
            offset := event.get_content_offset(self)
        ) is not None and offset.y >= self.header_height:
            self._choose((self.scroll_offset.y + offset.y - self.header_height) // self.row_height)

    @property
    def rows_in_sight(self) -> list[T]:
        top = self.scroll_offset.y // self.row_height
        return self.rows[top : top + self._page]

    @property
    def _page(self) -> int:
        return max(
            1, (self.scrollable_content_region.height - self.header_height) // self.row_height
        )

    def _choose(self, index: int) -> None:
        if 0 <= index < len(self.rows):
            self.show(index, reveal=index)
            self.post_message(self.Chosen(self.rows[index], self))
