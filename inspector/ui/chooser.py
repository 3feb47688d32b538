from textual.app import App

from inspector.ui.widgets.picker import Picker


class Chooser(App[int | None]):
    """A picker by itself."""

    CSS_PATH = "inspector.tcss"

    def __init__(self, title: str, choices: list[tuple[str, str]]) -> None:
        super().__init__()
        self._picker = Picker(title, choices)

    def on_mount(self) -> None:
        self.push_screen(self._picker, self.exit)
