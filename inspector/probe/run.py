"""Probing a server: which cases run and when, and the result of each."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.cases.case import Case
from inspector.cases.judge import Judgement, as_it_binds
from inspector.cases.named_tools import flags_for
from inspector.cases.requirements.coverage import Coverage
from inspector.checks.finding import Doubt
from inspector.masking.masker import Masker
from inspector.probe import across_eras, causes, listing, playing, schedule
from inspector.probe.evidence import Evidence, Referee, Trial
from inspector.probe.ledger import Ledger
from inspector.probe.outage import Outage
from inspector.probe.result import CaseResult
from inspector.probe.schedule import Plan
from inspector.probe.sessions import Sessions
from inspector.probe.setup import Setup
from inspector.probe.shared_server import SharedServer
from inspector.probe.survey import Survey
from inspector.probe.tested import Sights
from inspector.probe.trials import Job, Trials
from inspector.scenario.steps import Call
from inspector.traffic.labels import label_of
from refserver.events.capture import Capture
from refserver.protocol import revisions
from refserver.protocol.revisions import Era

# A case runs alone unless it takes longer than this. Then the next starts beside it.
_STAGGER_SECONDS = 0.04
_FEWEST_AT_ONCE = 4


class Probe:
    def __init__(
        self,
        setup: Setup,
        capture: Capture | None = None,
        tell: Callable[[str], None] = lambda text: None,
        masker: Masker | None = None,
        scouts_for: "Probe | None" = None,
    ) -> None:
        """`tell` is called with a message when the server is slow to start.

        A scout searches for what another probe is then to record, on the same server.
        """
        self._target = setup.target
        self._recorder = TrafficRecorder(capture, scripted="client")
        self.ledger = Ledger(self._recorder, listing.NAME, masker)
        self._sights = Sights()
        self._recorder.on_entry = self._sights.note
        self._referee = Referee(setup.timeout, confirms_once=scouts_for is not None)

        shared = SharedServer(setup) if setup.target.url else None
        if scouts_for:
            shared = scouts_for.trials.shared

        open_links = trio.Semaphore(1 if setup.is_serial else 1000)
        self.survey = Survey(setup, self._recorder, self.ledger, open_links, tell)
        self._sessions = Sessions(setup, self._recorder, open_links)
        self.trials: Trials = Trials(setup, self.ledger, self.survey, self._sessions, shared)
        self._is_serial = setup.is_serial

        # By their labels, in the order of the plan.
        self._planned: dict[str, tuple[Case, str]] = {}
        self._results: dict[str, CaseResult] = {}
        self._outage_results: list[CaseResult] = []
        # For each sort of call that gets no result even alone, with its revision: that trial.
        self._failed_calls: dict[tuple[str, object], Trial] = {}

    @property
    def eras(self) -> dict[Era, str]:
        return self.survey.eras

    @property
    def peer_info(self) -> Any:
        return self.survey.server_info

    @asynccontextmanager
    async def hosting(self) -> AsyncIterator[None]:
        """If the target is a URL with a command, its server runs during this block."""
        host = self.trials.shared.host if self.trials.shared else None
        async with host.running() if host else nullcontext():
            yield

    async def find_eras(self, wanted: tuple[Era, ...] = ("modern", "legacy")) -> None:
        await self.survey.find_eras(wanted)

    def results(self, *, with_lists: bool = True) -> list[CaseResult]:
        """The results so far. Those of the lists come first.

        Without the lists, only those of their faults are kept that a case has met too.
        """
        of_cases = [self._results[label] for label in self._planned if label in self._results]
        listed = [
            common
            for common in self.results_of_lists()
            if with_lists or any(self.ledger.has_met(result, common) for result in of_cases)
        ]
        filled = [self.ledger.filled(each) for each in self._outage_results + of_cases]
        return causes.with_likeliest_mistakes(listed + filled)

    def coverage_of(self, results: list[CaseResult]) -> Coverage:
        if self._recorder.has_seen_a_sign_in:
            self._sights.note_sign_in()

        transport = self._target.transport
        return self._sights.coverage_of(results, transport, self.eras, self.survey.extensions)

    def results_of_lists(self) -> list[CaseResult]:
        listed = []
        for revision in self.eras.values():
            listed += listing.results_of(self.ledger, revision, self._target.transport)
        return listed

    def plan(self, cases: list[Case], *, saves_time: bool = True) -> Plan:
        planned = schedule.plan(cases, self.eras, self._target.transport, saves_time=saves_time)
        return [each for each in planned if self._has_extension_for(*each)]

    def _has_extension_for(self, case: Case, revision: str) -> bool:
        needed = case.extension
        return needed is None or needed in self.survey.extensions[revisions.ERAS[revision]]

    # Running the plan.

    async def run(self, planned: Plan, on_done: Callable[[CaseResult], None]) -> None:
        for case, revision in planned:
            self._planned[label_of(case.name, revisions.ERAS[revision])] = (case, revision)

        async with trio.open_nursery() as processes:
            for indexes in schedule.phases(planned, self._target.transport):
                await self._run_together([planned[at] for at in indexes], processes, on_done)
            self.trials.note_crashes()
            self._sessions.release_idle()

            for outage in list(self.trials.outages):
                await self._look_further_back(outage, processes)
        self._outage_results = self.results_of_outages()

        for result, finding in across_eras.one_sided(list(self._results.values())):
            self.ledger.add(finding, result.name, result.revision)
        self._recorder.finish()

    async def _run_together(
        self, planned: Plan, processes: trio.Nursery, on_done: Callable[[CaseResult], None]
    ) -> None:
        cases = [case for case, _ in planned]
        room = trio.CapacityLimiter(schedule.most_at_once(cases, self._target.transport))

        async def run_one(case: Case, revision: str, has_tried: trio.Event) -> None:
            def make_room() -> None:
                room.release_on_behalf_of(has_tried)
                has_tried.set()

            result = await self.run_case(case, revision, processes, after_first_trial=make_room)
            self._results[result.name] = result
            on_done(self.ledger.filled(result))

            # The server may not bear so many cases at once, and each repeat costs time.
            if result.unconfirmed and self._target.url:
                room.total_tokens = max(_FEWEST_AT_ONCE, int(room.total_tokens) // 2)

        async with trio.open_nursery() as nursery:
            for case, revision in planned:
                has_tried = trio.Event()
                await room.acquire_on_behalf_of(has_tried)
                await self.trials.wait_for_repeats()

                nursery.start_soon(run_one, case, revision, has_tried)
                with trio.move_on_after(_STAGGER_SECONDS):
                    await has_tried.wait()

    def missing_tools(self, case: Case, revision: str) -> list[str]:
        named = self.survey.tools[revisions.ERAS[revision]]
        return [kind for kind in case.tools if kind not in named]

    def why_skip(self, case: Case, revision: str) -> str | None:
        """Why the case does not apply to this server, or None if it does."""
        era = revisions.ERAS[revision]

        missing = [flags_for(kind) for kind in self.missing_tools(case, revision)]
        if missing:
            return f"needs {' and '.join(missing)}"

        for kind in case.tools:
            support = self.survey.task_support(era, kind)
            if kind != "task" and support == "required":
                return f"the --{kind}-tool runs only as a task"
            if kind == "task" and era == "legacy" and support == "forbidden":
                return f"the --task-tool does not run as a task in {revision}"

        # It was offered the newest. Its answer may be any revision of its own, not only its newest.
        if revision == revisions.NEWEST[era] != self.eras[era]:
            return f"the server does not support {revision}"
        return None

    # Running one case.

    async def run_case(
        self,
        case: Case,
        revision: str,
        processes: trio.Nursery,
        after_first_trial: Callable[[], None] = lambda: None,
    ) -> CaseResult:
        """The result has no findings yet. `ledger.filled` adds them."""
        began = trio.current_time()
        result = self.ledger.open(case, revision, self._target.transport)
        job = Job(as_it_binds(case, self._target.url), result, processes)

        first = None
        result.skipped = self.why_skip(case, revision)
        if result.skipped is None:
            # Behind another case's slow calls, a server that blocks would seem to be silent.
            keeps_it_busy = case.is_scenario or "slow" in case.tools
            alone = self._is_serial or (self._referee.has_seen_blocking and keeps_it_busy)
            first = await self.trials.run(job, self._referee.first_conditions, alone=alone)
        after_first_trial()

        if first:
            await self._conclude(job, first)
        elif result.skipped is None:
            self._leave_untested(result)

        result.seconds = trio.current_time() - began
        return result

    async def _conclude(self, job: Job, first: Trial) -> None:
        repeat = partial(self.trials.run, job, alone=True)
        mistake = job.case.mistake
        if mistake and first.was_passed_over and self._target.url is None:
            kin = (mistake, job.result.revision)
            evidence = await self._referee.weigh_with_kin(kin, first, repeat)
        else:
            evidence = await self._referee.weigh(first, repeat)

        await self._compare_with_plain_call(job, evidence)
        self.ledger.conclude(job.result, evidence)

        if evidence.is_cut_off:
            self._leave_untested(job.result)
        if job.outage and job.outage.class_name:
            job.result.unconfirmed = None  # the death was real, and is reported where it belongs
            if evidence.confirmed and evidence.last.is_fatal:
                job.outage.culprit = job.result.name

    def _leave_untested(self, result: CaseResult) -> None:
        result.skipped = self.trials.stopped
        result.is_untested = True
        result.symptom = None

    async def _compare_with_plain_call(self, job: Job, evidence: Evidence) -> None:
        """A tool that does the same with nothing beside it shows nothing about the case."""
        last = evidence.last
        if not evidence.confirmed or last.is_fatal:
            return

        call = last.judgement.control
        if call and await self._trial_of_call(job, call):
            reason = f"the {flags_for(call.call)} fails this call by itself too"
            evidence.dismiss(Judgement(skipped=reason))

        is_about_silence = any(each.doubt is Doubt.ABSENCE for each in evidence.confirmed)
        kinds = [kind for kind in job.case.tools if kind in playing.PLAIN_CALLS]
        for kind in kinds if is_about_silence else ():
            control = await self._trial_of_call(job, playing.PLAIN_CALLS[kind])
            if control and control.seen.stop and control.seen.stop.miss.may_be_chance:
                reason = f"the --{kind}-tool does not respond to a plain call either"
                evidence.dismiss(Judgement(skipped=reason, is_untested=True))

    async def _trial_of_call(self, job: Job, call: Call) -> Trial | None:
        """The trial of this call alone, unless such a call gets its result."""
        sort = (job.result.revision, playing.sort_of(call))
        if sort in self.trials.served_calls:
            return None

        if sort not in self._failed_calls:
            control = replace(job, case=playing.alone(job.case, call))
            trial = await self.trials.run(control, self._referee.patient_conditions, alone=True)
            if trial is None or trial.seen.stop is None:
                return None
            self._failed_calls[sort] = trial
        return self._failed_calls[sort]

    # Deaths that no case in flight has caused.

    async def _look_further_back(self, outage: Outage, processes: trio.Nursery) -> None:
        for label in outage.earlier:
            if self.ledger.filled(self._results[label]).is_fatal:
                outage.culprit = outage.culprit or label  # another outage has led to it

        for label in outage.earlier:
            if not outage.is_unsolved:
                return

            case, revision = self._planned[label]
            result = self.ledger.open(case, revision, self._target.transport)
            job = Job(as_it_binds(case, self._target.url), result, processes, outage)

            trial = await self.trials.run(job, self._referee.patient_conditions, alone=True)
            if trial and trial.is_fatal:
                await self._conclude(job, trial)
                self._results[label] = result

    def results_of_outages(self) -> list[CaseResult]:
        """Call it once, after the last case."""
        results = []
        unsolved = [outage for outage in self.trials.outages if outage.is_unsolved]

        for number, outage in enumerate(unsolved, 1):
            result = outage.result(number, self._target.transport)
            finding = outage.finding()
            suspects = outage.suspects or [label_of(listing.NAME, result.era)]
            finding.exchange = self.ledger.latest_exchange_of(suspects[0])

            self.ledger.add(finding, result.name, result.revision)
            results.append(result)
        return results
