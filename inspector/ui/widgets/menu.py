"""A dialog with a few entries, each of which may have a key of its own."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import OptionList, Static

from inspector.ui.widgets.look import Palette, cell, safe


@dataclass(frozen=True)
class Entry:
    # Textual's name for its key. Empty if it has none.
    key: str
    title: str
    about: str = ""


class Menu(ModalScreen[int | None]):
    """Gives the index of the chosen entry. `preface` is shown above the entries."""

    BINDINGS = [Binding("escape", "dismiss", "Close")]
    AUTO_FOCUS = "OptionList"

    def __init__(self, title: str, entries: Sequence[Entry], preface: Text | None = None) -> None:
        super().__init__()
        self._title = title
        self._entries = entries
        self._preface = preface

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title = safe(self._title)
            box.border_subtitle = "its key, or ↑↓ enter · esc"
            if self._preface:
                yield Static(self._preface, markup=False, classes="preface")
            yield OptionList(*self._lines(), compact=True, markup=False)

    def _lines(self) -> list[Text]:
        palette = Palette.of(self.app)
        keys = [self._shown_key(entry) for entry in self._entries]
        key_width = max(len(key) for key in keys)
        title_width = max(len(entry.title) for entry in self._entries)

        return [
            Text.assemble(
                (f" {cell(key, key_width)}  ", palette.accent),
                cell(entry.title, title_width),
                safe(f"  {entry.about}", palette.muted),
            )
            for key, entry in zip(keys, self._entries, strict=True)
        ]

    def _shown_key(self, entry: Entry) -> str:
        return self.app.get_key_display(Binding(entry.key, "")) if entry.key else ""

    def on_key(self, event: events.Key) -> None:
        keys = [entry.key for entry in self._entries]
        if event.key in keys:
            event.stop()
            self.dismiss(keys.index(event.key))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option_index)
