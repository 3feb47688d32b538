"""The browser's session with one server. Its coroutines run in the trio thread."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

import trio

from inspector.client.contact import CAPABILITIES, Contact
from inspector.client.diagnosis import stderr_of
from inspector.client.offers import KINDS, Offer
from inspector.client.raw_http import Unreachable
from inspector.client.session import CallFailed, Session
from inspector.client.target import Target
from inspector.ui.servers import Servers
from refserver.handlers.exceptions import leaves
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Era

_LIST_SECONDS = 30
# Changes often come in a burst.
_GATHER_SECONDS = 0.2


class Connection:
    """`changed` must be thread-safe. It is called when `offers`, `state` or `trouble` does."""

    def __init__(
        self, servers: Servers, target: Target, era: Era | None, changed: Callable[[], object]
    ) -> None:
        self.target, self._changed = target, changed
        self._contact = Contact(
            target, servers.recorder_for(target), CAPABILITIES, era, tell=self._tell
        )
        self.session: Session | None = None
        self.offers: list[Offer] = []
        self.state, self.trouble = "connecting…", ""
        # Set by the screen of a call, while it runs.
        self.on_notification: Callable[[Json], object] = lambda notification: None
        self._ask_user: Callable[[Json], Awaitable[Json]] | None = None
        self._open_questions: set[trio.CancelScope] = set()
        self._scope, self._is_stale = trio.CancelScope(), trio.Event()
        self._is_settled, self._has_ended = trio.Event(), trio.Event()

    async def run(self) -> None:
        """Until it is closed, or the server is gone."""
        try:
            with self._scope:
                async with trio.open_nursery() as nursery:
                    await self._hold(nursery)
                    nursery.cancel_scope.cancel()
        except* Unreachable as raised:
            self.trouble = str(leaves(raised)[0])
        finally:
            self.session, self.state = None, "not connected"
            self._is_settled.set()
            self._has_ended.set()
            self._changed()

    async def close(self) -> None:
        self._scope.cancel()
        await self._has_ended.wait()

    async def ready(self) -> Session:
        await self._is_settled.wait()
        if self.session is None:
            raise CallFailed(f"{self.trouble or 'not connected'}; ctrl+r starts it again")
        return self.session

    async def _hold(self, nursery: trio.Nursery) -> None:
        session = Session(nursery, self._contact, _LIST_SECONDS)
        session.on_notification, session.answer = self._receive_notification, self._answer
        await session.open()
        try:
            self.session, link = session, session.client.link
            nursery.start_soon(self._keep_current, session)
            await link.is_over.wait()
            said = stderr_of(link)
            self.trouble = f"{self.target} has ended: {link.exit}" + (said and f"; stderr: {said}")
        finally:
            await session.close()

    async def _keep_current(self, session: Session) -> None:
        is_first = True
        while True:
            self._is_stale, offers, troubles = trio.Event(), list[Offer](), list[str]()
            for kind, (method, *_) in KINDS.items():
                try:
                    offers += [Offer(kind, entry) for entry in await session.listed(method)]
                except CallFailed as failure:
                    troubles.append(str(failure))
            self.offers, self.trouble = offers, "; ".join(troubles)
            self.state = f"{session.client.era} {session.client.revision}"
            self._changed()
            if is_first:
                with suppress(CallFailed):
                    await session.watch()
                    await session.ask_for_logs("debug")
                self._is_settled.set()
            is_first = False
            await self._is_stale.wait()
            await trio.sleep(_GATHER_SECONDS)

    def _tell(self, text: str) -> None:
        self.trouble = text
        self._changed()

    def _receive_notification(self, notification: Json) -> None:
        if notification["method"].endswith("/list_changed"):
            self._is_stale.set()
        self.on_notification(notification)

    @contextmanager
    def asking_user(self, ask: Callable[[Json], Awaitable[Json]]) -> Iterator[None]:
        """During a call, questions go to the user. One that outlives the call is withdrawn."""
        self._ask_user = ask
        try:
            yield
        finally:
            self._ask_user = None
            for scope in self._open_questions:
                scope.cancel()

    async def _answer(self, question: Json) -> Json:
        if self._ask_user:
            with trio.CancelScope() as scope:
                self._open_questions.add(scope)
                try:
                    return await self._ask_user(question)
                finally:
                    self._open_questions.remove(scope)

        if question.get("method") == "roots/list":
            return {"roots": []}
        return {"action": "cancel"}
