"""Decides whether a run of a probe turns a build red."""

from dataclasses import dataclass, field

from inspector.checks.finding import Finding
from inspector.probe.result import CaseResult

# A baseline's line such as `sends/CLASS` or `lists/CLASS` covers that class in every case too.
_CLASS_PREFIXES = ("lists", "sends")
# Earlier releases wrote these names into baselines.
_OLD_NAMES = {"lists/incomplete": "lists/list-unreadable"}


def read_baseline(text: str) -> set[str]:
    return {_entry_in(line) for line in text.split("\n")} - {""}


def _entry_in(line: str) -> str:
    name, at, era = line.partition("#")[0].strip().partition("@")
    return _OLD_NAMES.get(name, name) + at + era


@dataclass
class Gate:
    baseline: set[str] = field(default_factory=set)
    fails_on_warnings: bool = False
    fails_on_stale: bool = False
    # The error classes that may turn it red. With None, all may.
    pinned_classes: set[str] | None = None

    @property
    def _red_verdicts(self) -> tuple[str, ...]:
        return ("fails", "warns") if self.fails_on_warnings else ("fails",)

    def red_results(self, results: list[CaseResult]) -> list[CaseResult]:
        return [result for result in results if result.verdict in self._red_verdicts]

    def mark_known(self, results: list[CaseResult]) -> None:
        for result in self.red_results(results):
            result.is_known = self._is_excused(result)

    def _is_excused(self, result: CaseResult) -> bool:
        is_listed = result.name in self.baseline or result.case_name in self.baseline
        red = [each for each in result.findings if each.severity in self._red_verdicts]
        return is_listed or all(self._excuses(each, result.era) for each in red)

    def _excuses(self, finding: Finding, era: str) -> bool:
        if self.pinned_classes is not None and finding.name not in self.pinned_classes:
            return True
        return not self.baseline.isdisjoint(_class_entries(finding, era))

    def stale_entries(self, results: list[CaseResult], *, is_whole_run: bool) -> list[str]:
        """The baseline's lines that are no longer needed. Call `mark_known` first.

        A line about a case that has not run is not stale. Nor is one about a class, unless all
        the cases have run.
        """
        has_run: set[str] = set()
        needed: set[str] = set()
        for result in results:
            if result.verdict != "skipped":
                has_run.update((result.name, result.case_name))
            if result.is_known:
                needed.update((result.name, result.case_name))
                for finding in result.findings:
                    needed.update(_class_entries(finding, result.era))

        eras = {"", *(result.era for result in results)}
        for entry in self.baseline if is_whole_run else ():
            name, _, era = entry.partition("@")
            if name.partition("/")[0] in _CLASS_PREFIXES and era in eras:
                has_run.add(entry)
        return sorted((self.baseline & has_run) - needed)

    def updated(self, text: str, results: list[CaseResult], *, is_whole_run: bool) -> str:
        """The baseline's text with this run's failures, and without the lines that now pass.

        Its comments stay. So does each line that the run has not shown to be needless.
        """
        needed: set[str] = set()
        for result in results:
            has_fault = result.cause is not None and result.cause.severity != "differs"
            if has_fault or result.verdict == "skipped":
                needed.update((result.name, result.case_name))
            for finding in result.findings:
                needed.update(_class_entries(finding, result.era))

        # A line with no era may be for the one that did not run.
        stale = self.stale_entries(results, is_whole_run=is_whole_run)
        passing = {entry for entry in stale if is_whole_run or "@" in entry} - needed

        lines = []
        for line in text.removesuffix("\n").split("\n") if text else ():
            if _entry_in(line) not in passing:
                lines.append(line)
            elif "#" in line:
                lines.append(line[line.index("#") :])

        lines += [result.name for result in results if not self._is_excused(result)]
        return "\n".join(lines)


def _class_entries(finding: Finding, era: str) -> set[str]:
    names = {f"{prefix}/{finding.name}" for prefix in _CLASS_PREFIXES}
    return names | {f"{name}@{era}" for name in names}
