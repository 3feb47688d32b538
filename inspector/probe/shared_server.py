"""The one HTTP server that all cases share: whose turn it is, and whether it still serves."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from enum import Enum, auto

import trio

from inspector.checks.http import GATEWAY_STATUSES
from inspector.client.client import Client, HandshakeFailed
from inspector.client.links import open_link
from inspector.probe.hosting import Host
from inspector.probe.setup import Setup
from inspector.system.failures import Unreachable
from inspector.system.raw_http import CONNECT_SECONDS
from inspector.traffic.ending import Ending

_TOO_MANY_REQUESTS = 429
_POLL_SECONDS = 0.25
# For a supervisor to start a dead server again.
_SUPERVISOR_SECONDS = 5


class State(Enum):
    SERVING = auto()
    # It takes connections, and does not respond.
    SILENT = auto()
    GONE = auto()
    # It says that it has had too many requests.
    REFUSING = auto()


class SharedServer:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self.host = Host(setup) if setup.target.command else None

        self._door = trio.StrictFIFOLock()
        self._inside = 0
        self._has_left = trio.lowlevel.ParkingLot()

    @asynccontextmanager
    async def turn(self, *, alone: bool) -> AsyncIterator[None]:
        """A turn alone waits until the others have ended, and lets no new one begin."""
        async with self._door:
            if alone:
                while self._inside:
                    await self._has_left.park()
                yield
                return
            self._inside += 1

        try:
            yield
        finally:
            self._inside -= 1
            self._has_left.unpark_all()

    async def wait_for_rest(self, revision: str, patience: float) -> State:
        """Wait until the server has got over what it was sent, or has shown that it will not.

        Our own slow calls may keep it busy for long, and so may its limit on requests. One that
        can be restarted gets only `patience` seconds.
        """
        began = trio.current_time()
        longest = patience if self.host else max(patience, self._setup.start_timeout)

        while True:
            state = await self._state(revision, longest)
            waited = trio.current_time() - began
            has_exited = self.host is not None and self.host.has_exited

            if has_exited:
                return State.GONE
            limit = min(patience, _SUPERVISOR_SECONDS) if state is State.GONE else longest
            if state is State.SERVING or waited >= limit:
                return state
            await trio.sleep(_POLL_SECONDS)

    async def _state(self, revision: str, timeout: float) -> State:
        """It is no part of a case, so it is not recorded."""
        async with open_link(self._setup.target) as link:
            client = Client(link, revision)
            began = trio.current_time()
            try:
                await client.handshake(timeout)
            except HandshakeFailed as failure:
                # A closed port refuses at once. A busy server's full backlog lets us wait.
                has_waited = trio.current_time() - began >= CONNECT_SECONDS
                is_busy = has_waited and failure.sent.ending == Ending.UNREACHABLE
                return State.SILENT if is_busy else state_after(failure)

            with suppress(Unreachable):
                await client.end_session()
        return State.SERVING


def state_after(failure: HandshakeFailed) -> State:
    sent = failure.sent
    if sent.status == _TOO_MANY_REQUESTS:
        return State.REFUSING
    if sent.status in GATEWAY_STATUSES or sent.ending in (Ending.UNREACHABLE, Ending.CUT):
        return State.GONE
    return State.SERVING if sent.status else State.SILENT
