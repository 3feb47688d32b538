"""The screen with the three panes."""

import asyncio
import time
from collections.abc import Callable, Iterable

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Horizontal
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Footer

from inspector.capture.follow import Follower
from inspector.capture.model import CapturedExchange, Note
from inspector.capture.traffic import Traffic
from inspector.capture.view import View, position
from inspector.client.target import Target, parse_target
from inspector.reports.export import export
from inspector.traffic.classes import ALL_CLASSES
from inspector.traffic.events import Frame
from inspector.ui.overview import welcome
from inspector.ui.overview.detail_pane import DetailPane
from inspector.ui.overview.filter_bar import FilterBar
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

# A protected server reads the issuer's metadata, and tries its introspection.
_CHECKS_OF_THE_ISSUER = 2

# These are in seconds.
_POLL_INTERVAL = 0.1
_POLL_INTERVAL_IN_FLOOD = 0.3
_POLL_INTERVAL_WHILE_LOADING = 0.001
_LONGEST_READ = 0.025
_DETAIL_INTERVAL = 0.5

# When more exchanges than this change between two polls, the traffic is a flood.
_FLOOD = 100
# How many of the latest exchanges are considered when following.
_LOOK_BACK = 6
_MOST_DAMAGE_WARNINGS = 2
_LONGEST_CLIENT_NAME = 20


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
        def __init__(self, frame: Frame | None, receiver: Target | None) -> None:
            super().__init__()
            self.frame = frame
            self.receiver = receiver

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
        self.traffic = traffic
        self.view = View(traffic)
        self._follower = follower
        self._servers = servers
        self._redact = tuple(redact)

        self.selected: CapturedExchange | None = None
        self.is_following = follows
        self.is_paused = False
        self.is_loading = False

        # The demo sets these.
        self.caption_of: Callable[[CapturedExchange], str] = lambda exchange: ""
        self.closing_caption = ""

        self._status = StatusLines(file_name, servers)
        self.exchanges = TrafficPane("Traffic", self.view.exchanges, "no exchanges", "traffic")
        self.classifications = NotePane(
            "Classifications", self.view.classifications, "none", "classifications"
        )
        self.reports = NotePane("Exception reporter", self.view.reports, "none", "reports")

        self.detail = DetailPane()
        self._detail_drawn_at = 0.0
        self._is_detail_stale = True

        self._filter = FilterBar(self.view, self._rebuild)

    def compose(self) -> ComposeResult:
        notes = Container(self.classifications, self.reports, id="notes")

        yield self._status
        yield self._filter
        yield Horizontal(self.exchanges, notes, id="panes")
        yield self.detail
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._select(self.selected))
        self._show_rows(reveal=False)
        self.call_after_refresh(self._tick)

    def on_resize(self) -> None:
        self._is_detail_stale = True
        self.call_after_refresh(self._show_rows, reveal=True)

    on_screen_resume = on_resize

    # Keeping up with the traffic.

    def _tick(self) -> None:
        self._read_captures()
        changed = self.view.update()
        has_moved = self._update_selection()

        if has_moved or self.selected in changed:
            self._is_detail_stale = True
        is_detail_due = time.monotonic() > self._detail_drawn_at + _DETAIL_INTERVAL

        if changed or has_moved:
            self._show_rows(reveal=self.is_following)
        elif any(row.is_pending for row in self.exchanges.rows_in_sight):
            # A pending row shows a running time.
            self.exchanges.refresh()

        # The detail is slow to draw, so it is drawn less often while traffic keeps arriving.
        may_draw_detail = is_detail_due or not changed
        if self._is_detail_stale and may_draw_detail and self.is_current:
            self._draw_detail()

        self._draw_status()
        self.set_timer(self._poll_interval(len(changed)), self._tick)

    def _read_captures(self) -> None:
        if self.is_paused:
            self._follower.scan()
            self.is_loading = False
        else:
            self.is_loading = self._follower.read(_LONGEST_READ)

    def _poll_interval(self, changed_count: int) -> float:
        if self.is_loading:
            return _POLL_INTERVAL_WHILE_LOADING

        # In a flood, draw less often: the rows cannot be read anyway, and keys stay responsive.
        if changed_count > _FLOOD:
            return _POLL_INTERVAL_IN_FLOOD
        return _POLL_INTERVAL

    def _update_selection(self) -> bool:
        """Return whether the selection has moved."""
        rows = self.view.exchanges
        if not rows:
            return False

        before = self.selected
        if self.is_following and self._has_only_checked_the_issuer():
            return False
        if self.is_following:
            self.selected = self._exchange_to_follow()
        elif self.selected is None:
            self.selected = rows[0]
        return self.selected is not before

    def _exchange_to_follow(self) -> CapturedExchange:
        """Prefer a recent frame from a client, so that a server's log does not hide the call."""
        latest = self.view.exchanges[-_LOOK_BACK:]
        for exchange in reversed(latest):
            is_finding = exchange.is_problem and not exchange.is_reported
            if exchange.era or exchange.status or is_finding:
                return exchange
        return latest[-1]

    @property
    def _is_protected(self) -> bool:
        child = self._servers.child
        return child is not None and child.is_protected

    def _has_only_checked_the_issuer(self) -> bool:
        """A protected server does that when it starts. The welcome text then stays."""
        exchanges = self.traffic.exchanges
        if not self._is_protected or len(exchanges) > _CHECKS_OF_THE_ISSUER:
            return False
        return not any(exchange.era or exchange.is_problem for exchange in exchanges)

    def _select(self, exchange: CapturedExchange | None, note: Note | None = None) -> None:
        self.selected = exchange
        self._show_rows(note, reveal=True)
        self._draw_detail()
        self._draw_status()

    def on_row_list_chosen(self, event: RowList.Chosen) -> None:
        self.is_following = False
        if isinstance(event.row, Note):
            self._select(event.row.exchange, event.row)
        else:
            self._select(event.row)

    # Drawing.

    def _show_rows(self, chosen: Note | None = None, *, reveal: bool) -> None:
        """Put each list's cursor on the selection. With `reveal`, scroll to it too."""
        row = self.selected
        if row and row.root and self.view.folds_calls:
            row = row.root

        cursor = position(self.view.exchanges, row) if row else None
        self.exchanges.show(cursor, reveal=cursor if reveal else None)

        # An empty pane stays in sight, and gives its width to Traffic.
        both_have_rows = self.classifications.rows and self.reports.rows
        self.set_class(not both_have_rows, "stacked")

        self._show_notes(self.classifications, chosen, reveal=reveal)
        self._show_notes(self.reports, chosen, reveal=reveal)

    def _show_notes(self, pane: NotePane, chosen: Note | None, *, reveal: bool) -> None:
        pane.set_class(not pane.rows, "empty")
        cursor = pane.cursor_for(self.selected, chosen)

        if not reveal:
            pane.show(cursor)
        elif self.is_following and pane.rows:
            pane.show(cursor, reveal=len(pane.rows) - 1)
        else:
            pane.show(cursor, reveal=cursor)

    def _draw_detail(self) -> None:
        self._detail_drawn_at = time.monotonic()
        self._is_detail_stale = False

        if self.selected:
            self.detail.show(self.selected)
        elif self.traffic.exchanges and not self._has_only_checked_the_issuer():
            text = Text("Nothing matches the filter. Press escape to clear it.")
            self.detail.show_text("Detail", text)
        else:
            text = welcome.welcome(self._url, Palette.of(self.app), is_protected=self._is_protected)
            self.detail.show_text("How to connect", text)

    def _draw_status(self) -> None:
        total = len(self.traffic.exchanges)
        shown = len(self.view.exchanges)
        count = f"{total:,}" if shown == total else f"{shown:,} of {total:,}"

        self._status.show(count, self._status_word(), self._warnings(), self._caption())

    def _status_word(self) -> str:
        if self.is_paused:
            return "PAUSED"
        if self.is_loading:
            return "loading"
        if self.is_following:
            return "following"
        return "press f to follow"

    def _warnings(self) -> list[str]:
        warnings = []
        if self._filter.error:
            warnings.append(self._filter.error)

        damaged = list(self._follower.damage.items())
        for name, damage in damaged[-_MOST_DAMAGE_WARNINGS:]:
            warnings.append(f"{damage} in {name}")

        if self.traffic.dropped:
            warnings.append(f"the oldest {self.traffic.dropped:,} exchanges are no longer shown")
        return warnings

    def _caption(self) -> str:
        if self.is_following and self.closing_caption:
            return self.closing_caption
        return self.caption_of(self.selected) if self.selected else ""

    # Filtering and finding.

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        # Inside the filter, a slash is an ordinary character.
        if action == "filter":
            return self.focused is not self._filter
        return True

    def action_filter(self) -> None:
        self._filter.open()

    def _rebuild(self) -> None:
        self.view.rebuild()
        rows = self.view.exchanges

        if not rows:
            self._select(None)
        elif self.is_following:
            self._select(rows[-1])
        elif self.selected and position(rows, self.selected) is not None:
            self._select(self.selected)
        else:
            self._select(rows[0])

    def action_back(self) -> None:
        if self.has_class("zoomed"):
            self.action_zoom()
        elif self._filter.display:
            self._filter.put("")

    def action_problem(self, step: int) -> None:
        """Select the next problem, or with a step of -1 the previous. The search wraps around."""
        rows = self.view.exchanges
        start = self.exchanges.cursor or 0

        for distance in range(1, len(rows) + 1):
            row = rows[(start + step * distance) % len(rows)]
            if row.is_problem:
                self.is_following = False
                self._select(row)
                return

        self.notify("No exchange here has a problem.", timeout=2)

    @work
    async def action_counts(self) -> None:
        counted = self.traffic.class_counts.most_common()

        labels = []
        for name, count in counted:
            summary = ALL_CLASSES[name].summary if name in ALL_CLASSES else ""
            labels.append((f"{count:>6,} {name}", summary))

        picker = Picker("Classes: choose one to filter by", labels)
        index = await self.app.push_screen_wait(picker)
        if index is not None:
            name, _ = counted[index]
            self._filter.put(f"class:{name}")

    @work
    async def action_sessions(self) -> None:
        clients = sorted(self.traffic.clients.values(), key=lambda client: -client.last_seen)
        labels = [
            (f"{client.transport} {client.name[:_LONGEST_CLIENT_NAME]}", client.describe())
            for client in clients
        ]

        title = "Connections and sessions: choose one to filter by"
        index = await self.app.push_screen_wait(Picker(title, labels, classes="wrapping"))
        if index is not None:
            self._filter.put(f'session:"{clients[index].name}"')

    # The view.

    def action_pause(self) -> None:
        self.is_paused = not self.is_paused
        self._draw_status()

    def action_follow(self) -> None:
        self.is_following = not self.is_following
        self.is_paused = False

        if self.is_following and self.view.exchanges:
            self._select(self.view.exchanges[-1])
        else:
            self._select(self.selected)

    def action_fold(self) -> None:
        folds_calls = not self.view.folds_calls
        self.view.folds_calls = folds_calls
        self.exchanges.folds_calls = folds_calls

        if self.selected and self.selected.root:
            self.selected = self.selected.root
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

        zoomed = None
        if not self.has_class("zoomed"):
            focused = (pane for pane in panes if pane.has_focus_within)
            zoomed = next(focused, self.detail)

        self.set_class(zoomed is not None, "zoomed")
        for pane in panes:
            pane.display = zoomed is None or pane is zoomed
        self.query_one("#panes").display = zoomed is not self.detail
        self.query_one("#notes").display = zoomed is not self.exchanges
        self.on_resize()

    # Opening other screens.

    def action_help(self) -> None:
        self.app.push_screen(Notice("Keys and marks", help_text(Palette.of(self.app))))

    def action_view(self) -> None:
        if not self.selected:
            return

        documents = documents_of(self.selected.events())
        if documents:
            self.app.push_screen(Viewer(documents))

    def action_diagram(self) -> None:
        if self.selected:
            self.app.push_screen(Sequence(self.traffic, self.selected, self._redact))

    def action_compose(self, from_selection: bool) -> None:
        request = _request_of(self.selected) if from_selection and self.selected else None
        self.is_following = True
        self.post_message(self.Compose(request, self._receiver_of(self.selected)))

    def _receiver_of(self, exchange: CapturedExchange | None) -> Target | None:
        request = _request_of(exchange) if exchange else None
        if exchange is None or exchange.client is None or request is None:
            return None
        return self._servers.receiver_of(request, exchange.client.server_command)

    # Copying and exporting.

    @work
    async def action_copy(self, kind: str) -> None:
        """With nothing selected, copy what the welcome text shows."""
        url = self._url
        if self.selected:
            call = self.selected.whole_call()
            pieces = export(call, kind, self._redact, list(self.traffic.exchanges))
            text = await asyncio.to_thread("".join, pieces)
        elif url and kind == "markdown":
            text = welcome.curl_line(url)
        else:
            text = welcome.config_entry(url)

        self.app.copy_to_clipboard(text)
        self.notify("Copied, if the terminal allows it (OSC 52).", timeout=2)

    @work
    async def action_export(self, whole_view: bool) -> None:
        selection = [self.selected] if self.selected else []
        chosen = self.view.exchanges if whole_view else selection
        if not chosen:
            self.notify("There is nothing to export.", timeout=2)
            return

        # Each call is exported whole, and once, however many of its steps are chosen.
        calls = dict.fromkeys(exchange.root or exchange for exchange in chosen)
        steps = [step for call in calls for step in call.whole_call()]

        receiver = self._receiver_of(steps[-1])
        if receiver is None or receiver in self._servers.own:
            receiver = parse_target(self._url or "refserver stdio")
        await export_by_hand(
            self.app, steps, self._redact, receiver, everything=self.traffic.exchanges
        )

    @property
    def _url(self) -> str | None:
        """The URL of the server that the inspector started, if that server is working."""
        child = self._servers.child
        if child and not child.trouble:
            return str(child.http)
        return None


def _request_of(exchange: CapturedExchange) -> Frame | None:
    first = exchange.places[0].load() if exchange.places else None
    if isinstance(first, Frame) and first.direction == "to-server":
        return first
    return None
