"""For the top of the detail pane: an exchange's exceptions, and what its handler has printed."""

from rich.text import Text

from inspector.capture.model import CapturedExchange
from inspector.traffic.events import Event, Report
from inspector.traffic.stack_traces.cause import root_cause
from inspector.traffic.stderr import STDERR, is_ordinary
from inspector.ui.widgets.look import Palette, safe
from refserver.protocol.text import shorten

_MOST_STACK_FRAMES = 3
_MOST_PRINTED_LINES = 3
_LONGEST_STACK_TEXT = 200
_LONGEST_EXCEPTION = 300

_GUESS = "  (a guess: it may not be from this call)"


def report_lines(exchange: CapturedExchange, events: list[Event], palette: Palette) -> list[Text]:
    lines = []
    printed = []
    for event in events:
        if not isinstance(event, Report):
            continue

        if not is_ordinary(event):
            lines += _where_it_raised(event, palette)
        elif not exchange.process_report:
            printed.append(_printed(event, palette))
    return lines + printed[-_MOST_PRINTED_LINES:]


def _printed(report: Report, palette: Palette) -> Text:
    guess = _GUESS if report.guessed else ""
    return Text.assemble(
        ("stderr: ", palette.muted), safe(report.exception), (guess, palette.muted)
    )


def _where_it_raised(report: Report, palette: Palette) -> list[Text]:
    """The root cause and the user's own stack frames, innermost first."""
    is_from_stderr = report.name == STDERR
    raised = root_cause(report.traceback)
    if raised is None and not is_from_stderr:
        return []

    exception = raised.one_line if raised else report.exception
    headline = safe(shorten(exception, _LONGEST_EXCEPTION), palette.bad)
    if report.guessed:
        headline.append(_GUESS, palette.muted)
    if raised is None:
        return [headline]

    lines = [headline]
    for frame in raised.own_frames[:_MOST_STACK_FRAMES] or raised.frames[:1]:
        place = f"  {frame.place} in {frame.function}" if frame.function else f"  {frame.place}"
        lines.append(
            Text.assemble(
                safe(shorten(place, _LONGEST_STACK_TEXT), palette.accent),
                safe(shorten(f"  {frame.code}", _LONGEST_STACK_TEXT)),
            )
        )
    return lines
