import dataclasses
import math
import time
from collections.abc import Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import trio
from textual import work
from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.events import Event, Key, Paste
from textual.screen import Screen

from inspector.capture.follow import Follower, with_other_parts
from inspector.capture.model import CapturedExchange
from inspector.capture.reader import CaptureReader
from inspector.capture.traffic import Traffic
from inspector.client.target import Target
from inspector.oauth.options import Options
from inspector.system import platform
from inspector.traffic.limits import Limits
from inspector.ui.browser.call_screen import CallScreen
from inspector.ui.browser.screen import Browser
from inspector.ui.composer.history import History
from inspector.ui.composer.screen import Composer
from inspector.ui.keeping import keep_as_a_test
from inspector.ui.origin import origin_of, request_of
from inspector.ui.overview.screen import Overview
from inspector.ui.own_server import demo as tour
from inspector.ui.own_server.child import ChildServer
from inspector.ui.sequence.screen import Sequence
from inspector.ui.servers import Servers
from inspector.ui.typing_ahead import TypingAhead
from inspector.ui.verdicts.probes import Probes
from inspector.ui.verdicts.screen import VerdictScreen
from inspector.ui.widgets.server_picker import find_server
from inspector.ui.widgets.sign_in_prompt import SignInPrompt
from refserver.events.directory import default_directory, is_live
from refserver.protocol.text import describe, visible

_DEMO_PAUSE = 0.06


class Inspector(App[None]):
    """Shows `file`, or every live capture. A Python change in `watched` restarts the child."""

    CSS_PATH = "inspector.tcss"
    TITLE = "refinspect"
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (120, "wide")]

    def __init__(
        self,
        *,
        file: CaptureReader | None = None,
        child: ChildServer | None = None,
        demo: bool = False,
        targets: Iterable[Target] = (),
        unusable: Iterable[str] = (),
        redact: Iterable[str] = (),
        watched: Path | None = None,
        sign_in: Options | None = None,
        limits: Limits | None = None,
        picture: tuple[Traffic, CapturedExchange] | None = None,
    ) -> None:
        """With `picture`, it starts on the sequence picture of that exchange."""
        super().__init__()
        self._picture = picture
        self._redact = tuple(redact)
        self._wants_demo = demo
        self._watched = watched
        # Its text, and the time at which it goes.
        self._latest_notice = "", 0.0

        sign_in = dataclasses.replace(
            sign_in or Options(), prompt=self._prompt_for_sign_in, tell=self._warn_of_sign_in
        )
        self.servers = Servers(child, targets, unusable, sign_in, limits or Limits())
        self.typing_ahead = TypingAhead(self, super().on_event)

        traffic = Traffic()
        if file:
            follower = Follower(traffic, with_other_parts(file))
        else:
            follower = Follower(traffic, [], default_directory())
        follows = not file or is_live(file.path)
        self.overview = Overview(
            traffic,
            follower,
            file.path.name if file else None,
            self.servers,
            redact,
            follows=follows,
            only_pid=(file.header.pid or 0) if file else None,
        )
        self._probes = Probes(self, self.overview, follower, opens_at_once=file is not None)
        self.composer: Composer | None = None
        self.browser: Browser | None = None

    def get_default_screen(self) -> Screen[None]:
        return self.overview

    async def on_event(self, event: Event) -> None:
        if isinstance(event, Key | Paste) and not event.is_forwarded:
            await self.typing_ahead.take(event)
        else:
            await super().on_event(event)

    def notify(self, message: str, **options: Any) -> None:
        """A key that is pressed again does not stack up copies of its notice."""
        latest_message, shown_until = self._latest_notice
        now = time.monotonic()
        if message == latest_message and now < shown_until:
            return

        self._latest_notice = message, now + (options.get("timeout") or self.NOTIFICATION_TIMEOUT)
        super().notify(message, **options)

    def on_mount(self) -> None:
        if not self.is_headless:
            platform.on_termination(self.exit)  # leave as `q` does, with the terminal restored
        if self._picture:
            self.push_screen(Sequence(*self._picture, self._redact))
        if self._wants_demo:
            self._run_demo()
        if self._watched:
            self._reload_on_change(self._watched)

    def on_unmount(self) -> None:
        self.servers.trio_thread.stop()
        self._probes.close()
        self.overview.desk.taps.close()

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        for binding in screen.BINDINGS:
            if not isinstance(binding, Binding) or binding.action == "app.quit":
                continue

            action_name = binding.action.partition("(")[0]
            if binding.description and screen.check_action(action_name, ()):
                first_key = binding.with_key(binding.key.partition(",")[0])
                about = f"{binding.tooltip} ({self.get_key_display(first_key)})"
                run = partial(screen.run_action, binding.action)
                yield SystemCommand(binding.description, about.strip(), run)

        yield from (
            each
            for each in super().get_system_commands(screen)
            if each.title in ("Theme", "Quit", "Screenshot")
        )

    def _warn_of_sign_in(self, text: str) -> None:
        self.notify(visible(text), severity="warning", markup=False, timeout=10)

    async def _prompt_for_sign_in(self, words: str, url: str) -> str:
        """It runs in the trio thread."""
        pasted, received = trio.open_memory_channel[str](math.inf)
        shown: list[SignInPrompt] = []

        def show() -> None:
            shown.append(
                SignInPrompt(
                    words,
                    url,
                    lambda text: self.servers.trio_thread.call_soon(
                        partial(pasted.send_nowait, text)
                    ),
                )
            )
            self.push_screen(shown[0])

        self.call_later(show)
        try:
            return await received.receive()
        finally:
            self.call_later(lambda: shown[0].end())

    @cached_property
    def _history(self) -> History:
        return History(self._redact)

    async def _open_composer(self) -> Composer:
        if self.composer is None:
            self.composer = Composer(self.servers, self._history)
            self.install_screen(self.composer, "composer")
        if self.composer not in self.screen_stack:
            await self.push_screen("composer")
        return self.composer

    async def action_compose(self) -> None:
        if self.screen is not self.overview:
            return

        connection = self.browser.connection if self.browser else None
        session = connection.session if connection else None
        (await self._open_composer()).start_like(session.client if session else None)

    @work
    async def action_resend(self, at_once: bool) -> None:
        row = self.overview.selected
        request = request_of(row) if row else None
        origin = origin_of(row) if row else None
        if request is None or origin is None:
            self.notify("Select a row with a request to an MCP server.", timeout=2)
            return

        server = await find_server(self, self.servers, origin)
        if server and self.screen is self.overview:
            (await self._open_composer()).start_from(request, server, sends=at_once)

    def on_call_screen_called(self, event: CallScreen.Called) -> None:
        self.overview.follow()
        self._history.add(event.draft, [])

    async def on_call_screen_carried(self, event: CallScreen.Carried) -> None:
        (await self._open_composer()).start_from_call(event.target, event.revision, event.template)

    def on_composer_sent(self) -> None:
        self.overview.follow()

    @work
    async def action_browse(self) -> None:
        """The server of the selected row. With no such row, the one that was browsed last."""
        row = self.overview.selected
        origin = origin_of(row) if row else None
        server = await find_server(self, self.servers, origin) if origin else None
        if (origin and server is None) or self.screen is not self.overview:
            return

        if self.browser is None:
            self.browser = Browser(self.servers)
            self.install_screen(self.browser, "browser")
        self.browser.wanted = server
        self.push_screen("browser")

    @work
    async def action_keep(self) -> None:
        row = self.overview.selected
        if row is None:
            self.notify("Select a call first.", timeout=2)
            return

        command = await keep_as_a_test(self, row, self.overview.sharing)
        if command:
            await self._probes.run_new(command)

    def action_verdicts(self) -> None:
        self._probes.show_verdicts(self.overview.selected)

    def on_verdict_screen_opened(self, event: VerdictScreen.Opened) -> None:
        if isinstance(self.screen, VerdictScreen):
            self._probes.show_traffic(self.screen.results, event.result)

    @work
    async def on_verdict_screen_repeated(self, event: VerdictScreen.Repeated) -> None:
        if isinstance(self.screen, VerdictScreen):
            await self._probes.run_again(self.screen, event.result)

    @work(group="restart")
    async def action_restart(self) -> None:
        """The child server, and each process or session that the browser and the composer hold."""
        child = self.servers.child
        if child and not await self.servers.trio_thread.run(partial(_restart, child)):
            return  # a later restart has taken over

        trouble = child.trouble if child else None
        if trouble:
            self.notify(visible(trouble), severity="error", markup=False, timeout=8)
        else:
            self.clear_notifications()
            self.notify("Restarted.", timeout=2)

        calls = [screen for screen in self.screen_stack if isinstance(screen, CallScreen)]
        for screen in (self.browser, self.composer, *calls):
            if screen is not None:
                screen.reconnect()

    @work
    async def _reload_on_change(self, folder: Path) -> None:
        import watchfiles

        async for _ in watchfiles.awatch(
            folder, watch_filter=watchfiles.PythonFilter(), ignore_permission_denied=True
        ):
            self.action_restart()

    @work
    async def _run_demo(self) -> None:
        self.overview.caption_of = tour.caption_of
        try:
            for target in self.servers.own:
                await self.servers.trio_thread.run(partial(tour.tour, target, _DEMO_PAUSE))
        except Exception as error:
            self.notify(
                f"The demo stopped: {describe(error)}", severity="error", markup=False, timeout=20
            )
        self.overview.closing_caption = tour.CLOSING


async def _restart(child: ChildServer) -> bool:
    """The app's import may block, and that must not keep the inspector from ending."""
    return await trio.to_thread.run_sync(child.restart, abandon_on_cancel=True)
