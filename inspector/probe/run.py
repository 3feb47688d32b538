"""Probing a server: finding its eras, and giving each case a clean session."""

import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.checks.finding import Finding
from inspector.client.client import Client, HandshakeFailed
from inspector.client.diagnosis import START_SECONDS, diagnose, report_slow_start
from inspector.client.links import hold_link, open_link
from inspector.client.raw_http import Unreachable
from inspector.client.stdio_link import StdioLink
from inspector.client.target import Target
from inspector.probe import evidence, listing
from inspector.probe.catalogue import Case, Tools
from inspector.probe.ledger import Ledger
from inspector.probe.observe import Observation, observe, prepare
from inspector.probe.result import CaseResult
from inspector.probe.verdict import Judgement, as_it_binds, judge
from inspector.wire.lenient import dig, dumps
from refserver.events.capture import Capture
from refserver.protocol import revisions
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Era

NO_SESSION = "no session could be opened"

# A case runs alone unless it takes longer than this. Then the next starts beside it.
_STAGGER_SECONDS = 0.1
# Two processes of one server are ready within this time of each other.
_START_SKEW_SECONDS = 1
_LIST_SECONDS = 10
# Other cases keep an HTTP server busy, so a handshake may take this many timeouts.
_TIMEOUTS_FOR_A_HANDSHAKE = 5
_MOST_AT_ONCE = {"stdio": 8, "http": 48}

# These say that the server stopped serving. A wrong response is then beside the point.
_NOT_SERVING = ("exit", "hang", "flood")


class Probe:
    def __init__(
        self,
        target: Target,
        tools: Tools,
        timeout: float = 2.0,
        capture: Capture | None = None,
        is_serial: bool = False,
        start_timeout: float = START_SECONDS,
        tell: Callable[[str], None] = lambda text: None,
    ) -> None:
        """`tell` is called with a message when the server is slow to start."""
        self._target = target
        self._tools = tools
        self._timeout = timeout
        self._is_serial = is_serial
        self._start_timeout = start_timeout
        self._tell = tell

        self._recorder = TrafficRecorder(capture, scripted="client")
        self._ledger = Ledger(self._recorder)

        # The newest revision that the server supports in each of its eras.
        self.eras: dict[Era, str] = {}
        # The kinds of tool that run only as tasks, in each era.
        self._task_tools: set[tuple[Era, str]] = set()
        self._results: dict[int, CaseResult] = {}
        # Why no further case can run, once that is so.
        self._stopped = ""

        self._starting = trio.CapacityLimiter(os.cpu_count() or 1)
        self._open_links = trio.Semaphore(1 if is_serial else 1000)
        # On stdio: the processes that the next case may use, by the kind of their session.
        self._idle: defaultdict[str, list[Client]] = defaultdict(list)
        self._may_share_sessions = False

    def results(self, *, with_lists: bool = True) -> list[CaseResult]:
        """The results so far. Those of the lists come first."""
        listed = []
        if with_lists:
            for era, revision in self.eras.items():
                listed += listing.results_of(self._ledger, era, revision, self._target.transport)

        in_order = [self._results[index] for index in sorted(self._results)]
        return listed + [self._ledger.filled(result, listed) for result in in_order]

    # Finding the eras.

    async def find_eras(self, wanted: tuple[Era, ...] = ("modern", "legacy")) -> None:
        """Raises `Unreachable`, with a diagnosis, if the server supports none of them."""
        complaints: dict[Era, str] = {}
        # Some servers list a tool that asks only to a client that can answer.
        declared: Json = {"elicitation": {}} if "ask" in self._tools else {}
        openings = {era: trio.CancelScope() for era in wanted}

        async def try_era(era: Era) -> None:
            is_last_resort = era == wanted[-1]
            async with self._open_links, open_link(self._target, self._recorder) as link:
                client = Client(link, revisions.NEWEST[era], declared)
                link.resumes = True
                link.case = f"{listing.NAME}@{era}"

                with openings[era]:
                    failure = await self._shake_hands(client, tells=is_last_resort)
                    if failure is None:
                        self.eras[era] = client.revision
                    elif is_last_resort or dig(failure.response, "error", "data", "supported"):
                        complaints[era] = await diagnose(link, failure, self._start_timeout)

                if era in self.eras:
                    self._limit_other_openings(list(openings.values()))
                    await self._look_around(client)

        async with trio.open_nursery() as nursery:
            for era in wanted:
                nursery.start_soon(try_era, era)

        if not self.eras:
            raise Unreachable(complaints.get(wanted[0]) or complaints[wanted[-1]])
        self.eras = {era: self.eras[era] for era in wanted if era in self.eras}

    def _limit_other_openings(self, openings: list[trio.CancelScope]) -> None:
        """The server is up. A legacy one may ignore the other era's first request for ever."""
        if not self._is_serial:
            for scope in openings:
                scope.deadline = trio.current_time() + self._timeout + _START_SKEW_SECONDS

    async def _shake_hands(self, client: Client, *, tells: bool) -> HandshakeFailed | None:
        def tell(text: str) -> None:
            if tells and not self.eras:
                self._tell(text)

        failure = None
        async with trio.open_nursery() as nursery:
            nursery.start_soon(report_slow_start, client.link, tell)
            try:
                await client.handshake(self._start_timeout)
            except HandshakeFailed as raised:
                failure = raised
            nursery.cancel_scope.cancel()
        return failure

    async def _look_around(self, client: Client) -> None:
        timeout = max(self._timeout, _LIST_SECONDS)
        has_all_tools = await listing.read_lists(client, self._ledger, timeout)

        for kind, (name, _) in self._tools.items():
            # A misspelt name is the user's mistake, and must not be blamed on the server.
            if has_all_tools and name not in client.conversation.server.tools:
                raise Unreachable(f"--{kind}-tool: the server lists no tool {name!r}")
            if listing.needs_a_task(client, name):
                self._task_tools.add((client.era, kind))

        if client.era == "legacy" and isinstance(client.link, StdioLink):
            self._may_share_sessions = await self._serves_a_repeated_id(client)
        await client.end_session()

    async def _serves_a_repeated_id(self, client: Client) -> bool:
        """Cases use the same ids, so they can share a session only if the server allows that."""
        client.link.case = "id-used-again@legacy"
        for _ in range(2):
            sent = await client.send(client.build("ping", {}, 1))
            await sent.wait_for_response(1, self._timeout)
            if dig(sent.response_to(1), "result") is None:
                await client.cancel(sent)
                return False
        return True

    # Running the cases.

    def plan(self, cases: list[Case]) -> list[tuple[Case, str]]:
        """Each case that applies, with each revision to run it in."""
        transport = self._target.transport
        planned = []

        for case in cases:
            if transport not in case.transports:
                continue

            candidates = [case.revision_for(era, newest) for era, newest in self.eras.items()]
            applying = [revision for revision in candidates if revision]
            # On stdio, to save time, a case that names no era runs in one.
            if transport == "stdio" and not case.eras and not case.revisions:
                applying = applying[:1]
            planned += [(case, revision) for revision in applying]
        return planned

    async def run(self, planned: list[tuple[Case, str]], on_done: Callable[[], None]) -> None:
        room = trio.Semaphore(_MOST_AT_ONCE[self._target.transport])

        async def run_one(index: int, done: trio.Event) -> None:
            case, revision = planned[index]
            self._results[index] = await self._run_case(case, revision, processes)
            on_done()
            room.release()
            done.set()

        async def run_together(indexes: list[int]) -> None:
            async with trio.open_nursery() as nursery:
                for index in indexes:
                    await room.acquire()
                    done = trio.Event()
                    nursery.start_soon(run_one, index, done)
                    with trio.move_on_after(_STAGGER_SECONDS):
                        await done.wait()

        async with trio.open_nursery() as processes:
            for indexes in self._phases(planned):
                await run_together(indexes)

            for clients in self._idle.values():
                for client in clients:
                    client.link.released.set()
        self._recorder.finish()

    def _phases(self, planned: list[tuple[Case, str]]) -> list[list[int]]:
        """The cases that may run together. The most patient ones start first."""
        indexes = sorted(range(len(planned)), key=lambda index: -planned[index][0].patience)
        if not self._target.url:
            return [indexes]

        # All cases share one HTTP server. If a slow call blocks it, only the last cases suffer.
        slow = [index for index in indexes if "slow" in planned[index][0].needs]
        # A large frame keeps the server busy, and another case would take that for silence.
        large = [index for index in indexes if index not in slow and _is_large(planned[index][0])]
        ordinary = [index for index in indexes if index not in slow and index not in large]
        return [ordinary, *([index] for index in large), slow]

    async def _run_case(self, case: Case, revision: str, processes: trio.Nursery) -> CaseResult:
        result = CaseResult(case.name, case.about, revision, self._target.transport)
        result.skipped = self._why_skip(case, revision)
        if result.skipped:
            return result

        kind = self._kind_of_session(case, revision)
        if kind and self._idle[kind]:
            seen, judgement = await self._try(case, self._idle[kind].pop(), kind)

            # State from an earlier case may affect a shared process. So what the case itself finds
            # against the server must be confirmed with a new process.
            if judgement.finding is None or seen.symptom in _NOT_SERVING:
                return self._concluded(result, case, seen, judgement)

        try:
            client = await self._new_client(case, revision, processes)
        except (HandshakeFailed, Unreachable) as error:
            result.skipped = f"{NO_SESSION}: {error}"
            return result

        if client.revision != revision:
            client.link.released.set()
            result.skipped = f"the server does not support {revision}"
            return result

        seen, judgement = await self._try(case, client, kind)
        return self._concluded(result, case, seen, judgement)

    def _why_skip(self, case: Case, revision: str) -> str | None:
        era = revisions.ERAS[revision]
        for kind in case.needs:
            if kind not in self._tools:
                return f"needs --{kind}-tool"
        for kind in case.needs:
            if (era, kind) in self._task_tools:
                return f"the --{kind}-tool runs only as a task"

        if self._stopped:
            return self._stopped
        if era == "legacy" and revision > self.eras[era]:
            return f"the server does not support {revision}"
        return None

    async def _try(
        self, case: Case, client: Client, kind: str | None
    ) -> tuple[Observation, Judgement]:
        client.link.case = f"{case.name}@{client.era}"
        client.capabilities = case.capabilities

        seen = await observe(case, client, self._tools, self._timeout)
        with suppress(Unreachable):
            await client.end_session()

        if seen.symptom == "flood":
            self._stopped = "the server floods"
        elif seen.symptom == "exit" and self._target.url:
            self._stopped = "the server is gone"

        if kind and _leaves_process_clean(case, seen):
            self._idle[kind].append(client)
        else:
            client.link.released.set()
        case = as_it_binds(case, self._target.url)
        return seen, judge(case, client.revision, self._target.transport, seen)

    def _concluded(
        self, result: CaseResult, case: Case, seen: Observation, judgement: Judgement
    ) -> CaseResult:
        result.symptom = seen.symptom
        result.difference = judgement.difference
        result.is_batch = case.send.startswith("[")
        result.facts = evidence.facts_of(case, result.revision, result.transport, self._tools, seen)

        finding = judgement.finding
        if finding and not self._is_explained_by_the_checks(finding, result.name, seen):
            finding.exchange = seen.exchanges[-1] or 0
            self._ledger.add(finding, result.name, result.revision)
        elif finding:
            result.difference = ""
        return result

    def _is_explained_by_the_checks(self, finding: Finding, label: str, seen: Observation) -> bool:
        """A server that has died or is blocked cannot send the expected response."""
        checked = self._ledger.findings_of(label)
        if seen.symptom in _NOT_SERVING and checked:
            return True

        on_its_frames = [each for each in checked if each.exchange in seen.exchanges]
        return any(each.severity in ("fails", finding.severity) for each in on_its_frames)

    def _kind_of_session(self, case: Case, revision: str) -> str | None:
        """Cases of one kind may share a process. Only a legacy server has state: its handshake."""
        if self._is_serial or self._target.url:
            return None
        if case.first:
            return None  # an earlier case may have left a request with the same id open
        if revision in revisions.MODERN:
            return revision

        uses_own_ids = "refinspect-" in case.send
        if self._may_share_sessions and case.handshake == "full" and not uses_own_ids:
            return f"{revision} {dumps(case.capabilities)!r}"
        return None

    async def _new_client(self, case: Case, revision: str, processes: trio.Nursery) -> Client:
        async with self._starting:
            link = await hold_link(processes, self._target, self._recorder, self._open_links)
            client = Client(link, revision, case.capabilities)
            link.resumes = True
            link.case = f"{case.name}@{client.era}"

            is_process = isinstance(link, StdioLink)
            timeout = self._timeout * _TIMEOUTS_FOR_A_HANDSHAKE
            if is_process:
                timeout = self._start_timeout

            try:
                if is_process and client.era == "modern":
                    # Wait until it is up, so that its start is not taken for silence.
                    await client.handshake(timeout)
                await prepare(case, client, timeout)
            except HandshakeFailed as failure:
                is_silent = failure.sent.status is None and failure.sent.ending in (None, "hung up")
                if is_silent and not is_process:
                    self._stopped = self._stopped or f"{NO_SESSION}: {failure}"
                link.released.set()
                raise
        return client


def _is_large(case: Case) -> bool:
    return "${repeat:" in case.send and case.patience > 0


def _leaves_process_clean(case: Case, seen: Observation) -> bool:
    if not seen.is_unchanged or seen.symptom not in (None, "silence"):
        return False
    if case.patience and not seen.responses:
        return False  # the response may still come
    return b'"initialize"' not in seen.sent.body[:999]
