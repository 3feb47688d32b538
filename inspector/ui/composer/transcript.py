"""The composer's pane of responses."""

from rich.text import Text
from textual.containers import VerticalScroll
from textual.widgets import Static

from inspector.traffic.summary import Kind, summarize
from inspector.ui.widgets.frame_text import frame_text
from inspector.ui.widgets.look import Palette, safe
from inspector.values.difference import differences
from inspector.values.lenient import loads
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten

_MOST_ENTRIES = 40
_MOST_DIFFERENCES = 30
_LONGEST_SENT_LINE = 200
_FRAME_BYTES = 4000

# In a pane of this height or less, frames are not indented.
_LOW_PANE = 16
# A notification's method is looked for in this many bytes at the start of a frame.
_METHOD_WITHIN = 60


class Transcript(VerticalScroll):
    """What the composer has sent and received."""

    def __init__(self) -> None:
        super().__init__(id="transcript", classes="pane")
        self.border_title = "Responses"
        self._entries: list[Text] = []

    def add(self, kind: str, data: bytes) -> None:
        palette = Palette.of(self.app)

        if kind == "sent":
            entry = _sent_line(data)
        elif kind == "received":
            is_notification = b'"notifications/' in data[:_METHOD_WITHIN]
            pretty = self.size.height > _LOW_PANE and not is_notification
            entry = frame_text(data, palette, pretty=pretty, limit=_FRAME_BYTES)
        else:
            style = palette.warning if kind == "note" else palette.muted
            entry = safe(data.decode(errors="surrogateescape"), style)

        self._append(entry)

    def note(self, text: str) -> None:
        self.add("note", text.encode(errors="backslashreplace"))

    def add_comparison(self, responses: dict[str, Json]) -> None:
        """`responses` has the response of each era."""
        palette = Palette.of(self.app)
        found = differences(responses["legacy"], responses["modern"])

        title = "The eras differ here:" if found else "Both eras gave the same response."
        lines = [Text(title, "bold")]
        for path, legacy, modern, *_ in found[:_MOST_DIFFERENCES]:
            lines.append(safe(path, palette.accent))
            lines.append(safe(f"  legacy {legacy}"))
            lines.append(safe(f"  modern {modern}"))

        self._append(Text("\n").join(lines))

    @property
    def plain(self) -> str:
        return "\n".join(entry.plain for entry in self._entries)

    def _append(self, entry: Text) -> None:
        # A response may arrive while the app exits, and nothing can be mounted then.
        if not self.is_attached:
            return

        kept = _MOST_ENTRIES - 1
        self._entries = [*self._entries[-kept:], entry]
        for old in self.children[:-kept]:
            old.remove()

        widget = Static(entry, markup=False)
        self.mount(widget)

        # Scroll to its start, because a response may be longer than the pane.
        self.call_after_refresh(self.scroll_to_widget, widget, animate=False, top=True)


def _sent_line(data: bytes) -> Text:
    summary = summarize(loads(data))

    if summary.kind is Kind.UNREADABLE:
        # A request with no body is given as its HTTP method, such as GET.
        title = data.decode() if data.isalpha() else "frame"
    else:
        title = summary.title

    line = f"→ {title} ({len(data):,} bytes)"
    return safe(shorten(line, _LONGEST_SENT_LINE), "bold")
