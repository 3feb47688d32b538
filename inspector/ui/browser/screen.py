"""The screen that lists what a server offers."""

from collections import defaultdict

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, VerticalScroll
from textual.message import Message
from textual.widgets import Footer, Input, Static

from inspector.client.offers import Offer
from inspector.client.target import Target
from inspector.ui.browser.call_screen import CallScreen
from inspector.ui.browser.connection import Connection
from inspector.ui.browser.list_marks import ListMarks
from inspector.ui.browser.offer_list import OfferList
from inspector.ui.browser.offer_text import change_text, offer_text
from inspector.ui.servers import Servers
from inspector.ui.typing_ahead import HoldsKeys
from inspector.ui.viewer.screen import Document, Viewer
from inspector.ui.widgets.look import Palette, safe
from inspector.ui.widgets.server_picker import pick_a_server
from inspector.ui.widgets.steady_keys import SteadyKeys
from inspector.values.lenient import dumps
from refserver.protocol import revisions
from refserver.protocol.revisions import Era
from refserver.protocol.text import shorten, visible


class Browser(SteadyKeys[None], HoldsKeys):
    BINDINGS = [
        Binding("enter", "choose", "Call", priority=True),
        Binding("ctrl+f", "view", "View", priority=True),
        Binding("ctrl+g", "other_era", "Other era", priority=True),
        Binding("ctrl+o", "other_server", "Server", priority=True),
        Binding("ctrl+r", "app.restart", "Restart", priority=True),
        Binding("escape", "back", "Back"),
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
        Binding("pageup", "move(-10)", show=False),
        Binding("pagedown", "move(10)", show=False),
    ]
    AUTO_FOCUS = "#filter"

    class Changed(Message):
        pass

    def __init__(self, servers: Servers) -> None:
        super().__init__()
        self.connection: Connection | None = None
        self.offers = OfferList()
        # The server to turn to when the screen next comes to the front.
        self.wanted: Target | None = None

        self._servers = servers
        self._era: Era | None = None
        # As the screen last heard. The connection runs in another thread, and may be further on.
        self._is_connecting = False
        self._status = Static(id="status", markup=False)
        self._about = Static(markup=False)
        self._search = Input(placeholder="Type to search; enter calls", compact=True, id="filter")
        # What was last typed for each, so that a call can be tried again.
        self._typed: dict[tuple[Target, str, str], str] = {}
        self._last_sent: defaultdict[Target, dict[str, str]] = defaultdict(dict)
        # By server and revision.
        self._marks: defaultdict[tuple[Target, str], ListMarks] = defaultdict(ListMarks)

    def compose(self) -> ComposeResult:
        yield self._status
        yield self._search
        with Container(id="halves"):
            yield self.offers
            with VerticalScroll(self._about, id="about", classes="pane") as box:
                box.border_title = "About"
        yield Footer(compact=True, show_command_palette=False)

    def on_screen_resume(self) -> None:
        wanted, self.wanted = self.wanted, None
        if wanted and (self.connection is None or self.connection.target != wanted):
            self._start_on(wanted)

        is_choosing = any(worker.group == "server" for worker in self.workers)
        if self.connection or is_choosing:
            return

        if len(self._servers.others) > 1 or self._servers.unusable:
            self.action_other_server()
        else:
            self._connect(self._servers.all[0])

    def action_back(self) -> None:
        self.let_keys_go()
        self._clear_search()
        self.app.pop_screen()

    # The server.

    @work(group="server")
    async def action_other_server(self) -> None:
        target = await pick_a_server(self.app, self._servers, "Server")
        if target:
            self._start_on(target)
        elif self.connection is None:
            self.app.pop_screen()

    def _start_on(self, target: Target) -> None:
        self._era = None
        self._clear_search()
        self._connect(target)

    def action_other_era(self) -> None:
        if self.connection:
            session = self.connection.session
            era = session.client.era if session else self._era
            self._era = "modern" if era == "legacy" else "legacy"
            self.reconnect()

    def reconnect(self) -> None:
        if self.connection:
            self._connect(self.connection.target)

    def _connect(self, target: Target) -> None:
        earlier = self.connection
        self._servers.allow_another_sign_in()

        connection = Connection(self._servers, target, self._era, self._note_change)
        if earlier and earlier.target == target:
            connection.offers = earlier.offers
        else:
            for note in target.notes:
                self.notify(visible(note), severity="warning", markup=False, timeout=10)
        self.connection = connection

        async def take_over() -> None:
            if earlier:
                await earlier.close()
            await connection.run()

        self.run_worker(self._servers.trio_thread.run(take_over), group="connection")
        self.on_browser_changed()

    def _note_change(self) -> None:
        self.post_message(self.Changed())

    def on_browser_changed(self) -> None:
        connection = self.connection
        assert connection
        # This is read before the offers, since the connection sets it after them.
        self._is_connecting = connection.is_connecting
        palette = Palette.of(self.app)

        label = shorten(self._servers.label(connection.target), max(20, self.app.size.width - 32))
        state = (f"  {connection.state}", palette.muted)
        lines = [Text.assemble((" browse ", "bold reverse"), safe(f" {label}", "bold"), state)]
        if connection.trouble:
            lines.append(safe(f" {connection.trouble}", palette.warning))
        self._status.update(Text("\n").join(lines))

        self._update_marks(connection)
        self._narrow(self.selected)
        if self.is_holding_keys and not self._is_connecting:
            self.let_keys_go()
            self.action_choose()

    # The list.

    def _update_marks(self, connection: Connection) -> None:
        session = connection.session
        if session is None or self._is_connecting:
            self.offers.marks = ListMarks()
            return

        self.offers.marks = self._marks[connection.target, session.client.revision]
        # A list that could not be read has not lost its entries.
        if not connection.trouble:
            self.offers.marks.note(connection.offers)

    @property
    def selected(self) -> Offer | None:
        cursor = self.offers.cursor
        return None if cursor is None else self.offers.rows[cursor]

    def on_input_changed(self) -> None:
        self._narrow(None)

    def _clear_search(self) -> None:
        with self._search.prevent(Input.Changed):
            self._search.value = ""
        self._narrow(self.selected)

    def _narrow(self, kept: Offer | None) -> None:
        """The cursor stays on `kept`, if that is still in the list."""
        offers = self.connection.offers if self.connection else []
        typed = self._search.value.lower().strip()
        found = _matching(offers, typed) + _matching(self.offers.marks.removed, typed)

        keys = [(offer.kind, offer.name) for offer in found]
        cursor = 0 if found else None
        if kept and (kept.kind, kept.name) in keys:
            cursor = keys.index((kept.kind, kept.name))

        self.offers.empty = "nothing matches" if offers else ""
        self.offers.set_rows(found)
        self.offers.show(cursor, reveal=cursor)
        self.on_row_list_chosen()

    def action_move(self, by: int) -> None:
        self.offers.action_step(by)

    def on_row_list_chosen(self) -> None:
        session = self.connection.session if self.connection else None
        revision = session.client.revision if session else revisions.LEGACY[0]

        offer = self.selected
        if offer is None:
            self._about.update("")
            return

        palette = Palette.of(self.app)
        change = change_text(offer, self.offers.marks, palette)
        self._about.update(change + offer_text(offer, revision, palette))

    def action_view(self) -> None:
        if self.selected:
            self.app.push_screen(Viewer([Document(self.selected.kind, dumps(self.selected.entry))]))

    def action_choose(self) -> None:
        offer = self.selected
        if self.connection is None:
            return
        if offer is None:
            # It is chosen once the list has arrived.
            if self._is_connecting:
                self.hold_keys()
            else:
                self.let_keys_go()
            return

        key = self.connection.target, offer.kind, offer.name

        def keep(typed: str | None) -> None:
            self._typed[key] = typed or ""
            self._clear_search()

        typed = self._typed.get(key)
        last_sent = self._last_sent[self.connection.target]
        screen = CallScreen(self._servers, lambda: self.connection, offer, typed, last_sent)
        self.app.push_screen(screen, keep)


def _matching(offers: list[Offer], typed: str) -> list[Offer]:
    """Those that have every word, with the best matches of a name first."""

    def has_every_word(offer: Offer) -> bool:
        text = f"{offer.kind} {offer.role} {offer.name} {offer.about}".lower()
        return all(word in text for word in typed.split())

    def rank(offer: Offer) -> tuple[bool, bool, bool]:
        name = offer.name.lower()
        return name != typed, not name.startswith(typed), typed not in name

    return sorted(filter(has_every_word, offers), key=rank)
