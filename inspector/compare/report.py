"""The outcome of `diff` or `replay`, as a report and as JSON."""

import json
from collections import Counter
from dataclasses import dataclass

from inspector.compare.diff import Compared
from inspector.reports.model import Entry, Fact, Layout, Report, Section, Status
from inspector.reports.writers import WRITERS
from inspector.values.compatibility import BREAKS
from inspector.values.difference import Difference

FORMATS = ("text", "json", "junit", "markdown")

# Without --verbose, text and Markdown show no more than these.
_MOST_REQUESTS = 50
_MOST_DIFFERENCES = 50


@dataclass
class Comparison:
    title: str
    # What is counted, such as "requests compared".
    counted: str
    # The words for the two sides.
    labels: tuple[str, str]
    results: list[Compared]
    verbose: bool = False

    @property
    def differing(self) -> list[Compared]:
        return [result for result in self.results if result.differences]

    def in_format(self, kind: str) -> str:
        if kind == "json":
            return self._as_json()

        shown = self.results if self.verbose or kind == "junit" else self._distinct()
        left_out = len(self.differing) - sum(bool(result.differences) for result in shown)
        summary = [f"{left_out} more differ, which --verbose shows"] if left_out else []
        summary.append(self._counts())

        entries = [self._entry(result) for result in shown]
        layout = Layout(verdict_width=len("differs"), label_width=max(map(len, self.labels)))
        return WRITERS[kind](Report(self.title, entries, summary, layout))

    def _distinct(self) -> list[Compared]:
        """A repeated request often differs in the same way each time."""
        distinct: dict[object, Compared] = {}
        for result in self.results:
            if result.differences or result.skipped:
                what = result.subject, result.skipped, *result.differences
                distinct.setdefault(what, result)
        return list(distinct.values())[:_MOST_REQUESTS]

    def _counts(self) -> str:
        compared = sum(not result.skipped for result in self.results)
        skipped = len(self.results) - compared
        differing = self.differing

        text = f"{compared} {self.counted}"
        if not differing and not skipped:
            return f"{text}, no difference"

        text += f", {len(differing)} differ"
        if skipped:
            text += f", {skipped} skipped"

        consequences = Counter(each.consequence for one in differing for each in one.differences)
        if consequences[BREAKS] == 1:
            text += "; 1 change breaks callers"
        elif consequences[BREAKS]:
            text += f"; {consequences[BREAKS]} changes break callers"
        return text

    def _entry(self, result: Compared) -> Entry:
        if result.differences:
            evidence = self._evidence(result.differences)
            return Entry("differs", result.title, Status.FAILED, evidence=evidence, colour="red")
        if result.skipped:
            return Entry("skipped", result.title, Status.SKIPPED, result.skipped, is_minor=True)
        return Entry("same", result.title, is_minor=True)

    def _evidence(self, differences: list[Difference]) -> list[Section]:
        shown = differences if self.verbose else differences[:_MOST_DIFFERENCES]
        old_label, new_label = self.labels

        sections = []
        for difference in shown:
            heading = ": ".join(filter(None, [difference.path, difference.summary]))
            facts = [Fact(old_label, difference.before), Fact(new_label, difference.after)]
            sections.append(Section(facts, heading, difference.consequence))

        left_out = len(differences) - len(shown)
        if left_out:
            sections.append(Section([], f"and {left_out} more, which --verbose shows"))
        return sections

    def _as_json(self) -> str:
        rows = []
        for result in self.results:
            if result.differences or result.skipped or self.verbose:
                found = [difference._asdict() for difference in result.differences]
                rows.append(
                    {"title": result.title, "skipped": result.skipped, "differences": found}
                )

        report = {
            "title": self.title,
            "compared": sum(not result.skipped for result in self.results),
            "differing": len(self.differing),
            "skipped": sum(bool(result.skipped) for result in self.results),
            "requests": rows,
        }
        return json.dumps(report, indent=2)
