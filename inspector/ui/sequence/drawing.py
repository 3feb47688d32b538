"""Arrows as rows of cells.

From left to right, a row has the time, the issuer's lane if there is one, the server's lane, and
room for notes. A lane is the space between two vertical lines.
"""

from rich.cells import cell_len
from rich.style import Style

from inspector.reports.sequence import Arrow, note_text
from inspector.traffic.events import Classification, Report
from inspector.traffic.stderr import is_ordinary
from inspector.ui.widgets.look import Palette, cell
from inspector.ui.widgets.row_list import Cells

_TIME_WIDTH = 8
_MOST_VERTICAL_LINES = 3
_NARROWEST_LANE = 10
_WIDEST_LANE = 64
_ROOM_FOR_NOTES = 28

# An arrow has a head and a tail. Its label also leaves two spaces and one stroke.
_ARROW_ENDS = 2
_AROUND_LABEL = _ARROW_ENDS + 3


def draw(title: str, arrows: list[Arrow], width: int, palette: Palette) -> list[Cells]:
    """Each row is `width` cells wide."""
    has_issuer = any(arrow.lane == "issuer" for arrow in arrows)
    diagram = _Diagram(width, palette, has_issuer=has_issuer)

    rows: list[Cells] = [[(cell(title, width), palette.accent)], diagram.names()]
    for arrow in arrows:
        rows += diagram.rows_for(arrow, seconds=arrow.time - arrows[0].time)

    return [_padded(row, width) for row in rows]


class _Diagram:
    """Where the lanes and the notes go at one width."""

    def __init__(self, width: int, palette: Palette, *, has_issuer: bool) -> None:
        self._palette = palette
        self._has_issuer = has_issuer

        lane_count = 2 if has_issuer else 1
        room_for_each = (width - _TIME_WIDTH - _MOST_VERTICAL_LINES) // lane_count
        self._lane_width = max(_NARROWEST_LANE, min(_WIDEST_LANE, room_for_each))

        vertical_lines = lane_count + 1
        self._notes_width = width - _TIME_WIDTH - lane_count * self._lane_width - vertical_lines

        self._vertical_line = ("│", palette.muted)
        self._empty_lane = ("│" + " " * self._lane_width, palette.muted)

    def names(self) -> Cells:
        """The widths put each name over its vertical line."""
        if self._has_issuer:
            names = cell("issuer", self._lane_width - 1) + cell("client", self._lane_width - 2)
        else:
            names = cell("client", self._lane_width - 4)

        return [(" " * _TIME_WIDTH + names + "server", self._palette.muted)]

    def rows_for(self, arrow: Arrow, seconds: float) -> list[Cells]:
        """The arrow and its notes. These go beside the lanes if they fit, or else under it."""
        moment = cell(_moment(seconds), _TIME_WIDTH - 1, right=True) + " "
        lanes = self._lanes_with(arrow.lane, self._arrow_text(arrow), self._arrow_style(arrow))
        rows: list[Cells] = [[(moment, self._palette.muted), *lanes]]

        no_time = (" " * _TIME_WIDTH, None)
        for index, note in enumerate(arrow.notes):
            text = f" ! {note_text(note)}"
            style = self._note_style(note)

            if self._notes_width < _ROOM_FOR_NOTES:
                lanes = self._lanes_with(arrow.lane, cell(text, self._lane_width), style)
                rows.append([no_time, *lanes])
            elif index == 0:
                rows[0].append((cell(text, self._notes_width), style))
            else:
                rows.append([no_time, *self._empty_lanes(), (cell(text, self._notes_width), style)])
        return rows

    def _lanes_with(self, lane: str, text: str, style: Style | None) -> Cells:
        filled: Cells = [self._vertical_line, (text, style)]
        if lane == "issuer":
            return [*filled, self._empty_lane, self._vertical_line]
        if self._has_issuer:
            return [self._empty_lane, *filled, self._vertical_line]
        return [*filled, self._vertical_line]

    def _empty_lanes(self) -> Cells:
        if self._has_issuer:
            return [self._empty_lane, self._empty_lane, self._vertical_line]
        return [self._empty_lane, self._vertical_line]

    def _arrow_text(self, arrow: Arrow) -> str:
        words = cell(arrow.label, self._lane_width - _AROUND_LABEL).rstrip()
        label = f" {words} "

        stroke = "╌" if arrow.is_response else "─"
        shaft = stroke * (self._lane_width - cell_len(label) - _ARROW_ENDS)

        # The server is on the client's right, and the issuer is on its left.
        is_rightward = arrow.is_outgoing if arrow.lane == "server" else not arrow.is_outgoing
        if is_rightward:
            return f"{stroke}{label}{shaft}▶"
        return f"◀{shaft}{label}{stroke}"

    def _arrow_style(self, arrow: Arrow) -> Style | None:
        if arrow.is_error:
            return self._palette.bad
        return self._palette.good if arrow.is_response else None

    def _note_style(self, note: Classification | Report) -> Style:
        if isinstance(note, Classification):
            return self._palette.of_party(note.party, note.effect)
        return self._palette.muted if is_ordinary(note) else self._palette.of_party("server")


def _padded(row: Cells, width: int) -> Cells:
    used = sum(cell_len(text) for text, _ in row)
    return [*row, (" " * (width - used), None)]


def _moment(seconds: float) -> str:
    """A longer time has fewer decimals, so that it fits its column."""
    if seconds < 0.1:
        return f"+{seconds * 1000:.1f}ms"
    if seconds < 100:
        return f"+{seconds:.2f}s"
    return f"+{seconds:.0f}s"
