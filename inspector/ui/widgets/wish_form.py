"""The dialog that asks what a call should do, in order to make a test of it."""

from collections.abc import Awaitable, Callable

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, Label, OptionList, Static

from inspector.capture.model import CapturedExchange
from inspector.reports.wish import NAME_PATTERN, Wanted, Wish
from inspector.traffic.summary import Outcome
from inspector.ui.widgets.look import Palette, safe, state_of

_CHOICES = {
    Wanted.RESULT: "It succeeds",
    Wanted.TOOL_ERROR: "It returns a tool error (isError)",
    Wanted.ERROR: "It is refused with a JSON-RPC error",
    Wanted.AS_RECORDED: "The same as now: the response was right",
}
_OUTCOMES = {Wanted.TOOL_ERROR: Outcome.TOOL_ERROR, Wanted.ERROR: Outcome.ERROR}
_IS_MET = (
    "The call does that already, so the case would pass with the bug. "
    "Add the text that it should have, or press enter to save it as it is."
)


class WishForm(ModalScreen[bool]):
    """It closes once `use` has taken the wish. It shows a ValueError or an OSError of that."""

    BINDINGS = [
        Binding("escape", "dismiss", "Close"),
        Binding("down", "move('cursor_down')", show=False),
        Binding("up", "move('cursor_up')", show=False),
    ]
    AUTO_FOCUS = "Input"

    def __init__(self, call: CapturedExchange, use: Callable[[Wish], Awaitable[None]]) -> None:
        super().__init__()
        self._call = call
        self._use = use

        self._choices = OptionList(*_CHOICES.values(), compact=True, markup=False)
        self._choices.can_focus = False
        self._text = Input(placeholder="optional: its whole text, or the message", compact=True)
        self._contains = Input(placeholder="optional: a word or a code, anywhere", compact=True)
        self._case_name = Input(placeholder="optional", compact=True, restrict=NAME_PATTERN)
        self._trouble = Static(markup=False)
        self._has_warned = False

    def compose(self) -> ComposeResult:
        mark, word, style = state_of(self._call, Palette.of(self.app))
        now = Text.assemble("Now: ", safe(f"{mark} {word}", style), safe(f"  {self._call.subject}"))

        with Vertical(classes="dialog") as box:
            box.border_title = "What should happen?"
            box.border_subtitle = "↑↓ choose · tab next field · enter saves · esc"
            yield Static(now, markup=False, classes="preface")
            yield self._choices
            yield Horizontal(Label("Its text is"), self._text)
            yield Horizontal(Label("It contains"), self._contains)
            yield Horizontal(Label("Name: mine/"), self._case_name)
            yield self._trouble

    def on_mount(self) -> None:
        self._choices.highlighted = 0

    async def action_move(self, action: str) -> None:
        await self._choices.run_action(action)

    async def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        wanted = list(_CHOICES)[self._choices.highlighted or 0]
        wish = Wish(wanted, self._text.value, self._contains.value, self._case_name.value)

        is_met = _OUTCOMES.get(wanted) is self._call.outcome and not (wish.text or wish.contains)
        if is_met and not self._has_warned:
            self._has_warned = True
            self._trouble.update(safe(_IS_MET, Palette.of(self.app).warning))
            return

        try:
            await self._use(wish)
        except (ValueError, OSError) as error:
            self._trouble.update(safe(f"Not saved: {error}", Palette.of(self.app).warning))
        else:
            self.dismiss(True)
