"""Traffic as a report that can be filed as an issue: first the causes, and then the evidence."""

import re
import time
from collections.abc import Iterator
from datetime import UTC, datetime

from inspector.reports import markdown, model
from inspector.reports.model import Attachment, Entry, Layout, Listing, Point
from inspector.reports.selection import Group, Selection
from inspector.reports.sequence import arrows_of
from inspector.traffic import results
from inspector.traffic.classes import ALL_CLASSES
from inspector.traffic.clauses import rule_of
from inspector.traffic.events import Classification, Event, Frame, Report
from inspector.traffic.stack_traces.cause import root_cause
from inspector.traffic.stderr import STDERR, is_ordinary
from inspector.traffic.summary import Kind, summarize
from inspector.values.escapes import to_text
from inspector.values.lenient import dig, loads
from refserver.protocol.errors import clause_url
from refserver.protocol.text import shorten
from refserver.version import __version__

_TITLE = "MCP traffic"

_LONGEST_FRAME = 20_000
_LONGEST_TITLE = 80
_LONGEST_FAILURE = 300
# A longer list of messages is folded too.
_MOST_UNFOLDED_LINES = 20
# A capture is outside text, so only a clause that looks like one becomes a link.
_CLAUSE = re.compile(r"[\w/#.-]+")


def as_markdown(selection: Selection) -> Iterator[str]:
    yield from markdown.in_pieces(_report_of(selection))
    yield "\n"


def _report_of(selection: Selection) -> model.Report:
    began = selection.exchanges[0].time if selection.exchanges else time.time()

    entries = []
    printed = []
    for group in selection.groups():
        outputs = [each for each in group if isinstance(each, Report) and each.name == STDERR]
        printed += [(output.traceback or output.exception).rstrip("\n") for output in outputs]
        entry = _entry_of(group)
        if entry:
            entries.append(entry)

    # What a server's process has written belongs to no frame.
    has_frames = any(exchange.transport for exchange in selection.exchanges)

    attachments = []
    if has_frames:
        attachments.append(_order_of_messages(selection, began))
    if printed:
        lines = Listing("\n".join(printed))
        attachments.append(Attachment("What the server printed meanwhile", [lines]))
    if has_frames:
        note = "In a frame, `\\xNN` stands for that byte."
        attachments.append(Attachment("The frames", _frames_of(selection, began), note))

    return model.Report(
        title=_TITLE,
        heading=_TITLE,
        entries=entries,
        summary=[],
        layout=Layout(),
        circumstances=_circumstances(selection, began),
        attachments=attachments,
    )


# The causes.


def _entry_of(group: Group) -> Entry | None:
    """None for an exchange with nothing wrong."""
    notes = [each for each in group if not isinstance(each, Frame) and not _is_output(each)]
    failures = [text for text in map(_failure_in, group) if text]
    if not notes and not failures:
        return None

    first = group[0]
    revision = first.revision if isinstance(first, Frame) else None
    entry = Entry(
        verdict="Error" if failures else "Problem",
        title=_title(first, notes[0].name if notes else ""),
        points=[Point("Response", failure) for failure in failures],
    )

    entry.points += _exceptions_on_stderr(group)
    for note in notes:
        if isinstance(note, Classification):
            entry.points += _classification(note, revision)
        else:
            entry.points.append(Point("Exception reporter", note.exception))
            if note.traceback:
                entry.attachments.append(Attachment("The traceback", [Listing(note.traceback)]))
    return entry


def _exceptions_on_stderr(group: Group) -> Iterator[Point]:
    """Only the root cause. The whole text is among what the server has printed."""
    for event in group:
        if isinstance(event, Report) and event.name == STDERR and not is_ordinary(event):
            raised = root_cause(event.traceback)
            place = f" · {raised.place}" if raised and raised.place else ""
            source = "On stderr, maybe of another call" if event.guessed else "On stderr"
            yield Point(source, event.exception + place)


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


def _title(first: Event, class_name: str) -> str:
    if not isinstance(first, Frame):
        return class_name

    summary = summarize(loads(first.data))
    is_unreadable = summary.kind is Kind.UNREADABLE
    what = (first.method or "frame") if is_unreadable else shorten(summary.title, _LONGEST_TITLE)
    if class_name:
        what = f"{class_name} in {what}"

    how = " ".join(filter(None, [first.transport, first.era, first.revision]))
    return f"{what}, over {how}"


def _classification(event: Classification, revision: str | None) -> list[Point]:
    inferred = " (inferred)" if event.inferred else ""
    lead = Point("Classification", f"{event.name}: {event.detail}", inferred)
    return [lead, *(point._replace(is_nested=True) for point in _facts_of(event, revision))]


def _facts_of(event: Classification, revision: str | None) -> list[Point]:
    points = [Point("At fault", event.party), Point("Effect", event.effect)]
    if event.name not in ALL_CLASSES:
        return points

    rule = rule_of(event, revision)
    if rule.level in ("MUST", "SHOULD", "MAY") and _CLAUSE.fullmatch(rule.clause or ""):
        points.append(Point("Clause", rule.level, link=clause_url(rule.clause or "")))
    else:
        points.append(Point("Clause", str(rule)))

    remedy = ALL_CLASSES[event.name].remedy
    if remedy:
        points.append(Point("Remedy", "", remedy))
    return points


# The evidence.


def _circumstances(selection: Selection, began: float) -> list[Point]:
    date = datetime.fromtimestamp(began, UTC)
    when = f"{date:%Y-%m-%d at %H:%M:%S} UTC; exported by refinspect {__version__}"

    parties = [Point(label, text) for label, text in selection.parties()]
    return [*parties, Point("Captured", "", when)]


def _order_of_messages(selection: Selection, began: float) -> Attachment:
    lines = []
    for arrow in arrows_of(selection.groups(), with_ids=True):
        sign = "→" if arrow.is_outgoing else "←"
        classes = dict.fromkeys(note.name for note in arrow.notes)
        marks = "".join(f"  ! {name}" for name in classes)
        lines.append(f"{arrow.time - began:8.3f} s {sign} {arrow.label}{marks}")

    is_long = len(lines) > _MOST_UNFOLDED_LINES
    return Attachment("The order", [Listing("\n".join(lines))], is_folded=is_long)


def _frames_of(selection: Selection, began: float) -> Iterator[Listing]:
    for event in selection.in_order_of_time():
        if not isinstance(event, Frame):
            continue

        head = _head_of(event)
        text = "\n\n".join(filter(None, [head, _body_of(event)]))
        if text:
            sender = f"{_sender_of(event)}, at {event.time - began:.3f} s"
            yield Listing(text, "http" if head else "json", Point(sender, event.injected or ""))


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
        return "Injected by probe-client" if frame.case else "Injected by the tap"
    return "Client" if frame.direction == "to-server" else "Server"
