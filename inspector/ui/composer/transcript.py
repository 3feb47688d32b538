from rich.text import Text
from textual.containers import VerticalScroll
from textual.widgets import Static

from inspector.ui.widgets.frame_text import frame_text
from inspector.ui.widgets.look import Palette, safe
from inspector.wire.difference import differences
from inspector.wire.lenient import dig, loads
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten

_KEPT = 40


class Transcript(VerticalScroll):
    """What the composer has sent and got."""

    def __init__(self) -> None:
        super().__init__(id="transcript", classes="pane")
        self.border_title = "Responses"
        self._entries: list[Text] = []

    def add(self, kind: str, data: bytes) -> None:
        palette = Palette.of(self.app)
        if kind == "sent":
            message = loads(data)
            words = [
                dig(message, "method") or (data.decode() if data.isalpha() else "frame"),
                dig(message, "params", "name"),
                f"({len(data):,} bytes)",
            ]
            entry = safe(shorten("→ " + " ".join(str(word) for word in words if word), 200), "bold")
        elif kind == "received":
            is_roomy = self.size.height > 16 and b'"notifications/' not in data[:60]
            entry = frame_text(data, palette, pretty=is_roomy, limit=4000)
        else:
            entry = safe(
                data.decode(errors="surrogateescape"),
                palette.warning if kind == "note" else palette.muted,
            )
        self._append(entry)

    def add_comparison(self, drawn: dict[str, Json]) -> None:
        palette = Palette.of(self.app)
        found = differences(drawn["legacy"], drawn["modern"])
        lines = [
            Text("The eras differ here:" if found else "Both eras gave the same response.", "bold")
        ]
        for path, legacy, modern, *_ in found[:30]:
            lines += [
                safe(path, palette.accent),
                safe(f"  legacy {legacy}"),
                safe(f"  modern {modern}"),
            ]
        self._append(Text("\n").join(lines))

    @property
    def plain(self) -> str:
        return "\n".join(entry.plain for entry in self._entries)

    def _append(self, entry: Text) -> None:
        self._entries = [*self._entries[1 - _KEPT :], entry]
        for old in self.children[: 1 - _KEPT]:
            old.remove()
        self.mount(shown := Static(entry, markup=False))
        # To its start: a response may be longer than the pane.
        self.call_after_refresh(self.scroll_to_widget, shown, animate=False, top=True)
