"""The list of what a server offers."""

from inspector.client.offers import Offer
from inspector.ui.browser.list_marks import ListMarks, Mark
from inspector.ui.widgets.look import Palette, byte_count, cell
from inspector.ui.widgets.names import told_apart
from inspector.ui.widgets.row_list import Cells, RowList

_MARK_WIDTH = 2
_KIND_WIDTH = 9
_SIZE_WIDTH = 6
_USUAL_NAME_WIDTH = 26
_LONGEST_ABOUT = 200


class OfferList(RowList[Offer], can_focus=False):
    def __init__(self) -> None:
        super().__init__("Offered", [], "", "offers")
        self.marks = ListMarks()

        # The shortened names, and the width of the list that they were made for.
        self._names: dict[str, str] = {}
        self._name_width = 0
        self._list_width: int | None = None

    def set_rows(self, offers: list[Offer]) -> None:
        self.rows[:] = offers
        self._list_width = None

        changes = self.marks.summary
        self.border_title = f"Offered · {changes}" if changes else "Offered"

    def cells(self, row: Offer, line: int, width: int, palette: Palette) -> Cells:
        if width != self._list_width:
            self._shorten_names(width)

        styles = {
            Mark.ADDED: palette.good,
            Mark.REMOVED: palette.bad,
            Mark.CHANGED: palette.warning,
        }
        mark = self.marks.of(row)
        style = styles[mark] if mark else None

        mark_width = _MARK_WIDTH if self.marks.has_any else 0
        used = mark_width + _KIND_WIDTH + self._name_width + _SIZE_WIDTH
        about = row.about[:_LONGEST_ABOUT].partition("\n")[0]
        return [
            (cell(mark or "", mark_width), style),
            (cell(row.role or row.kind, _KIND_WIDTH), palette.muted),
            (cell(self._names[row.name], self._name_width), style),
            (cell(byte_count(row.size), _SIZE_WIDTH, right=True), palette.muted),
            (cell(f"  {about}", width - used), palette.muted),
        ]

    def _shorten_names(self, width: int) -> None:
        names = [offer.name for offer in self.rows]
        room = (width - _KIND_WIDTH) * 3 // 5

        self._list_width = width
        self._name_width = min(max(_USUAL_NAME_WIDTH, room), max(map(len, names)) + 1)
        self._names = told_apart(names, self._name_width)
