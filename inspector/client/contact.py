"""First contact: finding a server's era, as 2026-07-28 has a client of both eras do it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.client.client import Client, HandshakeFailed
from inspector.client.diagnosis import START_SECONDS, diagnose, report_slow_start
from inspector.client.link import Link
from inspector.client.links import hold_link
from inspector.client.raw_http import Unreachable
from inspector.client.target import Target
from inspector.wire.lenient import dig
from refserver.protocol import envelope, revisions
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Era

# What a client declares that has a user to ask.
CAPABILITIES: Json = {
    "elicitation": {"form": {}, "url": {}},
    "sampling": {},
    "roots": {},
    "extensions": {envelope.TASKS: {}},
}

# A legacy server may ignore `server/discover`, which looks like a slow start.
# After this time, both eras are tried.
_ERA_DETECTION_SECONDS = 2


@dataclass
class Contact:
    target: Target
    recorder: TrafficRecorder | None = None
    capabilities: Json = field(default_factory=dict)
    # None to find it.
    era: Era | None = None
    start_timeout: float = START_SECONDS
    # Called with a progress message while the server is slow to start.
    tell: Callable[[str], None] = lambda text: None

    async def open(self, nursery: trio.Nursery, prepare: Callable[[Client], None]) -> Client:
        """Raises `Unreachable` with a diagnosis. `prepare` gets each client before it is used."""
        for era in (self.era, "legacy"):
            link = await hold_link(nursery, self.target, self.recorder)
            link.resumes, outcome = True, None
            try:
                async with trio.open_nursery() as waiting:
                    waiting.start_soon(report_slow_start, link, self.tell)
                    outcome = await self._shake_hands(link, era, prepare)
                    waiting.cancel_scope.cancel()
                if isinstance(outcome, Client):
                    return outcome
                if (
                    era or not link.exit
                ):  # else it may be a legacy server that died of the other era's opening
                    raise Unreachable(await diagnose(link, outcome, self.start_timeout))
            finally:
                if not isinstance(outcome, Client):
                    link.released.set()
        raise AssertionError

    async def _shake_hands(
        self, link: Link, era: Era | None, prepare: Callable[[Client], None]
    ) -> Client | HandshakeFailed:
        outcomes: dict[Era, Client | HandshakeFailed] = {}
        modern_failed = trio.Event()

        async def try_era(era: Era) -> None:
            # Extensions begin with the modern revisions.
            declared = {
                key: value
                for key, value in self.capabilities.items()
                if era == "modern" or key != "extensions"
            }
            prepare(client := Client(link, revisions.NEWEST[era], declared))
            try:
                await self._negotiate(client)
            except HandshakeFailed as failure:
                outcomes[era] = failure
                modern_failed.set()
                if era == "modern" and not failure.sent.is_refused:
                    return
            else:
                outcomes[era] = client
                prepare(client)
            attempts.cancel_scope.cancel()

        async with trio.open_nursery() as attempts:
            attempts.start_soon(try_era, era or "modern")
            if era is None:
                while not modern_failed.is_set():
                    with trio.move_on_after(_ERA_DETECTION_SECONDS):
                        await modern_failed.wait()
                    if not link.signing_in:
                        break
                await trio.lowlevel.checkpoint()
                attempts.start_soon(try_era, "legacy")
        opened = [each for each in outcomes.values() if isinstance(each, Client)]
        failures = [each for each in outcomes.values() if isinstance(each, HandshakeFailed)]
        return opened[0] if opened else next(filter(_supported, failures), failures[-1])

    async def _negotiate(self, client: Client) -> None:
        try:
            await client.handshake(self.start_timeout)
        except HandshakeFailed as failure:
            if client.era == "legacy" or client.revision not in _supported(failure):
                raise
            await client.handshake(
                self.start_timeout
            )  # it has refused the revision, and then offered it


def _supported(failure: HandshakeFailed) -> list[object]:
    offered = dig(failure.response, "error", "data", "supported")
    return offered if isinstance(offered, list) else []
