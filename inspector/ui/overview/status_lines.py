from rich.text import Text
from textual.widgets import Static

from inspector.ui.servers import Servers
from inspector.ui.widgets.look import Palette, safe
from refserver.protocol.text import shorten


class StatusLines(Static):
    """The title, and under it any warning and the demo's caption."""

    def __init__(self, file_name: str | None, servers: Servers) -> None:
        super().__init__(id="status", markup=False)
        self._file_name, self._servers = file_name, servers
        self._shown = Text()

    def show(self, count: str, state: str, warnings: list[str], caption: str) -> None:
        palette, child, others = Palette.of(self.app), self._servers.child, self._servers.others
        # It names the server that b and c talk to.
        source = (
            str(others[0])
            if len(others) == 1
            else f"{len(others)} servers"
            if others
            else child and str(child.http)
        )
        if source and child and child.is_protected and not others:
            source += " with OAuth"
        counted = f"  {count} exchange{'s' * (count != '1')} · "
        room = max(12, self.app.size.width - len(counted) - len(state) - 14)
        title = safe(shorten(self._file_name or source or "every live capture", room), "bold")
        state_style = palette.warning if state == "PAUSED" else palette.muted
        lines = [
            Text.assemble(
                (" refinspect ", "bold reverse"),
                " ",
                title,
                (counted, palette.muted),
                (state, state_style),
            )
        ]
        if warning := "; ".join(filter(None, [*warnings, child.trouble if child else None])):
            lines.append(safe(f" {warning}", palette.warning))
        lines += [Text(f" {caption}", palette.accent)] if caption else []
        if (text := Text("\n").join(lines)) != self._shown:
            self.update(text, layout=len(lines) > 1 or "\n" in self._shown.plain)
            self._shown = text
