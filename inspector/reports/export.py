"""Exchanges as something to hand over: Markdown, curl commands, HAR, or a smaller capture."""

import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec

from inspector.capture.model import CapturedExchange
from inspector.capture.output import OUTPUT_SOURCE
from inspector.masking.masker import Masker
from inspector.masking.masks import VariableMasks, plain_mask
from inspector.reports import bug_report, cases, curl, har, sequence
from inspector.reports.selection import Selection
from inspector.reports.wish import Wish
from inspector.reports.wished_cases import as_wished_cases
from inspector.traffic.events import Classification, Event
from inspector.traffic.stderr import STDERR
from refserver.events.types import FORMAT_VERSION, Header

# A server's output is recorded once it has gone quiet, so it may come after the response.
_SECONDS_FOR_OUTPUT = 0.5
_MOST_BYTES_IN_MEMORY = 4 * 2**20


def _as_capture(selection: Selection) -> Iterator[str]:
    start = selection.exchanges[0].time if selection.exchanges else time.time()
    yield _as_line(Header(version=FORMAT_VERSION, time=start, source=_source_of(selection)))

    for event in selection.in_order_of_time():
        is_inferred = isinstance(event, Classification) and event.inferred
        if not (is_inferred and event.exchange in selection.masked):
            yield _as_line(event)
    yield from map(_as_line, selection.findings_of_the_masked())


def _source_of(selection: Selection) -> str:
    """The source says which side a probe has played, so it is kept if there is only one."""
    first_places = [place for exchange in selection.exchanges for place in exchange.places[:1]]
    sources = {place.reader.header.source for place in first_places}
    return sources.pop() if len(sources) == 1 else "refinspect export"


def _as_line(event: Header | Event) -> str:
    return msgspec.json.encode(event).decode() + "\n"


FORMATS: dict[str, tuple[str, Callable[[Selection], Iterator[str]]]] = {
    "markdown": ("md", bug_report.as_markdown),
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
    everything: Sequence[CapturedExchange] = (),
    *,
    is_exact: bool = False,
    wish: Wish | None = None,
) -> Iterator[str]:
    """In pieces. The secrets, and what the server has printed, are looked for in `everything`.

    With a `wish`, the cases expect that. If they cannot, the first piece raises ValueError.
    """
    chosen = set(exchanges)

    if kind == "markdown" or wish:
        # Its later rounds, its answers and its cancellation.
        chosen |= {step for exchange in chosen for step in exchange.whole_call()}
    if kind == "markdown":
        chosen |= _printed_during(chosen, everything)

    # With the handshake of each legacy session, what is exported can be run.
    if kind not in ("har", "mermaid", "cases"):
        clients = {each.client for each in chosen if each.client and each.era != "modern"}
        chosen |= {step for client in clients for step in client.handshake}

    # What can be run takes each secret from a variable.
    mask_for = VariableMasks() if kind in ("curl", "cases") else plain_mask
    masker = Masker(keys, is_exact=is_exact, mask_for=mask_for).learn_environment()

    _, write = FORMATS[kind]
    with tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY) as scratch:
        selection = Selection(chosen, masker, everything, scratch)
        yield from as_wished_cases(selection, wish) if wish else write(selection)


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
        if exchange.process_report == STDERR and start <= exchange.time <= end:
            # The output of the inspector's own server is in a capture of its own.
            sources = {place.reader.header.source for place in exchange.places}
            if exchange.run in runs or OUTPUT_SOURCE in sources:
                printed.add(exchange)
    return printed
