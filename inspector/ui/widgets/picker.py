from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList
from textual.widgets.option_list import Option

from inspector.ui.widgets.look import Palette, cell, safe
from refserver.protocol.text import shorten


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
        self._title, self._choices = title, choices

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title, box.border_subtitle = self._title, "↑↓ enter esc"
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
        found = [
            (
                f" {typed} " not in f" {label.lower()} ",
                not label.lower().startswith(typed),
                typed not in label.lower(),
                index,
            )
            for index, (label, about) in enumerate(self._choices)
            if all(word in f"{label} {about}".lower() for word in typed.split())
        ]
        width = min(36, max((len(label) for label, _ in self._choices), default=0))
        options = []
        for *_, index in sorted(found)[:500]:
            label, about = self._choices[index]
            prompt = safe(cell(label, width)).append(
                safe(f"  {shorten(about, 700)}", Palette.of(self.app).muted)
            )
            options.append(Option(prompt, id=str(index)))
        listed = self.query_one(OptionList).set_options(options)
        listed.highlighted = 0 if options else None
