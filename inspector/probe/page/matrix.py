"""Lines up the cells of all columns by case, and groups the cases by family."""

from collections import Counter
from dataclasses import dataclass, field

from inspector.cases import catalogue
from inspector.probe.page import verdicts
from inspector.probe.page.columns import Cell, Column


@dataclass
class Line:
    """One case in every column."""

    name: str
    # A cell for each column, or None where the report does not have the case.
    slots: list[Cell | None]

    @property
    def cells(self) -> list[Cell]:
        return [cell for cell in self.slots if cell]

    @property
    def has_fault(self) -> bool:
        return any(cell.is_fault for cell in self.cells)

    @property
    def varies(self) -> bool:
        """Whether the columns disagree.

        An empty slot counts only beside a fault. A result such as `lists/CLASS` is in a report
        only while the peer has that fault, but many cases that pass belong to one era.
        """
        has_empty_slot = len(self.cells) < len(self.slots)
        if has_empty_slot and self.has_fault:
            return True
        return len({cell.row.verdict for cell in self.cells}) > 1

    def unlike(self, cell: Cell) -> list[Cell]:
        return [other for other in self.cells if other.row.verdict != cell.row.verdict]

    def model_for(self, cell: Cell) -> Cell | None:
        """For a scenario with a fault: a cell where it passes, to show what should happen."""
        if not cell.is_fault:
            return None

        passing = (other for other in self.cells if other.row.verdict == "passes")
        return next((other for other in passing if other.row.proof), None)


@dataclass
class Family:
    name: str
    lines: list[Line] = field(default_factory=list)

    def worst_in(self, position: int) -> tuple[str, int] | None:
        """The worst verdict in one column, and how many cases have it."""
        slots = [line.slots[position] for line in self.lines]
        counted = Counter(cell.row.verdict for cell in slots if cell)
        if not counted:
            return None

        worst = min(counted, key=verdicts.rank)
        return worst, counted[worst]

    @property
    def has_failures(self) -> bool:
        return any(cell.row.verdict == "fails" for line in self.lines for cell in line.cells)


def lines_of(columns: list[Column]) -> list[Line]:
    compares_eras = _compares_eras(columns)

    lines: dict[str, Line] = {}
    for position, column in enumerate(columns):
        for cell in column.cells:
            name = cell.row.case if compares_eras else cell.row.name
            if name not in lines:
                lines[name] = Line(name, [None] * len(columns))
            lines[name].slots[position] = cell
    return list(lines.values())


def families_of(lines: list[Line]) -> list[Family]:
    families: dict[str, Family] = {}
    for line in lines:
        name = _family_of(line.cells[0].row.case)
        families.setdefault(name, Family(name)).lines.append(line)
    return list(families.values())


def _compares_eras(columns: list[Column]) -> bool:
    """Whether each column has one era, and not all the same. Then a case has one line for both."""
    eras_by_column = [{cell.row.era for cell in column.cells} for column in columns]
    all_eras = {era for eras in eras_by_column for era in eras}
    return len(all_eras) > 1 and all(len(eras) <= 1 for eras in eras_by_column)


def _family_of(case_name: str) -> str:
    if "/" in case_name or case_name == "lists":
        return case_name.partition("/")[0]
    return catalogue.families().get(case_name, "other")
