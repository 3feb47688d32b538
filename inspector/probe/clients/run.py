"""Probing a client: a plain session in each era, and then each case that applies."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.cases.case import Case
from inspector.cases.catalogue import PLAIN
from inspector.cases.judge import Judgement
from inspector.checks.finding import Doubt, must
from inspector.masking.masker import Masker
from inspector.probe import causes
from inspector.probe.clients import needs
from inspector.probe.clients.behaviour import observe
from inspector.probe.clients.driver import Company, Driver, Run
from inspector.probe.clients.scripted_server import ScriptedServer
from inspector.probe.clients.stage import open_stage
from inspector.probe.evidence import Conditions, Referee, Trial
from inspector.probe.ledger import Ledger
from inspector.probe.result import CaseResult
from inspector.scenario.steps import Quiet
from inspector.system.clock import seconds_lost, wait_until_calm
from inspector.system.failures import Unreachable
from inspector.system.processes import describe_exit
from inspector.traffic.conversation import Conversation
from inspector.values.lenient import dig
from refserver.events.capture import Capture
from refserver.protocol import revisions
from refserver.protocol.revisions import Era

# The results about what the client sends in a plain session are named `sends/CLASS`.
SENDS = "sends"

_MOST_PROCESSES = 12
_MOST_TRIALS_IN_ONE_PROCESS = 100
_TIMEOUTS_FOR_A_STEP = 2
_MOST_PAUSED_TRIALS = 3
_HARMLESS_PAUSE_SECONDS = 0.15
_APPLICATION_TYPE = must(
    "2026-07-28/basic/authorization/client-registration"
    "#application-type-and-redirect-uri-constraints"
)
_INITIALIZED = "notifications/initialized"
# A case that is so patient waits out the client's own timeouts.
_LONG_PATIENCE_SECONDS = 10


class ClientProbe:
    def __init__(
        self,
        driver: Driver,
        capture: Capture | None = None,
        is_serial: bool = False,
        masker: Masker | None = None,
    ) -> None:
        self._driver = driver
        self._is_serial = is_serial
        self._recorder = TrafficRecorder(capture, scripted="server")
        self._ledger = Ledger(self._recorder, PLAIN.name, masker)

        # The revision that the client uses in each era that it supports.
        self.eras: dict[Era, str] = {}
        self._plain: dict[Era, Run] = {}
        self._results: dict[int, CaseResult] = {}
        # A driver holds a core while it starts and works, and not while it is only waited for.
        cores = os.cpu_count() or 1
        self._cores = trio.Semaphore(
            1 if is_serial else cores * (2 if driver.takes_commands else 1)
        )

    @property
    def peer_info(self) -> Any:
        """The `clientInfo` that the client has sent in a plain session."""
        conversation = Conversation()
        for run in self._plain.values():
            for message in run.server.received:
                conversation.introduce(message)
        return conversation.client_info

    def results(self) -> list[CaseResult]:
        """The results so far. Those about the plain session's own frames come first."""
        sends = []
        for revision in self.eras.values():
            sends += self._ledger.by_class(PLAIN.name, SENDS, revision, self._driver.transport)

        in_order = [self._results[index] for index in sorted(self._results)]
        filled = [self._ledger.filled(result) for result in in_order]
        return causes.with_likeliest_mistakes(sends + filled)

    async def find_eras(self, wanted: tuple[Era, ...]) -> None:
        """Raises `Unreachable` if the driver fails the plain session in each."""

        async def try_era(era: Era) -> None:
            # It is the control for all other cases, so it gets the patience of a repeat.
            conditions = Referee(self._driver.timeout).patient_conditions
            self._plain[era] = await self._run_driver(PLAIN, era, conditions, Company.OTHER_TRIALS)
            self._recorder.finish_trial(f"{PLAIN.name}@{era}")

        async with trio.open_nursery() as nursery:
            for era in wanted:
                nursery.start_soon(try_era, era)

        for era in wanted:
            if _fault_of_plain(self._plain[era]) is None:
                self.eras[era] = _revision_of(self._plain[era], era)
        if self.eras:
            return

        # Describe the attempt that got furthest.
        era = max(reversed(wanted), key=lambda each: len(self._plain[each].server.received))
        run = self._plain[era]
        message = f"the driver fails a plain {era} session: {_fault_of_plain(run)}"
        if run.stderr:
            message += f"; stderr: {run.stderr}"
        raise Unreachable(message)

    def plan(self, cases: list[Case], *, saves_time: bool = True) -> list[tuple[Case, Era]]:
        """With `saves_time`, a case that needs only one era runs in the newest."""
        transport = self._driver.transport

        planned = []
        for case in cases:
            usual_eras = list(self.eras)
            if saves_time and case.needs_only_one_era(transport):
                usual_eras = usual_eras[:1]

            if transport in case.transports:
                eras = _eras_of(case) or usual_eras
                planned += [(case, era) for era in eras if era in self._plain]
        return planned

    async def run(
        self, planned: list[tuple[Case, Era]], on_done: Callable[[CaseResult], None]
    ) -> None:
        referee = Referee(self._driver.timeout)
        most = _MOST_TRIALS_IN_ONE_PROCESS if self._driver.takes_commands else _MOST_PROCESSES
        room = trio.Semaphore(1 if self._is_serial else most)

        async def run_one(index: int) -> None:
            began = trio.current_time()
            result = await self._run_case(*planned[index], referee)
            result.seconds = trio.current_time() - began

            self._results[index] = result
            on_done(self._ledger.filled(result))
            room.release()

        slowest_first = sorted(range(len(planned)), key=lambda at: _haste_of(planned[at][0]))
        async with trio.open_nursery() as nursery:
            for index in slowest_first:
                await room.acquire()
                nursery.start_soon(run_one, index)
        self._recorder.finish()

    async def _run_case(self, case: Case, era: Era, referee: Referee) -> CaseResult:
        usual_revision = self.eras.get(era, revisions.NEWEST[era])
        revision = case.revisions[0] if case.revisions else usual_revision

        result = self._ledger.open(case, revision, self._driver.transport)
        result.skipped = self._why_skip(case, era, revision)
        if result.skipped:
            return result

        run_trial = partial(self._run_trial, case, result)
        if case.patience >= _LONG_PATIENCE_SECONDS and self._driver.takes_commands:
            evidence = referee.trust(await run_trial(referee.patient_conditions))
        else:
            evidence = await referee.weigh(await run_trial(referee.first_conditions), run_trial)

        self._ledger.conclude(result, evidence)
        return result

    async def _run_trial(self, case: Case, result: CaseResult, conditions: Conditions) -> Trial:
        """The client's timers run on while the probe's clock stands still, and then seem early."""
        for _ in range(_MOST_PAUSED_TRIALS):
            lost_before = seconds_lost()
            trial = await self._run_once(case, result, conditions)
            if seconds_lost() - lost_before < _HARMLESS_PAUSE_SECONDS or not _seems_early(trial):
                return trial
            await wait_until_calm()

        reason = "the probe was held up too often to time the client"
        return Trial(trial.seen, Judgement(skipped=reason), certain=trial.certain)

    async def _run_once(self, case: Case, result: CaseResult, conditions: Conditions) -> Trial:
        """Each run has a server of its own."""
        era = result.era
        run = self._plain[era]

        # A large case keeps a process too busy for others.
        for company in [Company.EARLIER_TRIALS, Company.NOBODY] if case.is_large else Company:
            self._ledger.begin_trial(result.name)
            if case is not PLAIN:
                run = await self._run_driver(case, era, conditions, company)
            if not run.is_disturbed:
                break
            self._recorder.finish_trial(result.name)

        seen, facts = observe(run, self._plain[era], result.revision, self._driver.transport)
        seen.control_seconds = run.server.seconds_to_second_message

        why_not = self._why_it_did_not_apply(run, era, result.revision)
        if why_not:
            seen.symptom = None
            may_be_chance = bool(run.stalled_in)
            return self._ledger.abandon_trial(
                result, seen, Judgement(skipped=why_not, is_inconclusive=may_be_chance)
            )

        self._add_faults_of_sign_in(run, result)
        trial = self._ledger.end_trial(result, case, seen)
        trial.facts = facts
        return trial

    def _add_faults_of_sign_in(self, run: Run, result: CaseResult) -> None:
        """One of each class that breaks a rule."""
        known = {finding.name for finding in self._ledger.findings_of(result.name)}
        for finding in run.server.faults_of_sign_in:
            finding.revision = result.revision
            # The issuer cannot know the client's revision, and so only advises.
            if finding.name == "application-type-missing" and result.era == "modern":
                finding.own_rule = _APPLICATION_TYPE

            if finding.name not in known and finding.severity != "differs":
                known.add(finding.name)
                self._ledger.add(finding, result.name, result.revision)

    def _why_skip(self, case: Case, era: Era, revision: str) -> str | None:
        if era not in self.eras:
            return f"the client does not support the {era} era"
        if revision > self.eras[era] or case.since > self.eras[era]:
            return f"the client does not support {max(revision, case.since)}"
        if case.gives_commands and not self._driver.takes_commands:
            return "it needs a driver that takes --commands"
        if "both-eras" in case.needs and len(self.eras) < len(revisions.NEWEST):
            return "it needs a run in which the client supports both eras"

        plain = self._plain[era].server
        # A driver that takes commands is told what not to declare, so only its trial can show that.
        unwanted = None if self._driver.takes_commands else needs.unwanted(case, plain)
        return needs.missing(case, plain) or unwanted

    def _why_it_did_not_apply(self, run: Run, era: Era, revision: str) -> str | None:
        case = run.server.case
        if run.unsupported:
            return f"the driver does not support {run.unsupported}"

        # What a case has changed before its script may have kept the client from getting that far.
        is_stopped_by_setup = bool(case.setup) and not run.server.called("second")
        has_failed = run.floods or run.has_died or is_stopped_by_setup
        if case is not PLAIN and run.server.scripted_at is None and not has_failed:
            where = f" in {revision}" if case.revisions else ""
            return f"the client did not send {case.trigger}{where}"

        has_ended = case.gives_commands or (run.status is not None and run.status >= 0)
        has_got_in = any(each.get("method") == _INITIALIZED for each in run.server.received)
        has_got_in = has_got_in or bool(run.server.called("first"))
        if revision < self.eras[era] and has_ended and not has_got_in and not case.is_protected:
            return f"the client does not support {revision}"
        return needs.unwanted(case, run.server)

    async def _run_driver(
        self, case: Case, era: Era, conditions: Conditions, company: Company
    ) -> Run:
        timeout = conditions.timeout
        # A repeat in a running process does little but wait, and the run ends no sooner than it.
        is_cheap = conditions.is_repeat and self._driver.takes_commands and not self._is_serial
        holds_a_core = not is_cheap

        def release_core() -> None:
            nonlocal holds_a_core
            if holds_a_core:
                holds_a_core = False
                self._cores.release()

        if holds_a_core:
            await self._cores.acquire()
        try:
            # The fixed script has timeouts of its own, which must end first.
            step_seconds = timeout * _TIMEOUTS_FOR_A_STEP
            if case.gives_commands:
                step_seconds = timeout + case.patience
            server = ScriptedServer(case, (era,), step_seconds)

            label = f"{case.name}@{era}"
            async with open_stage(server, self._driver.transport, self._recorder, label) as stage:
                return await self._driver.run(stage, timeout, company, release_core)
        finally:
            release_core()


def _seems_early(trial: Trial) -> bool:
    """Whether it is in doubt that the client has waited for long enough."""
    stop = trial.seen.stop
    if stop and isinstance(stop.miss.step, Quiet) and stop.miss.may_be_chance:
        return True

    of_the_checks = [each for each in trial.doubts if each is not trial.judgement.finding]
    return any(finding.doubt is Doubt.TIMING for finding in of_the_checks)


def _haste_of(case: Case) -> tuple[float, bool]:
    """Broken responses make clients stall most often, and a stall takes long to confirm."""
    return -case.patience, case.conduct.family != "broken"


def _eras_of(case: Case) -> list[Era] | None:
    if case.revisions:
        return [revisions.ERAS[revision] for revision in case.revisions]
    return case.eras


def _fault_of_plain(run: Run) -> str | None:
    """Why a plain session failed, or None if it worked."""
    if run.unsupported:
        return f"it does not support {run.unsupported}"
    if run.stalled_in:
        return f"the command {run.stalled_in} had no outcome for {run.waited:g} s"

    if run.floods:
        ending = "it floods"
    elif run.status is None:
        ending = "it hangs"
    else:
        ending = describe_exit(run.status)

    methods = [message.get("method") for message in run.server.received]
    if not methods:
        hint = "the server's URL, or its command, is given as the last arguments"
        return f"{ending}, and sent nothing; {hint}"
    if "tools/list" not in methods:
        return f"{ending}, and never listed the tools"
    for text in ("first", "second"):
        if not run.server.called(text):
            return f'{ending}, and never called echo with the text "{text}"'

    for line in run.printed:
        if line.is_failure:
            return f"it printed {line.start}"
    if run.status != 0 or run.floods:
        return f"{ending} after its second call"
    return None


def _initialize_params(run: Run) -> object:
    for message in run.server.received:
        if message.get("method") == "initialize":
            return message.get("params")
    return None


def _revision_of(run: Run, era: Era) -> str:
    if era == "modern":
        return revisions.NEWEST[era]
    return revisions.negotiate(dig(_initialize_params(run), "protocolVersion"))
