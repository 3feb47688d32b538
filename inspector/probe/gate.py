"""Decides whether a run of a probe turns a build red."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from inspector.checks.finding import Finding
from inspector.probe import baseline
from inspector.probe.baseline import Line
from inspector.probe.result import CaseResult

# These show nothing about a line of the baseline.
_UNDECIDED = ("skipped", "unconfirmed")


class Decision(NamedTuple):
    status: int
    # Why the status is not 0.
    reasons: list[str]


@dataclass
class Gate:
    lines: list[Line] = field(default_factory=list)
    fails_on_warnings: bool = False
    fails_on_stale: bool = False
    # The error classes that may turn it red. With None, all may.
    pinned_classes: set[str] | None = None

    @property
    def _red_verdicts(self) -> tuple[str, ...]:
        return ("fails", "warns") if self.fails_on_warnings else ("fails",)

    def red_results(self, results: list[CaseResult]) -> list[CaseResult]:
        return [result for result in results if result.verdict in self._red_verdicts]

    def decide(self, results: list[CaseResult], stale: list[str]) -> Decision:
        """Call `mark_known` first."""
        red = Counter(result.verdict for result in self.red_results(results))
        reasons = [f"{verdict}: {_cases(count)}" for verdict, count in red.items()]
        if self.fails_on_stale and stale:
            reasons.append(f"the baseline has lines that now pass: {', '.join(stale)}")

        untested = self.why_untested(results)
        if reasons:
            return Decision(1, reasons + untested)
        return Decision(2 if untested else 0, untested)

    def why_untested(self, results: list[CaseResult]) -> list[str]:
        """A run that could not test what it was asked to is never green."""
        untested = [result for result in results if result.is_untested]
        if all(result.verdict == "skipped" for result in results):
            untested = results
        if not results:
            return ["none of the chosen cases applies to this peer"]

        by_reason = Counter(result.skipped for result in untested)
        return [f"{_cases(count)} could not run: {why}" for why, count in by_reason.most_common()]

    def mark_known(self, results: list[CaseResult]) -> None:
        for result in self.red_results(results):
            result.is_known = self._is_excused(result)

    def _red_findings(self, result: CaseResult) -> list[Finding]:
        return [each for each in result.findings if each.severity in self._red_verdicts]

    def _is_excused(self, result: CaseResult) -> bool:
        return all(self._excuses(each, result) for each in self._red_findings(result))

    def _excuses(self, finding: Finding, result: CaseResult) -> bool:
        if self.pinned_classes is not None and finding.name not in self.pinned_classes:
            return True
        return any(line.excuses(finding, result) for line in self.lines)

    def stale_entries(self, results: list[CaseResult], *, is_whole_run: bool) -> list[str]:
        """The names in the baseline that are no longer needed.

        A line about a case that has not run is not stale. Nor is one about a class, unless all
        the cases have run.
        """
        has_run: set[str] = set()
        needed: set[str] = set()
        for result in results:
            if result.verdict not in _UNDECIDED:
                has_run |= baseline.names_of(result)
            if result.is_untested or result.verdict == "unconfirmed":
                needed |= baseline.names_of(result)
            for finding in self._red_findings(result):
                needed |= baseline.names_of(result) | baseline.class_names_of(finding, result)

        listed = {line.name for line in self.lines}
        eras = {"", *(result.era for result in results)}
        has_tested_all = is_whole_run and not any(result.is_untested for result in results)

        for entry in listed if has_tested_all else ():
            name, _, era = entry.partition("@")
            if name.partition("/")[0] in baseline.CLASS_PREFIXES and era in eras:
                has_run.add(entry)
        return sorted((listed & has_run) - needed)

    def updated(self, text: str, results: list[CaseResult], *, is_whole_run: bool) -> str:
        """The baseline's text with this run's failures, and without the lines that now pass.

        Its comments stay. So does each line that the run has not shown to be needless.
        """
        passing = self._passing_names(results, is_whole_run=is_whole_run)
        due = {
            result.name: baseline.line_for(result, self._red_findings(result))
            for result in results
            if self._red_findings(result)
        }
        missing = [due[result.name] for result in results if not self._is_excused(result)]

        lines = []
        for written in text.removesuffix("\n").split("\n") if text else ():
            line = Line.parse(written)
            comment = written[written.index("#") :] if "#" in written else ""

            if line and line.name in due and due[line.name] in missing:
                missing.remove(due[line.name])  # it fails in another way now
                lines.append(f"{due[line.name]}  {comment}".rstrip())
            elif line is None or line.name not in passing:
                lines.append(written)
            elif comment:
                lines.append(comment)
        return "\n".join([*lines, *map(str, missing)])

    def _passing_names(self, results: list[CaseResult], *, is_whole_run: bool) -> set[str]:
        """A line for a warning stays, even in a run that warnings do not turn red."""
        needed: set[str] = set()
        for result in results:
            has_fault = result.cause is not None and result.cause.severity != "differs"
            if has_fault or result.verdict == "skipped":
                needed |= baseline.names_of(result)
            for finding in result.findings:
                needed |= baseline.class_names_of(finding, result)

        # A line with no era may be for the one that did not run.
        stale = self.stale_entries(results, is_whole_run=is_whole_run)
        return {entry for entry in stale if is_whole_run or "@" in entry} - needed


def _cases(count: int) -> str:
    return "1 case" if count == 1 else f"{count:,} cases"
