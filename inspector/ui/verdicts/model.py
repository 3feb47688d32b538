"""The results of one run of a probe, by their causes, as later runs of single cases leave them."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from inspector.probe import saved
from inspector.probe.result import VERDICTS, Verdict
from inspector.traffic.events import Verdicts, Whereabouts


@dataclass(eq=False)
class Result:
    row: saved.Row
    # The run of the capture that has its traffic.
    run: str
    where: Whereabouts
    # This inspector has started that run, so the command in the row is not a stranger's.
    is_trusted: bool
    # Its verdict before it was run again.
    before: Verdict | None = None
    is_running: bool = False


@dataclass(eq=False)
class Group:
    """The results with one cause, or all that pass, or all that were skipped."""

    results: list[Result]
    is_open: bool = False

    @property
    def worst(self) -> Result:
        """Of equally bad ones, the first."""
        return min(self.results, key=lambda result: VERDICTS.index(result.row.verdict))


class Results:
    def __init__(self, run: str, line: Verdicts, *, is_trusted: bool = False) -> None:
        """Raises ValueError."""
        self.run = run
        self.time = line.time
        # Where its commands run. A capture from another machine may name none that is here.
        self.directory = Path(line.directory) if os.path.isdir(line.directory) else Path.cwd()
        self.report = saved.read(bytes(line.report).decode())

        self.by_name = {}
        for row in self.report.findings:
            where = line.traffic.get(row.name) or Whereabouts(row.name)
            self.by_name[row.name] = Result(row, run, where, is_trusted)
        self.groups = _grouped(list(self.by_name.values()))

    @property
    def totals(self) -> dict[Verdict, int]:
        counted = Counter(result.row.verdict for result in self.by_name.values())
        return {verdict: counted[verdict] for verdict in VERDICTS if counted[verdict]}

    def take(self, later: "Results", repeated: Result) -> None:
        """Take the results of a later run, which has repeated one of these."""
        updates = dict(later.by_name)

        # A result that stands for a class of finding is only there while that is found.
        name = repeated.row.name
        if name not in updates and not later.report.interrupted:
            row = saved.Row(name, repeated.row.case, "passes", again=repeated.row.again)
            row.about = "The second run has not found this."
            updates[name] = Result(
                row, later.run, Whereabouts(repeated.where.case), repeated.is_trusted
            )

        for name, update in updates.items():
            result = self.by_name.get(name)
            if result is None:
                self.by_name[name] = update
                self.groups.append(Group([update]))
                continue

            result.before = result.row.verdict
            result.row = update.row
            result.run = update.run
            result.where = update.where
            result.is_trusted = update.is_trusted


def _grouped(results: list[Result]) -> list[Group]:
    """The worst cause first, as in a report."""

    def rank(result: Result) -> tuple[bool, int, int]:
        row = result.row
        return row.cause is None, row.cause or 0, VERDICTS.index(row.verdict)

    members: dict[int | str, list[Result]] = {}
    for result in sorted(results, key=rank):
        members.setdefault(result.row.cause or result.row.verdict, []).append(result)
    return [Group(each) for each in members.values()]


def reason_of(row: saved.Row) -> str:
    if row.verdict == "passes":
        return row.about
    if row.expected and not row.why:
        return f"expected {row.expected}; got {row.came}"
    return row.skipped or row.why or row.came or row.about
