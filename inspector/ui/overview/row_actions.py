"""What can be done with the selected row. The menu and the overview's keys come from this table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from textual.app import App
from textual.binding import Binding

from inspector.capture.model import CapturedExchange
from inspector.ui.origin import origin_of, request_of
from inspector.ui.widgets.menu import Entry, Menu


def _any_row(row: CapturedExchange) -> bool:
    return True


def _is_sent(row: CapturedExchange) -> bool:
    return origin_of(row) is not None and request_of(row) is not None


def _is_held(row: CapturedExchange) -> bool:
    return row.is_held


def _is_live(row: CapturedExchange) -> bool:
    return row.client is not None and not row.client.has_ended and not row.case


def _is_of_a_probe(row: CapturedExchange) -> bool:
    return bool(row.case)


@dataclass(frozen=True)
class RowAction:
    # Textual's names, comma-separated. The menu shows the first. Empty if it has no direct key.
    keys: str
    title: str
    about: str
    # An action of the overview, or of the app if it starts with "app.".
    action: str
    # Whether the menu offers it for a row. Its direct key is bound for every row.
    applies_to: Callable[[CapturedExchange], bool] = _any_row

    @property
    def binding(self) -> Binding:
        return Binding(self.keys, self.action, self.title, tooltip=self.about, show=False)

    @property
    def entry(self) -> Entry:
        first_key = self.keys.partition(",")[0]
        return Entry(first_key, self.title, self.about)


ROW_ACTIONS = [
    RowAction("H", "Decide", "Release, edit, drop or answer it", "held", _is_held),
    RowAction("v,enter", "View", "Read its frames whole", "view"),
    RowAction("d", "Diagram", "Draw the call as a sequence", "diagram"),
    RowAction("w", "Timeline", "See which calls overlapped, and which was slow", "timeline"),
    RowAction("equals_sign", "Compare with…", "Show what differs from another row", "compare"),
    RowAction("S", "Send again", "Send the request to its server", "app.resend(True)", _is_sent),
    RowAction("C", "Edit and resend", "Open it in the composer", "app.resend(False)", _is_sent),
    RowAction("b", "Browse", "List what its server offers", "app.browse"),
    RowAction("T", "Make a test", "Keep it as a case of what should happen", "app.keep", _is_sent),
    RowAction("P", "Verdicts", "Go to the verdict on its case", "app.verdicts", _is_of_a_probe),
    RowAction("h", "Hold or change", "Set a rule for later calls like it", "rule"),
    RowAction("m", "Tell its client", "Notify, ping or ask it, or cut it off", "tell", _is_live),
    RowAction("e", "Export", "Write the call to a file, such as a bug report", "export(False)"),
    RowAction("y", "Copy as Markdown", "Copy the call as a bug report", "copy('markdown')"),
    RowAction("Y", "Copy as curl", "Copy a script that sends the same bytes", "copy('curl')"),
    RowAction(
        "",
        "Hide such rows",
        "Leave out handshakes, lists and pings",
        "hide_setup",
        lambda row: row.is_setup,
    ),
]

# The overview binds `b` itself, since that needs no row and is in the footer.
BINDINGS = [each.binding for each in ROW_ACTIONS if each.keys not in ("", "b")]


async def choose(app: App[Any], row: CapturedExchange) -> RowAction | None:
    offered = [each for each in ROW_ACTIONS if each.applies_to(row)]
    index = await app.push_screen_wait(Menu(row.title, [each.entry for each in offered]))
    return None if index is None else offered[index]
