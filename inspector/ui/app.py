import asyncio
import signal
import sys
from collections.abc import Iterable
from functools import partial

from textual import work
from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.screen import Screen

from inspector.capture.follow import Follower
from inspector.capture.model import Traffic
from inspector.capture.reader import CaptureReader
from inspector.client.child import ChildServer
from inspector.client.demo import tour
from inspector.client.links import Target, own_server
from inspector.ui.composer.screen import Composer
from inspector.ui.overview.screen import Overview
from inspector.ui.trio_thread import TrioThread
from refserver.events.capture import default_directory, is_live
from refserver.protocol.text import describe

_DEMO_PAUSE = 0.06


class Inspector(App[None]):
    """Shows `file`, or else every live capture."""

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
        redact: Iterable[str] = (),
    ) -> None:
        super().__init__()
        self._child, self._wants_demo, self._targets = child, demo, list(targets)
        traffic = Traffic()
        follower = Follower(traffic, [file]) if file else Follower(traffic, [], default_directory())
        source = file.path.name if file else str(child.http) if child else "every live capture"
        self.overview = Overview(traffic, follower, source, child, redact, follows=not file or is_live(file.path))
        self.composer: Composer | None = None
        self._trio_thread = TrioThread()

    def get_default_screen(self) -> Screen[None]:
        return self.overview

    def on_mount(self) -> None:
        if not self.is_headless and sys.platform != "win32":
            for number in (signal.SIGTERM, signal.SIGHUP):  # leave as `q` does, with the terminal restored
                asyncio.get_running_loop().add_signal_handler(number, self.exit)
        if self._wants_demo:
            self._run_demo()

    def on_unmount(self) -> None:
        self._trio_thread.stop()

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        for binding in screen.BINDINGS:
            if isinstance(binding, Binding) and binding.description and binding.action != "app.quit":
                about = f"{binding.tooltip} ({self.get_key_display(binding.with_key(binding.key.partition(',')[0]))})"
                yield SystemCommand(binding.description, about.strip(), partial(screen.run_action, binding.action))
        yield from (
            each for each in super().get_system_commands(screen) if each.title in ("Theme", "Quit", "Screenshot")
        )

    async def on_overview_compose(self, event: Overview.Compose) -> None:
        if self.composer is None:
            own = [self._child.http, self._child.stdio] if self._child else [Target(command=own_server("stdio"))]
            self.composer = Composer(self._trio_thread, own, self._targets)
            self.install_screen(self.composer, "composer")
        if self.screen is self.overview:
            await self.push_screen("composer")
            self.composer.start_from(event.frame)

    @work
    async def _run_demo(self) -> None:
        assert self._child
        try:
            for target in (self._child.http, self._child.stdio):
                await self._trio_thread.run(partial(tour, target, _DEMO_PAUSE))
        except Exception as error:
            self.notify(f"The demo stopped: {describe(error)}", severity="error", markup=False, timeout=20)
