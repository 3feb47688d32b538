"""A clean session for each case. On stdio that is a process, which some cases may share."""

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.cases.case import Case
from inspector.client.client import Client, HandshakeFailed
from inspector.client.links import hold_link
from inspector.client.stdio_link import StdioLink
from inspector.probe.evidence import Trial
from inspector.probe.outage import JustEnded
from inspector.probe.setup import Setup
from inspector.scenario.symptom import Symptom
from inspector.system.failures import Unreachable
from inspector.traffic.labels import label_of
from inspector.traffic.requests import initialize_params
from inspector.values.lenient import dumps
from refserver.protocol import revisions

# Until a process has been timed, its start is taken to last this long.
_USUAL_START_SECONDS = 5


class OtherRevision(Exception):
    """The server has agreed to another revision than the case needs."""


@dataclass
class Session:
    client: Client
    # Cases of one kind may use it, one after the other. With None, no other case may.
    kind: str | None = None
    used_by: JustEnded = field(default_factory=JustEnded)


async def prepare(case: Case, client: Client, timeout: float) -> None:
    """Do as much of the legacy handshake as the case wants."""
    if client.era == "modern" or case.opening.handshake == "none":
        return

    if case.opening.handshake == "full":
        await client.handshake(timeout)
    else:
        params = initialize_params(client.revision, client.capabilities)
        await client.call("initialize", params, timeout)


class Sessions:
    def __init__(self, setup: Setup, recorder: TrafficRecorder, open_links: trio.Semaphore) -> None:
        self._setup = setup
        self._recorder = recorder
        self._open_links = open_links
        self._is_stdio = setup.target.url is None

        self._starting = trio.CapacityLimiter(os.cpu_count() or 1)
        self._slowest_start: float = _USUAL_START_SECONDS
        self._idle: defaultdict[str, list[Session]] = defaultdict(list)

    def kind_for(self, case: Case, revision: str, may_share_legacy: bool) -> str | None:
        era = revisions.ERAS[revision]
        if self._setup.is_serial or not self._is_stdio or era not in case.opening.shares_process_in:
            return None

        # A scenario may cancel the id that a single frame uses, and a server may remember that.
        kind = f"{revision} {'scenarios' if case.is_scenario else 'frames'}"
        if era == "modern":
            return kind
        if may_share_legacy:
            return f"{kind} {dumps(case.opening.capabilities[era])!r}"
        return None

    def seconds_to_start(self, case: Case, revision: str) -> float:
        """More time for a case that is the first to speak to its process."""
        return self._slowest_start if self._is_stdio and _speaks_first(case, revision) else 0

    async def take(
        self, case: Case, revision: str, kind: str | None, timeout: float, processes: trio.Nursery
    ) -> Session:
        """Raises `HandshakeFailed`, `Unreachable` or `OtherRevision`."""
        idle = self._take_idle(case, kind)
        if idle:
            return idle
        if not self._is_stdio:
            return Session(await self._new_client(case, revision, timeout, processes))

        async with self._starting:
            # One may have become free while this case has waited for its turn to start one.
            idle = self._take_idle(case, kind)
            if idle:
                return idle

            began = trio.current_time()
            client = await self._new_client(case, revision, self._setup.start_timeout, processes)
            if not self._setup.is_serial:  # or it has also waited for the last process to end
                self._slowest_start = max(self._slowest_start, 2 * (trio.current_time() - began))
        return Session(client, kind)

    def _take_idle(self, case: Case, kind: str | None) -> Session | None:
        if not kind or not self._idle[kind]:
            return None

        session = self._idle[kind].pop()
        era = session.client.era
        session.client.link.case = label_of(case.name, era)
        session.client.capabilities = case.opening.capabilities[era]
        return session

    async def _new_client(
        self, case: Case, revision: str, timeout: float, processes: trio.Nursery
    ) -> Client:
        era = revisions.ERAS[revision]
        link = await hold_link(processes, self._setup.target, self._recorder, self._open_links)
        link.resumes = True
        link.case = label_of(case.name, era)
        client = Client(link, revision, case.opening.capabilities[era])

        try:
            if self._is_stdio and era == "modern" and not _speaks_first(case, revision):
                # Wait until it is up, so that its start is not taken for silence.
                await client.handshake(timeout)
            await prepare(case, client, timeout)
            if client.revision != revision:
                raise OtherRevision
        except (HandshakeFailed, OtherRevision):
            await self.end(client)
            link.released.set()
            raise
        return client

    def give_back(self, session: Session, case: Case, trial: Trial) -> None:
        client = session.client
        if session.kind and _leaves_process_clean(case, trial):
            session.used_by.add(label_of(case.name, client.era))
            self._idle[session.kind].append(session)
        else:
            client.link.released.set()

    async def end(self, client: Client) -> None:
        with suppress(Unreachable):
            await client.end_session()

    def take_crashed(self) -> list[Session]:
        """The processes that have died while they waited for their next case."""
        crashed = []
        for sessions in self._idle.values():
            for session in list(sessions):
                link = session.client.link
                if isinstance(link, StdioLink) and link.exit:
                    sessions.remove(session)
                    link.released.set()
                    if link.process.returncode:  # a server may end by itself when it is idle
                        crashed.append(session)
        return crashed

    def release_idle(self) -> None:
        for sessions in self._idle.values():
            for session in sessions:
                session.client.link.released.set()
        self._idle.clear()


def _speaks_first(case: Case, revision: str) -> bool:
    """A case for both eras that has no handshake means only the legacy one by that."""
    is_meant = revision in revisions.LEGACY or case.eras == ["modern"]
    return case.opening.handshake == "none" and is_meant


def _leaves_process_clean(case: Case, trial: Trial) -> bool:
    seen = trial.seen
    has_sent_nothing = seen.stop is not None and seen.stop.miss.step is case.steps[0]
    if case.opening.leaves_state and not has_sent_nothing:
        return False

    if case.is_scenario:
        has_findings = bool(trial.certain or trial.doubts)
        return seen.is_unchanged and not (has_findings or seen.has_open_requests or seen.lack)

    gathered = seen.gathered
    if gathered is None or not seen.is_unchanged or seen.symptom not in (None, Symptom.SILENCE):
        return False

    may_still_respond = seen.has_timed_out or (case.patience and not gathered.responses)
    return not may_still_respond and b'"initialize"' not in gathered.sent[:999]
