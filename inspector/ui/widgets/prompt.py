"""A dialog that asks for a command or a URL."""

from collections.abc import Callable

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from inspector.ui.widgets.look import safe
from refserver.protocol.credentials import MASK


class Prompt(ModalScreen[str | None]):
    """It closes only on a text that has no mask, and for which `check` raises no ValueError."""

    BINDINGS = [Binding("escape", "dismiss", "Close")]

    def __init__(
        self,
        title: str,
        hint: str,
        check: Callable[[str], object],
        *,
        value: str = "",
        placeholder: str = "",
    ) -> None:
        super().__init__()
        self._title = title
        self._check = check
        self._input = Input(value, placeholder, compact=True, select_on_focus=False)
        self._hint = Static(safe(hint), markup=False)

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title = self._title
            box.border_subtitle = "enter esc"
            yield self._input
            yield self._hint

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        if MASK in event.value:
            self._hint.update(safe(f"It holds {MASK}. Put the secret in its place."))
            return

        try:
            self._check(event.value)
        except ValueError as error:
            self._hint.update(safe(str(error)))
        else:
            self.dismiss(event.value)
