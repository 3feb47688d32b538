"""The words on the call screen: its title, and how a call has ended."""

from rich.text import Text

from inspector.client.offers import Offer
from inspector.client.target import Target
from inspector.system.failures import CallFailed
from inspector.ui.own_server.child import ChildServer
from inspector.ui.widgets.look import Palette, safe
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten

_LONGEST_TITLE = 300


def screen_title(offer: Offer, palette: Palette) -> Text:
    kind = (f" {offer.role or offer.kind} ", "bold reverse")
    signature = safe(shorten(f" {offer.signature}", _LONGEST_TITLE), "bold")
    about = shorten(f"  {' '.join(offer.about.split())}", _LONGEST_TITLE)
    return Text.assemble(kind, signature, safe(about, palette.muted))


def result_title(result: Json | None, seconds: float, palette: Palette) -> Text:
    """A call that was cancelled has no result."""
    if result is None:
        outcome = Text("· cancelled", palette.muted)
    elif result.get("isError") is True:
        outcome = Text("✗ tool error", palette.bad)
    else:
        outcome = Text("✓ result", palette.good)
    return Text.assemble(outcome, f" · {seconds * 1000:,.0f} ms")


def failure_title(failure: CallFailed, palette: Palette) -> Text:
    title = "✗ failed · esc twice shows why"
    if failure.error is None:
        title += " · ctrl+r reconnects"
    return Text(title, palette.bad)


def failure_cause(failure: CallFailed, target: Target, child: ChildServer | None) -> str:
    if child and target == child.http and child.trouble:
        return f"{child.trouble}; ctrl+r restarts it"
    return str(failure)
