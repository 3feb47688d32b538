from inspector.capture.model import Note
from inspector.ui.widgets.look import Palette, cell
from inspector.ui.widgets.row_list import Cells, RowList


def _party(note: Note, room: int) -> str:
    """Who is at fault, in the longest wording that fits."""
    if note.party == "nobody":
        return "no fault"

    wording = f"{note.party}'s fault"
    if note.is_inferred:
        wording += " (inferred)"
    return wording if len(wording) <= room else note.party


class NotePane(RowList[Note]):
    """Classifications, or reports: the class, and under it what happened."""

    row_height = 2

    def cells(self, row: Note, line: int, width: int, palette: Palette) -> Cells:
        if line == 1:
            return [(cell(row.text, width), None)]
        if row.is_report:
            aside = row.exchange.target
            style = palette.muted if row.name.startswith("server-") else palette.bad
        else:
            aside = _party(row, width - len(row.name) - 2)
            style = palette.of_party(row.party, row.effect)
        aside = f" {aside}" if len(row.name) + len(aside) < width else ""
        return [
            (cell(row.name, width - len(aside)), style),
            (cell(aside, len(aside)), palette.muted),
        ]
