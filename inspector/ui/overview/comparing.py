"""Comparing the selected row with another."""

import asyncio
import heapq
from typing import Any

from rich.text import Text
from textual.app import App

from inspector.capture.model import CapturedExchange
from inspector.traffic.events import Frame, Report
from inspector.traffic.message import Message
from inspector.ui.widgets.difference_text import difference_lines
from inspector.ui.widgets.look import Palette, byte_count, clock, duration_of, safe
from inspector.ui.widgets.notice import Notice
from inspector.ui.widgets.picker import Picker
from inspector.values.difference import differences
from inspector.values.paths import ABSENT

_MOST_OFFERED = 2000


async def compare_with_another(
    app: App[Any], row: CapturedExchange, rows: list[CapturedExchange]
) -> None:
    def unlikeness(other: CapturedExchange) -> tuple[bool, bool, int]:
        distance = abs(other.serial - row.serial)
        return other.method != row.method, other.target != row.target, distance

    others = heapq.nsmallest(_MOST_OFFERED, (each for each in rows if each is not row), unlikeness)
    if not others:
        app.notify("There is no other row to compare it with.", timeout=2)
        return

    choices = [(other.title, _facts_of(other)) for other in others]
    index = await app.push_screen_wait(Picker(f"Compare #{row.number} with…", choices))
    if index is None:
        return

    earlier, later = sorted([row, others[index]], key=lambda each: each.time)
    text = await asyncio.to_thread(comparison, earlier, later, Palette.of(app))
    app.push_screen(Notice("What differs", text))


def comparison(earlier: CapturedExchange, later: CapturedExchange, palette: Palette) -> Text:
    lines = [
        safe(f"- {earlier.title} · {_facts_of(earlier)}", palette.bad),
        safe(f"+ {later.title} · {_facts_of(later)}", palette.good),
    ]

    before = _parts_of(earlier)
    after = _parts_of(later)
    for name in {**before, **after}:
        found = differences(before.get(name, ABSENT), after.get(name, ABSENT))
        verdict = "" if found else ": the same"
        lines += [Text(f"\n{name}{verdict}", "bold"), *difference_lines(found, palette)]
    return Text("\n").join(lines)


def _facts_of(row: CapturedExchange) -> str:
    facts = [clock(row.time), row.outcome_text, duration_of(row), byte_count(row.size)]
    return " · ".join(filter(None, facts))


def _parts_of(row: CapturedExchange) -> dict[str, Any]:
    """What is compared, under the heading that it is shown with."""
    parts: dict[str, Any] = {}
    for event in row.events():
        if isinstance(event, Report):
            parts.setdefault("Exceptions and output", []).append(event.exception)
        elif isinstance(event, Frame):
            _add_frame(event, parts)
    return parts


def _add_frame(frame: Frame, parts: dict[str, Any]) -> None:
    is_request = frame.direction == "to-server"

    if frame.headers or frame.status:
        # These two differ whenever the time or the body does.
        head = {name.lower(): value for name, value in frame.headers or []}
        head.pop("date", None)
        head.pop("content-length", None)

        start = f"{frame.method} {frame.path}" if is_request else frame.status
        name = "Request's HTTP head" if is_request else "Response's HTTP head"
        parts[name] = {"first line": start, **head}

    if not frame.data:
        return

    message = Message.of(frame.data)
    value = message.value if message.is_json else frame.data.decode(errors="surrogateescape")
    if isinstance(value, dict):
        # Any two requests differ in their ids.
        value = {key: item for key, item in value.items() if key != "id"}

    if is_request:
        parts["Request"] = value
    elif isinstance(value, dict) and "method" in value:
        parts.setdefault("Notifications and questions", []).append(value)
    else:
        parts["Response"] = value
