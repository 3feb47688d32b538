"""The screen that draws a call or a session as lanes and arrows."""

from itertools import zip_longest

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.widgets import Footer

from inspector.capture.model import CapturedExchange, Traffic
from inspector.export.sequence import arrows_of
from inspector.ui.sequence.drawing import draw
from inspector.ui.widgets.exporting import export_by_hand
from inspector.ui.widgets.look import Palette
from inspector.ui.widgets.row_list import Cells, RowList

_MOST_EXCHANGES = 500
_SIGN_IN_SECONDS = 300


class _Picture(RowList[Cells]):
    def cells(self, row: Cells, line: int, width: int, palette: Palette) -> Cells:
        return row


class Sequence(Screen[None]):
    BINDINGS = [
        Binding("s", "session", "Call or session"),
        Binding("e", "eras", "Both eras"),
        Binding("m", "mermaid", "Export as Mermaid"),
        Binding("escape,q,d", "dismiss", "Back"),
    ]

    def __init__(
        self, traffic: Traffic, selected: CapturedExchange, redact: tuple[str, ...]
    ) -> None:
        super().__init__()
        self._traffic, self._redact = traffic, redact
        self._calls = [selected.root or selected]
        self._is_session = selected.transport == "http-other"
        self._picture = _Picture("Sequence", [], "no frames", "picture")

    def compose(self) -> ComposeResult:
        yield self._picture
        yield Footer(compact=True, show_command_palette=False)

    def on_resize(self) -> None:
        palette, width = Palette.of(self.app), (self.size.width - 4) // len(self._calls)
        columns = []
        for call in self._calls:
            what = "its session" if self._is_session else f"{call.method} {call.target}"
            arrows = list(
                arrows_of(events for each in self._exchanges(call) if (events := each.events()))
            )
            columns.append(
                draw(f"{call.era} {call.transport}: {what}".strip(), arrows, width, palette)
            )
        blank: Cells = [(" " * width, None)]
        self._picture.rows[:] = [
            [each for part in parts for each in part]
            for parts in zip_longest(*columns, fillvalue=blank)
        ]
        self._picture.show(None, reveal=0)

    def _exchanges(self, call: CapturedExchange) -> list[CapturedExchange]:
        if not self._is_session:
            return call.whole_call()

        def belongs(each: CapturedExchange) -> bool:
            # A sign-in, and the refusal that set it off, come before any session.
            is_sign_in = (
                each.transport == "http-other"
                or each.status in (401, 403)
                or call.transport == "http-other"
            )
            return each.client is call.client or (
                is_sign_in and abs(each.time - call.time) < _SIGN_IN_SECONDS
            )

        session = list(filter(belongs, self._traffic.exchanges))
        start = max(0, sum(each.serial < call.serial for each in session) - _MOST_EXCHANGES // 2)
        return session[start : start + _MOST_EXCHANGES]

    def action_session(self) -> None:
        self._is_session = not self._is_session
        self.on_resize()

    def action_eras(self) -> None:
        """Beside it, the nearest call of the same thing in the other era."""
        call = self._calls[0]
        others = [
            each
            for each in self._traffic.exchanges
            if (each.method, each.target, each.root) == (call.method, call.target, None)
            and each.era not in (call.era, "")
        ]
        if self._calls[1:]:
            del self._calls[1:]
        elif others:
            self._calls.append(
                min(
                    others,
                    key=lambda each: (each.transport != call.transport, abs(each.time - call.time)),
                )
            )
        else:
            self.notify(
                "This call was not sent in the other era. In the browser, ctrl+g changes the era."
            )
        self.on_resize()

    @work
    async def action_mermaid(self) -> None:
        shown = [each for call in self._calls for each in self._exchanges(call)]
        await export_by_hand(self.app, shown, self._redact, kind="mermaid")
