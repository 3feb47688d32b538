"""All that is known of one exchange, as text."""

import re
from pathlib import PureWindowsPath

from rich.text import Text

from inspector.capture.model import CapturedExchange
from inspector.checks.checker import OTHER_HTTP
from inspector.ui.widgets.frame_text import excerpt, frame_text, kind_of
from inspector.ui.widgets.look import Palette, clock, duration_of, safe, state_of
from inspector.wire.clauses import rule_of
from inspector.wire.stderr import is_ordinary
from refserver.events.types import Classification, Direction, Event, Frame, Report
from refserver.protocol.observed import ALL_CLASSES
from refserver.protocol.text import shorten

# What is shown is bounded, so that no frame or stream can freeze the screen.
_FRAME_BYTES = 6000
_FRAMES_AT_EACH_END = 8
_STEPS_AT_EACH_END = 6
_TRACEBACK = 8000
_GIST = (b'"params"', b'"result"', b'"error"')
_PYTHON_FRAME = re.compile(r'File "([^"\n]*)", line (\d+), in (\S+)(?:\n[ |]{4,}(?!File ")(\S.*))?')
_LIBRARY = re.compile(
    r"-packages[/\\]|[/\\](lib[/\\]python[\d.]+|Lib)[/\\]|^<|[/\\]refserver[/\\](?!showcase)"
)


def _ends(count: int, kept: int) -> list[int | None]:
    """The indexes to show of a long list. None stands for those left out."""
    return (
        [*range(count)] if count <= 2 * kept else [*range(kept), None, *range(count - kept, count)]
    )


def load_events(exchange: CapturedExchange) -> tuple[list[Event], int]:
    """Its first and last events, and how many lie between."""
    indexes = [
        index for index in _ends(len(exchange.places), _FRAMES_AT_EACH_END) if index is not None
    ]
    events = [event for index in indexes if (event := exchange.places[index].load())]
    return events, len(exchange.places) - len(indexes) + exchange.omitted


def summary(
    exchange: CapturedExchange, events: list[Event], palette: Palette, narrow_width: int | None
) -> Text:
    """On a narrow screen the frames are far below, so a line of each comes first."""
    lines = [_headline(exchange, palette)]
    lines += [
        line
        for event in events
        if isinstance(event, Report)
        for line in _where_it_raised(event, palette)
    ]
    first = events[0] if events and isinstance(events[0], Frame) else None
    if narrow_width:
        bodies = [
            event for event in events if isinstance(event, Frame) and (event.text or event.base64)
        ]
        lines += [
            _one_line(each, narrow_width, palette) for each in (*bodies[:1], *bodies[1:][-1:])
        ]
    if first:
        facts = [_era(first), first.revision]
        facts.append("HTTP, not MCP" if first.transport == OTHER_HTTP else first.transport)
        facts.append(first.session and f"session {first.session[:8]}")
        facts += [first.case and f"case {first.case}", clock(first.time)]
        lines.append(
            safe(shorten(" · ".join(filter(None, facts)), narrow_width or 300), palette.muted)
        )
    frame = None
    for event in events:
        if isinstance(event, Classification):
            lines += _classification(event, frame, first.revision if first else None, palette)
        elif isinstance(event, Frame):
            frame = event
    classes = [event for event in events if isinstance(event, Classification)]
    if classes and not exchange.is_reported:
        lines.append(
            _fact("reporter", f"not reported, because {_why_not_reported(classes[-1])}", palette)
        )
    return Text("\n").join([*lines, *_steps(exchange, palette)])


def _era(frame: Frame) -> str | None:
    if not frame.era:
        return None

    text = f"probably {frame.era} era" if frame.era_guessed else f"{frame.era} era"

    # A recorder marks the reasons that it infers from the traffic.
    reason = (frame.era_reason or "").removeprefix("inferred").removeprefix(": ")
    return f"{text}, because {reason}" if reason else text


def _one_line(frame: Frame, width: int, palette: Palette) -> Text:
    data = frame.data[:2000]
    start = max(0, min((at for key in _GIST if (at := data.find(key)) >= 0), default=0))
    line = Text("→ " if frame.direction == "to-server" else "← ", "bold").append(
        "…" * bool(start), palette.muted
    )
    line = Text.assemble(
        line, frame_text(data[start:].replace(b"\n", b" "), palette, pretty=False, limit=2000)
    )
    line.truncate(width, overflow="ellipsis")
    return line


def _where_it_raised(report: Report, palette: Palette) -> list[Text]:
    """The exception and the user's own stack frames, innermost first."""
    frames = list(_PYTHON_FRAME.finditer(report.traceback[-_TRACEBACK:]))
    own = [each for each in frames if not _LIBRARY.search(each[1])] or frames[-1:]
    lines = [safe(report.exception, palette.bad)] if frames else []
    for found in own[::-1][:3]:
        place = f"  {PureWindowsPath(found[1]).name}:{found[2]} in {found[3]}"
        lines.append(
            Text.assemble(
                safe(shorten(place, 200), palette.accent), safe(shorten(f"  {found[4] or ''}", 200))
            )
        )
    return lines


def _headline(exchange: CapturedExchange, palette: Palette) -> Text:
    mark, outcome, style = state_of(exchange, palette)
    facts = [
        exchange.id and f"id {exchange.id}",
        exchange.status and f"HTTP {exchange.status}",
        duration_of(exchange),
    ]
    title = safe(f"{exchange.shown_method} {exchange.target}".strip(), "bold")
    aside = safe("".join(f" · {fact}" for fact in facts if fact), palette.muted)
    return Text.assemble((f"{mark} ", style), title, safe(f"  {outcome}".rstrip(), style), aside)


def _fact(name: str, text: str, palette: Palette) -> Text:
    return Text.assemble((f"  {name:<9}", palette.muted), safe(shorten(text, 1000)))


def _classification(
    event: Classification, frame: Frame | None, revision: str | None, palette: Palette
) -> list[Text]:
    style = palette.of_party(event.party, event.effect)
    fault = "nobody's fault" if event.party == "nobody" else f"the {event.party}'s fault"
    how = "inferred from the traffic" if event.inferred else event.effect
    lines = [
        Text.assemble(
            safe(shorten(event.name, 80), style),
            safe(shorten(f" · {fault} · {how}", 120), palette.muted),
        ),
        _fact("problem", event.detail, palette),
    ]
    if frame and event.offset is not None:
        lines.append(_fact("where", "", palette).append(excerpt(frame.data, event.offset, palette)))
    if row := ALL_CLASSES.get(event.name):
        lines += [
            _fact("remedy", row.remedy, palette),
            _fact("clause", str(rule_of(event, revision)), palette),
        ]
    return lines


def _why_not_reported(event: Classification) -> str:
    if event.inferred:
        return "only the server's stderr can be seen from outside"
    if event.party == "client":
        return "a client's mistake is not a server failure"
    return "nothing was hidden from the client"


def _steps(exchange: CapturedExchange, palette: Palette) -> list[Text]:
    call = exchange.whole_call()
    if len(call) == 1:
        return []
    lines = [Text(f"One call in {len(call)} steps", "bold")]
    for index in _ends(len(call), _STEPS_AT_EACH_END):
        if index is None:
            lines.append(Text("    …", palette.muted))
            continue
        step = call[index]
        offset = (
            f"{'▸' if step is exchange else ' '} {index + 1:>2}. +{step.time - call[0].time:.2f}s "
        )
        lines.append(
            Text.assemble((offset, palette.muted), safe(f"{step.shown_method} {step.outcome}"))
        )
    return lines


def reports(events: list[Event], palette: Palette) -> Text:
    parts = []
    for event in events:
        if isinstance(event, Report):
            trace = event.traceback or event.exception
            trace = trace if len(trace) <= _TRACEBACK else "…" + trace[-_TRACEBACK:]
            title = "From the server's process" if is_ordinary(event) else "Exception reporter"
            parts += [Text(title, "bold"), safe(trace.rstrip(), multiline=True)]
    return Text("\n").join(parts)


def frames(
    events: list[Event], direction: Direction, left_out: int, palette: Palette, *, pretty: bool
) -> Text:
    parts = []
    for index, event in enumerate(events):
        if left_out and index == _FRAMES_AT_EACH_END and direction == "to-client":
            parts.append(Text(f"… {left_out:,} more events", palette.muted))
        if isinstance(event, Frame) and event.direction == direction:
            limit = _FRAME_BYTES if event.final or direction == "to-server" else _FRAME_BYTES // 4
            parts += _frame(
                event, events[0].time, _marked_offset(events, index), limit, palette, pretty
            )
    return Text("\n").join(parts)


def _marked_offset(events: list[Event], index: int) -> int | None:
    """The offending byte, from the classifications that follow this frame."""
    offset = None
    for event in events[index + 1 :]:
        if isinstance(event, Frame):
            break
        if isinstance(event, Classification) and event.offset is not None:
            offset = max(0, event.offset)
    return offset


def _frame(
    frame: Frame, start: float, offset: int | None, limit: int, palette: Palette, pretty: bool
) -> list[Text]:
    data = frame.data
    if not data and not frame.status and not frame.method and not frame.injected:
        return (
            [safe(f"ended: {frame.ending}", palette.muted)]
            if frame.ending not in (None, "complete")
            else []
        )
    if frame.direction == "to-server":
        title = f"→ {kind_of(frame)}"
    elif frame.injected:
        injector = "probe-client" if frame.case else "the tap"
        title = f"← Injected by {injector} ({frame.injected})"
    else:
        title = f"← {kind_of(frame)}" if data or frame.final else "← Stream opens"
    facts = [
        f"{frame.size or len(data):,} bytes" if data else "",
        frame.event_id and f"event {frame.event_id}",
    ]
    facts.append(f"+{(frame.time - start) * 1000:.1f} ms" if frame.direction == "to-client" else "")
    lines = [
        safe(shorten(title, 80), "bold").append(
            safe(shorten("".join(f" · {each}" for each in facts if each), 200), palette.muted)
        )
    ]
    if frame.method or frame.status:
        lines.append(
            safe(
                shorten(
                    f"{frame.method} {frame.path}" if frame.method else f"HTTP {frame.status}", 2000
                )
            )
        )
    for name, value in (frame.headers or [])[:100]:
        sent = value.encode("latin-1", errors="backslashreplace").decode(
            "ascii", errors="surrogateescape"
        )
        lines.append(
            safe(shorten(f"{name}: ", 200), palette.muted).append(
                safe(shorten(sent, 1000), "not dim")
            )
        )
    return (
        [*lines, frame_text(data, palette, pretty=pretty, limit=limit, offset=offset)]
        if data
        else lines
    )
