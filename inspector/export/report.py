"""Markdown that is ready for an issue."""

import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime

from inspector.export.markdown import code_block, inline
from inspector.export.selection import Group, Selection
from inspector.wire.clauses import rule_of
from inspector.wire.escapes import to_text
from inspector.wire.lenient import dig, loads
from refserver.events.types import Classification, Frame, Report
from refserver.protocol.errors import clause_url
from refserver.protocol.messages import is_response
from refserver.protocol.observed import ALL_CLASSES
from refserver.protocol.text import shorten
from refserver.version import __version__

_LONGEST_FRAME = 20_000


def as_markdown(selection: Selection) -> Iterator[str]:
    began = datetime.fromtimestamp(
        selection.exchanges[0].time if selection.exchanges else time.time(), UTC
    )
    yield (
        f"# MCP traffic\n\nCaptured on {began:%Y-%m-%d at %H:%M} UTC, "
        f"and exported by refinspect {__version__}.\n"
    )
    yield "In a frame, `\\xNN` stands for that byte.\n"
    for group in selection.groups():
        parts = [_heading(group)]
        for event in group:
            if isinstance(event, Frame):
                parts += _frame(event)
        for event in group:
            if isinstance(event, Classification):
                parts += _classification(event, getattr(group[0], "revision", None))
            elif isinstance(event, Report):
                parts += [
                    f"**Exception reporter:** {inline(event.exception)}",
                    code_block(event.traceback),
                ]
        yield "".join(f"\n{part}\n" for part in parts)


def _heading(group: Group) -> str:
    first = group[0]
    if not isinstance(first, Frame):
        return f"## {first.exchange}. {inline(first.name)}"
    message = loads(first.data)
    responds = isinstance(message, dict) and is_response(message)
    words = [
        dig(message, "method") or ("response" if responds else first.method or "frame"),
        dig(message, "params", "name"),
    ]
    title = shorten(" ".join(str(word) for word in words if word), 80)
    how = " ".join(filter(None, [first.transport, first.era, first.revision]))
    return f"## {first.exchange}. {inline(title)} over {inline(how)}"


def _frame(frame: Frame) -> list[str]:
    head = (
        [f"{frame.method} {frame.path}"]
        if frame.method
        else [f"HTTP {frame.status}"]
        if frame.status
        else []
    )
    head += [f"{name}: {value}" for name, value in frame.headers or ()]
    data, size = frame.data, frame.size or len(frame.data)
    body = to_text(data[:_LONGEST_FRAME]) + (
        f"… ({size:,} bytes in all)" if size > min(len(data), _LONGEST_FRAME) else ""
    )
    if not head and not body:
        return []
    who = "Client" if frame.direction == "to-server" else "Server"
    if frame.injected:
        injector = "probe-client" if frame.case else "Tap"
        who = f"{injector}, injecting {inline(frame.injected)}"
    text = "\n\n".join(filter(None, ["\n".join(head), body]))
    return [f"{who}:", code_block(text, "http" if head else "json")]


def _classification(event: Classification, revision: str | None) -> list[str]:
    facts = [
        f"- At fault: {inline(event.party)}; effect: {inline(event.effect)}"
        + " (inferred)" * event.inferred
    ]
    if row := ALL_CLASSES.get(event.name):
        level, clause = rule = rule_of(event, revision)
        is_known = clause and re.fullmatch(
            r"[\w/#.-]+ (MUST|SHOULD|MAY)", f"{clause} {level}"
        )  # a capture is outside text
        facts.append(
            f"- Clause: [{level}]({clause_url(clause or '')})"
            if is_known
            else f"- Clause: {inline(str(rule))}"
        )
        facts.append(f"- Remedy: {row.remedy}")
    return [f"**Classification** {inline(event.name)}: {inline(event.detail)}", "\n".join(facts)]
