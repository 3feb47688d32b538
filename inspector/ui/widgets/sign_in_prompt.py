from collections.abc import Callable

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from inspector.ui.widgets.look import Palette, safe


class SignInPrompt(ModalScreen[None]):
    """Shown while the user signs in. Closing it does not end the wait."""

    BINDINGS = [
        Binding("escape", "hide", "Hide"),
        Binding("ctrl+y", "copy", "Copy", priority=True),
    ]

    def __init__(self, words: str, url: str, pasted: Callable[[str], None]) -> None:
        super().__init__()
        self._words = words
        self._url = url
        self._pasted = pasted
        self.is_over = False

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title = "Sign in"
            box.border_subtitle = "ctrl+y copies the address · esc hides this"
            yield Static(self._words)
            yield Static(safe(self._url, Palette.of(self.app).accent))
            yield Static("If the browser is on another machine, paste its final address here:")
            yield Input(compact=True)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self._pasted(event.value)

    def action_copy(self) -> None:
        self.app.copy_to_clipboard(self._url)

    def action_hide(self) -> None:
        self.notify("The sign-in still waits for the browser to return.")
        self.dismiss()

    def end(self) -> None:
        self.is_over = True
        self.on_screen_resume()

    def on_screen_resume(self) -> None:
        if self.is_over and self.app.screen is self:
            self.dismiss()
