"""The screen with the three panes."""

import time
from collections.abc import Callable, Iterable

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Horizontal
from textual.screen import Screen
from textual.widgets import Footer

from inspector.capture.follow import Follower
from inspector.capture.model import CapturedExchange, Note
from inspector.capture.traffic import Traffic
from inspector.capture.view import Order, View
from inspector.ui.holding.desk import Desk
from inspector.ui.overview import comparing, filter_pickers, row_actions, selection, welcome
from inspector.ui.overview.detail_pane import DetailPane
from inspector.ui.overview.feed import Feed
from inspector.ui.overview.filter_bar import FilterBar
from inspector.ui.overview.help_text import help_text
from inspector.ui.overview.note_pane import NotePane
from inspector.ui.overview.sharing import Sharing
from inspector.ui.overview.status_lines import StatusLines
from inspector.ui.overview.traffic_pane import TrafficPane
from inspector.ui.sequence.screen import Sequence
from inspector.ui.sequence.timeline import Timeline
from inspector.ui.servers import Servers
from inspector.ui.viewer.screen import Viewer, documents_of
from inspector.ui.widgets.look import Palette
from inspector.ui.widgets.notice import Notice
from inspector.ui.widgets.row_list import RowList

_DETAIL_INTERVAL_SECONDS = 0.5


class Overview(Screen[None]):
    BINDINGS = [
        Binding("b", "app.browse", "Browse", tooltip="List a server's tools, and call one"),
        Binding("c", "app.compose", "Compose", tooltip="Write and send a request"),
        # With priority, so that the next characters go to the filter and not to key bindings.
        Binding("slash", "filter", "Filter", priority=True, tooltip="Show only some exchanges"),
        Binding("n", "problem(1)", "Problem", tooltip="Go to the next problem", show=False),
        Binding("a", "actions", "Actions", tooltip="All that can be done with the selected row"),
        *row_actions.BINDINGS,
        Binding("question_mark", "help", "Help", tooltip="Show the keys and marks"),
        Binding("q", "app.quit", "Quit"),
        Binding("ctrl+c", "app.quit", show=False),
        Binding("r", "raw", "Raw", tooltip="Show frames raw or pretty", show=False),
        Binding("z", "zoom", "Zoom", tooltip="Maximise the pane, or restore it", show=False),
        Binding("R", "app.restart", "Restart", tooltip="Restart the server", show=False),
        Binding(
            "N", "problem(-1)", "Previous problem", tooltip="Go to the previous problem", show=False
        ),
        Binding("E", "export(True)", "Export view", tooltip="Export all that is shown", show=False),
        Binding("space,p", "pause", "Pause", tooltip="Pause or resume the traffic", show=False),
        Binding("f", "follow", "Follow", tooltip="Keep the newest exchange selected", show=False),
        Binding(
            "g", "fold", "Fold calls", tooltip="One row for all the steps of a call", show=False
        ),
        Binding("o", "sort", "Sort", tooltip="The slowest or the largest first", show=False),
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

    def __init__(
        self,
        traffic: Traffic,
        follower: Follower,
        file_name: str | None,
        servers: Servers,
        redact: Iterable[str],
        *,
        follows: bool,
        only_pid: int | None = None,
    ):
        super().__init__()
        self.traffic = traffic
        self.view = View(traffic)
        self._feed = Feed(follower)
        self._servers = servers
        self.sharing = Sharing(traffic, servers, tuple(redact))

        self.desk = Desk(self, traffic, only_pid)

        self.selected: CapturedExchange | None = None
        self.is_following = follows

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
        # During a visit from a probe's verdicts, it goes back there.
        self._way_back: Callable[[], None] | None = None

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
        self._feed.read()
        self.desk.keep_up()
        changed = self.view.update()
        has_moved = self._update_selection()

        if has_moved or self.selected in changed:
            self._is_detail_stale = True
        is_detail_due = time.monotonic() > self._detail_drawn_at + _DETAIL_INTERVAL_SECONDS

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
        self.set_timer(self._feed.poll_interval(len(changed)), self._tick)

    def _update_selection(self) -> bool:
        """Return whether the selection has moved."""
        rows = self.view.exchanges
        if not rows:
            return False

        before = self.selected
        if self.is_following and self._has_only_checked_the_issuer():
            return False
        if self.is_following:
            self.selected = selection.to_follow(rows)
        elif self.selected is None:
            self.selected = rows[0]
        return self.selected is not before

    @property
    def _is_protected(self) -> bool:
        child = self._servers.child
        return child is not None and child.is_protected

    def _has_only_checked_the_issuer(self) -> bool:
        """A protected server does that when it starts. The welcome text then stays."""
        return self._is_protected and selection.has_only_checks_of_the_issuer(self.traffic)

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

        cursor = self.view.position_of(row) if row else None
        self.exchanges.show(cursor, reveal=cursor if reveal else None)

        # An empty pane stays in sight, and gives its width to Traffic.
        both_have_rows = self.classifications.rows and self.reports.rows
        self.set_class(not both_have_rows, "stacked")

        self.exchanges.hide_uniform_columns(self.traffic.routes)
        self.set_class(len(self.exchanges.hidden) > 1, "roomy")
        self.set_class(bool(self.reports.rows), "reporting")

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
            url = self._servers.working_url
            text = welcome.welcome(url, Palette.of(self.app), is_protected=self._is_protected)
            self.detail.show_text("How to connect", text)

    def _draw_status(self) -> None:
        total = len(self.traffic.exchanges)
        shown = len(self.view.exchanges)
        count = f"{total:,}" if shown == total else f"{shown:,} of {total:,}"

        self._status.show(count, self._status_word(), self._warnings(), self._caption())

    def _status_word(self) -> str:
        if self._feed.is_paused:
            return "PAUSED"
        if self._feed.is_loading:
            return "loading"
        if self.view.is_sorted:
            return f"{self.view.order.value}; o sorts"
        if self.is_following:
            return "following"
        return "press f to follow"

    def _warnings(self) -> list[str]:
        warnings = []
        if self._filter.error:
            warnings.append(self._filter.error)
        if self.desk.status:
            warnings.append(self.desk.status)

        warnings += self._feed.warnings()
        if self.traffic.dropped:
            warnings.append(f"the oldest {self.traffic.dropped:,} exchanges are no longer shown")
        return warnings

    def _caption(self) -> str:
        if self._way_back:
            return "These are the frames of one case. Escape goes back to its verdict."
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
        self._select(
            selection.after_rebuilding(self.view, self.selected, is_following=self.is_following)
        )

    def action_back(self) -> None:
        if self.has_class("zoomed"):
            self.action_zoom()
        elif self._way_back:
            way_back = self._way_back
            self.end_visit()
            way_back()
        elif self._filter.display:
            self._filter.put("")

    @property
    def is_filtering(self) -> bool:
        return self._filter.display

    def visit(self, query: str, row: CapturedExchange, way_back: Callable[[], None]) -> None:
        """Show only what matches, until escape clears the filter and calls `way_back`."""
        self._way_back = way_back
        self.is_following = False
        self._filter.put(query)
        self._select(row)

    def end_visit(self) -> None:
        if self._way_back:
            self._way_back = None
            self._filter.put("")

    def action_problem(self, step: int) -> None:
        row = selection.next_problem(self.view.exchanges, self.exchanges.cursor or 0, step)
        if row:
            self.is_following = False
            self._select(row)
        else:
            self.notify("No exchange here has a problem.", timeout=2)

    @work
    async def action_counts(self) -> None:
        text = await filter_pickers.pick_a_class(self.app, self.traffic)
        if text:
            self._filter.put(text)

    @work
    async def action_sessions(self) -> None:
        text = await filter_pickers.pick_a_session(self.app, self.traffic)
        if text:
            self._filter.put(text)

    # The view.

    def action_pause(self) -> None:
        self._feed.is_paused = not self._feed.is_paused
        self._draw_status()

    def action_follow(self) -> None:
        self.is_following = not self.is_following
        self._feed.is_paused = False
        self._sort(Order.ARRIVAL)

        if self.is_following and self.view.exchanges:
            self._select(self.view.exchanges[-1])
        else:
            self._select(self.selected)

    def follow(self) -> None:
        """Keep the newest exchange selected from now on."""
        self.is_following = True
        self._sort(Order.ARRIVAL)

    def action_sort(self) -> None:
        orders = list(Order)
        self._sort(orders[(orders.index(self.view.order) + 1) % len(orders)])

        if self.view.is_sorted:
            self.is_following = False
            self._select(next(iter(self.view.exchanges), None))

    def _sort(self, order: Order) -> None:
        if order is not self.view.order:
            self.view.order = order
            self.exchanges.order = order
            self._rebuild()

    def action_hide_setup(self) -> None:
        self._filter.add("-is:setup")

    def action_fold(self) -> None:
        folds_calls = not self.view.folds_calls
        self.view.folds_calls = folds_calls
        self.exchanges.folds_calls = folds_calls

        if self.selected and self.selected.root:
            self.selected = self.selected.root
        self._rebuild()

    def action_clear(self) -> None:
        self.traffic.clear()
        self.follow()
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

    @work
    async def action_actions(self) -> None:
        row = self.selected
        if row is None:
            self.notify("No row is selected.", timeout=2)
            return

        # The selection must not move on to newer traffic while the menu is open.
        was_following = self.is_following
        self.is_following = False

        chosen = await row_actions.choose(self.app, row)
        if chosen:
            await self.run_action(chosen.action)
        else:
            self.is_following = was_following

    @work
    async def action_rule(self) -> None:
        await self.desk.set_a_rule(self.selected, self._filter.value)

    @work
    async def action_held(self) -> None:
        await self.desk.review()

    @work
    async def action_tell(self) -> None:
        if self.selected:
            await self.desk.tell_the_client(self.selected)

    def action_view(self) -> None:
        if not self.selected:
            return

        documents = documents_of(self.selected.events())
        if documents:
            self.app.push_screen(Viewer(documents))

    def action_diagram(self) -> None:
        if self.selected:
            self.app.push_screen(Sequence(self.traffic, self.selected, self.sharing.redact))

    @work
    async def action_timeline(self) -> None:
        if not self.selected:
            return

        chosen = await self.app.push_screen_wait(Timeline(self.view.exchanges, self.selected))
        if chosen:
            self.is_following = False
            self._select(chosen)

    @work
    async def action_compare(self) -> None:
        if self.selected:
            await comparing.compare_with_another(self.app, self.selected, self.traffic.exchanges)

    @work
    async def action_copy(self, kind: str) -> None:
        await self.sharing.copy(self.app, self.selected, kind)

    @work
    async def action_export(self, whole_view: bool) -> None:
        selected = [self.selected] if self.selected else []
        await self.sharing.export(self.app, self.view.exchanges if whole_view else selected)
