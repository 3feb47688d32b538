"""The outcome of `diff` or `replay` as text, JSON, JUnit and Markdown."""

import json
from collections import Counter
from dataclasses import dataclass

import click

from inspector.compare.diff import Compared
from inspector.reports import junit
from inspector.reports.markdown import code_block, inline
from inspector.values.compatibility import BREAKS
from inspector.values.difference import Difference

FORMATS = ("text", "json", "junit", "markdown")

# Without --verbose, text and Markdown show no more than these.
_MOST_REQUESTS = 50
_MOST_DIFFERENCES = 50


@dataclass
class Report:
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
        writers = {
            "text": self._as_text,
            "json": self._as_json,
            "junit": self._as_junit,
            "markdown": self._as_markdown,
        }
        return writers[kind]()

    def summary(self) -> str:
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

    def block_of(self, result: Compared) -> str | None:
        """A result as the text report shows it, or None if it shows nothing."""
        if result.differences:
            heading = f"{click.style('differs', 'red', bold=True)} {result.title}"
            return f"{heading}\n{self._lines_of(result.differences)}"
        if result.skipped:
            return f"skipped {result.title}: {result.skipped}"
        return f"same    {result.title}" if self.verbose else None

    def _lines_of(self, differences: list[Difference]) -> str:
        shown = differences if self.verbose else differences[:_MOST_DIFFERENCES]
        width = max(map(len, self.labels))

        lines = []
        for difference in shown:
            heading = ": ".join(filter(None, [difference.path, difference.summary]))
            if difference.consequence:
                heading += click.style(f" ({difference.consequence})", "yellow")

            lines.append(f"  {heading}")
            lines.append(f"    {self.labels[0]:<{width}} {difference.before}")
            lines.append(f"    {self.labels[1]:<{width}} {difference.after}")

        if len(differences) > len(shown):
            lines.append(f"  and {len(differences) - len(shown)} more, which --verbose shows")
        return "\n".join(lines)

    def _shown(self) -> tuple[list[Compared], list[str]]:
        """The results to show, and a line about the rest if there are any."""
        if self.verbose:
            return self.results, []

        # A repeated request often differs in the same way each time.
        distinct: dict[object, Compared] = {}
        for result in self.results:
            if result.differences or result.skipped:
                what = result.title.partition(" ")[2], result.skipped, *result.differences
                distinct.setdefault(what, result)

        shown = list(distinct.values())[:_MOST_REQUESTS]
        left_out = len(self.differing) - sum(bool(result.differences) for result in shown)
        return shown, [f"{left_out} more differ, which --verbose shows"] if left_out else []

    def _as_text(self) -> str:
        shown, rest = self._shown()
        blocks = filter(None, map(self.block_of, shown))
        return "\n".join([*blocks, *rest, self.summary()])

    def _as_markdown(self) -> str:
        shown, rest = self._shown()

        parts = [f"# {inline(self.title)}", self.summary()]
        for result in shown:
            if result.differences:
                lines = click.unstyle(self._lines_of(result.differences))
                parts += [f"## {inline(result.title)}", code_block(lines)]
            elif result.skipped:
                parts.append(f"Skipped {inline(result.title)}: {inline(result.skipped)}")
        return "\n\n".join([*parts, *rest])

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

    def _as_junit(self) -> str:
        tests = []
        for result in self.results:
            if result.differences:
                lines = click.unstyle(self._lines_of(result.differences))
                tests.append(junit.Test(result.title, "failure", result.differences[0].path, lines))
            else:
                outcome = "skipped" if result.skipped else None
                tests.append(junit.Test(result.title, outcome, result.skipped or "", ""))
        return junit.document(self.title, tests)
