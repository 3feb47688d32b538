"""The text of the detail pane: an exchange's summary, its frames and its reports.

Everything that is shown has a limit, so that no frame or stream can freeze the screen.
"""

from rich.text import Text

from inspector.capture.model import CapturedExchange
from inspector.traffic.ending import Ending
from inspector.traffic.events import Classification, Event, Frame, Report
from inspector.traffic.spoiling import ByHand
from inspector.traffic.stderr import is_ordinary
from inspector.ui.overview.summary_text import summary
from inspector.ui.widgets.frame_text import frame_text, kind_of
from inspector.ui.widgets.look import Palette, safe
from refserver.events.types import Direction
from refserver.protocol.text import shorten

__all__ = ["frames", "load_events", "reports", "summary"]

_EVENTS_AT_EACH_END = 8
_FRAME_BYTES = 6000
# For the frames of a stream that come before its response.
_INTERIM_FRAME_BYTES = 1500
_MOST_HEADERS = 100
_LONGEST_TRACEBACK = 8000

_LONGEST_TITLE = 80
_LONGEST_FACTS = 200
_LONGEST_START_LINE = 2000
_LONGEST_HEADER_NAME = 200
_LONGEST_HEADER_VALUE = 1000


def load_events(exchange: CapturedExchange) -> tuple[list[Event], int]:
    """Its first and last events, and how many lie between."""
    places = exchange.places
    if len(places) > 2 * _EVENTS_AT_EACH_END:
        places = places[:_EVENTS_AT_EACH_END] + places[-_EVENTS_AT_EACH_END:]

    loaded = [place.load() for place in places]
    events = [event for event in loaded if event]

    left_out = len(exchange.places) - len(places) + exchange.omitted
    return events, left_out


def reports(events: list[Event], palette: Palette) -> Text:
    parts = []
    for event in events:
        if not isinstance(event, Report):
            continue

        trace = event.traceback or event.exception
        if len(trace) > _LONGEST_TRACEBACK:
            trace = "…" + trace[-_LONGEST_TRACEBACK:]

        title = "From the server's process" if is_ordinary(event) else "Exception reporter"
        parts.append(Text(title, "bold"))
        parts.append(safe(trace.rstrip(), multiline=True))

    return Text("\n").join(parts)


def frames(
    events: list[Event], direction: Direction, left_out: int, palette: Palette, *, pretty: bool
) -> Text:
    """The frames that went in one direction. `events` and `left_out` are from `load_events`."""
    parts = []
    for index, event in enumerate(events):
        if left_out and index == _EVENTS_AT_EACH_END and direction == "to-client":
            parts.append(Text(f"… {left_out:,} more events", palette.muted))

        if isinstance(event, Frame) and event.direction == direction:
            offset = _marked_offset(events[index + 1 :])
            parts += _frame_lines(event, events[0].time, offset, palette, pretty=pretty)

    return Text("\n").join(parts)


def _marked_offset(following: list[Event]) -> int | None:
    """A frame's offending byte, from the classifications that follow the frame."""
    offset = None
    for event in following:
        if isinstance(event, Frame):
            break
        if isinstance(event, Classification) and event.offset is not None:
            offset = max(0, event.offset)
    return offset


def _frame_lines(
    frame: Frame, began: float, offset: int | None, palette: Palette, *, pretty: bool
) -> list[Text]:
    data = frame.data

    has_content = data or frame.status or frame.method or frame.injected
    if not has_content:
        if frame.ending in (None, Ending.COMPLETE):
            return []
        return [safe(f"ended: {frame.ending}", palette.muted)]

    heading = safe(shorten(_title(frame, data), _LONGEST_TITLE), "bold")
    heading.append(safe(shorten(_facts(frame, data, began), _LONGEST_FACTS), palette.muted))
    lines = [heading, *_http_head(frame, palette)]

    if data:
        is_interim = frame.direction == "to-client" and not frame.final
        limit = _INTERIM_FRAME_BYTES if is_interim else _FRAME_BYTES
        lines.append(frame_text(data, palette, pretty=pretty, limit=limit, offset=offset))
    return lines


def _title(frame: Frame, data: bytes) -> str:
    if frame.injected == ByHand.HELD:
        return "‖ Held by the tap"
    if frame.direction == "to-server" and frame.injected:
        return f"→ Passed on by the tap ({frame.injected})"
    if frame.direction == "to-server":
        return f"→ {kind_of(frame)}"

    if frame.injected:
        injector = "probe-client" if frame.case else "the tap"
        return f"← Injected by {injector} ({frame.injected})"

    if data or frame.final:
        return f"← {kind_of(frame)}"
    return "← Stream opens"


def _facts(frame: Frame, data: bytes, began: float) -> str:
    facts = []
    if data:
        facts.append(f"{frame.size or len(data):,} bytes")
    if frame.event_id:
        facts.append(f"event {frame.event_id}")
    if frame.direction == "to-client":
        milliseconds = (frame.time - began) * 1000
        facts.append(f"+{milliseconds:.1f} ms")

    return "".join(f" · {fact}" for fact in facts)


def _http_head(frame: Frame, palette: Palette) -> list[Text]:
    lines = []
    if frame.method or frame.status:
        start_line = f"{frame.method} {frame.path}" if frame.method else f"HTTP {frame.status}"
        lines.append(safe(shorten(start_line, _LONGEST_START_LINE)))

    headers = frame.headers or []
    for name, value in headers[:_MOST_HEADERS]:
        # A byte that is not ASCII is shown as an escape, and not as a Latin-1 letter.
        sent = value.encode("latin-1", errors="backslashreplace")
        shown = sent.decode("ascii", errors="surrogateescape")

        line = safe(shorten(f"{name}: ", _LONGEST_HEADER_NAME), palette.muted)
        line.append(safe(shorten(shown, _LONGEST_HEADER_VALUE), "not dim"))
        lines.append(line)
    return lines
