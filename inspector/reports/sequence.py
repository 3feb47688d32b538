"""Exchanges as arrows between lanes, for the sequence view and for Mermaid."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

from inspector.reports.selection import Group, Selection
from inspector.traffic.ending import Ending
from inspector.traffic.events import OTHER_HTTP, Classification, Frame, Report
from inspector.traffic.stderr import EXIT, STDERR, is_ordinary
from inspector.traffic.summary import Kind, Outcome, Summary, summarize
from inspector.values.lenient import dig, loads
from refserver.protocol import headers, oauth
from refserver.protocol.text import quote, shorten, visible

_LONGEST_LABEL = 120
_LONGEST_MERMAID_NOTE = 100
_NOT_PLAIN = re.compile(r"[^A-Za-z0-9 _/.,+-]")


@dataclass
class Arrow:
    time: float
    # The lane at the other end from the client: "server" or "issuer".
    lane: str
    is_outgoing: bool
    label: str
    is_response: bool = False
    is_error: bool = False
    notes: list[Classification | Report] = field(default_factory=list)


def arrows_of(
    groups: Iterable[Group], *, with_ids: bool = False, with_output: bool = False
) -> Iterator[Arrow]:
    """The arrows of all the exchanges, in the order of time.

    `with_output` adds what a process has printed outside any call, and how it has ended.
    """
    waiting: list[Arrow] = []
    for group in groups:
        if _is_from_the_server(group):
            continue

        # No later exchange has an arrow before this one's start.
        start = group[0].time
        yield from (arrow for arrow in waiting if arrow.time <= start)
        waiting = [arrow for arrow in waiting if arrow.time > start]

        if with_output and isinstance(group[0], Report):
            waiting.append(_arrow_of_output(group[0]))
        else:
            waiting += _arrows_of_exchange(group, with_ids)
        waiting.sort(key=lambda arrow: arrow.time)
    yield from waiting


def _is_from_the_server(group: Group) -> bool:
    """Whether it is the server's own request to an issuer, in which the client has no part."""
    first = group[0]
    if not isinstance(first, Frame):
        return False
    if first.transport == OTHER_HTTP and first.path == "/introspect":  # of `refinspect issuer`
        return True
    return headers.combine(first.headers or []).get("user-agent") == oauth.SERVER_AGENT


def _lane_of(group: Group) -> str:
    first = group[0]
    if not isinstance(first, Frame) or first.transport != OTHER_HTTP:
        return "server"
    return "server" if "oauth-protected-resource" in (first.path or "") else "issuer"


def _arrows_of_exchange(group: Group, with_ids: bool) -> list[Arrow]:
    """A classification is attached to the frame of the party at fault."""
    lane = _lane_of(group)
    arrows: list[Arrow] = []
    # These wait for the next frame to the client.
    early_notes: list[Classification | Report] = []

    for event in group:
        if isinstance(event, Frame):
            arrow = _arrow(event, lane, with_ids)
            if arrow is None:
                continue
            if not arrow.is_outgoing:
                arrow.notes = early_notes
                early_notes = []
            arrows.append(arrow)
        elif not arrows or _precedes_its_frame(event):
            early_notes.append(event)
        elif isinstance(event, Classification) and event.party == "client":
            arrows[0].notes.append(event)
        else:
            # A probe writes a finding once it is confirmed, which may be many frames later.
            earlier = [arrow for arrow in arrows if arrow.time <= event.time]
            (earlier or arrows)[-1].notes.append(event)

    if arrows:
        arrows[-1].notes += early_notes
    return arrows


def _arrow_of_output(report: Report) -> Arrow:
    label = shorten(note_text(report), _LONGEST_LABEL)
    return Arrow(report.time, "server", False, f"({label})", is_error=not is_ordinary(report))


def _precedes_its_frame(note: Classification | Report) -> bool:
    """The server records its own fault before the response that shows it."""
    if isinstance(note, Report):
        return True
    return note.party == "server" and not note.inferred


def _arrow(frame: Frame, lane: str, with_ids: bool) -> Arrow | None:
    """None for a frame that shows nothing, such as the head of a stream."""
    value = loads(frame.data) if frame.data else None
    summary = summarize(None if frame.transport == OTHER_HTTP else value)
    message = summary.message

    is_outgoing = frame.direction == "to-server"
    is_refused = (frame.status or 0) >= HTTPStatus.BAD_REQUEST

    if message:
        label = summary.gist
        if with_ids:
            label += _ids_of(summary)
        if is_refused:
            label += f", HTTP {frame.status}"
    else:
        label = _label_without_message(frame, value)

    if not message and not label:
        if frame.ending in (None, Ending.COMPLETE):
            return None
        label = f"({frame.ending})"
        is_outgoing = frame.ending == Ending.HUNG_UP

    is_response = "method" not in message and ("id" in message or not is_outgoing)
    is_error = is_refused or summary.outcome in (Outcome.ERROR, Outcome.TOOL_ERROR)
    label = shorten(label, _LONGEST_LABEL)
    return Arrow(frame.time, lane, is_outgoing, label, is_response, is_error)


def _label_without_message(frame: Frame, value: Any) -> str:
    """Empty if the frame has no body, and its HTTP head says nothing of interest."""
    is_mcp_post = frame.method == "POST" and frame.transport != OTHER_HTTP and frame.data
    if frame.method and not is_mcp_post:
        path_without_query = (frame.path or "").partition("?")[0]
        return f"{frame.method} {path_without_query}"

    if frame.status and (frame.data or frame.status > HTTPStatus.ACCEPTED):
        error = dig(value, "error") or ""
        return f"HTTP {frame.status} {error}".strip()

    return "(unreadable)" if frame.data else ""


def _ids_of(summary: Summary) -> str:
    """The id and the progress token, which tell concurrent requests apart."""
    token = summary.progress_token if summary.kind is Kind.NOTIFICATION else None
    named = {"id": summary.request_id, "token": token}
    return "".join(f", {key} {quote(value)}" for key, value in named.items() if value is not None)


def note_text(event: Classification | Report) -> str:
    if isinstance(event, Classification):
        return f"{event.name}: {event.detail}"
    if event.name == STDERR:
        source = "stderr, maybe of this call" if event.guessed else "stderr"
        return f"{source}: {event.exception}"
    return event.exception if event.name == EXIT else f"reported: {event.exception}"


def as_mermaid(selection: Selection) -> Iterator[str]:
    yield "sequenceDiagram\n    participant Client\n    participant Server\n"

    for arrow in arrows_of(selection.groups()):
        peer = arrow.lane.title()
        sender = "Client" if arrow.is_outgoing else peer
        receiver = peer if arrow.is_outgoing else "Client"
        line = "-->>" if arrow.is_response else "->>"
        elapsed_ms = (arrow.time - selection.exchanges[0].time) * 1000
        yield f"    {sender}{line}{receiver}: {_escaped(arrow.label)} (+{elapsed_ms:.0f} ms)\n"

        for note in arrow.notes:
            text = shorten(note_text(note), _LONGEST_MERMAID_NOTE)
            yield f"    Note over {sender}: {_escaped(text)}\n"


def _escaped(text: str) -> str:
    """Mermaid reads `;`, `#`, `%%` and HTML, so all but plain characters go as its entity codes."""
    return _NOT_PLAIN.sub(lambda found: f"#{ord(found[0])};", visible(text))
