"""The screen that draws a call, a probe's case or a session as lanes and arrows."""

import textwrap
from itertools import zip_longest

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.widgets import Footer

from inspector.capture.model import CapturedExchange
from inspector.capture.traffic import Traffic
from inspector.reports.sequence import Arrow, arrows_of, note_text
from inspector.traffic.events import OTHER_HTTP
from inspector.ui.sequence.drawing import draw
from inspector.ui.widgets.exporting import export_by_hand
from inspector.ui.widgets.look import Palette, cell
from inspector.ui.widgets.row_list import Cells, RowList

_MOST_EXCHANGES = 500
_SIGN_IN_SECONDS = 300
_SECONDS_AROUND_OUTPUT = 10
_FINDINGS_IN_FULL = 3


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
        self._traffic = traffic
        self._redact = redact
        # One for each column.
        self._calls = [selected.root or selected]
        # A step of a sign-in, or a process's output, is no call.
        self._is_session = selected.transport == OTHER_HTTP or bool(selected.process_report)
        self._picture = _Picture("Sequence", [], "no frames", "picture")

    def compose(self) -> ComposeResult:
        yield self._picture
        yield Footer(compact=True, show_command_palette=False)

    def on_resize(self) -> None:
        width = (self.size.width - 4) // len(self._calls)
        columns = [self._column(call, width) for call in self._calls]

        blank: Cells = [(" " * width, None)]
        rows = []
        for parts in zip_longest(*columns, fillvalue=blank):
            rows.append([each for part in parts for each in part])
        self._picture.rows[:] = rows

        # A case opens on its first finding.
        noted = [at for at, row in enumerate(rows) if any("! " in text[:3] for text, _ in row)]
        self._picture.show(None, reveal=noted[0] if noted and self._is_case(self._calls[0]) else 0)

    def _is_case(self, call: CapturedExchange) -> bool:
        """The frames of a probe's case belong together, in whichever call or session."""
        return bool(call.case) and not self._is_session

    def _column(self, call: CapturedExchange, width: int) -> list[Cells]:
        palette = Palette.of(self.app)
        groups = [exchange.events() for exchange in self._exchanges(call)]
        with_ids = self._is_session or self._is_case(call)
        arrows = list(arrows_of(filter(None, groups), with_ids=with_ids, with_output=True))

        what = f"{call.method} {call.target}"
        if self._is_session:
            what = "its session"
        elif self._is_case(call):
            what = f"the case {call.case}"

        title = f"{call.era} {call.transport}: {what}".strip()
        if self._is_session and call.transport == OTHER_HTTP:
            title = "the sign-in, and what set it off"

        rows = draw(title, arrows, width, palette)
        if self._is_case(call):
            rows[1:1] = _findings_in_full(arrows, width, palette)
        return rows

    def _exchanges(self, call: CapturedExchange) -> list[CapturedExchange]:
        everything = self._traffic.exchanges
        if self._is_case(call):
            trial = (call.run, call.case, call.trial)
            related = [each for each in everything if (each.run, each.case, each.trial) == trial]
        elif self._is_session:
            related = [each for each in everything if _is_in_session_of(call, each)]
        else:
            return call.whole_call()

        # The captures of several processes are read one after the other.
        related.sort(key=lambda exchange: exchange.time)
        earlier = sum(each.time < call.time for each in related)
        start = max(0, earlier - _MOST_EXCHANGES // 2)
        return related[start : start + _MOST_EXCHANGES]

    def action_session(self) -> None:
        self._is_session = not self._is_session
        self.on_resize()

    def action_eras(self) -> None:
        """Beside it, the nearest call of the same thing in the other era."""
        call = self._calls[0]
        others = [each for each in self._traffic.exchanges if _is_counterpart(call, each)]

        def distance(other: CapturedExchange) -> tuple[bool, float]:
            return other.transport != call.transport, abs(other.time - call.time)

        if len(self._calls) > 1:
            del self._calls[1:]
        elif others:
            self._calls.append(min(others, key=distance))
        else:
            self.notify(
                "This call was not sent in the other era. In the browser, ctrl+g changes the era."
            )
        self.on_resize()

    @work
    async def action_mermaid(self) -> None:
        shown = [each for call in self._calls for each in self._exchanges(call)]
        await export_by_hand(
            self.app, shown, self._redact, kind="mermaid", everything=self._traffic.exchanges
        )


def _is_in_session_of(call: CapturedExchange, other: CapturedExchange) -> bool:
    if other.client is call.client:
        return True
    if call.process_report and call.client is None:
        # It was printed before any request, or by the inspector's own server.
        return abs(other.time - call.time) < _SECONDS_AROUND_OUTPUT

    # A sign-in, and the refusal that set it off, come before any session.
    is_sign_in = OTHER_HTTP in (call.transport, other.transport) or other.status in (401, 403)
    return is_sign_in and abs(other.time - call.time) < _SIGN_IN_SECONDS


def _is_counterpart(call: CapturedExchange, other: CapturedExchange) -> bool:
    if other.root is not None or other.era in (call.era, ""):
        return False
    if call.case:
        return other.case.partition("@")[0] == call.case.partition("@")[0]
    return (other.method, other.target) == (call.method, call.target)


def _findings_in_full(arrows: list[Arrow], width: int, palette: Palette) -> list[Cells]:
    """Beside its arrow, a finding is cut to fit."""
    texts = dict.fromkeys(note_text(note) for arrow in arrows for note in arrow.notes)

    rows: list[Cells] = []
    for text in list(texts)[:_FINDINGS_IN_FULL]:
        rows += [[(cell(line, width), palette.bad)] for line in textwrap.wrap(text, max(20, width))]
    return rows
