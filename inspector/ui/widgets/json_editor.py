import re

from rich.text import Text
from textual.events import Key
from textual.widgets import TextArea
from textual.widgets.text_area import Document, Selection

from inspector.ui.widgets.frame_text import colour
from inspector.ui.widgets.look import Palette
from inspector.values.examples import PLACEHOLDER

# A content block's `"type": "text"` is none.
_PLACEHOLDER_VALUE = re.compile(rf'(?<!"type"): "({PLACEHOLDER})"')


class JsonEditor(TextArea):
    """Colours each token, so that incomplete or invalid JSON is coloured too."""

    def __init__(self, name: str) -> None:
        super().__init__(id=name, classes="pane", highlight_cursor_line=False)

    def get_line(self, line_index: int) -> Text:
        return colour(super().get_line(line_index), Palette.of(self.app))

    def select_placeholder(self) -> None:
        """The first value that is one, so that typing replaces it."""
        found = _PLACEHOLDER_VALUE.search(self.text)
        if found:
            assert isinstance(self.document, Document)
            start, end = map(self.document.get_location_from_index, found.span(1))
            self.selection = Selection(start, end)

    def on_key(self, event: Key) -> None:
        if event.key == "enter":
            event.stop().prevent_default()
            row, column = self.cursor_location
            before = self.document[row][:column]
            depth = len(before) - len(before.lstrip(" ")) + 2 * before.rstrip().endswith(("{", "["))
            self.replace("\n" + " " * depth, *self.selection, maintain_selection_offset=False)
