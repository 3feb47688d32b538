"""First contact: finding a server's era and its transport, as 2026-07-28 has a client do it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.client import eras
from inspector.client.client import Client, HandshakeFailed
from inspector.client.diagnosis import START_SECONDS, diagnose, is_http_sse, report_slow_start
from inspector.client.link import Link
from inspector.client.links import hold_link
from inspector.client.target import Target
from inspector.system.failures import Unreachable
from inspector.traffic.extensions import APPS, SHOWS_APPS
from inspector.values.lenient import dig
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

# Gets each client before it is used.
Prepare = Callable[[Client], None]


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

    async def open(self, nursery: trio.Nursery, prepare: Prepare) -> Client:
        """Raises `Unreachable` with a diagnosis."""
        link = await hold_link(nursery, self.target, self.recorder)
        link.resumes = True

        outcome = None
        try:
            outcome = await self._shake_hands(link, prepare)
            if isinstance(outcome, Client):
                return outcome
            second_try = await self._second_try(link, outcome)
        finally:
            if not isinstance(outcome, Client):
                link.released.set()
        return await second_try.open(nursery, prepare)

    async def _second_try(self, link: Link, failure: HandshakeFailed) -> "Contact":
        target = self.target

        # It may be a legacy server that has died of the other era's first request.
        if self.era is None and link.exit and target.command:
            return replace(self, era="legacy")

        is_refused_post = failure.sent.status in (400, 404, 405) and failure.response is None
        if target.url and is_refused_post and self.era != "modern" and await is_http_sse(link):
            return replace(self, target=replace(target, url=None, sse_url=target.url))

        raise Unreachable(await diagnose(link, failure, self.start_timeout))

    async def _shake_hands(self, link: Link, prepare: Prepare) -> Client | HandshakeFailed:
        """Try the modern era. If that fails, or is not responded to in time, try the legacy one."""
        # HTTP+SSE is older than the modern era.
        only_era = self.era or ("legacy" if self.target.sse_url else None)
        outcomes: dict[Era, Client | HandshakeFailed] = {}
        has_modern_failed = trio.Event()

        async def try_era(era: Era) -> None:
            client = Client(link, revisions.NEWEST[era], self._declared_in(era))
            prepare(client)
            failure = await eras.shake_hands(client, self.start_timeout)
            outcomes[era] = failure or client

            is_first_of_two = era == "modern" and only_era is None
            if failure and is_first_of_two and eras.may_try_the_other_era(failure):
                has_modern_failed.set()
            else:
                attempts.cancel_scope.cancel()

        async with trio.open_nursery() as attempts:
            attempts.start_soon(report_slow_start, link, self.tell)
            attempts.start_soon(try_era, only_era or "modern")
            if only_era is None:
                await _wait_for_modern(link, has_modern_failed)
                if link.exit and outcomes:
                    attempts.cancel_scope.cancel()  # a process that has ended can answer nothing
                else:
                    attempts.start_soon(try_era, "legacy")

        best = _best_of(list(outcomes.values()))
        if isinstance(best, Client):
            prepare(best)
            if only_era is None and "modern" not in outcomes:
                self.tell(eras.note_on_silence("server/discover", eras.DISCOVER_SECONDS))
        return best

    def _declared_in(self, era: Era) -> Json:
        """Extensions begin with the modern revisions. Only that of apps is declared before them."""
        if era == "modern":
            return self.capabilities

        declared = {key: value for key, value in self.capabilities.items() if key != "extensions"}
        if dig(self.capabilities, "extensions", APPS):
            declared["extensions"] = SHOWS_APPS
        return declared


async def _wait_for_modern(link: Link, has_failed: trio.Event) -> None:
    """The time of a sign-in does not count."""
    while not has_failed.is_set():
        with trio.move_on_after(eras.DISCOVER_SECONDS):
            await has_failed.wait()
        if not link.signing_in:
            break
    await trio.lowlevel.checkpoint()


def _best_of(outcomes: list[Client | HandshakeFailed]) -> Client | HandshakeFailed:
    """A client, or else the failure that names the server's revisions, or else the last."""
    for outcome in outcomes:
        if isinstance(outcome, Client):
            return outcome

    failures = [each for each in outcomes if isinstance(each, HandshakeFailed)]
    return next(filter(eras.supported_revisions, failures), failures[-1])
