"""The event streams that are open through the HTTP tap, for what a user does to a live session."""

from collections.abc import Awaitable, Callable
from typing import Protocol

import trio

from inspector.tap.control import CannotDo
from inspector.tap.gate import Gate
from inspector.tap.orders import Stream


class OpenStream(Protocol):
    @property
    def session(self) -> str | None: ...

    @property
    def request_id(self) -> str:
        """Empty for a GET."""

    async def insert(self, data: bytes) -> None: ...

    def cut_by_hand(self) -> None: ...


class OpenStreams:
    """Make it under trio. The control channel calls its methods from another thread."""

    def __init__(self, gate: Gate) -> None:
        # Oldest first. The values mean nothing.
        self.open: dict[OpenStream, None] = {}
        self._gate = gate
        self._token = trio.lowlevel.current_trio_token()

    def send(self, stream: Stream, data: bytes) -> None:
        async def insert() -> None:
            await self._find(stream, may_be_another=True).insert(data)

        self._run(insert)

    def cut(self, stream: Stream) -> None:
        async def cut_it() -> None:
            self._find(stream, may_be_another=False).cut_by_hand()

        self._run(cut_it)

    def end_session(self, session: str | None) -> None:
        if session is None:
            raise CannotDo("This client has no session. Cut one of its streams instead.")

        async def cut_all() -> None:
            for each in self._of_session(session):
                each.cut_by_hand()

        self._gate.expire(session)
        self._run(cut_all)

    def _run(self, function: Callable[[], Awaitable[None]]) -> None:
        try:
            trio.from_thread.run(function, trio_token=self._token)
        except (trio.RunFinishedError, trio.Cancelled):
            raise CannotDo("The tap has ended.") from None

    def _of_session(self, session: str | None) -> list[OpenStream]:
        return [each for each in self.open if each.session == session]

    def _find(self, wanted: Stream, *, may_be_another: bool) -> OpenStream:
        streams = self._of_session(wanted.session)
        named = [each for each in streams if each.request_id == wanted.request_id]

        # With no session, another stream may be another client's.
        if not named and may_be_another and wanted.session:
            named = [each for each in streams if not each.request_id] or streams
        if not named:
            raise CannotDo("The client has no such stream open, so nothing can reach it now.")
        return named[-1]
