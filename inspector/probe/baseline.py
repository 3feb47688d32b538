"""A baseline: the failures that are known, and what each line excuses. See docs/ci.md."""

from dataclasses import dataclass
from urllib.parse import quote

from inspector.checks.finding import Finding
from inspector.probe.result import CaseResult
from inspector.scenario.symptom import Symptom
from inspector.traffic.labels import label_of

# A line such as `sends/CLASS` or `lists/CLASS` covers that class in every case too.
CLASS_PREFIXES = ("lists", "sends")
# Earlier releases wrote these names into baselines.
_OLD_NAMES = {"lists/incomplete": "lists/list-unreadable"}
_DEATHS = (Symptom.EXIT, Symptom.DIES)


@dataclass(frozen=True)
class Line:
    # `CASE` or `CASE@ERA`.
    name: str
    # With none, it excuses all but a death.
    words: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, text: str) -> "Line | None":
        """None for a comment or a blank line."""
        parts = text.partition("#")[0].split()
        if not parts:
            return None

        name, at, era = parts[0].partition("@")
        return cls(_OLD_NAMES.get(name, name) + at + era, frozenset(parts[1:]))

    def __str__(self) -> str:
        return " ".join([self.name, *sorted(self.words)])

    def is_about(self, finding: Finding, result: CaseResult) -> bool:
        return self.name in names_of(result) or self.name in class_names_of(finding, result)

    def excuses(self, finding: Finding, result: CaseResult) -> bool:
        if not self.is_about(finding, result):
            return False

        is_death = result.symptom in _DEATHS
        if not self.words:
            return not is_death

        # A line for a class holds in every case, whatever else the peer does there.
        needed = {_word_of(finding)}
        if self.name in names_of(result) or is_death:
            needed |= _words_of_symptom(result)
        return needed <= self.words


def read(text: str) -> list[Line]:
    return [line for line in map(Line.parse, text.split("\n")) if line]


def line_for(result: CaseResult, findings: list[Finding]) -> Line:
    words = {_word_of(finding) for finding in findings} | _words_of_symptom(result)
    return Line(result.name, frozenset(words))


def names_of(result: CaseResult) -> set[str]:
    return {result.name, result.case_name}


def class_names_of(finding: Finding, result: CaseResult) -> set[str]:
    names = {f"{prefix}/{finding.name}" for prefix in CLASS_PREFIXES}
    return names | {label_of(name, result.era) for name in names}


def _word_of(finding: Finding) -> str:
    if not finding.subject:
        return finding.name
    return f"{finding.name}:{quote(finding.subject, safe=':/', errors='backslashreplace')}"


def _words_of_symptom(result: CaseResult) -> set[str]:
    if result.symptom in (None, Symptom.RECOVERS):
        return set()
    return {str(result.symptom).replace(" ", "-")}
