"""The browser's session with one server. Its coroutines run in the trio thread."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import trio

from inspector.checks.finding import Finding
from inspector.client.contact import CAPABILITIES, Contact
from inspector.client.diagnosis import stderr_note
from inspector.client.offers import KINDS, Offer, with_files_and_apps
from inspector.client.questions import Answer
from inspector.client.session import Session
from inspector.client.target import Target
from inspector.system.failures import CallFailed, Unreachable
from inspector.traffic.extensions import SHOWS_APPS
from inspector.ui.servers import Servers
from inspector.values.lenient import dig
from refserver.handlers.exceptions import leaves
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Era

_CONNECTING = "connecting…"
# The browser shows an app's HTML as text, and never runs it.
_DECLARED = {**CAPABILITIES, "extensions": {**CAPABILITIES["extensions"], **SHOWS_APPS}}
_LIST_SECONDS = 30
# Changes often come in a burst.
_GATHER_SECONDS = 0.2


class Connection:
    """`changed` must be thread-safe. It is called when `offers`, `state` or `trouble` does."""

    def __init__(
        self, servers: Servers, target: Target, era: Era | None, changed: Callable[[], object]
    ) -> None:
        self.target = target
        self.session: Session | None = None
        self.offers: list[Offer] = []
        self.state = _CONNECTING
        self.trouble = ""
        # Set by the screen of a call.
        self.on_notification: Callable[[Json], object] = lambda notification: None
        self.on_finding: Callable[[Finding], object] = lambda finding: None

        self._changed = changed
        recorder = servers.separate_recorder_for(target)
        recorder.on_finding = self._receive_finding
        self._contact = Contact(target, recorder, _DECLARED, era, tell=self._tell)
        self._ask_user: Answer | None = None
        self._open_questions: set[trio.CancelScope] = set()

        self._call_scope: trio.CancelScope | None = None
        self._call_has_ended = trio.Event()

        self._scope = trio.CancelScope()
        self._is_stale = trio.Event()
        self._is_settled = trio.Event()
        self._has_ended = trio.Event()

    @property
    def is_connecting(self) -> bool:
        return self.state == _CONNECTING

    async def run(self) -> None:
        """Until it is closed, or the server is gone."""
        try:
            with self._scope:
                async with trio.open_nursery() as nursery:
                    await self._hold(nursery)
                    nursery.cancel_scope.cancel()
        except* Unreachable as raised:
            self.trouble = str(leaves(raised)[0])
            if self._contact.era:
                self.trouble = f"no {self._contact.era} era here; ctrl+g goes back. {self.trouble}"
        finally:
            self.session = None
            self.state = "not connected"
            self._is_settled.set()
            self._has_ended.set()
            self._changed()

    async def close(self) -> None:
        # A call is cancelled first, while the server can still be told.
        if self._call_scope:
            self._call_scope.cancel()
            await self._call_has_ended.wait()

        self._scope.cancel()
        await self._has_ended.wait()

    async def ready(self) -> Session:
        await self._is_settled.wait()
        if self.session is None:
            raise CallFailed(f"{self.trouble or 'not connected'}; ctrl+r starts it again")
        return self.session

    async def complete(self, params: Json) -> Any:
        """The values that the server suggests, or None."""
        if self.session is None or not self.session.completes:
            return None

        try:
            result = await self.session.once("completion/complete", params)
        except CallFailed:
            return None
        return dig(result, "completion", "values")

    async def _hold(self, nursery: trio.Nursery) -> None:
        session = Session(nursery, self._contact, _LIST_SECONDS)
        session.on_notification = self._receive_notification
        session.answer = self._answer
        await session.open()

        try:
            self.session = session
            link = session.client.link
            async with trio.open_nursery() as keeping:
                keeping.start_soon(self._keep_current, session)
                await link.is_over.wait()
                keeping.cancel_scope.cancel()

            self.trouble = f"{self.target} has ended: {link.exit}{stderr_note(link)}"
        finally:
            await session.close()

    async def _keep_current(self, session: Session) -> None:
        await self._read_lists(session)
        with suppress(CallFailed):
            await session.subscriptions.watch()
            await session.ask_for_logs("debug")
        self._is_settled.set()

        while True:
            await self._is_stale.wait()
            await trio.sleep(_GATHER_SECONDS)
            await self._read_lists(session)

    async def _read_lists(self, session: Session) -> None:
        self._is_stale = trio.Event()
        offers = []
        troubles = []

        for kind in KINDS:
            try:
                entries = await session.listed(KINDS[kind].list_method)
            except CallFailed as failure:
                entries = failure.items
                troubles.append(str(failure))
            offers += [Offer(kind, entry) for entry in entries]

        self.offers = with_files_and_apps(offers)
        self.trouble = "; ".join(dict.fromkeys(troubles))
        self.state = f"{session.client.era} {session.client.revision}"
        self._changed()

    def _tell(self, text: str) -> None:
        self.trouble = text
        self._changed()

    def _receive_notification(self, notification: Json) -> None:
        if notification["method"].endswith("/list_changed"):
            self._is_stale.set()
        if self.session and not self.session.is_about_an_earlier_call(notification):
            self.on_notification(notification)

    def _receive_finding(self, finding: Finding) -> None:
        if finding.blames_the_server:
            self.on_finding(finding)

    @contextmanager
    def calling(self, ask: Answer) -> Iterator[None]:
        """During a call, questions go to the user. One that outlives the call is withdrawn."""
        scope = self._call_scope = trio.CancelScope()
        has_ended = self._call_has_ended = trio.Event()
        self._ask_user = ask

        try:
            with scope:
                yield
        finally:
            has_ended.set()
            if self._call_scope is scope:
                self._call_scope = None
                self._ask_user = None
                for question in self._open_questions:
                    question.cancel()

        if scope.cancelled_caught:
            raise CallFailed("the call was cancelled, since the connection was opened again")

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
