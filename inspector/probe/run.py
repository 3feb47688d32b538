"""Finding a server's eras, and giving each case a clean session."""

import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.client.client import Client, HandshakeFailed
from inspector.client.diagnosis import START_SECONDS, diagnose, report_slow_start
from inspector.client.links import Link, StdioLink, hold_link, open_link
from inspector.client.raw_http import Unreachable
from inspector.client.target import Target
from inspector.probe import listing
from inspector.probe.catalogue import Case, Tools
from inspector.probe.observe import observe, prepare
from inspector.probe.verdict import Finding, judge
from inspector.wire.lenient import dig, dumps
from refserver.protocol import revisions
from refserver.protocol.revisions import Era

NO_SESSION = "no session could be opened"

# A case runs alone unless it takes longer than this; then the next starts beside it.
_STAGGER = 0.1
_START_SKEW = 1
_MOST_AT_ONCE = {"stdio": 8, "http": 48}
_LIST_SECONDS = 10


@dataclass
class Probe:
    target: Target
    tools: Tools
    timeout: float = 2.0
    recorder: TrafficRecorder | None = None
    is_serial: bool = False
    start_timeout: float = START_SECONDS
    # Called with a message when the server is slow to start.
    tell: Callable[[str], None] = lambda text: None
    # The newest revision that the server speaks in each of its eras.
    eras: dict[Era, str] = field(default_factory=dict)
    # What its lists have shown, and the findings of the cases that have run so far.
    listed: list[Finding] = field(default_factory=list)
    _done: dict[int, Finding] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._starting = trio.CapacityLimiter(os.cpu_count() or 1)
        self._idle: defaultdict[str, list[Client]] = defaultdict(list)
        self._shares_sessions = False
        self._task_tools: set[tuple[Era, str]] = set()
        # Why no further case can run, once that is so.
        self._stopped = ""
        self._links = trio.Semaphore(1 if self.is_serial else 1000)

    @property
    def findings(self) -> list[Finding]:
        return [self._done[index] for index in sorted(self._done)]

    async def find_eras(self, wanted: tuple[Era, ...] = ("modern", "legacy")) -> None:
        """Raises `Unreachable`, with the diagnosis, if the server speaks none of them."""
        recorder, complaints = self.recorder or TrafficRecorder(None), dict[Era, str]()
        lists, waiting = listing.Listing(recorder), {era: trio.CancelScope() for era in wanted}

        async def try_era(era: Era) -> None:
            async with self._links, open_link(self.target, recorder) as link:
                client = Client(link, revisions.NEWEST[era])
                link.resumes, link.case = True, f"{listing.NAME}@{era}"
                with waiting[era]:
                    try:
                        await self._open_with_progress(client, is_told=era == wanted[-1])
                    except HandshakeFailed as failure:
                        if era == wanted[-1] or dig(failure.response, "error", "data", "supported"):
                            complaints[era] = await diagnose(link, failure, self.start_timeout)
                        return
                    self.eras[era] = client.revision
                if era in self.eras:
                    # A legacy server may ignore the other era's first request.
                    for scope in waiting.values() if not self.is_serial else ():
                        scope.deadline = trio.current_time() + self.timeout + _START_SKEW
                    await self._look_around(client, lists)

        async with trio.open_nursery() as nursery:
            for era in wanted:
                nursery.start_soon(try_era, era)
        if not self.eras:
            raise Unreachable(complaints.get(wanted[0]) or complaints[wanted[-1]])
        self.eras = {era: self.eras[era] for era in wanted if era in self.eras}
        self.listed.sort(key=lambda finding: finding.revision, reverse=True)

    async def _open_with_progress(self, client: Client, is_told: bool) -> None:
        failure = None
        async with trio.open_nursery() as nursery:
            nursery.start_soon(
                report_slow_start,
                client.link,
                lambda text: self.tell(text) if is_told and not self.eras else None,
            )
            try:
                await client.handshake(self.start_timeout)
            except HandshakeFailed as raised:
                failure = raised
            nursery.cancel_scope.cancel()
        if failure:
            raise failure

    async def _look_around(self, client: Client, lists: listing.Listing) -> None:
        findings, has_all_tools = await lists.read(client, max(self.timeout, _LIST_SECONDS))
        self.listed += findings
        for kind, (name, _) in self.tools.items():
            if (
                has_all_tools and name not in client.conversation.server.tools
            ):  # a misspelling is not the server's fault
                raise Unreachable(f"--{kind}-tool: the server lists no tool {name!r}")
            if listing.needs_a_task(client, name):
                self._task_tools.add((client.era, kind))
        if client.era == "legacy" and isinstance(client.link, StdioLink):
            # Cases reuse ids, so they can share a session only if the server allows that.
            client.link.case, served = "id-used-again@legacy", []
            for _ in range(2):
                sent = await client.send(client.build("ping", {}, 1))
                await sent.wait(lambda: sent.response_to(1), self.timeout)  # noqa: B023
                served.append(dig(sent.response_to(1), "result") is not None)
            self._shares_sessions = all(served)
        await client.end_session()

    def plan(self, cases: list[Case]) -> list[tuple[Case, str]]:
        planned = []
        for case in cases:
            if self.target.transport in case.transports:
                applying = [
                    found
                    for era, newest in self.eras.items()
                    if (found := case.revision_for(era, newest))
                ]
                # On stdio, to save time, a case that names no era runs in one.
                is_once = self.target.transport == "stdio" and not case.eras and not case.revisions
                planned += [
                    (case, revision) for revision in (applying[:1] if is_once else applying)
                ]
        return planned

    async def run(
        self, planned: list[tuple[Case, str]], on_finding: Callable[[Finding], None]
    ) -> None:
        room = trio.Semaphore(_MOST_AT_ONCE[self.target.transport])

        async def run_one(index: int, done: trio.Event) -> None:
            self._done[index] = await self._run_case(*planned[index], processes)
            on_finding(self._done[index])
            room.release()
            done.set()

        async with trio.open_nursery() as processes:
            async with trio.open_nursery() as nursery:
                for index in sorted(
                    range(len(planned)), key=lambda index: -planned[index][0].patience
                ):
                    await room.acquire()
                    nursery.start_soon(run_one, index, done := trio.Event())
                    with trio.move_on_after(_STAGGER):
                        await done.wait()
            for clients in self._idle.values():
                for client in clients:
                    client.link.released.set()

    async def _run_case(
        self, case: Case, revision: str, processes: trio.Nursery, *, afresh: bool = False
    ) -> Finding:
        def skipped(why: str) -> Finding:
            return Finding(case, revision, self.target.transport, "skipped", why)

        era = revisions.ERAS[revision]
        if missing := [kind for kind in case.needs if kind not in self.tools]:
            return skipped(f"needs --{missing[0]}-tool")
        if tasks := [kind for kind in case.needs if (era, kind) in self._task_tools]:
            return skipped(f"the --{tasks[0]}-tool runs only as a task")
        if self._stopped:
            return skipped(self._stopped)
        if era == "legacy" and revision > self.eras[era]:
            return skipped(f"the server does not support {revision}")
        kind = self._kind_of_session(case, revision)
        client = self._idle[kind].pop() if kind and self._idle[kind] and not afresh else None
        is_shared = client is not None
        try:
            client = client or await self._new_client(case, revision, processes)
        except (HandshakeFailed, Unreachable) as error:
            return skipped(f"{NO_SESSION}: {error}")
        if client.revision != revision:
            client.link.released.set()
            return skipped(f"the server does not support {revision}")
        client.link.case, client.capabilities = f"{case.name}@{era}", case.capabilities
        seen = await observe(case, client, self.tools, self.timeout)
        with suppress(Unreachable):
            await client.end_session()
        finding = judge(case, revision, self.target.transport, seen)
        # A late response, or state from an earlier case, may affect a shared process. So a verdict
        # against the server must be confirmed with a new process.
        is_doubtful = (
            is_shared and finding.verdict in ("fails", "warns") and seen.symptom != "flood"
        )
        if seen.symptom == "flood" or (seen.symptom == "exit" and self.target.url):
            self._stopped = "the server floods" if seen.symptom == "flood" else "the server is gone"
        is_settled = seen.is_unchanged and seen.symptom in (None, "silence") and not case.first
        if (
            kind
            and is_settled
            and (seen.responses or not case.patience)
            and b'"initialize"' not in seen.sent.body[:999]
        ):
            self._idle[kind].append(client)
        else:
            client.link.released.set()
        return (
            await self._run_case(case, revision, processes, afresh=True) if is_doubtful else finding
        )

    def _kind_of_session(self, case: Case, revision: str) -> str | None:
        """Cases of one kind may share a process. Only a legacy server has state: its handshake."""
        if self.is_serial or self.target.url:
            return None
        if revision in revisions.MODERN:
            return revision
        return (
            f"{revision} {dumps(case.capabilities)!r}"
            if self._shares_sessions and case.handshake == "full" and "refinspect-" not in case.send
            else None
        )

    async def _new_client(self, case: Case, revision: str, processes: trio.Nursery) -> Client:
        async with self._starting:
            link: Link = await hold_link(processes, self.target, self.recorder, self._links)
            client = Client(link, revision, case.capabilities)
            link.resumes, link.case = True, f"{case.name}@{client.era}"
            try:
                if isinstance(link, StdioLink) and client.era == "modern":
                    await client.handshake(
                        self.start_timeout
                    )  # so that its start is not taken for silence
                await prepare(
                    case,
                    client,
                    self.start_timeout if isinstance(link, StdioLink) else self.timeout,
                )
            except HandshakeFailed:
                link.released.set()
                raise
        return client
