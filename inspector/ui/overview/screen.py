"""The screen with the three panes."""

import time
from collections.abc import Callable, Iterable

from rich.text import Text
from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Horizontal
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Footer, Input

from inspector.capture import filter as filters
from inspector.capture.follow import Follower
from inspector.capture.model import CapturedExchange, Note, Traffic
from inspector.capture.view import View, position
from inspector.export.formats import export
from inspector.ui.overview import welcome
from inspector.ui.overview.detail_pane import DetailPane
from inspector.ui.overview.help_text import help_text
from inspector.ui.overview.note_pane import NotePane
from inspector.ui.overview.status_lines import StatusLines
from inspector.ui.overview.traffic_pane import TrafficPane
from inspector.ui.sequence.screen import Sequence
from inspector.ui.servers import Servers
from inspector.ui.viewer.screen import Viewer, documents_of
from inspector.ui.widgets.exporting import export_by_hand
from inspector.ui.widgets.look import Palette
from inspector.ui.widgets.notice import Notice
from inspector.ui.widgets.picker import Picker
from inspector.ui.widgets.row_list import RowList
from refserver.events.types import Frame
from refserver.protocol.observed import ALL_CLASSES

# In seconds: the polling interval, the longest read, and the detail's redraw interval.
_TICK = 0.1
_READING = 0.025
_DETAIL_INTERVAL = 0.5
_LOOK_BACK = 6


class Overview(Screen[None]):
    BINDINGS = [
        Binding("b", "app.browse", "Browse", tooltip="List a server's tools, and call one"),
        Binding("c", "compose(False)", "Compose", tooltip="Write and send a request"),
        # With priority, so that the next characters go to the filter and not to key bindings.
        Binding("slash", "filter", "Filter", priority=True, tooltip="Show only some exchanges"),
        Binding("n", "problem(1)", "Problem", tooltip="Go to the next problem", show=False),
        Binding("e", "export(False)", "Export", tooltip="Export the selected call"),
        Binding("v,enter", "view", "View", tooltip="Read the selected frames whole"),
        Binding("d", "diagram", "Diagram", tooltip="Draw the selected call as a sequence"),
        Binding("question_mark", "help", "Help", tooltip="Show the keys and marks"),
        Binding("q", "app.quit", "Quit"),
        Binding("ctrl+c", "app.quit", show=False),
        Binding("r", "raw", "Raw", tooltip="Show frames raw or pretty", show=False),
        Binding("z", "zoom", "Zoom", tooltip="Maximise the pane, or restore it", show=False),
        Binding("R", "app.restart", "Restart", tooltip="Restart the server", show=False),
        Binding(
            "C",
            "compose(True)",
            "Edit and resend",
            tooltip="Compose from the selected exchange",
            show=False,
        ),
        Binding(
            "N", "problem(-1)", "Previous problem", tooltip="Go to the previous problem", show=False
        ),
        Binding("E", "export(True)", "Export view", tooltip="Export all that is shown", show=False),
        Binding(
            "y",
            "copy('markdown')",
            "Copy as Markdown",
            tooltip="Copy the selected call",
            show=False,
        ),
        Binding("Y", "copy('curl')", "Copy as curl", tooltip="Copy the selected call", show=False),
        Binding("space,p", "pause", "Pause", tooltip="Pause or resume the traffic", show=False),
        Binding("f", "follow", "Follow", tooltip="Keep the newest exchange selected", show=False),
        Binding(
            "g", "fold", "Fold calls", tooltip="One row for all the steps of a call", show=False
        ),
        Binding("x", "clear", "Clear", tooltip="Empty the view; the captures stay", show=False),
        Binding(
            "number_sign",
            "counts",
            "Class counts",
            tooltip="Count each class, and filter by one",
            show=False,
        ),
        Binding("s", "sessions", "Sessions", tooltip="List connections and sessions", show=False),
        Binding("t", "app.toggle_dark", "Light or dark", tooltip="Switch the theme", show=False),
        Binding("escape", "back", show=False),
    ]
    AUTO_FOCUS = "#traffic"
    ESCAPE_TO_MINIMIZE = False

    class Compose(Message):
        def __init__(self, frame: Frame | None) -> None:
            super().__init__()
            self.frame = frame

    def __init__(
        self,
        traffic: Traffic,
        follower: Follower,
        file_name: str | None,
        servers: Servers,
        redact: Iterable[str],
        *,
        follows: bool,
    ):
        super().__init__()
        self.traffic, self.view, self._follower = traffic, View(traffic), follower
        self._servers, self._redact = servers, tuple(redact)
        self._status = StatusLines(file_name, servers)
        # For the demo.
        self.caption_of: Callable[[CapturedExchange], str] = lambda exchange: ""
        self.closing_caption = ""
        self.selected: CapturedExchange | None = None
        self.is_following, self.is_paused, self.is_loading = follows, False, False
        self.exchanges = TrafficPane("Traffic", self.view.exchanges, "no exchanges", "traffic")
        self.classifications = NotePane(
            "Classifications", self.view.classifications, "none", "classifications"
        )
        self.reports = NotePane("Exception reporter", self.view.reports, "none", "reports")
        self.detail = DetailPane()
        self._filter = Input(
            placeholder=filters.HELP, compact=True, id="filter", select_on_focus=False
        )
        self._applied = self._filter_error = ""
        self._detail_drawn, self._is_detail_stale = 0.0, True

    def compose(self) -> ComposeResult:
        yield self._status
        yield self._filter
        yield Horizontal(
            self.exchanges, Container(self.classifications, self.reports, id="notes"), id="panes"
        )
        yield self.detail
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self._filter.display = False
        self.app.theme_changed_signal.subscribe(self, lambda _: self._select(self.selected))
        self._show_rows(reveal=False)
        self.call_after_refresh(self._tick)

    def on_resize(self) -> None:
        self._is_detail_stale = True
        self.call_after_refresh(self._show_rows, reveal=True)

    on_screen_resume = on_resize

    # Keeping up with the traffic.

    def _tick(self) -> None:
        if self.is_paused:
            self._follower.scan()
        self.is_loading = not self.is_paused and self._follower.read(_READING)
        changed = self.view.update()
        rows, has_moved = self.view.exchanges, False
        if rows and (self.is_following or self.selected is None):
            wanted = self._newest if self.is_following else rows[0]
            has_moved, self.selected = wanted is not self.selected, wanted
        self._is_detail_stale |= has_moved or self.selected in changed
        is_due = time.monotonic() > self._detail_drawn + _DETAIL_INTERVAL
        if changed or has_moved:
            self._show_rows(reveal=self.is_following)
        elif any(row.is_pending for row in self.exchanges.rows_in_sight):
            self.exchanges.refresh()
        if self._is_detail_stale and (is_due or not changed) and self.is_current:
            self._draw_detail()
        self._draw_status()
        # In a flood, draw less often: the rows cannot be read anyway, and keys stay responsive.
        self.set_timer(
            0.001 if self.is_loading else _TICK * (3 if len(changed) > 100 else 1), self._tick
        )

    @property
    def _newest(self) -> CapturedExchange:
        """Prefer a recent frame from a client, so that a server's log does not hide the call."""
        latest = self.view.exchanges[: -_LOOK_BACK - 1 : -1]
        return next(
            (each for each in latest if each.era or each.status or each.is_problem), latest[0]
        )

    def _select(self, exchange: CapturedExchange | None, note: Note | None = None) -> None:
        self.selected = exchange
        self._show_rows(note, reveal=True)
        self._draw_detail()
        self._draw_status()

    def _show_rows(self, chosen: Note | None = None, *, reveal: bool) -> None:
        selected = self.selected
        row = selected and (selected.root if self.view.folds_calls and selected.root else selected)
        cursor = position(self.view.exchanges, row) if row else None
        self.exchanges.show(cursor, reveal=cursor if reveal else None)
        # An empty pane stays in sight, and gives its width to Traffic.
        self.set_class(not (self.classifications.rows and self.reports.rows), "stacked")
        for pane in (self.classifications, self.reports):
            pane.set_class(not pane.rows, "empty")
            at = (
                pane.rows[pane.cursor]
                if pane.cursor is not None and pane.cursor < len(pane.rows)
                else None
            )
            notes = [
                note
                for note in (chosen, at, *(selected.notes if selected else ()))
                if note and note.exchange is selected
            ]
            cursor = next(
                (found for note in notes if (found := position(pane.rows, note)) is not None), None
            )
            newest = len(pane.rows) - 1 if self.is_following and pane.rows else None
            pane.show(cursor, reveal=(cursor if newest is None else newest) if reveal else None)

    def _draw_detail(self) -> None:
        self._detail_drawn, self._is_detail_stale = time.monotonic(), False
        if self.selected:
            self.detail.show(self.selected)
        elif self.traffic.exchanges:
            self.detail.show_text(
                "Detail", Text("Nothing matches the filter. Press escape to clear it.")
            )
        else:
            child = self._servers.child
            is_protected = child is not None and child.is_protected
            text = welcome.welcome(self._url, Palette.of(self.app), is_protected=is_protected)
            self.detail.show_text("How to connect", text)

    def _draw_status(self) -> None:
        total, shown = len(self.traffic.exchanges), len(self.view.exchanges)
        states = {
            "PAUSED": self.is_paused,
            "loading": self.is_loading,
            "following": self.is_following,
            "press f to follow": True,
        }
        warnings = [
            self._filter_error,
            *(f"{damage} in {name}" for name, damage in list(self._follower.damage.items())[-2:]),
            f"the oldest {self.traffic.dropped:,} exchanges are no longer shown"
            if self.traffic.dropped
            else "",
        ]
        caption = (self.is_following and self.closing_caption) or (
            self.caption_of(self.selected) if self.selected else ""
        )
        count = f"{shown:,} of {total:,}" if shown != total else f"{total:,}"
        self._status.show(count, next(filter(states.get, states)), warnings, caption)

    def on_row_list_chosen(self, event: RowList.Chosen) -> None:
        note = event.row if isinstance(event.row, Note) else None
        self.is_following = False
        self._select(note.exchange if note else event.row, note)

    # Finding.

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "filter" or self.focused is not self._filter  # there, / is a character

    def action_filter(self) -> None:
        self._filter.display = True
        self.set_focus(self._filter)

    @on(Input.Changed, "#filter")
    def _filter_changed(self, event: Input.Changed) -> None:
        def apply() -> None:
            if self._filter.value == event.value:
                self._apply_filter()

        self.set_timer(0.15, apply)

    @on(Input.Submitted, "#filter")
    def _filter_submitted(self) -> None:
        self._apply_filter()
        if not self._filter_error:
            self._filter.display = bool(self._filter.value)
            self.exchanges.focus()

    def _apply_filter(self) -> None:
        if self._filter.value == self._applied:
            return
        self._applied = self._filter.value
        try:
            self.view.holds, self._filter_error = filters.parse(self._filter.value), ""
        except filters.BadFilter as error:
            self._filter_error = f"Filter: {error}"
            self._draw_status()
        else:
            self._rebuild()

    def _set_filter(self, text: str) -> None:
        self._filter.value = text
        self._filter_submitted()

    def _rebuild(self) -> None:
        self.view.rebuild()
        rows = self.view.exchanges
        stays = (
            self.selected and not self.is_following and position(rows, self.selected) is not None
        )
        self._select(
            self.selected if stays else rows[-1 if self.is_following else 0] if rows else None
        )

    def action_back(self) -> None:
        if self.has_class("zoomed"):
            self.action_zoom()
        elif self._filter.display:
            self._set_filter("")

    def action_problem(self, step: int) -> None:
        rows, start = self.view.exchanges, self.exchanges.cursor or 0
        order = (
            rows[(start + step * distance) % len(rows)] for distance in range(1, len(rows) + 1)
        )
        if found := next((row for row in order if row.is_problem), None):
            self.is_following = False
            self._select(found)
        else:
            self.notify("No exchange here has a problem.", timeout=2)

    @work
    async def action_counts(self) -> None:
        counted = self.traffic.class_counts.most_common()
        labels = [
            (f"{count:>6,} {name}", ALL_CLASSES[name].summary if name in ALL_CLASSES else "")
            for name, count in counted
        ]
        if (
            index := await self.app.push_screen_wait(
                Picker("Classes: choose one to filter by", labels)
            )
        ) is not None:
            self._set_filter(f"class:{counted[index][0]}")

    @work
    async def action_sessions(self) -> None:
        clients = sorted(self.traffic.clients.values(), key=lambda client: -client.last_seen)
        labels = [
            (f"{client.transport} {client.name[:20]}", client.describe()) for client in clients
        ]
        picker = Picker(
            "Connections and sessions: choose one to filter by", labels, classes="wrapping"
        )
        if (index := await self.app.push_screen_wait(picker)) is not None:
            self._set_filter(f'session:"{clients[index].name}"')

    # The view.

    def action_pause(self) -> None:
        self.is_paused = not self.is_paused
        self._draw_status()

    def action_follow(self) -> None:
        self.is_following, self.is_paused = not self.is_following, False
        self._select(
            self.view.exchanges[-1] if self.is_following and self.view.exchanges else self.selected
        )

    def action_fold(self) -> None:
        self.view.folds_calls = self.exchanges.folds_calls = not self.view.folds_calls
        self.selected = self.selected and (self.selected.root or self.selected)
        self._rebuild()

    def action_clear(self) -> None:
        self.traffic.clear()
        self.is_following = True
        self._rebuild()

    def action_raw(self) -> None:
        self.detail.is_pretty = not self.detail.is_pretty
        self._draw_detail()

    def action_zoom(self) -> None:
        panes = (self.exchanges, self.classifications, self.reports, self.detail)
        zoomed = (
            None
            if self.has_class("zoomed")
            else next((pane for pane in panes if pane.has_focus_within), self.detail)
        )
        self.set_class(zoomed is not None, "zoomed")
        for pane in panes:
            pane.display = zoomed in (None, pane)
        self.query_one("#panes").display = zoomed is not self.detail
        self.query_one("#notes").display = zoomed is not self.exchanges
        self.on_resize()

    def action_help(self) -> None:
        self.app.push_screen(Notice("Keys and marks", help_text(Palette.of(self.app))))

    def action_view(self) -> None:
        if self.selected and (documents := documents_of(self.selected.events())):
            self.app.push_screen(Viewer(documents))

    def action_diagram(self) -> None:
        if self.selected:
            self.app.push_screen(Sequence(self.traffic, self.selected, self._redact))

    # Leaving with something.

    def action_compose(self, from_selection: bool) -> None:
        first = (
            next(iter(self.selected.events()), None) if from_selection and self.selected else None
        )
        self.is_following = True
        self.post_message(
            self.Compose(
                first if isinstance(first, Frame) and first.direction == "to-server" else None
            )
        )

    def action_copy(self, kind: str) -> None:
        url = self._url
        if self.selected:
            call = self.selected.whole_call()
            text = "".join(export(call, kind, self._redact, self.traffic.exchanges))
        else:
            text = (
                welcome.curl_line(url) if url and kind == "markdown" else welcome.config_entry(url)
            )
        self.app.copy_to_clipboard(text)
        self.notify("Copied, if the terminal allows it (OSC 52).", timeout=2)

    @work
    async def action_export(self, whole_view: bool) -> None:
        chosen = self.view.exchanges if whole_view else [self.selected] if self.selected else []
        if not chosen:
            return self.notify("There is nothing to export.", timeout=2)
        calls = dict.fromkeys(each.root or each for each in chosen)
        return await export_by_hand(
            self.app,
            [step for call in calls for step in call.whole_call()],
            self._redact,
            self._url,
            everything=self.traffic.exchanges,
        )

    @property
    def _url(self) -> str | None:
        child = self._servers.child
        return str(child.http) if child and not child.trouble else None
