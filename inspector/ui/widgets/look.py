"""Colours, marks, and the escaping of all outside text for the screen."""

import time
from dataclasses import dataclass
from typing import Any

from rich.cells import cell_len, set_cell_size
from rich.style import Style
from rich.text import Text
from textual.app import App

from inspector.capture.model import CapturedExchange
from refserver.protocol.text import visible


def safe(text: str, style: Style | str = "", *, multiline: bool = False) -> Text:
    """`Text` is never read as markup, and `visible` spells out what a terminal would act on."""
    return Text(visible(text, multiline=multiline), style)


def cell(text: str, width: int, *, right: bool = False) -> str:
    text = visible(text)
    if cell_len(text) > width:
        return set_cell_size(text, width - 1) + "…" if width > 0 else ""
    padding = " " * (width - cell_len(text))
    return padding + text if right else text + padding


@dataclass(frozen=True)
class Palette:
    bad: Style
    warning: Style
    good: Style
    accent: Style
    muted: Style
    mark: Style

    @classmethod
    def of(cls, app: App[Any]) -> "Palette":
        return _DARK if app.current_theme.dark else _LIGHT

    def of_party(self, party: str, effect: str = "") -> Style:
        if party == "nobody":
            return self.muted
        return self.warning if effect == "tolerated" else self.bad


def _palette(*colours: str) -> Palette:
    bad, warning, good, accent, muted = (Style(color=colour) for colour in colours)
    return Palette(bad, warning, good, accent, muted, bad + Style(bold=True, reverse=True))


_DARK = _palette("#ff8787", "#ffc861", "#87d7a0", "#7cc4ff", "#9aa0a6")
_LIGHT = _palette("#b3141f", "#845400", "#17692f", "#0550ae", "#5c636b")


def state_of(exchange: CapturedExchange, palette: Palette) -> tuple[str, str, Style]:
    """A mark, a word and a colour. The state is clear without the colour."""
    outcome = exchange.outcome
    last = next((each for each in reversed(exchange.followers or ()) if each.outcome), None)
    if outcome in ("asks", "task") and last:
        exchange, outcome = last, f"{outcome}→{last.outcome}"
    if exchange.is_pending:
        return (
            "…",
            "open" if exchange.method in ("GET", "subscriptions/listen") else "pending",
            palette.accent,
        )
    if exchange.is_injected:
        return "*", "injected", palette.warning
    if exchange.is_error or outcome in ("no response", "cut", "unreachable"):
        return "✗", outcome, palette.bad
    if exchange.is_problem:
        return "!", outcome or "warning", palette.warning
    if exchange.outcome in ("asks", "task", "working"):
        return "?", outcome, palette.accent
    if not outcome or outcome in ("cancelled", "dropped", "hung up"):
        return "·", outcome, palette.muted
    return "✓", outcome, palette.good


def clock(moment: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(moment))


def duration_of(exchange: CapturedExchange, *, whole_call: bool = False) -> str:
    steps = exchange.whole_call() if whole_call else [exchange]
    is_pending = any(step.is_pending for step in steps)
    seconds = max(
        0.0, (time.time() if is_pending else max(step.ended or 0 for step in steps)) - exchange.time
    )
    if not seconds and not is_pending:
        return ""
    if seconds < 0.9995 and not is_pending:
        return f"{seconds * 1000:.1f}ms" if seconds < 0.01 else f"{seconds * 1000:.0f}ms"
    return (
        f"{seconds:.1f}s"
        if seconds < 100
        else f"{seconds / 60:.0f}min"
        if seconds < 6000
        else f"{seconds / 3600:.0f}h"
    )
