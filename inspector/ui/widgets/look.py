"""Colours, marks, and the escaping of all outside text for the screen."""

import time
from dataclasses import dataclass
from typing import Any

from rich.cells import cell_len, set_cell_size
from rich.style import Style
from rich.text import Text
from textual.app import App

from inspector.capture.model import CapturedExchange
from inspector.traffic.spoiling import BY_HAND
from inspector.traffic.summary import Outcome
from refserver.protocol.text import visible

# These are in seconds.
_MINUTE = 60
_HOUR = 3600
# From here on, a time in milliseconds would be rounded to four digits.
_ALMOST_A_SECOND = 0.9995
_ALMOST_A_MEGABYTE = 999_500

_LOST = (Outcome.NO_RESPONSE, Outcome.CUT, Outcome.UNREACHABLE, Outcome.ENDED)
_UNFINISHED = (Outcome.ASKS, Outcome.TASK, Outcome.WORKING)
_NEUTRAL = (
    Outcome.NONE,
    Outcome.CANCELLED,
    Outcome.CLOSED,
    Outcome.DROPPED,
    Outcome.HUNG_UP,
    Outcome.OTHER_ERA,
)


def safe(text: str, style: Style | str = "", *, multiline: bool = False) -> Text:
    """`Text` is never read as markup, and `visible` spells out what a terminal would act on."""
    return Text(visible(text, multiline=multiline), style)


def cell(text: str, width: int, *, right: bool = False) -> str:
    """The text, escaped, and cut or padded to exactly `width` columns."""
    text = visible(text)
    length = cell_len(text)

    if length > width:
        if width <= 0:
            return ""
        return set_cell_size(text, width - 1) + "…"

    padding = " " * (width - length)
    return padding + text if right else text + padding


@dataclass(frozen=True)
class Palette:
    bad: Style
    warning: Style
    good: Style
    accent: Style
    muted: Style
    # For the offending bytes of a frame.
    mark: Style

    @classmethod
    def of(cls, app: App[Any]) -> "Palette":
        return _DARK if app.current_theme.dark else _LIGHT

    def of_party(self, party: str, effect: str = "") -> Style:
        if party == "nobody":
            return self.muted
        return self.warning if effect == "tolerated" else self.bad


def _palette(*, bad: str, warning: str, good: str, accent: str, muted: str) -> Palette:
    return Palette(
        bad=Style(color=bad),
        warning=Style(color=warning),
        good=Style(color=good),
        accent=Style(color=accent),
        muted=Style(color=muted),
        mark=Style(color=bad, bold=True, reverse=True),
    )


_DARK = _palette(
    bad="#ff8787", warning="#ffc861", good="#87d7a0", accent="#7cc4ff", muted="#9aa0a6"
)
_LIGHT = _palette(
    bad="#b3141f", warning="#845400", good="#17692f", accent="#0550ae", muted="#5c636b"
)


def state_of(exchange: CapturedExchange, palette: Palette) -> tuple[str, str, Style]:
    """A mark, a word and a colour. The state is clear without the colour."""
    outcome = exchange.outcome
    text = exchange.outcome_text

    # A call of several steps has the state of its latest step.
    if outcome in (Outcome.ASKS, Outcome.TASK):
        latest = _latest_step_with_outcome(exchange)
        if latest:
            text = f"{text}→{latest.outcome_text}"
            exchange = latest

    if exchange.is_held:
        return "‖", "HELD", palette.warning + Style(bold=True, reverse=True)
    if exchange.is_pending:
        word = "open" if exchange.is_stream else "pending"
        return "…", word, palette.accent
    if exchange.is_injected:
        word = exchange.injected if exchange.injected in BY_HAND else "injected"
        return "*", word, palette.warning
    if exchange.is_error or outcome in _LOST:
        return "✗", text, palette.bad
    if exchange.is_problem:
        word = "reported" if exchange.is_reported else "warning"
        return "!", text or word, palette.warning
    if exchange.outcome in _UNFINISHED:
        return "?", text, palette.accent
    if outcome in _NEUTRAL:
        return "·", text, palette.muted
    return "✓", text, palette.good


def _latest_step_with_outcome(exchange: CapturedExchange) -> CapturedExchange | None:
    for step in reversed(exchange.followers or ()):
        if step.outcome:
            return step
    return None


def clock(moment: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(moment))


def byte_count(size: int) -> str:
    """In at most six characters, up to a gigabyte."""
    if size < 1000:
        return f"{size}B"

    amount, unit = (size / 1e3, "kB") if size < _ALMOST_A_MEGABYTE else (size / 1e6, "MB")
    return f"{amount:.1f}{unit}" if amount < 10 else f"{amount:.0f}{unit}"


def duration_of(exchange: CapturedExchange, *, whole_call: bool = False) -> str:
    """How long it took, or has taken so far. Empty if no time was measured."""
    steps = exchange.whole_call() if whole_call else [exchange]

    if any(step.is_pending for step in steps):
        return _in_seconds_or_more(max(0.0, time.time() - exchange.time))

    ended = max(step.ended or 0 for step in steps)
    seconds = max(0.0, ended - exchange.time)
    if not seconds:
        return ""
    if seconds < _ALMOST_A_SECOND:
        return _in_milliseconds(seconds)
    return _in_seconds_or_more(seconds)


def _in_milliseconds(seconds: float) -> str:
    milliseconds = seconds * 1000
    return f"{milliseconds:.1f}ms" if milliseconds < 10 else f"{milliseconds:.0f}ms"


def _in_seconds_or_more(seconds: float) -> str:
    """A unit is used up to 100, so that the text fits a narrow column."""
    if seconds < 100:
        return f"{seconds:.1f}s"
    if seconds < 100 * _MINUTE:
        return f"{seconds / _MINUTE:.0f}min"
    return f"{seconds / _HOUR:.0f}h"
