from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static


class Notice(ModalScreen[None]):
    """Some text to read. With `to_copy`, `y` copies that."""

    BINDINGS = [
        Binding("escape,enter,q,question_mark", "dismiss", "Close"),
        Binding("y", "copy", "Copy"),
    ]

    def __init__(self, title: str, text: Text, to_copy: str | None = None) -> None:
        super().__init__()
        self.text = text
        self._title = title
        self._to_copy = to_copy

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog") as box:
            box.border_title = self._title
            box.border_subtitle = "y copies it · esc" if self._to_copy else "esc"
            yield Static(self.text, markup=False)

    def action_copy(self) -> None:
        if self._to_copy:
            self.app.copy_to_clipboard(self._to_copy)
            self.notify("Copied.", timeout=2)
