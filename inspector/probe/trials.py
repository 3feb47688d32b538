"""Running one trial of a case against a server, and noting whom a death may be laid on."""

from dataclasses import dataclass, replace

import trio

from inspector.cases.case import Case
from inspector.cases.judge import Judgement
from inspector.cases.observation import Observation
from inspector.client.client import HandshakeFailed
from inspector.client.diagnosis import stderr_of
from inspector.probe import facts, playing
from inspector.probe.evidence import PATIENCE, Conditions, Trial
from inspector.probe.ledger import Ledger
from inspector.probe.outage import DIED, HUNG, LINGER_SECONDS, JustEnded, Outage
from inspector.probe.result import CaseResult
from inspector.probe.sessions import OtherRevision, Session, Sessions
from inspector.probe.setup import Setup
from inspector.probe.shared_server import SharedServer, State, state_after
from inspector.probe.survey import Survey
from inspector.scenario.symptom import Symptom
from inspector.system.failures import Unreachable

# On stdio, a repeat has a process to itself, and mostly waits.
_MOST_REPEATS_AT_ONCE = 24

_WHY_STOPPED = {
    State.GONE: "the server is gone",
    State.SILENT: "the server no longer responds",
    State.REFUSING: "the server refuses each request with HTTP 429",
}


@dataclass
class Job:
    """A case in one revision."""

    case: Case
    result: CaseResult
    # The nursery for its processes and connections.
    processes: trio.Nursery
    # The death that has interrupted its first trial, if one has.
    outage: Outage | None = None


class Trials:
    def __init__(
        self,
        setup: Setup,
        ledger: Ledger,
        survey: Survey,
        sessions: Sessions,
        shared: SharedServer | None,
    ) -> None:
        """`shared` is None on stdio."""
        self._setup = setup
        self._ledger = ledger
        self._survey = survey
        self._sessions = sessions
        self.shared = shared
        self._repeats = trio.CapacityLimiter(_MOST_REPEATS_AT_ONCE)

        # Why no further trial can run, once that is so.
        self.stopped: str | None = None
        self.outages: list[Outage] = []
        # Each sort of call that has had a result, with its revision.
        self.served_calls: set[tuple[str, object]] = set()

        # Over HTTP: the outage that nobody has looked into yet, and the cases that ended last.
        self._open_outage: Outage | None = None
        self._just_ended = JustEnded()

    async def run(self, job: Job, conditions: Conditions, *, alone: bool) -> Trial | None:
        """None if the server serves no more. `alone` matters only over HTTP."""
        if self.shared is None and conditions.is_repeat:
            async with self._repeats:
                return None if self.stopped else await self._play(job, conditions)
        if self.shared is None:
            return None if self.stopped else await self._play(job, conditions)

        async with self.shared.turn(alone=alone):
            if alone:
                return await self._run_alone(job, conditions, self.shared)
            return None if self.stopped else await self._run_beside_others(job, conditions)

    async def wait_for_repeats(self) -> None:
        """Over HTTP, wait until no case has the server to itself."""
        if self.shared:
            async with self.shared.turn(alone=False):
                pass

    # Over HTTP.

    async def _run_beside_others(self, job: Job, conditions: Conditions) -> Trial:
        trial = await self._play(job, conditions)
        if not trial.is_fatal:
            self._just_ended.add(job.result.name)
            return trial

        if self._open_outage is None:
            self._open_outage = Outage(job.result.revision, self._just_ended.labels())
            self.outages.append(self._open_outage)

        job.outage = self._open_outage
        if trial.judgement.skipped is None or trial.doubts:  # it has got as far as its script
            job.outage.in_flight[job.result.name] = trial
        return trial

    async def _run_alone(
        self, job: Job, conditions: Conditions, shared: SharedServer
    ) -> Trial | None:
        is_solved = job.outage is not None and job.outage.culprit is not None
        wants_new = conditions.follows_a_death and not is_solved
        is_new = False
        if conditions.is_repeat or self._open_outage:
            is_new = await self._bring_back(job, shared, conditions, wants_new=wants_new)
        if self.stopped:
            return None

        trial = await self._play(job, conditions)
        if not trial.is_fatal:
            trial.is_only_suspect = True
            return trial

        # On a process that has served other cases, the death may be a late effect of theirs.
        # One that the server gets over by itself was only a broken connection.
        state = await shared.wait_for_rest(job.result.revision, conditions.timeout)
        trial.is_only_suspect = state is not State.SERVING and (is_new or shared.host is None)
        if shared.host:
            trial.facts["stderr"] = shared.host.stderr
        await self._restart_or_stop(shared, state)
        return trial

    async def _bring_back(
        self, job: Job, shared: SharedServer, conditions: Conditions, *, wants_new: bool
    ) -> bool:
        """Returns whether the server has a new process."""
        outage, self._open_outage = self._open_outage, None
        if self.stopped:
            return False

        state = await shared.wait_for_rest(job.result.revision, conditions.timeout)
        if outage:
            _note_state(outage, state, shared)

        if shared.host and wants_new and state is State.SERVING and shared.host.has_served_a_case:
            state = State.GONE
        await self._restart_or_stop(shared, state)
        return shared.host is not None and not shared.host.has_served_a_case

    async def _restart_or_stop(self, shared: SharedServer, state: State) -> None:
        if state is State.SERVING:
            return
        if shared.host is None:
            self.stopped = _WHY_STOPPED[state]
            return

        self._just_ended = JustEnded()
        try:
            await shared.host.restart()
        except Unreachable as error:
            self.stopped = str(error)

    # On either transport.

    async def _play(self, job: Job, conditions: Conditions) -> Trial:
        case, result = job.case, job.result
        tools = self._survey.tools[result.era]
        if self.shared and self.shared.host:
            self.shared.host.has_served_a_case = True
        self.note_crashes()

        self._ledger.begin_trial(result.name)
        try:
            session = await self._take_session(job, conditions)
        except (HandshakeFailed, Unreachable, OtherRevision) as error:
            return self._without_session(result, error)

        earlier = session.used_by.labels()
        timeout = conditions.timeout + self._sessions.seconds_to_start(case, result.revision)
        conditions = replace(conditions, timeout=timeout)
        is_a_suspect = job.outage.is_unsolved if job.outage else conditions.follows_a_death
        linger = LINGER_SECONDS if is_a_suspect else 0

        seen = await playing.play(case, session.client, tools, conditions, linger)
        await self._sessions.give_back(session, case, seen)

        self.served_calls.update((seen.revision, playing.sort_of(call)) for call in seen.successes)
        if seen.symptom is Symptom.FLOOD:
            self.stopped = "the server floods"

        trial = self._ledger.end_trial(result, case, seen, shares_a_process=bool(earlier))
        trial.facts = facts.facts_of(case, tools, seen)
        trial.is_only_suspect = self.shared is None and not earlier

        if earlier and seen.symptom is Symptom.EXIT:
            job.outage = Outage(result.revision, earlier, {result.name: trial}, DIED)
            job.outage.stderr = seen.stderr
            self.outages.append(job.outage)
        return trial

    def note_crashes(self) -> None:
        for session in self._sessions.take_crashed():
            outage = Outage(session.client.revision, session.used_by.labels(), class_name=DIED)
            outage.stderr = stderr_of(session.client.link)
            self.outages.append(outage)

    async def _take_session(self, job: Job, conditions: Conditions) -> Session:
        revision = job.result.revision
        kind = None
        if not conditions.is_repeat:
            kind = self._sessions.kind_for(job.case, revision, self._survey.may_share_sessions)

        # Other cases keep an HTTP server busy, and a slow handshake shows nothing.
        timeout = PATIENCE * conditions.timeout
        return await self._sessions.take(job.case, revision, kind, timeout, job.processes)

    def _without_session(self, result: CaseResult, error: Exception) -> Trial:
        seen = Observation(result.revision, result.transport)
        if isinstance(error, OtherRevision):
            judgement = Judgement(skipped=f"the server does not support {result.revision}")
        else:
            reason = f"no session could be opened: {error}"
            is_http = self.shared is not None
            if not is_http and not self._setup.is_serial:
                reason += "; if only one copy of the server can run at a time, try --serial"
            judgement = Judgement(skipped=reason, is_untested=True, is_inconclusive=is_http)

        if self.shared and isinstance(error, HandshakeFailed):
            symptoms = {State.GONE: Symptom.EXIT, State.SILENT: Symptom.HANG}
            seen.symptom = symptoms.get(state_after(error))

        trial = self._ledger.abandon_trial(result, seen, judgement)
        trial.doubts.clear()  # the case has sent nothing yet, so it is no suspect
        return trial


def _note_state(outage: Outage, state: State, shared: SharedServer) -> None:
    """A server that can be restarted gets little time. So its silence proves nothing."""
    outage.is_final = shared.host is None
    outage.stderr = shared.host.stderr if shared.host else ""

    if state is State.GONE:
        outage.class_name = DIED
    elif state is State.SILENT and outage.is_final:
        outage.class_name = HUNG

    if outage.class_name and outage.is_final and len(outage.suspects) == 1:
        for trial in outage.in_flight.values():
            trial.is_only_suspect = True
