"""The findings of one run of a probe, sorted into the results that report them."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

from inspector.capture.recorder import TrafficRecorder
from inspector.cases.case import Case
from inspector.cases.judge import Judgement, judge
from inspector.cases.observation import Observation
from inspector.checks.finding import Doubt, Finding
from inspector.masking.discovery import Secret
from inspector.masking.masker import Masker
from inspector.probe.evidence import Evidence, Trial
from inspector.probe.proof import FrameLog, is_housekeeping
from inspector.probe.result import CaseResult
from inspector.scenario.steps import Expect
from inspector.system.clock import seconds_lost, time_of_day
from inspector.traffic.ending import Ending
from inspector.traffic.events import Frame
from inspector.traffic.labels import label_of
from refserver.protocol import revisions

_DIGITS = re.compile(r"\d+")
# A report quotes only the start of a large frame.
_LONGEST_SEARCHED = 2**18


# Less lost time than this does not disturb a script.
_SHORTEST_PAUSE_SECONDS = 0.3


@dataclass
class _Running:
    """A trial that has not ended."""

    # The exchanges with lower numbers belong to earlier trials.
    first_exchange: int
    seconds_lost: float
    certain: list[Finding] = field(default_factory=list)
    doubts: list[Finding] = field(default_factory=list)


class Ledger:
    """Findings are kept by the label of their case, which is `NAME@ERA`.

    Args:
        plain_case: The name of the session that has no script. A fault that it has is the peer's
            once, and not again in each case.
        masker: It learns the secrets in the traffic, for the report.
    """

    def __init__(
        self, recorder: TrafficRecorder, plain_case: str, masker: Masker | None = None
    ) -> None:
        self._recorder = recorder
        self._plain_case = plain_case
        self._masker = masker
        recorder.on_finding = self._note_finding
        recorder.on_frame = self._note_frame
        recorder.holds_back = self._holds_back
        recorder.clock = time_of_day

        self._findings: defaultdict[str | None, list[Finding]] = defaultdict(list)
        self._running: dict[str | None, _Running] = {}
        self._has_faulty_stimulus: set[str | None] = set()
        self._latest_exchange: dict[str | None, int] = {}
        self._highest_exchange = 0
        # The exchanges of the probe's own handshakes, and of its looks at the server.
        self._housekeeping: set[int] = set()
        self._frame_logs: dict[str | None, FrameLog] = {}

    def open(self, case: Case, revision: str, transport: str) -> CaseResult:
        """The result of a case that is about to run."""
        result = CaseResult(case.name, case.about, revision, transport)
        result.has_valid_input = case.conduct.family == "unusual"
        result.is_batch = case.is_batch
        result.mistake = case.mistake
        result.is_scenario = case.is_scenario

        if case.is_scenario:  # its findings show the frames that prove them
            self._frame_logs[result.name] = FrameLog()
        return result

    def begin_trial(self, label: str) -> None:
        trials = self._recorder.trials
        trials[label] = trials.get(label, -1) + 1

        first_exchange = self._highest_exchange + 1
        self._running[label] = _Running(first_exchange, seconds_lost())
        if label in self._frame_logs:
            self._frame_logs[label].begin_trial(first_exchange)

    def end_trial(
        self, result: CaseResult, case: Case, seen: Observation, *, shares_a_process: bool = False
    ) -> Trial:
        """Judge it. What is certain becomes a finding at once."""
        label = result.name
        self._recorder.finish_trial(label)
        running = self._running[label]
        running.doubts = [each for each in running.doubts if not _shows_only_a_pause(each, case)]

        checked = self._uncommon(running.certain + running.doubts, result.era)
        judgement = judge(case, seen, checked)

        finding = judgement.finding
        if finding and shares_a_process:
            finding.doubt = finding.doubt or Doubt.LEFTOVER_STATE
        if finding:
            self._place(finding, label, result.revision)
        if finding and not self._holds_back(finding):
            self._recorder.add_finding(finding)
        return self.abandon_trial(result, seen, judgement)

    def abandon_trial(self, result: CaseResult, seen: Observation, judgement: Judgement) -> Trial:
        """End it with the judgement that is given."""
        running = self._running.pop(result.name)
        return Trial(
            seen,
            judgement,
            doubts=self._uncommon(running.doubts, result.era),
            certain=self._uncommon(running.certain, result.era),
            was_paused=seconds_lost() - running.seconds_lost > _SHORTEST_PAUSE_SECONDS,
        )

    def conclude(self, result: CaseResult, evidence: Evidence) -> None:
        for finding in evidence.confirmed:
            is_of_the_checks = finding is not evidence.last.judgement.finding
            self._recorder.add_finding(finding, inferred=is_of_the_checks)

        result.symptom = evidence.telling.seen.symptom
        result.facts = evidence.telling.facts

        judgement = evidence.last.judgement
        result.difference = judgement.difference
        result.skipped = judgement.skipped
        result.is_untested = judgement.is_untested

        seen = evidence.last.seen
        missed = seen.stop.miss.step if seen.stop and result.skipped else None
        result.has_had_progress = seen.has_had_progress
        result.lacks_progress = isinstance(missed, Expect) and missed.expect == "progress"
        if evidence.unconfirmed:
            result.unconfirmed = evidence.unconfirmed.detail

    def forget(self, label: str) -> None:
        self._findings.pop(label, None)
        self._frame_logs.pop(label, None)
        self._latest_exchange.pop(label, None)

    def _holds_back(self, finding: Finding) -> bool:
        """What comes into doubt after its trial has ended is our own doing, and is dropped."""
        if finding.doubt is None or finding.case not in self._recorder.trials:
            return False

        running = self._trial_of(finding)
        if running:
            running.doubts.append(finding)
        return True

    def _trial_of(self, finding: Finding) -> _Running | None:
        running = self._running.get(finding.case)
        return running if running and finding.exchange >= running.first_exchange else None

    def _note_finding(self, finding: Finding) -> None:
        if not finding.is_stimulus:
            self._findings[finding.case].append(finding)
            running = self._trial_of(finding)
            if running:
                running.certain.append(finding)
        elif finding.party != "nobody" and finding.rule.level != "advice":
            self._has_faulty_stimulus.add(finding.case)

    def _note_frame(self, frame: Frame) -> None:
        if self._masker:
            start = frame.data[:_LONGEST_SEARCHED].decode(errors="surrogateescape")
            self._masker.learn_text(start)
            self._masker.learn(Secret("echo", value) for value in frame.secrets or ())

        is_silence = frame.ending is Ending.TIMED_OUT and frame.exchange > self._highest_exchange
        self._highest_exchange = max(self._highest_exchange, frame.exchange)
        if frame.direction == "to-server" or is_silence:
            self._latest_exchange[frame.case] = frame.exchange
        if is_housekeeping(frame):
            self._housekeeping.add(frame.exchange)
        if frame.case in self._frame_logs:
            self._frame_logs[frame.case].add(frame)

    def findings_of(self, label: str) -> list[Finding]:
        return self._findings[label]

    def has_valid_input(self, label: str) -> bool:
        return label not in self._has_faulty_stimulus

    def add(self, finding: Finding, label: str, revision: str) -> None:
        """Add a finding that needs no trial. It goes into the capture too."""
        self._place(finding, label, revision)
        self._recorder.add_finding(finding)

    def _place(self, finding: Finding, label: str, revision: str) -> None:
        finding.time = finding.time or self._recorder.now()
        finding.case = label
        finding.revision = revision
        finding.exchange = finding.exchange or self.latest_exchange_of(label)

    def latest_exchange_of(self, label: str) -> int:
        return self._latest_exchange.get(label, 0)

    def _uncommon(self, findings: list[Finding], era: str) -> list[Finding]:
        """Those that the plain session does not have too."""
        if not findings:
            return []
        common = {_signature(each) for each in self._findings[label_of(self._plain_case, era)]}
        return [finding for finding in findings if _signature(finding) not in common]

    def has_met(self, result: CaseResult, common: CaseResult) -> bool:
        """Whether the case's own frames have met this fault of the plain session too."""
        signatures = {_signature(finding) for finding in common.findings}
        found = self._findings[result.name] if result.era == common.era else []
        own = [each for each in found if each.exchange not in self._housekeeping]
        return any(_signature(finding) in signatures for finding in own)

    def filled(self, result: CaseResult) -> CaseResult:
        """The result with its own findings, and for a scenario with its frames."""
        own = self._uncommon(self._findings[result.name], result.era)
        is_valid = result.has_valid_input and self.has_valid_input(result.name)
        filled = replace(result, findings=own, has_valid_input=is_valid)

        if filled.cause:
            filled.proof = self.proof_of(filled.cause)
        elif result.name in self._frame_logs and result.skipped is None:
            filled.proof = self._frame_logs[result.name].outline()
        return filled

    def proof_of(self, finding: Finding) -> list[str]:
        """Empty unless the frames of its case have been kept."""
        log = self._frame_logs.get(finding.case)
        return log.proof_of(finding) if log else []

    def by_class(
        self, case_name: str, prefix: str, revision: str, transport: str
    ) -> list[CaseResult]:
        """A result named `PREFIX/CLASS` for each class of finding in the case's traffic."""
        label = label_of(case_name, revisions.ERAS[revision])
        results: dict[str, CaseResult] = {}
        for finding in self._findings[label]:
            if finding.name not in results:
                about = finding.error_class.summary
                name = f"{prefix}/{finding.name}"
                results[finding.name] = CaseResult(
                    name, about, revision, transport, found_in=case_name
                )
            results[finding.name].findings.append(finding)
        return list(results.values())


def _shows_only_a_pause(finding: Finding, case: Case) -> bool:
    """Whether a ping of our own came late, behind a call that was not meant to take long.

    A case with many frames meets a pause of the server in each trial, so a repeat proves nothing.
    """
    ping = finding.about
    if not finding.error_class.shows_blocking or ping is None:
        return False
    return ping.is_own and ping.has_response and not case.has_a_long_call


def _signature(finding: Finding) -> tuple[str, str]:
    """What two findings share if they are the same fault, with other ids or times."""
    return finding.name, _DIGITS.sub("0", finding.detail)
