"""A list that renders only its visible lines, so its length costs nothing."""

import math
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
# The pieces of one line, each with its style.
Cells = list[tuple[str, Style | None]]

# A step that is longer than any list.
_ALL_THE_WAY = 1_000_000_000


class RowList(ScrollView, Generic[T], can_focus=True):
    """A subclass draws its rows in `cells`. The owner changes `rows`, and then calls `show`."""

    BINDINGS = [
        Binding("up,k", "step(-1)", "Up", show=False),
        Binding("down,j", "step(1)", "Down", show=False),
        Binding("pageup", "page(-1)", "Page up", show=False),
        Binding("pagedown", "page(1)", "Page down", show=False),
        Binding("home", f"step(-{_ALL_THE_WAY})", "First", show=False),
        Binding("end", f"step({_ALL_THE_WAY})", "Last", show=False),
        Binding("left", "app.focus_previous", "Previous pane", show=False),
        Binding("right", "app.focus_next", "Next pane", show=False),
    ]
    COMPONENT_CLASSES = {"row-list--cursor"}

    row_height = 1
    header_height = 0

    class Chosen(Message):
        def __init__(self, row: Any) -> None:
            super().__init__()
            self.row = row

    def __init__(self, title: str, rows: list[T], empty: str, name: str) -> None:
        """`empty` is the text that is shown when there are no rows."""
        super().__init__(id=name, classes="pane")
        self.border_title = title
        self.rows = rows
        self.empty = empty
        self.cursor: int | None = None

    def cells(self, row: T, line: int, width: int, palette: Palette) -> Cells:
        """One line of a row. `line` is less than `row_height`."""
        raise NotImplementedError

    def header(self, width: int) -> str:
        return ""

    def show(self, cursor: int | None, *, reveal: int | None = None) -> None:
        """Redraw after the rows or the cursor have changed. `reveal` is a row to scroll to."""
        self.cursor = cursor

        height = len(self.rows) * self.row_height + self.header_height
        if height != self.virtual_size.height:
            self.virtual_size = Size(0, height)
            self.show_count()

        if reveal is not None:
            self._reveal_row(reveal)
        self.refresh()

    def show_count(self) -> None:
        self.border_subtitle = f"{len(self.rows):,}" if self.rows else ""

    def _reveal_row(self, index: int) -> None:
        """Scroll as little as brings the row into sight."""
        room = self._lines_for_rows
        if room <= 0:
            return

        row_top = index * self.row_height
        row_bottom = row_top + self.row_height

        y = max(self.scroll_offset.y, row_bottom - room)
        y = min(y, row_top)

        # Round up, so that the first row in sight is whole.
        y = math.ceil(y / self.row_height) * self.row_height
        self.scroll_to(y=y, animate=False, immediate=True, force=True)

    def watch_show_vertical_scrollbar(self, is_shown: bool) -> None:
        # Textual moves the thumb only while the bar is shown, and `show` may scroll earlier.
        if is_shown:
            self.vertical_scrollbar.position = self.scroll_y

    def render_line(self, y: int) -> Strip:
        width = self.scrollable_content_region.width
        palette = Palette.of(self.app)
        base_style = self.rich_style
        index, line = self._row_and_line_at(y)

        cells: Cells = []
        if y < self.header_height:
            cells = [(cell(f" {self.header(width - 1)}", width), palette.muted)]
        elif index < len(self.rows):
            gutter = " "
            if index == self.cursor:
                gutter = "▌"
                base_style = self.get_component_rich_style("row-list--cursor")

            row_cells = self.cells(self.rows[index], line, width - 1, palette)
            cells = [(gutter, palette.accent), *row_cells]
        elif not self.rows and y == self.header_height:
            cells = [(cell(f" {self.empty}", width), palette.muted)]

        segments = [Segment(text, base_style + style) for text, style in cells]
        return Strip(segments).adjust_cell_length(width, base_style)

    def action_step(self, by: int) -> None:
        # With no cursor, the first step lands on the nearest row that can be seen.
        if self.cursor is not None:
            start = self.cursor
        elif by > 0:
            start = self._first_in_sight - 1
        else:
            start = min(len(self.rows), self._first_in_sight + self._rows_per_page)

        last = len(self.rows) - 1
        self._choose(max(0, min(last, start + by)))

    def action_page(self, direction: int) -> None:
        self.action_step(direction * self._rows_per_page)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and offset.y >= self.header_height:
            index, _ = self._row_and_line_at(offset.y)
            self._choose(index)
            if event.chain == 2 and index == self.cursor:
                self.app.simulate_key("enter")

    def _choose(self, index: int) -> None:
        if 0 <= index < len(self.rows):
            self.show(index, reveal=index)
            self.post_message(self.Chosen(self.rows[index]))

    @property
    def rows_in_sight(self) -> list[T]:
        first = self._first_in_sight
        return self.rows[first : first + self._rows_per_page]

    @property
    def _first_in_sight(self) -> int:
        return self.scroll_offset.y // self.row_height

    @property
    def _lines_for_rows(self) -> int:
        return self.scrollable_content_region.height - self.header_height

    @property
    def _rows_per_page(self) -> int:
        return max(1, self._lines_for_rows // self.row_height)

    def _row_and_line_at(self, y: int) -> tuple[int, int]:
        """For a line of the pane: the index of its row, and which line of that row it is."""
        return divmod(self.scroll_offset.y + y - self.header_height, self.row_height)
