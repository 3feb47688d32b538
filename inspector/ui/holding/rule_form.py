"""The dialog that sets a rule."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, Label, OptionList, Static

from inspector.tap.rules import HOLD, Rule, Side
from inspector.ui.widgets.look import Palette, safe

_DELAY_SECONDS = 3

_CHOICES: dict[str, tuple[str, Side]] = {
    "Hold the request, before the server gets it": (HOLD, "requests"),
    "Hold the response, before the client gets it": (HOLD, "responses"),
    "Fail it with an error, in the server's place": ("fail", "requests"),
    f"Delay the response by {_DELAY_SECONDS} s": ("delay", "responses"),
    "Drop the response": ("drop", "responses"),
    "Send the response twice": ("duplicate", "responses"),
    "Cut the response in half, and end its stream": ("cut", "responses"),
}


class RuleForm(ModalScreen[Rule | None]):
    BINDINGS = [
        Binding("escape", "dismiss", "Close"),
        Binding("down", "move('cursor_down')", show=False),
        Binding("up", "move('cursor_up')", show=False),
    ]
    AUTO_FOCUS = "Input"

    def __init__(self, query: str) -> None:
        super().__init__()
        self._query = Input(query, "every request", compact=True, select_on_focus=False)
        self._choices = OptionList(*_CHOICES, compact=True, markup=False)
        self._choices.can_focus = False
        self._hint = Static("A held frame waits until you release, edit or answer it.")

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title = "From now on, for each call that matches"
            box.border_subtitle = "↑↓ choose · enter sets the rule · esc"
            yield Horizontal(Label("Filter"), self._query, classes="preface")
            yield self._choices
            yield self._hint

    def on_mount(self) -> None:
        self._choices.highlighted = 0

    async def action_move(self, action: str) -> None:
        await self._choices.run_action(action)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self._submit()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        self._submit()

    def _submit(self) -> None:
        action, side = list(_CHOICES.values())[self._choices.highlighted or 0]
        rule = Rule(action, side, self._query.value.strip(), seconds=_DELAY_SECONDS)
        try:
            rule.check()
        except ValueError as error:
            self._hint.update(safe(str(error), Palette.of(self.app).warning))
        else:
            self.dismiss(rule)
