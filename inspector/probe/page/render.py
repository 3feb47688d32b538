"""Arranges saved reports into causes and a matrix, and fills the template."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from inspector.cases import catalogue
from inspector.probe.page.saved import Row, Saved
from inspector.probe.result import VERDICTS
from refserver.protocol.text import shorten, visible
from refserver.version import __version__

_NOTABLE = ("fails", "known", "warns")
_LONGEST_NAME = 48

# A report is outside text, so only the places that we cite become links.
_CLAUSE = re.compile(
    r"(MUST|SHOULD|MAY), "
    r"(https://(?:modelcontextprotocol\.io|www\.jsonrpc\.org|www\.rfc-editor\.org"
    r"|github\.com/modelcontextprotocol)(?:/[\w-][\w.-]*)*(?:#[\w.-]*)?)"
)

_SIGNS = {"fails": "✗", "known": "✗", "warns": "!", "differs": "≠", "passes": "✓", "skipped": "–"}


@dataclass
class Cell:
    # Its id in the page.
    id: str
    row: Row
    column: "Column"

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


@dataclass
class Column:
    report: Saved
    name: str
    # What tells it from another column with the same name.
    detail: str = ""
    cells: dict[str, Cell] = field(default_factory=dict)

    @property
    def counts(self) -> dict[str, int]:
        counted = Counter(cell.row.verdict for cell in self.cells.values())
        return {verdict: counted[verdict] for verdict in VERDICTS}

    @property
    def causes(self) -> list[list[Cell]]:
        """The failures and warnings, with those of one cause together, worst first."""
        groups: dict[object, list[Cell]] = {}
        for cell in self.cells.values():
            if cell.row.verdict in _NOTABLE:
                groups.setdefault(_cause_of(cell.row), []).append(cell)

        def rank(group: list[Cell]) -> tuple[int, int, int]:
            first = group[0].row
            return VERDICTS.index(first.verdict), first.cause or 0, -len(group)

        return sorted(groups.values(), key=rank)


@dataclass
class Family:
    name: str
    # For each result's name: a cell for each column, or None where it did not apply.
    rows: dict[str, list[Cell | None]] = field(default_factory=dict)

    def worst_in(self, position: int) -> tuple[str, int] | None:
        """The worst verdict in one column, and how many cases have it."""
        cells = [row[position] for row in self.rows.values()]
        counted = Counter(cell.row.verdict for cell in cells if cell)
        return next(((verdict, counted[verdict]) for verdict in VERDICTS if counted[verdict]), None)

    @property
    def has_failures(self) -> bool:
        return any(is_notable(row, ("fails",)) for row in self.rows.values())


def is_notable(cells: list[Cell | None], verdicts: tuple[str, ...] = _NOTABLE) -> bool:
    return any(cell and cell.row.verdict in verdicts for cell in cells)


def page_of(reports: list[Saved]) -> str:
    columns = _columns_of(reports)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )
    return environment.get_template("page.html").render(
        columns=columns,
        families=_families_of(columns),
        signs=_SIGNS,
        is_notable=is_notable,
        version=__version__,
    )


def _visible(value: object) -> object:
    """Escaping leaves control characters, and those that reorder text, as they are."""
    return visible(value, multiline=True) if type(value) is str else value


def _columns_of(reports: list[Saved]) -> list[Column]:
    columns: list[Column] = []
    for number, report in enumerate(reports, 1):
        name = f"{report.peer.name} {report.peer.version}".strip() or report.target
        transport = report.findings[0].transport if report.findings else ""
        column = Column(report, shorten(name, _LONGEST_NAME), transport)

        is_taken = any((each.name, each.detail) == (column.name, transport) for each in columns)
        if is_taken:
            column.detail += f", report {number}"

        for index, row in enumerate(report.findings):
            column.cells[row.name] = Cell(f"c{number}-{index}", row, column)
        columns.append(column)
    return columns


def _families_of(columns: list[Column]) -> list[Family]:
    families: dict[str, Family] = {}
    for column in columns:
        for name, cell in column.cells.items():
            family_name = _family_of(cell.row.case)
            family = families.setdefault(family_name, Family(family_name))
            family.rows[name] = [each.cells.get(name) for each in columns]
    return list(families.values())


def _family_of(case_name: str) -> str:
    if "/" in case_name or case_name == "lists":
        return case_name.partition("/")[0]
    return catalogue.families().get(case_name, "other")


def _cause_of(row: Row) -> object:
    if row.cause is not None:
        return row.cause

    # An older report does not say. Those that got the same thing are taken to have one cause.
    return row.verdict, row.why, re.sub(r" id=\S+", "", row.came)
