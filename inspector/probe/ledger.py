"""The findings of one run of a probe, sorted into the results that report them."""

import re
from collections import defaultdict
from dataclasses import replace

from inspector.capture.recorder import TrafficRecorder
from inspector.cases.case import Case
from inspector.cases.judge import Judgement
from inspector.cases.observation import Observation
from inspector.checks.finding import Finding
from inspector.masking.discovery import Secret
from inspector.masking.masker import Masker
from inspector.probe.proof import FrameLog
from inspector.probe.result import CaseResult
from inspector.traffic.events import Frame
from refserver.protocol import revisions

_DIGITS = re.compile(r"\d+")
# A report quotes only the start of a large frame.
_LONGEST_SEARCHED = 2**18


class Ledger:
    """Findings are kept by the label of their case, which is `NAME@ERA`."""

    def __init__(self, recorder: TrafficRecorder, masker: Masker | None = None) -> None:
        """The masker learns the secrets in the traffic, for the report."""
        self._recorder = recorder
        self._masker = masker
        recorder.on_finding = self._note_finding
        recorder.on_frame = self._note_frame

        self._findings: defaultdict[str | None, list[Finding]] = defaultdict(list)
        self._has_faulty_stimulus: set[str | None] = set()
        self._latest_exchange: dict[str | None, int] = {}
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

    def conclude(self, result: CaseResult, seen: Observation, judgement: Judgement) -> None:
        result.symptom = seen.symptom
        result.difference = judgement.difference
        result.skipped = judgement.skipped
        result.is_cut_short = judgement.is_cut_short
        if judgement.finding:
            self.add(judgement.finding, result.name, result.revision)

    def forget(self, label: str) -> None:
        self._findings.pop(label, None)
        self._frame_logs.pop(label, None)
        self._latest_exchange.pop(label, None)

    def _note_finding(self, finding: Finding) -> None:
        if not finding.is_stimulus:
            self._findings[finding.case].append(finding)
        elif finding.party != "nobody" and finding.rule.level != "advice":
            self._has_faulty_stimulus.add(finding.case)

    def _note_frame(self, frame: Frame) -> None:
        if self._masker:
            start = frame.data[:_LONGEST_SEARCHED].decode(errors="surrogateescape")
            self._masker.learn_text(start)
            self._masker.learn(Secret("echo", value) for value in frame.secrets or ())

        if frame.direction == "to-server":
            self._latest_exchange[frame.case] = frame.exchange
        if frame.case in self._frame_logs:
            self._frame_logs[frame.case].add(frame)

    def has_found(self, class_name: str) -> bool:
        return any(each.name == class_name for found in self._findings.values() for each in found)

    def findings_of(self, label: str) -> list[Finding]:
        return self._findings[label]

    def has_valid_input(self, label: str) -> bool:
        return label not in self._has_faulty_stimulus

    def add(self, finding: Finding, label: str, revision: str) -> None:
        """Add what a case has found itself. It goes into the capture too."""
        finding.time = finding.time or self._recorder.now()
        finding.case = label
        finding.revision = revision
        finding.exchange = finding.exchange or self._latest_exchange.get(label, 0)
        self._recorder.add_finding(finding)

    def filled(self, result: CaseResult, reported: list[CaseResult]) -> CaseResult:
        """The result with its findings, except those that are `reported` for every session.

        A fault in each handshake is the peer's once, and not again in each case.
        """
        common: set[tuple[str, str]] = set()
        for each in reported:
            if each.era == result.era:
                common.update(_signature(finding) for finding in each.findings)

        findings = self._findings[result.name]
        own = [finding for finding in findings if _signature(finding) not in common]
        is_valid = result.has_valid_input and self.has_valid_input(result.name)
        filled = replace(result, findings=own, has_valid_input=is_valid)

        if filled.cause:
            filled.proof = self.proof_of(filled.cause)
        elif filled.is_cut_short:
            filled.skipped = "it stopped after a fault that every session has"
        return filled

    def proof_of(self, finding: Finding) -> list[str]:
        """Empty unless the frames of its case have been kept."""
        log = self._frame_logs.get(finding.case)
        return log.proof_of(finding) if log else []

    def by_class(
        self, case_name: str, prefix: str, revision: str, transport: str
    ) -> list[CaseResult]:
        """A result named `PREFIX/CLASS` for each class of finding in the case's traffic."""
        label = f"{case_name}@{revisions.ERAS[revision]}"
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


def _signature(finding: Finding) -> tuple[str, str]:
    """What two findings share if they are the same fault, with other ids or times."""
    return finding.name, _DIGITS.sub("0", finding.detail)
