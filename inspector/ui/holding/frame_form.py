"""The dialog in which a frame is edited before it is sent."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Static

from inspector.ui.widgets.json_editor import JsonEditor
from inspector.ui.widgets.look import Palette, safe
from inspector.values.escapes import to_bytes, to_text
from inspector.values.layout import compact, spread

# The editor is too slow for more.
LARGEST_EDITED_BYTES = 2**18


class FrameForm(ModalScreen[bytes | None]):
    """The frame is shown on several lines, and is sent on one."""

    BINDINGS = [
        Binding("escape", "dismiss", "Close", priority=True),
        Binding("ctrl+s", "send", "Send", priority=True),
    ]
    AUTO_FOCUS = "JsonEditor"

    def __init__(self, title: str, data: bytes) -> None:
        super().__init__()
        self._title = title
        self._editor = JsonEditor("frame")
        self._editor.text = spread(to_text(data, multiline=False))
        self._hint = Static("It need not be valid. \\xff is that byte.", markup=False)

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title = safe(self._title)
            box.border_subtitle = "ctrl+s sends · esc"
            yield self._editor
            yield self._hint

    def on_mount(self) -> None:
        self._editor.select_placeholder()

    def action_send(self) -> None:
        data = to_bytes(compact(self._editor.text).replace("\n", ""))
        if data:
            self.dismiss(data)
        else:
            self._hint.update(safe("The frame is empty.", Palette.of(self.app).warning))
