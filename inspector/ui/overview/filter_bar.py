"""The line in which the filter is typed."""

from collections.abc import Callable

from textual.widgets import Input

from inspector.capture import filter as filters
from inspector.capture.view import View

# The filter is applied when typing has paused for this many seconds.
_PAUSE = 0.15


class FilterBar(Input):
    """It sets the view's filter, and then calls `changed`. So it does after a bad filter."""

    def __init__(self, view: View, changed: Callable[[], None]) -> None:
        super().__init__(placeholder=filters.HELP, compact=True, id="filter", select_on_focus=False)
        self.display = False
        self.error = ""

        self._view = view
        self._changed = changed
        self._applied = ""

    def open(self) -> None:
        self.display = True
        self.screen.set_focus(self)

    def put(self, text: str) -> None:
        self.value = text
        self.on_input_submitted()

    def add(self, term: str) -> None:
        self.put(f"{self.value} {term}".strip())

    def on_input_changed(self, event: Input.Changed) -> None:
        def apply_if_typing_has_paused() -> None:
            if self.value == event.value:
                self._apply()

        self.set_timer(_PAUSE, apply_if_typing_has_paused)

    def on_input_submitted(self) -> None:
        self._apply()
        if not self.error:
            self.display = bool(self.value)
            self.screen.query_one("#traffic").focus()

    def _apply(self) -> None:
        if self.value == self._applied:
            return
        self._applied = self.value

        try:
            self._view.holds = filters.parse(self.value)
        except filters.BadFilter as error:
            self.error = f"Filter: {error}"
        else:
            self.error = ""
        self._changed()
