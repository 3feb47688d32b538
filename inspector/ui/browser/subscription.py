"""The call screen's subscription to one resource."""

from collections.abc import Callable
from contextlib import suppress

from rich.text import Text

from inspector.system.failures import CallFailed
from inspector.ui.browser.connection import Connection
from inspector.ui.browser.result_pane import ResultPane
from inspector.ui.trio_thread import TrioThread
from inspector.ui.widgets.look import Palette, safe


class Subscription:
    def __init__(self, trio_thread: TrioThread, result: ResultPane) -> None:
        # None while nothing is subscribed to.
        self.uri: str | None = None
        # Whether the resource has changed since it was last read.
        self.is_stale = False

        self._trio_thread = trio_thread
        self._result = result

    async def start(
        self, connection: Connection, uri: str, listen_to: Callable[[Connection], None]
    ) -> None:
        self.uri = None

        async def subscribe() -> None:
            session = await connection.ready()
            listen_to(connection)
            await session.subscriptions.subscribe(uri, session.timeout)

        palette = Palette.of(self._result.app)
        try:
            await self._trio_thread.run(subscribe)
        except CallFailed as failure:
            self._result.add_news(safe(f"not subscribed: {failure}", palette.warning))
        else:
            self.uri = uri
            self._result.add_news(Text("subscribed", palette.good))

    def end(self, connection: Connection | None) -> None:
        session = connection.session if connection else None
        uri = self.uri
        self.uri = None

        async def unsubscribe() -> None:
            with suppress(CallFailed):
                if session and uri:
                    await session.subscriptions.unsubscribe(uri)

        # The app's worker outlasts the screen.
        self._result.app.run_worker(self._trio_thread.run(unsubscribe))
