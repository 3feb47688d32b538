"""The screen that lists what a server offers."""

from rich.text import Text
from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, VerticalScroll
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Footer, Input, Static

from inspector.client.offers import Offer
from inspector.client.target import Target
from inspector.ui.browser.call_screen import CallScreen
from inspector.ui.browser.connection import Connection
from inspector.ui.browser.offer_text import offer_text
from inspector.ui.servers import Servers
from inspector.ui.viewer.screen import Document, Viewer
from inspector.ui.widgets.look import Palette, cell, safe
from inspector.ui.widgets.picker import Picker
from inspector.ui.widgets.row_list import Cells, RowList
from inspector.ui.widgets.target_prompt import TargetPrompt
from inspector.wire.lenient import dumps
from refserver.protocol import revisions
from refserver.protocol.revisions import Era
from refserver.protocol.text import shorten


class OfferList(RowList[Offer], can_focus=False):
    def cells(self, row: Offer, line: int, width: int, palette: Palette) -> Cells:
        room = min(width - 9, max(28, len(row.name) + 2))
        about = cell(row.about[:200].partition("\n")[0], width - 9 - room)
        return [
            (cell(row.kind, 9), palette.muted),
            (cell(row.name[:400], room), None),
            (about, palette.muted),
        ]


class Browser(Screen[None]):
    BINDINGS = [
        Binding("enter", "choose", "Call"),
        Binding("ctrl+f", "view", "View", priority=True),
        Binding("ctrl+g", "other_era", "Other era", priority=True),
        Binding("ctrl+o", "other_server", "Server", priority=True),
        Binding("ctrl+r", "app.restart", "Restart", priority=True),
        Binding("escape", "app.pop_screen", "Back"),
        *(
            Binding(key, f"move({by})", show=False)
            for key, by in (("up", -1), ("down", 1), ("pageup", -10), ("pagedown", 10))
        ),
    ]
    AUTO_FOCUS = "#filter"

    class Changed(Message):
        pass

    def __init__(self, servers: Servers) -> None:
        super().__init__()
        self._servers = servers
        self.connection: Connection | None = None
        self._era: Era | None = None
        self._status, self._about = Static(id="status", markup=False), Static(markup=False)
        self._search = Input(placeholder="Type to search; enter calls", compact=True, id="filter")
        self.offers = OfferList("Offered", [], "", "offers")
        # What was last typed for each, so that a call can be tried again.
        self._typed: dict[tuple[Target, str, str], str] = {}

    def compose(self) -> ComposeResult:
        yield self._status
        yield self._search
        with Container(id="halves"):
            yield self.offers
            with VerticalScroll(self._about, id="about", classes="pane") as box:
                box.border_title = "About"
        yield Footer(compact=True, show_command_palette=False)

    def on_screen_resume(self) -> None:
        if self.connection is None and not any(worker.group == "server" for worker in self.workers):
            if len(self._servers.others) > 1 or self._servers.unusable:
                self.action_other_server()
            else:
                self._connect(self._servers.all[0])
        self._search.select_all()

    # The server.

    @work(group="server")
    async def action_other_server(self) -> None:
        known, unusable = self._servers.all, self._servers.unusable
        choices = [(self._servers.label(each), "") for each in known]
        choices += [
            ("another server…", "a URL or a command"),
            *(("unusable", why) for why in unusable),
        ]
        index = await self.app.push_screen_wait(Picker("Server", choices))
        target = known[index] if index is not None and index < len(known) else None
        if index == len(known) and (text := await self.app.push_screen_wait(TargetPrompt())):
            target = self._servers.add(text)
        elif index is not None and index > len(known):
            self.notify(
                safe(unusable[index - len(known) - 1]).plain,
                severity="error",
                markup=False,
                timeout=10,
            )
        if target:
            self._era = None
            self._connect(target)
        elif self.connection is None:
            self.app.pop_screen()

    def action_other_era(self) -> None:
        if self.connection:
            era = self.connection.session.client.era if self.connection.session else self._era
            self._era = "modern" if era == "legacy" else "legacy"
            self.reconnect()

    def reconnect(self) -> None:
        if self.connection:
            self._connect(self.connection.target)

    def _connect(self, target: Target) -> None:
        earlier = self.connection
        self._servers.allow_another_sign_in()
        self.connection = connection = Connection(
            self._servers, target, self._era, lambda: self.post_message(self.Changed())
        )
        connection.offers = earlier.offers if earlier and earlier.target == target else []

        async def take_over() -> None:
            if earlier:
                await earlier.close()
            await connection.run()

        self.run_worker(self._servers.trio_thread.run(take_over), group="connection")
        self.on_browser_changed()

    def on_browser_changed(self) -> None:
        assert self.connection
        palette, label = (
            Palette.of(self.app),
            shorten(self._servers.label(self.connection.target), max(20, self.app.size.width - 32)),
        )
        title = Text.assemble(
            (" browse ", "bold reverse"),
            safe(f" {label}", "bold"),
            (f"  {self.connection.state}", palette.muted),
        )
        trouble = (
            [safe(f" {self.connection.trouble}", palette.warning)]
            if self.connection.trouble
            else []
        )
        self._status.update(Text("\n").join([title, *trouble]))
        self._narrow(self.selected)

    # The list.

    @property
    def selected(self) -> Offer | None:
        return self.offers.rows[self.offers.cursor] if self.offers.cursor is not None else None

    def on_input_changed(self) -> None:
        self._narrow(None)

    def _narrow(self, kept: Offer | None) -> None:
        typed = self._search.value.lower().strip()
        found = [
            offer
            for offer in (self.connection.offers if self.connection else ())
            if all(
                word in f"{offer.kind} {offer.name} {offer.about}".lower() for word in typed.split()
            )
        ]
        found.sort(
            key=lambda each: (
                (name := each.name.lower()) != typed,
                not name.startswith(typed),
                typed not in name,
            )
        )
        self.offers.rows[:] = found
        same = (
            at
            for at, each in enumerate(found)
            if kept and (each.kind, each.name) == (kept.kind, kept.name)
        )
        self.offers.show(at := next(same, 0) if found else None, reveal=at)
        self.on_row_list_chosen()

    def action_move(self, by: int) -> None:
        self.offers.action_step(by)

    def on_row_list_chosen(self) -> None:
        session = self.connection and self.connection.session
        revision = session.client.revision if session else revisions.LEGACY[0]
        self._about.update(
            offer_text(self.selected, revision, Palette.of(self.app)) if self.selected else ""
        )

    def action_view(self) -> None:
        if self.selected:
            self.app.push_screen(Viewer([Document(self.selected.kind, dumps(self.selected.entry))]))

    @on(Input.Submitted)
    def action_choose(self) -> None:
        if (offer := self.selected) and self.connection:
            key = self.connection.target, offer.kind, offer.name
            screen = CallScreen(self._servers, lambda: self.connection, offer, self._typed.get(key))
            self.app.push_screen(screen, lambda typed: self._typed.update({key: typed or ""}))
