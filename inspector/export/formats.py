"""Exchanges as something to hand over: Markdown, curl commands, HAR, or a smaller capture."""

import time
from collections.abc import Callable, Iterable, Iterator

import msgspec

from inspector.capture.model import CapturedExchange
from inspector.capture.output import OUTPUT_SOURCE
from inspector.export import cases, curl, har, report, sequence
from inspector.export.selection import Selection
from inspector.wire.stderr import STDERR
from refserver.events.types import FORMAT_VERSION, Header

# A server's output is recorded once it has gone quiet, so it may come after the response.
_SECONDS_FOR_OUTPUT = 0.5


def _as_capture(selection: Selection) -> Iterator[str]:
    start = selection.exchanges[0].time if selection.exchanges else time.time()
    header = Header(version=FORMAT_VERSION, time=start, source="refinspect export")

    yield msgspec.json.encode(header).decode() + "\n"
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
    exchanges: Iterable[CapturedExchange],
    kind: str,
    keys: Iterable[str] = (),
    everything: Iterable[CapturedExchange] = (),
) -> Iterator[str]:
    """In pieces. A bug report also takes what the server printed from `everything`."""
    chosen = set(exchanges)

    if kind == "markdown":
        # Its later rounds, its answers and its cancellation.
        chosen |= {step for exchange in chosen for step in exchange.whole_call()}
        chosen |= _printed_during(chosen, everything)

    # With the handshake of each legacy session, what is exported can be run.
    if kind not in ("har", "mermaid", "cases"):
        clients = {each.client for each in chosen if each.client and each.era != "modern"}
        chosen |= {step for client in clients for step in client.handshake}

    _, write = FORMATS[kind]
    return write(Selection(chosen, keys))


def _printed_during(
    chosen: set[CapturedExchange], everything: Iterable[CapturedExchange]
) -> set[CapturedExchange]:
    if not chosen:
        return set()

    runs = {exchange.run for exchange in chosen}
    start = min(exchange.time for exchange in chosen)
    end = max(exchange.ended or exchange.time for exchange in chosen) + _SECONDS_FOR_OUTPUT

    printed = set()
    for exchange in everything:
        if exchange.method == f"({STDERR})" and start <= exchange.time <= end:
            # The output of the inspector's own server is in a capture of its own.
            sources = {place.reader.header.source for place in exchange.places}
            if exchange.run in runs or OUTPUT_SOURCE in sources:
                printed.add(exchange)
    return printed
