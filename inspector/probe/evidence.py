"""When a probe believes what it has seen. Both probes and the explorer decide it here.

Wrong bytes prove themselves. An absence does not: the peer may be slow, the machine busy, or
another case the cause. So a case that sees one runs again, alone and with more patience, and only
what recurs is a finding.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from inspector.cases.judge import Judgement
from inspector.cases.observation import Observation
from inspector.checks.finding import Doubt, Finding
from inspector.scenario.steps import Expect
from inspector.scenario.symptom import FATAL, Symptom

# A repeat waits this many times as long as the first trial. One about timing also runs this many
# times as slowly.
PATIENCE = 3
# It also waits this many times as long as a harmless request took.
_CONTROLS = 10

_MOST_TRIALS = 4
_MOST_INCONCLUSIVE_TRIALS = 3


@dataclass(frozen=True)
class Conditions:
    """How one trial runs."""

    timeout: float
    # A repeat runs on a process of its own, or with nothing else in flight.
    is_repeat: bool = False
    # How many times as long each slow call and each pause of the script takes.
    stretch: float = 1
    # The trial before this one has seen the server die.
    follows_a_death: bool = False


@dataclass
class Trial:
    """One run of a case."""

    seen: Observation
    judgement: Judgement
    # The findings that are in doubt. They are in no report and no capture yet.
    doubts: list[Finding] = field(default_factory=list)
    certain: list[Finding] = field(default_factory=list)
    # The lines of the report that show what was sent and what came back.
    facts: dict[str, str] = field(default_factory=dict)

    # No other case can have caused what it has seen.
    is_only_suspect: bool = False
    # The inspector itself did not run for a part of it.
    was_paused: bool = False

    @property
    def has_certain_fault(self) -> bool:
        return any(each.severity != "differs" for each in self.certain)

    @property
    def is_fatal(self) -> bool:
        return self.seen.symptom in FATAL

    @property
    def got_an_error(self) -> bool:
        """Whether its script stopped because a request failed."""
        miss = self.seen.stop.miss if self.seen.stop else None
        if miss is None or miss.arrival is None:
            return False
        return isinstance(miss.step, Expect) and miss.arrival.is_failure

    @property
    def is_inconclusive(self) -> bool:
        # A step that waits for a moment only may have missed what came during the pause.
        is_disturbed = self.was_paused and self.judgement.skipped is not None
        return self.judgement.is_inconclusive or (is_disturbed and self.seen.counts_on_overlap)


@dataclass
class Evidence:
    trials: list[Trial]
    # The last trial's doubts that now stand as findings.
    confirmed: list[Finding]
    # A repeat was due, but the server was gone.
    is_cut_off: bool = False

    @property
    def last(self) -> Trial:
        return self.trials[-1]

    @property
    def telling(self) -> Trial:
        """The trial for the report to show."""
        with_faults = [trial for trial in self.trials if trial.has_certain_fault]
        return self.last if self.confirmed or not with_faults else with_faults[-1]

    @property
    def unconfirmed(self) -> Finding | None:
        """The first thing that was seen, and did not recur."""
        standing = {finding.name for finding in self.confirmed}
        for trial in self.trials:
            for finding in _accusations(trial):
                if finding.name not in standing and finding.doubt is not Doubt.LEFTOVER_STATE:
                    return finding
        return None

    def dismiss(self, judgement: Judgement) -> None:
        """A control has shown the same, so what was in doubt says nothing about this case."""
        self.confirmed = []
        self.last.judgement = judgement
        for trial in self.trials:
            trial.doubts = []


# It returns None if no trial can run any more.
RunTrial = Callable[[Conditions], Awaitable[Trial | None]]


class Referee:
    """Decides for each case of one run whether it runs again, and what stands.

    With `confirms_once`, a class of finding that has been confirmed needs no further repeat, unless
    the server has stopped serving. That is for a search, which meets one bug again and again.
    """

    def __init__(self, timeout: float, *, confirms_once: bool = False) -> None:
        self.first_conditions = Conditions(timeout)
        self.patient_conditions = Conditions(PATIENCE * timeout, is_repeat=True)
        # The server has been shown to work on one thing at a time.
        self.has_seen_blocking = False

        self._confirms_once = confirms_once
        self._confirmed_classes: set[str] = set()

    async def weigh(self, first: Trial, run_trial: RunTrial) -> Evidence:
        trials = [first]
        while self._needs_repeat(trials):
            trial = await run_trial(self._conditions_after(trials))
            if trial is None:
                last = trials[-1]
                stands = last.is_only_suspect and last.is_fatal
                return Evidence(trials, last.doubts if stands else [], is_cut_off=not stands)
            if trials[-1].doubts and trials[-1].got_an_error and _is_skipped_for_an_error(trial):
                return Evidence(trials, trials[-1].doubts)  # it has left the server failing
            trials.append(trial)

        confirmed = [each for each in trials[-1].doubts if self._is_confirmed(each, trials)]
        if any(each.error_class.shows_blocking for each in confirmed):
            self.has_seen_blocking = True
        self._confirmed_classes.update(each.name for each in confirmed)
        return Evidence(trials, confirmed)

    def trust(self, patient_trial: Trial) -> Evidence:
        """For a trial that has waited out the peer's own timeouts, beside a control that worked."""
        return Evidence([patient_trial], patient_trial.doubts)

    def _needs_repeat(self, trials: list[Trial]) -> bool:
        last = trials[-1]
        if last.seen.symptom is Symptom.FLOOD or len(trials) >= _MOST_TRIALS:
            return False

        accusations = _accusations(last)
        if accusations:
            return not all(self._is_confirmed(each, trials) for each in accusations)
        return last.is_inconclusive and len(trials) < _MOST_INCONCLUSIVE_TRIALS

    def _is_confirmed(self, finding: Finding, trials: list[Trial]) -> bool:
        *earlier, last = trials
        if finding.severity == "differs":
            return True  # it accuses nobody
        if last.seen.symptom is Symptom.EXIT and last.is_only_suspect:
            return True  # however busy the machine is, a process does not end by itself
        if finding.error_class.shows_blocking and self.has_seen_blocking and last.is_only_suspect:
            return True
        if self._confirms_once and finding.name in self._confirmed_classes and not last.is_fatal:
            return True
        return any(each.name == finding.name for trial in earlier for each in trial.doubts)

    def _conditions_after(self, trials: list[Trial]) -> Conditions:
        last = trials[-1]
        slowest_control = max(trial.seen.control_seconds for trial in trials)
        timeout = max(self.patient_conditions.timeout, _CONTROLS * slowest_control)

        doubts = [each.doubt for trial in trials for each in _accusations(trial)]
        is_about_timing = Doubt.TIMING in doubts or any(each.is_inconclusive for each in trials)
        stretch = PATIENCE if is_about_timing else 1

        has_died = last.seen.symptom is Symptom.EXIT
        return Conditions(timeout, is_repeat=True, stretch=stretch, follows_a_death=has_died)


def _is_skipped_for_an_error(trial: Trial) -> bool:
    judgement = trial.judgement
    return trial.got_an_error and judgement.skipped is not None and not judgement.is_untested


def _accusations(trial: Trial) -> list[Finding]:
    return [finding for finding in trial.doubts if finding.severity != "differs"]
