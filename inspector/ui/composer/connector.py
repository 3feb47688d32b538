"""Connects to what the choice bar says, and tells the user when that fails."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from inspector.client.client import Client, HandshakeFailed
from inspector.client.contact import CAPABILITIES
from inspector.client.link import Link
from inspector.system.failures import Unreachable
from inspector.ui.composer.choice_bar import Choice, ChoiceBar
from inspector.ui.composer.sessions import OpenSession, SessionPool
from inspector.ui.composer.transcript import Transcript
from inspector.ui.trio_thread import TrioThread

T = TypeVar("T")


class Connector:
    def __init__(
        self, trio_thread: TrioThread, pool: SessionPool, bar: ChoiceBar, transcript: Transcript
    ) -> None:
        self.pool = pool
        # The choice that was last connected to, and its session if that succeeded.
        self.chosen: Choice | None = None
        self.session: OpenSession | None = None

        self._trio_thread = trio_thread
        self._bar = bar
        self._transcript = transcript

    @property
    def client(self) -> Client:
        """With no session, it is one that can only build messages."""
        if self.session:
            return self.session.client

        link = Link(self._bar.target, self._trio_thread.nursery)
        return Client(link, self._bar.revision, CAPABILITIES)

    async def find_the_era(self) -> None:
        """A server that has just been chosen may lack the era that the last one was used in."""
        choice = self._bar.choice
        if not choice.handshake:
            return

        self._transcript.border_subtitle = "connecting…"
        find = partial(self.pool.revision_for, choice.target, choice.revision)
        with suppress(Unreachable):  # `connect` says why
            revision = await self._trio_thread.run(find)
            if choice == self._bar.choice:
                self._bar.choose_revision(revision)

    async def connect(self) -> bool:
        """Returns False if the user has chosen something else meanwhile."""
        choice = self._bar.choice
        if choice != self.chosen:
            self.session = None
        self.chosen = choice

        self._bar.update_handshake_label()
        self._transcript.border_subtitle = "connecting…"

        session = await self.attempt(partial(self.pool.session, *choice))
        if choice != self._bar.choice:
            return False

        self.session = session
        self._transcript.border_subtitle = ""
        return True

    async def attempt(self, function: Callable[[], Awaitable[T]]) -> T | None:
        """Run it in the trio thread. If it cannot connect, show why and return None."""
        target = self._bar.target
        try:
            return await self._trio_thread.run(function)
        except Unreachable as error:
            self._transcript.note(str(error))
        except HandshakeFailed as error:
            remedy = "Try another revision, or turn the handshake off."
            self._transcript.note(f"{target}: {error}. {remedy}")
        return None
