"""Exchanges as something to hand over: Markdown, curl commands, HAR, or a smaller capture."""

import time
from collections.abc import Callable, Iterable, Iterator

import msgspec

from inspector.capture.model import CapturedExchange
from inspector.export import cases, curl, har, report, sequence
from inspector.export.selection import Selection
from refserver.events.types import FORMAT_VERSION, Header


def _as_capture(selection: Selection) -> Iterator[str]:
    start = selection.exchanges[0].time if selection.exchanges else time.time()
    yield (
        msgspec.json.encode(
            Header(version=FORMAT_VERSION, time=start, source="refinspect export")
        ).decode()
        + "\n"
    )
    for event in selection.in_order_of_time():
        yield msgspec.json.encode(event).decode() + "\n"


FORMATS: dict[str, tuple[str, Callable[[Selection], Iterator[str]]]] = {
    "markdown": ("md", report.as_markdown),
    "curl": ("sh", curl.as_script),
    "har": ("har", har.as_har),
    "capture": ("jsonl", _as_capture),
    "mermaid": ("mmd", sequence.as_mermaid),
    "cases": ("json", cases.as_cases),
}


def export(
    exchanges: Iterable[CapturedExchange], kind: str, keys: Iterable[str] = ()
) -> Iterator[str]:
    """In pieces, with the handshake of each legacy session, so that what is exported can be run."""
    chosen = set(exchanges)
    if kind not in ("har", "mermaid", "cases"):
        chosen |= {
            step
            for each in chosen
            if each.client and each.era != "modern"
            for step in each.client.handshake
        }
    return FORMATS[kind][1](Selection(chosen, keys))
