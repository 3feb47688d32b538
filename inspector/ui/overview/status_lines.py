"""The lines at the top of the overview."""

from rich.text import Text
from textual.widgets import Static

from inspector.ui.servers import Servers
from inspector.ui.widgets.look import Palette, safe
from refserver.protocol.text import shorten

_BADGE = " refinspect "
# The badge, the space after it, and a margin at the right.
_RESERVED_WIDTH = len(_BADGE) + 2
_LEAST_ROOM_FOR_SOURCE = 12


class StatusLines(Static):
    """The title, and under it any warning and the demo's caption."""

    def __init__(self, file_name: str | None, servers: Servers) -> None:
        super().__init__(id="status", markup=False)
        self._file_name = file_name
        self._servers = servers
        self._shown = Text()

    def show(self, count: str, state: str, warnings: list[str], caption: str) -> None:
        palette = Palette.of(self.app)
        lines = [self._title_line(count, state, palette)]

        child = self._servers.child
        trouble = child.trouble if child else None
        if trouble:
            warnings = [*warnings, trouble]

        if warnings:
            lines.append(safe(" " + "; ".join(warnings), palette.warning))
        if caption:
            lines.append(Text(f" {caption}", palette.accent))

        text = Text("\n").join(lines)
        if text != self._shown:
            # A new layout is slow, and is needed only if the height may change.
            may_change_height = len(lines) > 1 or "\n" in self._shown.plain
            self.update(text, layout=may_change_height)
            self._shown = text

    def _title_line(self, count: str, state: str, palette: Palette) -> Text:
        noun = "exchange" if count == "1" else "exchanges"
        counted = f"  {count} {noun} · "

        room = self.app.size.width - len(counted) - len(state) - _RESERVED_WIDTH
        source = shorten(self._source(), max(_LEAST_ROOM_FOR_SOURCE, room))

        state_style = palette.warning if state == "PAUSED" else palette.muted
        return Text.assemble(
            (_BADGE, "bold reverse"),
            " ",
            safe(source, "bold"),
            (counted, palette.muted),
            (state, state_style),
        )

    def _source(self) -> str:
        """The open file, or else the server that the browser and the composer talk to."""
        if self._file_name:
            return self._file_name

        others = self._servers.others
        if len(others) == 1:
            return str(others[0])
        if others:
            return f"{len(others)} servers"

        child = self._servers.child
        if child is None:
            return "every live capture"
        return f"{child.http} with OAuth" if child.is_protected else str(child.http)
