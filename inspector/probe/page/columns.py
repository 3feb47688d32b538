"""A report as a column of the page: its cells, their addresses, and its causes."""

import re
from collections import Counter
from dataclasses import dataclass, field
from urllib.parse import quote_plus

from inspector.probe.page import verdicts
from inspector.probe.page.headings import Heading, headings_of
from inspector.probe.saved import Row, Saved

# A peer chooses its name and version, and each cell's address repeats them.
_LONGEST_IN_ADDRESS = 100

# A report is outside text, so only the places that we cite become links.
_CLAUSE = re.compile(
    r"(MUST|SHOULD|MAY), "
    r"(https://(?:modelcontextprotocol\.io|www\.jsonrpc\.org|www\.rfc-editor\.org"
    r"|github\.com/modelcontextprotocol)(?:/[\w-][\w.-]*)*(?:#[\w.-]*)?)"
)


@dataclass
class Cell:
    # Its id in the page, and so the fragment of the URL that opens it.
    address: str
    row: Row
    heading: Heading

    @property
    def facts(self) -> list[tuple[str, str]]:
        """What was sent and what came back, with the labels of the text report."""
        row = self.row
        labelled = [
            ("first", row.first),
            ("sent", row.sent),
            ("headers", row.headers),
            ("expected", row.expected),
            ("got", row.came),
            ("frames", "\n".join(row.proof) or row.frames),
            ("stderr", row.stderr),
        ]
        return [(label, text) for label, text in labelled if text]

    @property
    def link(self) -> re.Match[str] | None:
        return _CLAUSE.fullmatch(self.row.clause)

    @property
    def is_fault(self) -> bool:
        return self.row.verdict in verdicts.FAULTS


@dataclass
class Column:
    report: Saved
    heading: Heading
    cells: list[Cell] = field(default_factory=list)

    @property
    def counts(self) -> dict[str, int]:
        counted: Counter[str] = Counter(cell.row.verdict for cell in self.cells)
        return {verdict: counted[verdict] for verdict in verdicts.KEY}

    @property
    def causes(self) -> list[list[Cell]]:
        """The faults, and then what is unconfirmed. Cells with one cause are together."""
        groups: dict[object, list[Cell]] = {}
        for cell in self.cells:
            if cell.is_fault or cell.row.verdict == "unconfirmed":
                groups.setdefault(_cause_of(cell.row), []).append(cell)

        def rank(group: list[Cell]) -> tuple[int, int, int]:
            first = group[0].row
            return verdicts.rank(first.verdict), first.cause or 0, -len(group)

        return sorted(groups.values(), key=rank)

    @property
    def is_clean(self) -> bool:
        """Whether the run ended well, with nothing to mend."""
        report = self.report
        has_remarks = report.status or report.reasons or report.stale or report.interrupted
        return not has_remarks and not any(cell.is_fault for cell in self.cells)

    @property
    def skip_reasons(self) -> list[tuple[str, int]]:
        skipped = [cell.row for cell in self.cells if cell.row.verdict == "skipped"]
        return Counter(row.skipped for row in skipped).most_common()


def columns_of(reports: list[Saved]) -> list[Column]:
    times_used: Counter[str] = Counter()

    columns = []
    for report, heading in zip(reports, headings_of(reports), strict=True):
        column = Column(report, heading)
        for row in report.findings:
            address = _address_of(report, row)
            times_used[address] += 1
            if times_used[address] > 1:
                address += f",{times_used[address]}"
            column.cells.append(Cell(address, row, heading))
        columns.append(column)
    return columns


def _address_of(report: Saved, row: Row) -> str:
    """`PEER/TRANSPORT/CASE@ERA,VERSION`, which does not depend on what else is in the page.

    If the page no longer has that version, page.js looks for the part before the comma.
    """
    peer = report.name[:_LONGEST_IN_ADDRESS]
    version = report.peer.version[:_LONGEST_IN_ADDRESS]

    address = _quoted(f"{peer}/{row.transport}/{row.name}")
    return f"{address},{_quoted(version)}" if version else address


def _quoted(text: str) -> str:
    return quote_plus(text, safe="/@", errors="backslashreplace")


def _cause_of(row: Row) -> object:
    if row.cause is not None:
        return row.cause

    # An older report does not say. Those that got the same thing are taken to have one cause.
    return row.verdict, row.why, re.sub(r" id=\S+", "", row.came)
