"""The list that is used for classifications, and for the exception reporter."""

from inspector.capture.model import CapturedExchange, Note
from inspector.capture.view import position
from inspector.traffic.stderr import STDERR
from inspector.ui.widgets.look import Palette, cell
from inspector.ui.widgets.row_list import Cells, RowList


def _party(note: Note, room: int) -> str:
    """Who is at fault, in the longest wording that fits."""
    if note.party == "nobody":
        return "on purpose" if note.exchange.is_injected else ""

    wording = f"{note.party}'s fault"
    if note.is_inferred:
        wording += " (inferred)"
    return wording if len(wording) <= room else note.party


def _exception_cells(note: Note, line: int, width: int, palette: Palette) -> Cells:
    """For an exception on stderr: what it is and where, and under that its call."""
    with_place = f"{note.text} · {note.place}" if note.place else note.text
    has_room_for_place = len(with_place) <= width
    if line == 0:
        return [(cell(with_place if has_room_for_place else note.text, width), palette.bad)]

    exchange = note.exchange
    call = "stderr" if exchange.process_report else exchange.target or exchange.method
    if note.is_guess:
        call = f"maybe {call}"

    place = f"{note.place} · " if note.place and not has_room_for_place else ""
    return [(cell(place + call, width), None)]


class NotePane(RowList[Note]):
    """Each row has two lines: the class, and under it what happened."""

    row_height = 2

    def cursor_for(self, exchange: CapturedExchange | None, chosen: Note | None) -> int | None:
        """The index of one of the exchange's notes, if this pane has any.

        The chosen note is preferred, and then the note that the cursor is already on.
        """
        if exchange is None:
            return None

        candidates = [chosen] if chosen else []
        if self.cursor is not None and self.cursor < len(self.rows):
            candidates.append(self.rows[self.cursor])
        candidates += exchange.notes

        for note in candidates:
            if note.exchange is exchange:
                index = position(self.rows, note)
                if index is not None:
                    return index
        return None

    def cells(self, row: Note, line: int, width: int, palette: Palette) -> Cells:
        if row.name == STDERR:
            return _exception_cells(row, line, width, palette)
        if line == 1:
            return [(cell(row.text, width), None)]

        if row.is_report:
            aside = row.exchange.target
            style = palette.muted if row.exchange.process_report else palette.bad
        else:
            aside = _party(row, room=width - len(row.name) - 2)
            style = palette.of_party(row.party, row.effect)

        both_fit = len(row.name) + len(aside) < width
        aside = f" {aside}" if aside and both_fit else ""
        return [
            (cell(row.name, width - len(aside)), style),
            (cell(aside, len(aside)), palette.muted),
        ]
