"""Exchanges as something to hand over: Markdown, curl commands, HAR, or a smaller capture."""

import time
from collections.abc import Callable, Iterable

import msgspec

from inspector.capture.model import CapturedExchange
from inspector.export import curl, har, report
from inspector.export.redact import Group, redact
from refserver.events.types import FORMAT_VERSION, Event, Frame, Header


def _as_capture(groups: list[Group]) -> str:
    events = sorted((event for group in groups for event in group), key=lambda event: event.time)
    header = Header(version=FORMAT_VERSION, time=events[0].time if events else time.time(), source="refinspect export")
    return "".join(msgspec.json.encode(line).decode() + "\n" for line in [header, *events])


FORMATS: dict[str, tuple[str, Callable[[list[Group]], str]]] = {
    "markdown": ("md", report.as_markdown),
    "curl": ("sh", curl.as_script),
    "har": ("har", har.as_har),
    "capture": ("jsonl", _as_capture),
}


def export(exchanges: Iterable[CapturedExchange], kind: str, keys: Iterable[str] = ()) -> str:
    """With the handshake of each legacy session, so that what is exported can be run."""
    chosen = set(exchanges)
    if kind != "har":
        chosen |= {step for each in chosen if each.client and each.era != "modern" for step in each.client.handshake}
    ordered = sorted(chosen, key=lambda exchange: exchange.serial)
    # Exchanges of several processes may share a number.
    numbers = {(exchange.run, exchange.number): number for number, exchange in enumerate(ordered, 1)}
    groups = [[_renumbered(event, exchange, numbers) for event in exchange.events()] for exchange in ordered]
    return FORMATS[kind][1](redact([group for group in groups if group], keys))


def _renumbered(event: Event, exchange: CapturedExchange, numbers: dict[tuple[str, int], int]) -> Event:
    event.exchange = numbers[exchange.run, exchange.number]
    if isinstance(event, Frame) and event.parent is not None:
        event.parent = numbers.get((exchange.run, event.parent))
    return event
