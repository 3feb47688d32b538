"""The list of what has been sent, with the differences between two of its entries."""

from rich.text import Text
from textual.binding import Binding
from textual.widgets import OptionList, Static

from inspector.ui.composer.draft import Draft
from inspector.ui.widgets.look import Palette, safe
from inspector.ui.widgets.picker import Picker
from inspector.values.difference import differences
from inspector.values.lenient import loads
from refserver.protocol.messages import Json

_LONGEST_LABEL = 400
_MOST_DIFFERENCES = 6


class HistoryPicker(Picker):
    """`drafts` are newest first. Gives the index of one."""

    BINDINGS = [Binding("tab", "mark", "Compare with this one", priority=True)]

    def __init__(self, drafts: list[Draft]) -> None:
        self._drafts = drafts
        self._highlighted: int | None = None
        # The entry that the others are compared with. With none, each is with the one before it.
        self._marked: int | None = None
        self._comparison = Static(id="comparison", markup=False)

        labels = [(self._number_of(at), _summary_of(draft)) for at, draft in enumerate(drafts)]
        super().__init__("History", labels)

    def _number_of(self, index: int) -> str:
        return str(len(self._drafts) - index)

    def on_mount(self) -> None:
        dialog = self.query_one(".dialog")
        dialog.border_subtitle = "tab compares the others with this one · ↑↓ enter esc"
        dialog.mount(self._comparison)

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        self._highlighted = int(event.option_id or 0)
        self._compare()

    def action_mark(self) -> None:
        self._marked = None if self._marked == self._highlighted else self._highlighted
        self._compare()

    def _compare(self) -> None:
        shown = self._highlighted
        if shown is None:
            return

        other = shown + 1 if self._marked is None else self._marked
        if other == shown:
            self._comparison.update(f"{self._number_of(shown)} is marked. Go to another entry.")
        elif other == len(self._drafts):
            self._comparison.update("This is the first entry.")
        else:
            self._comparison.update(self._differences(other, shown))

    def _differences(self, before: int, after: int) -> Text:
        palette = Palette.of(self.app)
        old, new = self._drafts[before], self._drafts[after]

        # A call of the browser's, or one on stdio, is kept with no head.
        with_headers = bool(old.head and new.head)
        found = differences(_comparable(old, with_headers), _comparable(new, with_headers))

        title = f"From {self._number_of(before)} to {self._number_of(after)}"
        if not found:
            return Text(f"{title}: the same {'request' if old.body == new.body else 'values'}")

        if len(found) > _MOST_DIFFERENCES:
            title += f": the first {_MOST_DIFFERENCES} of {len(found)} differences"
        lines = [Text(title, "bold")]
        for each in found[:_MOST_DIFFERENCES]:
            change = safe(f"  {each.before} → {each.after}")
            lines.append(Text.assemble(safe(each.path, palette.accent), change))
        return Text("\n").join(lines)


def _summary_of(draft: Draft) -> str:
    # What precedes the method is the same in most requests.
    start = max(0, draft.body.find('"method"', 0, _LONGEST_LABEL))
    return " ".join(draft.body[start : start + _LONGEST_LABEL].split())


def _comparable(draft: Draft, with_headers: bool) -> Json:
    """The members of its message, and its headers. A body that is no JSON object is one text."""
    message = loads(draft.body.encode(errors="backslashreplace"))
    parts = dict(message) if isinstance(message, dict) else {"body": draft.body}
    if not with_headers:
        return parts

    header_lines = [line.partition(":") for line in draft.head.split("\n")[1:]]
    by_name = {name.lower(): value.strip() for name, _, value in header_lines if name}
    by_name.pop("content-length", None)  # it only follows the body
    return {**parts, "headers": by_name}
