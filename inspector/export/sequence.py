"""Exchanges as arrows between lanes, for the sequence view and for Mermaid."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from inspector.checks.checker import OTHER_HTTP
from inspector.export.selection import Group, Selection
from inspector.wire import results
from inspector.wire.lenient import dig, loads, messages_in
from refserver.events.types import Classification, Frame, Report
from refserver.protocol import headers, oauth
from refserver.protocol.messages import Json
from refserver.protocol.text import quote, shorten, visible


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


def arrows_of(groups: Iterable[Group], *, with_ids: bool = False) -> Iterator[Arrow]:
    """In the order of time. A classification stands with the frame of the party at fault."""
    arrows: list[Arrow] = []
    for group in groups:
        if (
            headers.combine(getattr(group[0], "headers", None) or []).get("user-agent")
            == oauth.SERVER_AGENT
        ):
            continue
        # No later exchange has an arrow before this one's start.
        yield from (each for each in arrows if each.time <= group[0].time)
        arrows = [each for each in arrows if each.time > group[0].time]
        drawn: list[Arrow] = []
        early: list[Classification | Report] = []
        is_issuer = isinstance(group[0], Frame) and _is_for_the_issuer(group[0])
        for event in group:
            if isinstance(event, Frame):
                if arrow := _arrow(event, "issuer" if is_issuer else "server", with_ids):
                    if not arrow.is_outgoing:
                        arrow.notes, early = early, []
                    drawn.append(arrow)
            elif drawn and (
                getattr(event, "party", "server") != "server" or getattr(event, "inferred", False)
            ):
                drawn[0 if getattr(event, "party", "") == "client" else -1].notes.append(event)
            else:  # the server records its own fault before the response that shows it
                early.append(event)
        if drawn:
            drawn[-1].notes += early
        arrows = sorted(arrows + drawn, key=lambda arrow: arrow.time)
    yield from arrows


def _is_for_the_issuer(frame: Frame) -> bool:
    return frame.transport == OTHER_HTTP and "oauth-protected-resource" not in (frame.path or "")


def _arrow(frame: Frame, lane: str, with_ids: bool) -> Arrow | None:
    is_outgoing, value = frame.direction == "to-server", loads(frame.data) if frame.data else None
    [message, *_] = (messages_in(value) if frame.transport != OTHER_HTTP else []) or [{}]
    is_error = (
        (frame.status or 0) >= 400
        or "error" in message
        or dig(message, "result", "isError") is True
    )
    if message:
        label = f"batch of {len(value)}" if isinstance(value, list) else _label(message)
        if with_ids:
            label += _ids_of(message)
        label += f", HTTP {frame.status}" * ((frame.status or 0) >= 400)
    elif frame.method and (
        frame.method != "POST" or frame.transport == OTHER_HTTP or not frame.data
    ):
        label = f"{frame.method} {(frame.path or '').partition('?')[0]}"
    elif frame.status and (frame.data or frame.status > 202):
        label = f"HTTP {frame.status} {dig(value, 'error') or ''}".strip()
    elif frame.data:
        label = "(unreadable)"
    elif frame.ending not in (None, "complete"):
        label, is_outgoing = f"({frame.ending})", frame.ending == "hung up"
    else:
        return None
    is_response = "method" not in message and ("id" in message or not is_outgoing)
    return Arrow(frame.time, lane, is_outgoing, shorten(label, 120), is_response, is_error)


def _ids_of(message: Json) -> str:
    """What tells the messages of several requests at once apart."""
    named = {
        "id": message.get("id", dig(message, "params", "requestId")),
        "token": dig(message, "params", "progressToken"),
    }
    return "".join(f", {key} {quote(value)}" for key, value in named.items() if value is not None)


def _label(message: Json) -> str:
    params, result = message.get("params"), message.get("result")
    words: list[Any]
    if "method" in message:
        words = [
            results.as_line(message) or message["method"],
            dig(params, "name") or dig(params, "uri"),
        ]
        words.append("+ answers" if dig(params, "inputResponses") else None)
    elif "error" in message:
        words = ["error", dig(message, "error", "code")]
    elif isinstance(asked := dig(result, "inputRequests"), dict):
        words = ["input_required:", *(dig(question, "method") for question in asked.values())]
    else:
        kind = "tool error" if dig(result, "isError") is True else dig(result, "resultType")
        words = [
            "result" if kind in (None, "complete") else kind,
            dig(result, "action") or dig(result, "status"),
        ]
    return " ".join(str(word) for word in words if word)


def note_text(event: Classification | Report) -> str:
    return (
        f"{event.name}: {event.detail}"
        if isinstance(event, Classification)
        else f"reported: {event.exception}"
    )


def as_mermaid(selection: Selection) -> Iterator[str]:
    yield "sequenceDiagram\n    participant Client\n    participant Server\n"
    for arrow in arrows_of(selection.groups()):
        ends = ["Client", arrow.lane.title()][:: 1 if arrow.is_outgoing else -1]
        moment = f"+{(arrow.time - selection.exchanges[0].time) * 1000:.0f} ms"
        line = "-->>" if arrow.is_response else "->>"
        yield f"    {ends[0]}{line}{ends[1]}: {_inert(arrow.label)} ({moment})\n"
        yield from (
            f"    Note over {ends[0]}: {_inert(shorten(note_text(note), 100))}\n"
            for note in arrow.notes
        )


def _inert(text: str) -> str:
    """Mermaid reads `;`, `#`, `%%` and HTML, so all but plain characters go as its entity codes."""
    return re.sub(r"[^A-Za-z0-9 _/.,+-]", lambda found: f"#{ord(found[0])};", visible(text))
