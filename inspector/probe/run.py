"""Probing a server: giving each case a clean session, and concluding from what it shows."""

import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.cases.case import Case
from inspector.cases.judge import Judgement, as_it_binds, judge
from inspector.cases.observation import Observation
from inspector.client.client import Client, HandshakeFailed
from inspector.client.links import hold_link
from inspector.client.stdio_link import StdioLink
from inspector.masking.masker import Masker
from inspector.probe import causes, evidence, listing, playing, schedule
from inspector.probe.ledger import Ledger
from inspector.probe.result import CaseResult
from inspector.probe.schedule import Plan
from inspector.probe.setup import Setup
from inspector.probe.survey import Survey
from inspector.scenario.steps import Call
from inspector.scenario.symptom import FATAL, Symptom
from inspector.system.failures import Unreachable
from inspector.traffic.ending import Ending
from inspector.traffic.requests import initialize_params
from inspector.values.lenient import dumps
from refserver.events.capture import Capture
from refserver.protocol import revisions
from refserver.protocol.revisions import Era

# A case runs alone unless it takes longer than this. Then the next starts beside it.
_STAGGER_SECONDS = 0.1
# Other cases keep an HTTP server busy, so a handshake may take this many timeouts.
_TIMEOUTS_FOR_A_HANDSHAKE = 5


class Skip(NamedTuple):
    """Why a case does not run."""

    reason: str
    has_no_session: bool = False


async def prepare(case: Case, client: Client, timeout: float) -> None:
    """Do as much of the legacy handshake as the case wants."""
    if client.era == "modern" or case.opening.handshake == "none":
        return

    if case.opening.handshake == "full":
        await client.handshake(timeout)
    else:
        params = initialize_params(client.revision, client.capabilities)
        await client.call("initialize", params, timeout)


class Probe:
    def __init__(
        self,
        setup: Setup,
        capture: Capture | None = None,
        tell: Callable[[str], None] = lambda text: None,
        masker: Masker | None = None,
    ) -> None:
        """`tell` is called with a message when the server is slow to start."""
        self._setup = setup
        self._target = setup.target
        self._recorder = TrafficRecorder(capture, scripted="client")
        self.ledger = Ledger(self._recorder, masker)

        self._starting = trio.CapacityLimiter(os.cpu_count() or 1)
        self._open_links = trio.Semaphore(1 if setup.is_serial else 1000)
        self.survey = Survey(setup, self._recorder, self.ledger, self._open_links, tell)

        self._results: dict[int, CaseResult] = {}
        # Why no further case can run, once that is so.
        self.stopped: Skip | None = None
        # Each sort of call that has had a result, with its revision.
        self._served_calls: set[tuple[str, object]] = set()
        # On stdio: the processes that the next case may use, by the kind of their session.
        self._idle: defaultdict[str, list[Client]] = defaultdict(list)

    @property
    def eras(self) -> dict[Era, str]:
        return self.survey.eras

    @property
    def peer_info(self) -> Any:
        return self.survey.server_info

    async def find_eras(self, wanted: tuple[Era, ...] = ("modern", "legacy")) -> None:
        await self.survey.find_eras(wanted)

    def results(self, *, with_lists: bool = True) -> list[CaseResult]:
        """The results so far. Those of the lists come first."""
        listed = self.results_of_lists() if with_lists else []
        in_order = [self._results[index] for index in sorted(self._results)]
        filled = [self.ledger.filled(result, listed) for result in in_order]
        return causes.with_likeliest_mistakes(listed + filled)

    def results_of_lists(self) -> list[CaseResult]:
        listed = []
        for revision in self.eras.values():
            listed += listing.results_of(self.ledger, revision, self._target.transport)
        return listed

    def plan(self, cases: list[Case]) -> Plan:
        planned = schedule.plan(cases, self.eras, self._target.transport)
        return [each for each in planned if self._has_extension_for(*each)]

    def _has_extension_for(self, case: Case, revision: str) -> bool:
        needed = case.extension
        return needed is None or needed in self.survey.extensions[revisions.ERAS[revision]]

    async def run(self, planned: Plan, on_done: Callable[[], None]) -> None:
        async def run_one(index: int, room: trio.Semaphore, done: trio.Event) -> None:
            case, revision = planned[index]
            began = trio.current_time()
            self._results[index] = await self.run_case(case, revision, processes)
            self._results[index].seconds = trio.current_time() - began
            on_done()
            room.release()
            done.set()

        async def run_together(indexes: list[int]) -> None:
            cases = [planned[index][0] for index in indexes]
            most = schedule.most_at_once(cases, self._target.transport, self.is_blocked_by_calls())
            room = trio.Semaphore(most)
            async with trio.open_nursery() as nursery:
                for index in indexes:
                    await room.acquire()
                    done = trio.Event()
                    nursery.start_soon(run_one, index, room, done)
                    with trio.move_on_after(_STAGGER_SECONDS):
                        await done.wait()

        async with trio.open_nursery() as processes:
            for indexes in schedule.phases(planned, self._target.transport):
                await run_together(indexes)

            for clients in self._idle.values():
                for client in clients:
                    client.link.released.set()
        self._recorder.finish()

    def is_blocked_by_calls(self) -> bool:
        """Behind another scenario's slow calls, such an HTTP server would seem to be silent."""
        has_blocked = any(map(self.ledger.has_found, ("requests-blocked", "calls-serialized")))
        return has_blocked and self._target.url is not None

    async def run_case(self, case: Case, revision: str, processes: trio.Nursery) -> CaseResult:
        """The result has no findings yet. `ledger.filled` adds them."""
        result = self.ledger.open(case, revision, self._target.transport)

        skip = self.why_skip(case, revision)
        try:
            if skip is None:
                await self._run_and_conclude(case, result, processes)
        except (HandshakeFailed, Unreachable) as error:
            skip = _no_session(error)
        except _OtherRevision:
            skip = Skip(f"the server does not support {revision}")

        if skip:
            result.skipped, result.has_no_session = skip
        return result

    def missing_tools(self, case: Case, revision: str) -> list[str]:
        named = self.survey.tools[revisions.ERAS[revision]]
        return [kind for kind in case.tools if kind not in named]

    def why_skip(self, case: Case, revision: str) -> Skip | None:
        era = revisions.ERAS[revision]

        missing = [f"--{kind}-tool" for kind in self.missing_tools(case, revision)]
        if missing:
            return Skip(f"needs {' and '.join(missing)}")

        for kind in case.tools:
            support = self.survey.task_support(era, kind)
            if kind != "task" and support == "required":
                return Skip(f"the --{kind}-tool runs only as a task")
            if kind == "task" and era == "legacy" and support == "forbidden":
                return Skip(f"the --task-tool does not run as a task in {revision}")

        if self.stopped:
            return self.stopped
        if era == "legacy" and revision > self.eras[era]:
            return Skip(f"the server does not support {revision}")
        return None

    # Running one case.

    async def _run_and_conclude(
        self, case: Case, result: CaseResult, processes: trio.Nursery
    ) -> None:
        case = as_it_binds(case, self._target.url)
        seen, judgement = await self._play_and_judge(case, result, processes)

        call = judgement.control
        if call and await self._fails_alone_too(case, call, result.revision, processes):
            judgement = Judgement(skipped=f"the --{call.call}-tool fails this call by itself too")

        result.facts = evidence.facts_of(case, self.survey.tools[result.era], seen)
        self.ledger.conclude(result, seen, judgement)

    async def _play_and_judge(
        self, case: Case, result: CaseResult, processes: trio.Nursery
    ) -> tuple[Observation, Judgement]:
        kind = self._kind_of_session(case, result.revision)
        if kind and self._idle[kind]:
            seen = await self._play(case, self._idle[kind].pop(), kind)
            judgement = judge(case, seen, self.ledger.findings_of(result.name))

            # State from an earlier case may affect a shared process. So what the case itself finds
            # against the server must be confirmed with a new process.
            has_found_fault = judgement.finding or judgement.is_explained
            if not has_found_fault or seen.symptom in FATAL:
                return seen, judgement

        client = await self._new_client(case, result.revision, processes)
        seen = await self._play(case, client, kind)
        return seen, judge(case, seen, self.ledger.findings_of(result.name))

    async def _play(self, case: Case, client: Client, kind: str | None) -> Observation:
        """With a kind of session, the process is kept for the next case of that kind."""
        client.link.case = f"{case.name}@{client.era}"
        client.capabilities = case.opening.capabilities[client.era]

        seen = await playing.play(case, client, self.survey.tools[client.era], self._setup.timeout)
        self._served_calls.update((seen.revision, playing.sort_of(call)) for call in seen.successes)
        await self._leave(client, seen.symptom)

        if kind and _leaves_process_clean(case, seen):
            self._idle[kind].append(client)
        else:
            client.link.released.set()
        return seen

    async def _fails_alone_too(
        self, case: Case, call: Call, revision: str, processes: trio.Nursery
    ) -> bool:
        """A tool that always refuses this call shows nothing about the sequence."""
        if (revision, playing.sort_of(call)) in self._served_calls:
            return False

        control = playing.alone(case, call)
        client = await self._new_client(control, revision, processes)
        seen = await self._play(control, client, kind=None)
        return seen.stop is not None

    # Sessions.

    def _kind_of_session(self, case: Case, revision: str) -> str | None:
        """Cases of one kind may share a process."""
        era = revisions.ERAS[revision]
        if self._setup.is_serial or self._target.url or era not in case.opening.shares_process_in:
            return None
        if era == "modern":
            return revision
        if self.survey.may_share_sessions:
            return f"{revision} {dumps(case.opening.capabilities[era])!r}"
        return None

    async def _new_client(self, case: Case, revision: str, processes: trio.Nursery) -> Client:
        era = revisions.ERAS[revision]
        declared = case.opening.capabilities[era]

        async with self._starting:
            link = await hold_link(processes, self._target, self._recorder, self._open_links)
            client = Client(link, revision, declared)
            link.resumes = True
            link.case = f"{case.name}@{era}"

            is_process = isinstance(link, StdioLink)
            timeout = self._setup.timeout * _TIMEOUTS_FOR_A_HANDSHAKE
            if is_process:
                timeout = self._setup.start_timeout

            try:
                if is_process and era == "modern":
                    # Wait until it is up, so that its start is not taken for silence.
                    await client.handshake(timeout)
                await prepare(case, client, timeout)
            except HandshakeFailed as failure:
                is_silent = failure.sent.status is None and failure.sent.ending in (
                    None,
                    Ending.HUNG_UP,
                )
                if is_silent and not is_process:
                    self.stopped = self.stopped or _no_session(failure)
                link.released.set()
                raise

        if client.revision != revision:
            link.released.set()
            raise _OtherRevision
        return client

    async def _leave(self, client: Client, symptom: Symptom | None) -> None:
        with suppress(Unreachable):
            await client.end_session()

        if symptom is Symptom.FLOOD:
            self.stopped = Skip("the server floods")
        elif symptom is Symptom.EXIT and self._target.url:
            self.stopped = Skip("the server is gone")


class _OtherRevision(Exception):
    """The server has agreed to another revision than the case needs."""


def _no_session(cause: Exception) -> Skip:
    return Skip(f"no session could be opened: {cause}", has_no_session=True)


def _leaves_process_clean(case: Case, seen: Observation) -> bool:
    gathered = seen.gathered
    if gathered is None or not seen.is_unchanged or seen.symptom not in (None, Symptom.SILENCE):
        return False
    if case.patience and not gathered.responses:
        return False  # the response may still come
    return b'"initialize"' not in gathered.sent[:999]
