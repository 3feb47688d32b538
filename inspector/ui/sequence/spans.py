"""When each call ran, and beside how many others."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from inspector.capture.model import CapturedExchange


class Span(NamedTuple):
    exchange: CapturedExchange
    start: float
    end: float
    # How many other calls ran during some of this time.
    overlaps: int


def is_timed(exchange: CapturedExchange) -> bool:
    """A stream is left out, since it overlaps everything."""
    is_waited_for = bool(exchange.id) and (exchange.is_pending or exchange.took is not None)
    return is_waited_for and not exchange.is_stream


def spans_of(exchanges: Iterable[CapturedExchange], now: float) -> list[Span]:
    """In the order of their start. A pending call lasts until `now`."""
    calls = sorted(filter(is_timed, exchanges), key=lambda each: each.time)
    starts = [call.time for call in calls]
    ends = [max(call.time, now) if call.is_pending else call.ended or now for call in calls]
    sorted_ends = sorted(ends)

    spans = []
    for call, start, end in zip(calls, starts, ends, strict=True):
        started_before_its_end = bisect_left(starts, end)
        ended_before_its_start = bisect_right(sorted_ends, start)
        others = started_before_its_end - ended_before_its_start - 1
        spans.append(Span(call, start, end, max(0, others)))
    return spans


def bars_of(spans: Sequence[Span], width: int) -> list[range]:
    """The columns that each span covers. Time in which none of them ran is left out."""
    shifted = []
    idle = 0.0
    busy_until = 0.0
    for span in spans:
        idle += max(0.0, span.start - busy_until)
        busy_until = max(busy_until, span.end)
        shifted.append((span.start - idle, span.end - idle))

    busy = busy_until - idle
    columns_a_second = width / busy if busy > 0 else 0

    bars = []
    for start, end in shifted:
        first = min(width - 1, round(start * columns_a_second))
        bars.append(range(first, max(first + 1, round(end * columns_a_second))))
    return bars
