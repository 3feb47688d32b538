"""A capture as a script: which of its exchanges can be sent again, and in which order.

A client's frame is sent, and a server's is waited for. So the client's actions keep their order
relative to the server's.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from inspector.capture.model import CapturedExchange
from inspector.capture.recording import (
    RETRIED_STATUSES,
    RecordedCall,
    Recording,
    frame_at,
    pages_of,
)
from inspector.client.sent import Sent
from inspector.scenario.steps import Step
from inspector.traffic.events import OTHER_HTTP, Classification, Frame
from inspector.values.lenient import dig, loads
from refserver.protocol import headers


@dataclass
class Replayed:
    """One exchange of the capture, and what became of it."""

    exchange: CapturedExchange
    # Why it is left out, if the user should know.
    skipped: str | None = None
    # The name of its session. It is empty if the exchange has no steps.
    scope: str = ""
    # It is a GET that resumes a stream. The replay resumes its own streams.
    is_resumption: bool = False
    # For the first page of a list: how many more to ask for.
    later_pages: float = 0

    sent: Sent | None = None
    # The number of its exchange in the replay's own capture, and its HTTP status there.
    new_number: int | None = None
    new_status: int | None = None
    # The server has sent a flood in its session.
    is_flooded: bool = False

    @property
    def is_sent(self) -> bool:
        return bool(self.scope) and not self.is_resumption

    def request(self) -> Frame:
        return frame_at(self.exchange.places[0])

    def skip(self, why: str) -> None:
        self.skipped = why
        self.scope = ""


class SendRecorded(Step):
    replayed: Replayed
    frame: Frame


class AwaitRecorded(Step):
    """Wait for what stands in the place of this frame of the server's."""

    replayed: Replayed
    frame: Frame


class CancelRecorded(Step):
    replayed: Replayed


class CloseSession(Step):
    scope: str
    replayed: list[Replayed]


def plan(exchanges: list[CapturedExchange], recording: Recording, transport: str) -> list[Replayed]:
    """The client's exchanges. `transport` is that of the server which they are sent to."""
    calls = recording.calls_by_offset()

    planned = []
    for exchange in exchanges:
        first = exchange.places[0].load()
        if not isinstance(first, Frame) or first.direction != "to-server":
            continue

        # The replay signs in, and follows cursors, as this server needs it.
        call = calls.get(exchange.places[0].offset)
        was_retried = call is None and first.data and exchange.status in RETRIED_STATUSES
        if first.transport == OTHER_HTTP or was_retried or (call and call.is_later_page):
            continue

        replayed = _plan_one(exchange, first, transport)
        replayed.later_pages = _later_pages_of(call) if call else 0
        planned.append(replayed)
    return planned


def _later_pages_of(call: RecordedCall) -> float:
    """A list that was read to its end is read to its end again, however many pages it has now."""
    pages = list(pages_of(call))
    if not call.method.endswith("/list") and len(pages) == 1:
        return 0

    responses = pages[-1].frames_of("response")
    has_more = responses and dig(loads(responses[0].data), "result", "nextCursor") is not None
    return len(pages) - 1 if has_more else math.inf


def _plan_one(exchange: CapturedExchange, first: Frame, transport: str) -> Replayed:
    scope = f"{exchange.run} {exchange.client.name if exchange.client else ''}"
    if _last_event_id(first) is not None and exchange.status == 200:
        return Replayed(exchange, scope=scope, is_resumption=True)

    why_not = _why_not_sent(exchange, first, transport)
    return Replayed(exchange, why_not) if why_not else Replayed(exchange, scope=scope)


def _why_not_sent(exchange: CapturedExchange, first: Frame, transport: str) -> str | None:
    classes = [note.error_class for note in exchange.notes]
    is_of_the_guard = any(each.is_of_the_guard for each in classes)
    if exchange.status == 401 or (exchange.status == 403 and not is_of_the_guard):
        return "it was refused for its credentials"

    is_old_stream = first.transport == "http+sse" and first.method == "GET"
    if first.size or is_old_stream or any(each.is_recorded_in_part for each in classes):
        return "the capture holds only part of it"

    if (first.transport == "http") != (transport == "http"):
        is_of_its_transport = any(each.is_of_its_transport for each in classes)
        if first.method not in (None, "POST") or is_of_its_transport:
            return f"it does not apply to {transport}"
    return None


def _last_event_id(frame: Frame) -> str | None:
    return headers.combine(frame.headers or []).get("last-event-id")


def steps_of(planned: list[Replayed]) -> Iterator[Step]:
    """Each frame is read from the capture only when its step is due."""
    sessions: dict[str, list[Replayed]] = {}
    for replayed in planned:
        if replayed.scope:
            sessions.setdefault(replayed.scope, []).append(replayed)

    places = [(place, each) for each in planned if each.scope for place in each.exchange.places]
    places.sort(key=lambda pair: pair[0].offset)
    last_place_of = {replayed.scope: place for place, replayed in places}

    streams = _Streams()
    for place, replayed in places:
        event = place.load()
        if isinstance(event, Frame):
            yield from streams.steps_of(event, replayed)
        elif isinstance(event, Classification) and event.name == "cancelled":
            yield CancelRecorded(replayed)

        if place is last_place_of[replayed.scope]:
            yield CloseSession(replayed.scope, sessions[replayed.scope])


class _Streams:
    """The messages on a resumed stream belong to the request that opened it, and count once."""

    def __init__(self) -> None:
        # By session and event id.
        self._owner_of_event: dict[tuple[str, str], Replayed] = {}
        # For each GET that resumes a stream.
        self._resumed_by: dict[CapturedExchange, Replayed] = {}

    def steps_of(self, frame: Frame, replayed: Replayed) -> Iterator[Step]:
        if frame.direction == "to-client":
            if not frame.injected:
                yield from self._await(frame, replayed)
        elif not replayed.is_resumption:
            yield SendRecorded(replayed, frame)
        else:
            owner = self._owner_of_event.get((replayed.scope, _last_event_id(frame) or ""))
            if owner:
                self._resumed_by[replayed.exchange] = owner

    def _await(self, frame: Frame, replayed: Replayed) -> Iterator[Step]:
        owner = self._resumed_by.get(replayed.exchange, replayed)
        key = (replayed.scope, frame.event_id or "")
        is_new = key not in self._owner_of_event

        if frame.event_id and is_new:
            self._owner_of_event[key] = owner
        if owner is replayed or (is_new and frame.data):
            yield AwaitRecorded(owner, frame)
