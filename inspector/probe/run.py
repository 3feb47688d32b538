"""Probing a server: giving each case a clean session, and concluding from what it shows."""

import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.checks.finding import Finding
from inspector.client.client import Client, HandshakeFailed
from inspector.client.links import hold_link
from inspector.client.stdio_link import StdioLink
from inspector.masking.masker import Masker
from inspector.probe import catalogue, evidence, listing, misses, schedule, sequences, single_frame
from inspector.probe.catalogue import AnyCase, Case
from inspector.probe.ledger import Ledger
from inspector.probe.observation import Observation
from inspector.probe.result import CaseResult
from inspector.probe.schedule import Plan
from inspector.probe.sequences import Outcome, Scenario
from inspector.probe.setup import Setup
from inspector.probe.survey import Survey
from inspector.probe.verdict import Judgement, as_it_binds, judge
from inspector.scenario.steps import Call
from inspector.scenario.values import Values
from inspector.system.failures import Unreachable
from inspector.traffic.ending import Ending
from inspector.traffic.requests import initialize_params
from inspector.values.lenient import dumps
from refserver.events.capture import Capture
from refserver.protocol import revisions
from refserver.protocol.revisions import Era

NO_SESSION = "no session could be opened"

# A case runs alone unless it takes longer than this. Then the next starts beside it.
_STAGGER_SECONDS = 0.1
# Other cases keep an HTTP server busy, so a handshake may take this many timeouts.
_TIMEOUTS_FOR_A_HANDSHAKE = 5
# A scenario keeps the server busy itself, so each of its steps may take this many.
_TIMEOUTS_FOR_A_STEP = 3
_MOST_AT_ONCE = {"stdio": 8, "http": 48}
_MOST_SCENARIOS_AT_ONCE = 8

# These say that the server stopped serving. A wrong response is then beside the point.
_NOT_SERVING = ("exit", "hang", "flood")


async def prepare(case: AnyCase, client: Client, timeout: float) -> None:
    """Do as much of the legacy handshake as the case wants."""
    if client.era == "modern" or case.handshake == "none":
        return

    if case.handshake == "full":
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
        self.stopped = ""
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
        return listed + [self.ledger.filled(result, listed) for result in in_order]

    def results_of_lists(self) -> list[CaseResult]:
        listed = []
        for era, revision in self.eras.items():
            listed += listing.results_of(self.ledger, era, revision, self._target.transport)
        return listed

    def plan(self, cases: list[AnyCase]) -> Plan:
        planned = schedule.plan(cases, self.eras, self._target.transport)
        return [each for each in planned if self._has_extension_for(*each)]

    def _has_extension_for(self, case: AnyCase, revision: str) -> bool:
        needed = case.extension if isinstance(case, Scenario) else None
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
            room = trio.Semaphore(self._most_at_once([planned[index][0] for index in indexes]))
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

    def _most_at_once(self, cases: list[AnyCase]) -> int:
        if not any(isinstance(case, Scenario) for case in cases):
            return _MOST_AT_ONCE[self._target.transport]
        return 1 if self.is_blocked_by_calls() else _MOST_SCENARIOS_AT_ONCE

    def is_blocked_by_calls(self) -> bool:
        """Behind another scenario's slow calls, such an HTTP server would seem to be silent."""
        has_blocked = any(map(self.ledger.has_found, ("requests-blocked", "calls-serialized")))
        return has_blocked and self._target.url is not None

    async def run_case(self, case: AnyCase, revision: str, processes: trio.Nursery) -> CaseResult:
        """The result has no findings yet. `ledger.filled` adds them."""
        result = CaseResult(case.name, case.about, revision, self._target.transport)
        result.is_scenario = isinstance(case, Scenario)
        result.skipped = self.why_skip(case, revision)
        if result.skipped:
            return result

        try:
            if isinstance(case, Scenario):
                await self._run_scenario(case, result, processes)
            else:
                await self._run_single_frame(case, result, processes)
        except (HandshakeFailed, Unreachable) as error:
            result.skipped = f"{NO_SESSION}: {error}"
        except _OtherRevision:
            result.skipped = f"the server does not support {revision}"
        return result

    def missing_tools(self, case: AnyCase, revision: str) -> list[str]:
        named = self.survey.tools[revisions.ERAS[revision]]
        return [kind for kind in case.needs if kind not in named]

    def why_skip(self, case: AnyCase, revision: str) -> str | None:
        era = revisions.ERAS[revision]

        missing = [f"--{kind}-tool" for kind in self.missing_tools(case, revision)]
        if missing:
            return f"needs {' and '.join(missing)}"

        for kind in case.needs:
            support = self.survey.task_support(era, kind)
            if kind != "task" and support == "required":
                return f"the --{kind}-tool runs only as a task"
            if kind == "task" and era == "legacy" and support == "forbidden":
                return f"the --task-tool does not run as a task in {revision}"

        if self.stopped:
            return self.stopped
        if era == "legacy" and revision > self.eras[era]:
            return f"the server does not support {revision}"
        return None

    # A case of one frame.

    async def _run_single_frame(
        self, case: Case, result: CaseResult, processes: trio.Nursery
    ) -> None:
        kind = self._kind_of_session(case, result.revision)
        if kind and self._idle[kind]:
            seen, judgement = await self._send_frame(case, self._idle[kind].pop(), kind)

            # State from an earlier case may affect a shared process. So what the case itself finds
            # against the server must be confirmed with a new process.
            if judgement.finding is None or seen.symptom in _NOT_SERVING:
                self._conclude(result, case, seen, judgement)
                return

        client = await self._new_client(case, result.revision, processes)
        seen, judgement = await self._send_frame(case, client, kind)
        self._conclude(result, case, seen, judgement)

    async def _send_frame(
        self, case: Case, client: Client, kind: str | None
    ) -> tuple[Observation, Judgement]:
        client.link.case = f"{case.name}@{client.era}"
        client.capabilities = case.capabilities

        tools = self.survey.tools[client.era]
        seen = await single_frame.play(case, client, tools, self._setup.timeout)
        await self._leave(client, seen.symptom)

        if kind and _leaves_process_clean(case, seen):
            self._idle[kind].append(client)
        else:
            client.link.released.set()
        case = as_it_binds(case, self._target.url)
        return seen, judge(case, client.revision, self._target.transport, seen)

    def _conclude(
        self, result: CaseResult, case: Case, seen: Observation, judgement: Judgement
    ) -> None:
        tools = self.survey.tools[result.era]
        result.symptom = seen.symptom
        result.difference = judgement.difference
        result.is_batch = case.send.startswith("[")
        result.facts = evidence.facts_of(case, result.revision, result.transport, tools, seen)

        finding = judgement.finding
        if finding and not self._is_explained_by_the_checks(finding, result.name, seen):
            finding.exchange = seen.exchanges[-1] or 0
            self.ledger.add(finding, result.name, result.revision)
        elif finding:
            result.difference = ""

    def _is_explained_by_the_checks(self, finding: Finding, label: str, seen: Observation) -> bool:
        """A server that has died or is blocked cannot send the expected response."""
        checked = self.ledger.findings_of(label)
        if seen.symptom in _NOT_SERVING and checked:
            return True

        on_its_frames = [each for each in checked if each.exchange in seen.exchanges]
        return any(each.severity in ("fails", finding.severity) for each in on_its_frames)

    def _kind_of_session(self, case: Case, revision: str) -> str | None:
        """Cases of one kind may share a process. Only a legacy server has state: its handshake."""
        if self._setup.is_serial or self._target.url:
            return None
        if case.first:
            return None  # an earlier case may have left a request with the same id open
        if revision in revisions.MODERN:
            return revision

        uses_own_ids = "refinspect-" in case.send
        if self.survey.may_share_sessions and case.handshake == "full" and not uses_own_ids:
            return f"{revision} {dumps(case.capabilities)!r}"
        return None

    # A case with steps.

    async def _run_scenario(
        self, scenario: Scenario, result: CaseResult, processes: trio.Nursery
    ) -> None:
        self.ledger.keep_frames_of(result.name)
        outcome = await self._play(scenario, result.revision, processes)
        result.symptom = outcome.symptom
        result.facts = {"stderr": outcome.stderr}

        miss = outcome.miss
        if miss is None:
            return
        if misses.is_explained_by(self.ledger.findings_of(result.name)):
            result.is_cut_short = True
            return

        meaning = misses.meaning_of(miss, scenario.level, scenario.clause, "server")
        if outcome.is_left_to_checks and not meaning.skipped:
            meaning = misses.Meaning(skipped="a response did not come in time; raise --timeout")

        finding = meaning.finding
        result.skipped = meaning.skipped
        result.difference = meaning.difference
        if finding is None:
            return

        if finding.name == "server-does-not-exit" and result.era == "legacy":
            result.difference = finding.detail  # no clause asks for that: the client sends TERM
        elif await self._fails_alone_too(scenario, finding, outcome, result.revision, processes):
            assert isinstance(outcome.sent_by, Call)
            result.skipped = f"the --{outcome.sent_by.call}-tool fails this call by itself too"
        else:
            finding.exchange = outcome.exchange
            self.ledger.add(finding, result.name, result.revision, outcome.missed_at)

    async def _play(self, scenario: Scenario, revision: str, processes: trio.Nursery) -> Outcome:
        client = await self._new_client(scenario, revision, processes)
        tools = self.survey.tools[client.era]
        values = Values(catalogue.placeholders(revision, client.capabilities, tools))
        timeout = self._setup.timeout * _TIMEOUTS_FOR_A_STEP

        outcome = await sequences.play(scenario, client, tools, values, timeout)
        self._served_calls.update((revision, sequences.sort_of(call)) for call in outcome.successes)
        await self._leave(client, outcome.symptom)
        client.link.released.set()
        return outcome

    async def _fails_alone_too(
        self,
        scenario: Scenario,
        finding: Finding,
        outcome: Outcome,
        revision: str,
        processes: trio.Nursery,
    ) -> bool:
        """A tool that always refuses this call shows nothing about the sequence."""
        if finding.name != misses.FAILS_BESIDE_OTHERS or not isinstance(outcome.sent_by, Call):
            return False
        if (revision, sequences.sort_of(outcome.sent_by)) in self._served_calls:
            return False

        control = await self._play(sequences.alone(scenario, outcome.sent_by), revision, processes)
        return control.miss is not None

    # Sessions.

    async def _new_client(self, case: AnyCase, revision: str, processes: trio.Nursery) -> Client:
        era = revisions.ERAS[revision]
        declared = case.capabilities_in(era) if isinstance(case, Scenario) else case.capabilities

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
                    self.stopped = self.stopped or f"{NO_SESSION}: {failure}"
                link.released.set()
                raise

        if client.revision != revision:
            link.released.set()
            raise _OtherRevision
        return client

    async def _leave(self, client: Client, symptom: str | None) -> None:
        with suppress(Unreachable):
            await client.end_session()

        if symptom == "flood":
            self.stopped = "the server floods"
        elif symptom == "exit" and self._target.url:
            self.stopped = "the server is gone"


class _OtherRevision(Exception):
    """The server has agreed to another revision than the case needs."""


def _leaves_process_clean(case: Case, seen: Observation) -> bool:
    if not seen.is_unchanged or seen.symptom not in (None, "silence"):
        return False
    if case.patience and not seen.responses:
        return False  # the response may still come
    return b'"initialize"' not in seen.sent.body[:999]
