from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from inspector.client.target import parse_target
from inspector.ui.widgets.look import safe


class TargetPrompt(ModalScreen[str | None]):
    """Asks for a server. It closes only on one that `parse_target` takes."""

    BINDINGS = [Binding("escape", "dismiss", "Close")]

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title = "Another server"
            box.border_subtitle = "enter esc"
            yield Input(placeholder="http://127.0.0.1:3000/mcp, or a command", compact=True)
            yield Static("A URL, such as a tap's, or a command that speaks stdio.", markup=False)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        try:
            parse_target(event.value)
        except ValueError as error:
            self.query_one(Static).update(safe(str(error)))
        else:
            self.dismiss(event.value)
