"""Markdown that can be filed as an issue. It leads with the causes, and folds the evidence."""

import re
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from inspector.reports.markup import code_block, folded, folded_pieces, inline
from inspector.reports.selection import Group, Selection
from inspector.reports.sequence import arrows_of
from inspector.traffic import results
from inspector.traffic.classes import ALL_CLASSES
from inspector.traffic.clauses import rule_of
from inspector.traffic.events import Classification, Event, Frame, Report
from inspector.traffic.stderr import STDERR, is_ordinary
from inspector.traffic.summary import Kind, summarize
from inspector.values.escapes import to_text
from inspector.values.lenient import dig, loads
from refserver.protocol.errors import clause_url
from refserver.protocol.text import shorten
from refserver.version import __version__

_LONGEST_FRAME = 20_000
_LONGEST_TITLE = 80
_LONGEST_FAILURE = 300
# A longer list of messages is folded too.
_MOST_UNFOLDED_LINES = 20
# A capture is outside text, so only a clause that looks like one becomes a link.
_CLAUSE = re.compile(r"[\w/#.-]+")


def as_markdown(selection: Selection) -> Iterator[str]:
    began = selection.exchanges[0].time if selection.exchanges else time.time()

    yield "# MCP traffic\n"
    outputs: list[Report] = []
    for group in selection.groups():
        outputs += [each for each in group if isinstance(each, Report) and each.name == STDERR]
        for part in _causes_in(group):
            yield f"\n{part}\n"

    yield f"\n## What happened\n\n{_circumstances(selection, began)}\n"

    # What a server's process has written belongs to no frame.
    has_frames = any(exchange.transport for exchange in selection.exchanges)
    if has_frames:
        yield f"\n{_order_of_messages(selection, began)}\n"

    if outputs:
        printed = [report.traceback or report.exception for report in outputs]
        lines = "\n".join(text.rstrip("\n") for text in printed)
        yield f"\n{folded('What the server printed meanwhile', code_block(lines))}\n"

    if has_frames:
        yield "\n"
        yield from folded_pieces("The frames", _frames_of(selection, began))
        yield "\n"


# The causes.


def _causes_in(group: Group) -> Iterator[str]:
    notes = [each for each in group if not isinstance(each, Frame) and not _is_output(each)]
    failures = [text for text in map(_failure_in, group) if text]
    if not notes and not failures:
        return

    first = group[0]
    revision = first.revision if isinstance(first, Frame) else None
    yield _heading(first, notes[0].name if notes else "an error")

    for failure in failures:
        yield f"**Response:** {inline(failure)}"
    for note in notes:
        if isinstance(note, Classification):
            yield from _classification(note, revision)
        else:
            yield f"**Exception reporter:** {inline(note.exception)}"
            if note.traceback:
                yield folded("The traceback", code_block(note.traceback))


def _is_output(event: Classification | Report) -> bool:
    return isinstance(event, Report) and (event.name == STDERR or is_ordinary(event))


def _failure_in(event: Event) -> str | None:
    if not isinstance(event, Frame) or event.direction != "to-client":
        return None

    message = loads(event.data)
    error = dig(message, "error")
    if isinstance(error, dict):
        return shorten(f"error {error.get('code')}: {error.get('message')}", _LONGEST_FAILURE)
    if dig(message, "result", "isError") is True:
        return shorten(f"tool error: {results.as_text(message['result'])}", _LONGEST_FAILURE)
    return f"HTTP {event.status}" if (event.status or 0) >= 400 else None


def _heading(first: Event, what: str) -> str:
    if not isinstance(first, Frame):
        return f"## {inline(what)}"

    summary = summarize(loads(first.data))
    is_unreadable = summary.kind is Kind.UNREADABLE
    title = (first.method or "frame") if is_unreadable else shorten(summary.title, _LONGEST_TITLE)

    how = " ".join(filter(None, [first.transport, first.era, first.revision]))
    return f"## {inline(what)} in {inline(title)}, over {inline(how)}"


def _classification(event: Classification, revision: str | None) -> Iterator[str]:
    yield f"**Classification** {inline(event.name)}: {inline(event.detail)}"

    inferred = " (inferred)" if event.inferred else ""
    facts = [f"- At fault: {inline(event.party)}; effect: {inline(event.effect)}{inferred}"]

    if event.name in ALL_CLASSES:
        rule = rule_of(event, revision)
        if rule.level in ("MUST", "SHOULD", "MAY") and _CLAUSE.fullmatch(rule.clause or ""):
            facts.append(f"- Clause: [{rule.level}]({clause_url(rule.clause or '')})")
        else:
            facts.append(f"- Clause: {inline(str(rule))}")
        if ALL_CLASSES[event.name].remedy:
            facts.append(f"- Remedy: {ALL_CLASSES[event.name].remedy}")
    yield "\n".join(facts)


# The evidence.


def _circumstances(selection: Selection, began: float) -> str:
    lines = [f"- {label}: {inline(text)}" for label, text in selection.parties()]
    date = datetime.fromtimestamp(began, UTC)
    lines.append(
        f"- Captured on {date:%Y-%m-%d at %H:%M:%S} UTC; exported by refinspect {__version__}"
    )
    return "\n".join(lines)


def _order_of_messages(selection: Selection, began: float) -> str:
    lines = []
    for arrow in arrows_of(selection.groups(), with_ids=True):
        sign = "→" if arrow.is_outgoing else "←"
        classes = dict.fromkeys(note.name for note in arrow.notes)
        marks = "".join(f"  ! {name}" for name in classes)
        lines.append(f"{arrow.time - began:8.3f} s {sign} {arrow.label}{marks}")

    block = code_block("\n".join(lines))
    return folded("The order", block) if len(lines) > _MOST_UNFOLDED_LINES else block


def _frames_of(selection: Selection, began: float) -> Iterable[str]:
    yield "In a frame, `\\xNN` stands for that byte."

    for event in selection.in_order_of_time():
        if not isinstance(event, Frame):
            continue

        head = _head_of(event)
        text = "\n\n".join(filter(None, [head, _body_of(event)]))
        if text:
            yield f"{_sender_of(event)}, at {event.time - began:.3f} s:"
            yield code_block(text, "http" if head else "json")


def _head_of(frame: Frame) -> str:
    lines = []
    if frame.method:
        lines.append(f"{frame.method} {frame.path}")
    elif frame.status:
        lines.append(f"HTTP {frame.status}")

    lines += [f"{name}: {value}" for name, value in frame.headers or ()]
    return "\n".join(lines)


def _body_of(frame: Frame) -> str:
    shown = frame.data[:_LONGEST_FRAME]
    size = frame.size or len(frame.data)
    rest = f"… ({size:,} bytes in all)" if size > len(shown) else ""
    return to_text(shown) + rest


def _sender_of(frame: Frame) -> str:
    if frame.injected:
        injector = "probe-client" if frame.case else "Tap"
        return f"{injector}, injecting {inline(frame.injected)}"
    return "Client" if frame.direction == "to-server" else "Server"
