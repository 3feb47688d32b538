"""The top of the detail pane: how an exchange ended, and why."""

from rich.text import Text

from inspector.capture.model import CapturedExchange
from inspector.traffic.classes import ALL_CLASSES
from inspector.traffic.clauses import rule_of
from inspector.traffic.conversation import name_and_version
from inspector.traffic.events import OTHER_HTTP, Classification, Event, Frame
from inspector.traffic.results import as_text
from inspector.ui.overview.list_text import list_lines
from inspector.ui.overview.report_text import report_lines
from inspector.ui.widgets.frame_text import excerpt, frame_text
from inspector.ui.widgets.look import Palette, clock, duration_of, safe, state_of
from inspector.values.lenient import dig, loads
from refserver.protocol.text import shorten

# What is shown has limits, so that no frame or stream can freeze the screen.
_STEPS_AT_EACH_END = 6
_PREVIEW_BYTES = 2000
_LARGEST_PARSED = 100_000
_LONGEST_CONTEXT = 300
_LONGEST_CLASS_NAME = 80
_LONGEST_VERDICT = 120
_LONGEST_FACT = 1000
_SESSION_PREFIX = 8

# A preview starts at the first of these keys, because what precedes them says little.
_PAYLOAD_KEYS = (b'"params"', b'"result"', b'"error"')

# What became of the message, for each effect that a classification may have.
_EFFECTS = {
    "refused": "the server refused it",
    "failed": "the request failed",
    "dropped": "it got no response",
    "tolerated": "the server let it pass",
    "observed": "seen by the inspector",
}


def summary(
    exchange: CapturedExchange, events: list[Event], palette: Palette, narrow_width: int | None
) -> Text:
    """`narrow_width` is the width of the text on a narrow screen, and None on a wide one."""
    lines = [_headline(exchange, palette)]

    # A classification says more than the error's own message does.
    if exchange.is_error and not exchange.notes:
        lines += _what_the_error_says(events, palette)

    lines += report_lines(exchange, events, palette)
    lines += list_lines(exchange, palette)

    # On a narrow screen the frames are far below, so a line of each comes first.
    if narrow_width:
        lines += _previews(events, narrow_width, palette)

    revision = None
    if events and isinstance(events[0], Frame):
        revision = events[0].revision
        context = shorten(_context(events[0]), narrow_width or _LONGEST_CONTEXT)
        lines.append(safe(context, palette.muted))
    elif exchange.client:
        # It is what a server's process has written, or how it has ended.
        facts = [clock(exchange.time), exchange.client.server_command]
        context = shorten(" · ".join(filter(None, facts)), narrow_width or _LONGEST_CONTEXT)
        lines.append(safe(context, palette.muted))

    lines += _classifications(exchange, events, revision, palette)
    lines += _steps(exchange, palette)
    return Text("\n").join(lines)


def _headline(exchange: CapturedExchange, palette: Palette) -> Text:
    mark, outcome, style = state_of(exchange, palette)
    title = f"{exchange.method} {exchange.target}".strip()

    facts = []
    if exchange.id:
        facts.append(f"id {exchange.id}")
    if exchange.status:
        facts.append(f"HTTP {exchange.status}")
    facts.append(duration_of(exchange))
    if exchange.client:
        facts.append(shorten(name_and_version(exchange.client.conversation.server.info), 40))
    aside = "".join(f" · {fact}" for fact in facts if fact)

    return Text.assemble(
        (f"{mark} ", style),
        safe(title, "bold"),
        safe(f"  {outcome}".rstrip(), style),
        safe(aside, palette.muted),
    )


def _what_the_error_says(events: list[Event], palette: Palette) -> list[Text]:
    frames = [each for each in events if isinstance(each, Frame) and each.direction == "to-client"]
    texts = [frame.text for frame in frames if frame.text]
    if not texts or len(texts[-1]) > _LARGEST_PARSED:
        return []

    response = loads(texts[-1].encode())
    result = dig(response, "result")
    said = as_text(result) if isinstance(result, dict) else dig(response, "error", "message")
    if not said:
        return []
    return [safe(shorten(" ".join(str(said).split()), _LONGEST_CONTEXT), palette.bad)]


def _previews(events: list[Event], width: int, palette: Palette) -> list[Text]:
    """One line each for the first and the last frame that has a body."""
    frames = [event for event in events if isinstance(event, Frame)]
    with_body = [frame for frame in frames if frame.text or frame.base64]
    if len(with_body) > 2:
        with_body = [with_body[0], with_body[-1]]

    return [_preview(frame, width, palette) for frame in with_body]


def _preview(frame: Frame, width: int, palette: Palette) -> Text:
    data = frame.data[:_PREVIEW_BYTES]
    start = min((data.find(key) for key in _PAYLOAD_KEYS if key in data), default=0)
    payload = data[start:].replace(b"\n", b" ")

    prefix = Text("→ " if frame.direction == "to-server" else "← ", "bold")
    if start:
        prefix.append("…", palette.muted)

    line = Text.assemble(prefix, frame_text(payload, palette, pretty=False, limit=_PREVIEW_BYTES))
    line.truncate(width, overflow="ellipsis")
    return line


def _context(frame: Frame) -> str:
    """How and when the frame was sent."""
    transport = "HTTP, not MCP" if frame.transport == OTHER_HTTP else frame.transport

    facts = [_era(frame), frame.revision, transport]
    if frame.session:
        facts.append(f"session {frame.session[:_SESSION_PREFIX]}")
    if frame.case:
        facts.append(f"case {frame.case}")
    facts.append(clock(frame.time))

    return " · ".join(fact for fact in facts if fact)


def _era(frame: Frame) -> str | None:
    if not frame.era:
        return None

    text = f"probably {frame.era} era" if frame.era_guessed else f"{frame.era} era"

    # A recorder marks the reasons that it infers from the traffic.
    reason = (frame.era_reason or "").removeprefix("inferred").removeprefix(": ")
    return f"{text}, because {reason}" if reason else text


def _classifications(
    exchange: CapturedExchange, events: list[Event], revision: str | None, palette: Palette
) -> list[Text]:
    lines = []

    # A classification is about the frame that precedes it.
    last_frame = None
    last_classification = None
    for event in events:
        if isinstance(event, Frame):
            last_frame = event
        elif isinstance(event, Classification):
            last_classification = event
            lines += _classification(event, last_frame, revision, palette)

    if last_classification and not exchange.is_reported and not exchange.is_injected:
        reason = _why_not_reported(last_classification, exchange)
        lines.append(_fact("reporter", f"not reported, because {reason}", palette))
    return lines


def _classification(
    event: Classification, frame: Frame | None, revision: str | None, palette: Palette
) -> list[Text]:
    is_a_fault = event.party != "nobody"
    fault = f"the {event.party}'s fault" if is_a_fault else "nobody is to blame"
    effect = _EFFECTS.get(event.effect, event.effect)
    how = "inferred from the traffic" if event.inferred else effect

    style = palette.of_party(event.party, event.effect)
    name = safe(shorten(event.name, _LONGEST_CLASS_NAME), style)
    verdict = safe(shorten(f" · {fault} · {how}", _LONGEST_VERDICT), palette.muted)
    lines = [Text.assemble(name, verdict), _fact("problem", event.detail, palette)]

    if frame and event.offset is not None:
        where = _fact("where", "", palette)
        where.append(excerpt(frame.data, event.offset, palette))
        lines.append(where)

    known_class = ALL_CLASSES.get(event.name)
    if known_class:
        if known_class.remedy:
            lines.append(_fact("remedy", known_class.remedy, palette))

        rule = rule_of(event, revision)
        if rule.clause or rule.level:
            lines.append(_fact("clause", str(rule), palette))
        elif is_a_fault:
            lines.append(_fact("clause", "none: the specification does not cover this", palette))
    return lines


def _fact(name: str, text: str, palette: Palette) -> Text:
    return Text.assemble((f"  {name:<9}", palette.muted), safe(shorten(text, _LONGEST_FACT)))


def _why_not_reported(event: Classification, exchange: CapturedExchange) -> str:
    if event.inferred or exchange.case:
        return "only the server's stderr can be seen from outside"
    if event.party == "client":
        return "a client's mistake is not a server failure"
    return "nothing was hidden from the client"


def _steps(exchange: CapturedExchange, palette: Palette) -> list[Text]:
    """The steps of the call that the exchange is part of, if there are several."""
    call = exchange.whole_call()
    count = len(call)
    if count == 1:
        return []

    def line_for(index: int) -> Text:
        step = call[index]
        pointer = "▸" if step is exchange else " "
        seconds = step.time - call[0].time
        prefix = f"{pointer} {index + 1:>2}. +{seconds:.2f}s "
        return Text.assemble((prefix, palette.muted), safe(f"{step.method} {step.outcome_text}"))

    lines = [Text(f"One call in {count} steps", "bold")]
    if count <= 2 * _STEPS_AT_EACH_END:
        lines += [line_for(index) for index in range(count)]
    else:
        lines += [line_for(index) for index in range(_STEPS_AT_EACH_END)]
        lines.append(Text("    …", palette.muted))
        lines += [line_for(index) for index in range(count - _STEPS_AT_EACH_END, count)]
    return lines
