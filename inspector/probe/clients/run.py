"""Probing a client: a plain session in each era, and then each case that applies."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.cases.case import Case
from inspector.cases.catalogue import PLAIN
from inspector.cases.judge import Judgement
from inspector.masking.masker import Masker
from inspector.probe.clients.behaviour import Reading
from inspector.probe.clients.driver import Driver, Run
from inspector.probe.clients.scripted_server import ScriptedServer
from inspector.probe.evidence import Conditions, Referee, Trial
from inspector.probe.ledger import Ledger
from inspector.probe.result import CaseResult
from inspector.system.failures import Unreachable
from inspector.system.processes import describe_exit
from inspector.traffic.conversation import Conversation
from inspector.values.lenient import dig
from refserver.events.capture import Capture
from refserver.protocol import envelope, revisions
from refserver.protocol.revisions import Era

# The results about what the client sends in a plain session are named `sends/CLASS`.
SENDS = "sends"

_MOST_AT_ONCE = 12
_TIMEOUTS_FOR_A_STEP = 2
# What a client does if it has each need of a case. For any other need, it declares a capability.
_NEEDS = {
    "discover": "open with server/discover",
    "paging": "follow nextCursor",
    "progress": "ask for progress",
}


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
        self._cores = trio.Semaphore(1 if is_serial else os.cpu_count() or 1)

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
        return sends + [self._ledger.filled(result) for result in in_order]

    async def find_eras(self, wanted: tuple[Era, ...]) -> None:
        """Raises `Unreachable` if the driver fails the plain session in each."""

        async def try_era(era: Era) -> None:
            # It is the control for all other cases, so it gets the patience of a repeat.
            timeout = Referee(self._driver.timeout).patient_conditions.timeout
            self._plain[era] = await self._run_driver(PLAIN, era, timeout)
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
        room = trio.Semaphore(1 if self._is_serial else _MOST_AT_ONCE)

        async def run_one(index: int) -> None:
            began = trio.current_time()
            result = await self._run_case(*planned[index], referee)
            result.seconds = trio.current_time() - began

            self._results[index] = result
            on_done(self._ledger.filled(result))
            room.release()

        most_patient_first = sorted(range(len(planned)), key=lambda at: -planned[at][0].patience)
        async with trio.open_nursery() as nursery:
            for index in most_patient_first:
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
        first = await run_trial(referee.first_conditions)
        self._ledger.conclude(result, await referee.weigh(first, run_trial))
        return result

    async def _run_trial(self, case: Case, result: CaseResult, conditions: Conditions) -> Trial:
        """Each trial has a process and a server of its own."""
        era = result.era
        self._ledger.begin_trial(result.name)

        run = self._plain[era]
        if case is not PLAIN:
            run = await self._run_driver(case, era, conditions.timeout)

        reading = Reading(run, self._plain[era], self._driver.transport)
        seen = reading.observation(result.revision)
        seen.control_seconds = run.server.seconds_to_second_message

        why_not = self._why_it_did_not_apply(run, era, result.revision)
        if why_not:
            seen.symptom = None
            return self._ledger.abandon_trial(result, seen, Judgement(skipped=why_not))

        trial = self._ledger.end_trial(result, case, seen)
        trial.facts = reading.facts()
        return trial

    def _why_skip(self, case: Case, era: Era, revision: str) -> str | None:
        if era not in self.eras:
            return f"the client does not support the {era} era"
        if revision > self.eras[era]:
            return f"the client does not support {revision}"

        for need in case.needs:
            if not _has(self._plain[era], need):
                return f"the client does not {_NEEDS.get(need, f'declare {need}')}"
        return None

    def _why_it_did_not_apply(self, run: Run, era: Era, revision: str) -> str | None:
        case = run.server.case
        if case is not PLAIN and run.server.scripted_at is None and not run.floods:
            where = f" in {revision}" if case.revisions else ""
            return f"the client did not send {case.trigger}{where}"

        has_exited = run.status is not None and run.status >= 0
        if revision < self.eras[era] and has_exited and not run.server.called("first"):
            return f"the client does not support {revision}"
        return None

    async def _run_driver(self, case: Case, era: Era, timeout: float) -> Run:
        holds_a_core = True

        def release_core() -> None:
            nonlocal holds_a_core
            if holds_a_core:
                holds_a_core = False
                self._cores.release()

        await self._cores.acquire()
        try:
            server = ScriptedServer(case, (era,), timeout * _TIMEOUTS_FOR_A_STEP)
            driver = replace(self._driver, timeout=timeout)
            return await driver.run(server, self._recorder, f"{case.name}@{era}", release_core)
        finally:
            release_core()


def _eras_of(case: Case) -> list[Era] | None:
    if case.revisions:
        return [revisions.ERAS[revision] for revision in case.revisions]
    return case.eras


def _fault_of_plain(run: Run) -> str | None:
    """Why a plain session failed, or None if it worked."""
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


def _has(run: Run, need: str) -> bool:
    """Whether the plain session has shown what a case needs."""
    received = run.server.received
    meta = envelope.meta_of(run.server.called("first") or {})

    if need == "discover":
        return any(message.get("method") == "server/discover" for message in received)
    if need == "paging":
        return any(dig(message, "params", "cursor") for message in received)
    if need == "progress":
        return "progressToken" in meta

    declared = meta.get(envelope.CAPABILITIES) or dig(_initialize_params(run), "capabilities")
    path = (need, "form") if need == "elicitation" else (need,)
    return isinstance(declared, dict) and envelope.declares(declared, path)
