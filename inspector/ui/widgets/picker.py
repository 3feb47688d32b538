"""A dialog that chooses one of a list."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList
from textual.widgets.option_list import Option

from inspector.ui.widgets.look import Palette, cell, safe
from inspector.ui.widgets.names import told_apart
from refserver.protocol.text import shorten, visible

_MOST_SHOWN = 500
_LONGEST_ABOUT = 700
_WIDEST_DIALOG = 120


class Picker(ModalScreen[int | None]):
    """Choose one of some (label, description) pairs, typing to narrow them. Gives the index."""

    BINDINGS = [
        Binding("escape", "dismiss", "Close"),
        Binding("down", "move('cursor_down')", show=False),
        Binding("up", "move('cursor_up')", show=False),
        Binding("pagedown", "move('page_down')", show=False),
        Binding("pageup", "move('page_up')", show=False),
    ]

    def __init__(
        self, title: str, choices: list[tuple[str, str]], classes: str | None = None
    ) -> None:
        super().__init__(classes=classes)
        self._title = title
        self._choices = [(visible(label), about) for label, about in choices]

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title = self._title
            box.border_subtitle = "↑↓ enter esc"
            yield Input(placeholder="Type to search", compact=True)
            yield OptionList(compact=True, markup=False)

    def on_mount(self) -> None:
        self._narrow("")

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self._narrow(event.value.lower())

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.query_one(OptionList).action_select()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(int(event.option_id or 0))

    async def action_move(self, action: str) -> None:
        await self.query_one(OptionList).run_action(action)

    def _narrow(self, typed: str) -> None:
        def rank(index: int) -> tuple[bool, bool, bool]:
            label = self._choices[index][0].lower()
            return f" {typed} " not in f" {label} ", not label.startswith(typed), typed not in label

        found = []
        for index, (label, about) in enumerate(self._choices):
            if all(word in f"{label} {about}".lower() for word in typed.split()):
                found.append(index)
        shown = sorted(found, key=rank)[:_MOST_SHOWN]

        labels = [label for label, _ in self._choices]
        width = min(self._room_for_labels(), max(map(len, labels), default=0))
        short_labels = told_apart([labels[index] for index in shown], width)

        options = []
        for index in shown:
            label, about = self._choices[index]
            prompt = safe(cell(short_labels[label], width))
            prompt.append(safe(f"  {shorten(about, _LONGEST_ABOUT)}", Palette.of(self.app).muted))
            options.append(Option(prompt, id=str(index)))

        nothing = Option("nothing matches", disabled=True)
        listed = self.query_one(OptionList).set_options(options or [nothing])
        listed.highlighted = 0 if options else None

    def _room_for_labels(self) -> int:
        dialog_width = min(self.app.size.width, _WIDEST_DIALOG) - 10
        described = sum(bool(about) for _, about in self._choices)
        return dialog_width // 2 if described > len(self._choices) // 2 else dialog_width * 3 // 4
