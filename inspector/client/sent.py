"""A frame on its way out, and all that comes back for it."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import trio

from inspector.checks.state import is_owed_a_response
from inspector.traffic.ending import Ending
from inspector.traffic.entry import Entry
from inspector.traffic.message import Message
from inspector.traffic.pairing import Relation, Request
from inspector.values.lenient import id_key, is_request
from refserver.protocol.headers import Headers
from refserver.protocol.messages import Json, is_response

_KEPT_FRAMES = 2000
_KEPT_BYTES = 64 * 2**20

# How long to wait before a stream is resumed, unless the server has said how long.
_RETRY_SECONDS = 0.1
# How often a wait looks whether a sign-in has ended.
_SIGN_IN_POLL_SECONDS = 0.1


@dataclass
class Outgoing:
    """On stdio only `body`, `newline` and `end_input` count. On HTTP, `end_input` half-closes."""

    body: bytes
    headers: Headers = field(default_factory=list)
    method: str = "POST"
    target: str | None = None
    newline: bool = True
    end_input: bool = False
    # Bytes of the body in each write, and seconds between two writes. Zero sends it whole.
    piece_size: int = 0
    pause: float = 0
    # The inspector sends it for itself, and not for a user or a case.
    is_own: bool = False
    # It goes with no token, even if the client has signed in.
    is_anonymous: bool = False


class Inbox:
    """The latest frames of one stream: an HTTP response, or the stdout of a process."""

    def __init__(self) -> None:
        # How many frames have arrived, including those that are no longer kept.
        self.count = 0
        self.changed = trio.lowlevel.ParkingLot()

        self._entries: deque[Entry] = deque()
        self._bytes = 0
        # While it is not set, the link reads nothing from the stream.
        self._reading = trio.Event()
        self._reading.set()

    @property
    def is_paused(self) -> bool:
        return not self._reading.is_set()

    def pause(self) -> None:
        if self._reading.is_set():
            self._reading = trio.Event()

    def resume(self) -> None:
        self._reading.set()

    async def wait_until_wanted(self) -> None:
        if not self._reading.is_set():
            await self._reading.wait()

    def add(self, entry: Entry) -> None:
        self._entries.append(entry)
        self._bytes += len(entry.message.data)
        self.count += 1

        while len(self._entries) > 1 and self._is_over_limit():
            self._bytes -= len(self._entries.popleft().message.data)
        self.changed.unpark_all()

    def since(self, start: int) -> list[Entry]:
        """The frames that have arrived since `count` was `start`."""
        newest_first = islice(reversed(self._entries), self.count - start)
        return list(newest_first)[::-1]

    def _is_over_limit(self) -> bool:
        return len(self._entries) > _KEPT_FRAMES or self._bytes > _KEPT_BYTES


class PairedResponse(NamedTuple):
    message: Json
    # The whole frame, which may be a batch.
    frame: Message
    relation: Relation


class Sent:
    """A frame that has been sent.

    `entries`, `frames` and `messages` are all that has arrived on its stream since. On stdio that
    includes what belongs to other requests. `response_to` gives only its own responses.
    """

    def __init__(self, outgoing: Outgoing, inbox: Inbox | None = None) -> None:
        self.outgoing = outgoing
        self.inbox = inbox or Inbox()
        # How many frames its stream had carried before.
        self.start = self.inbox.count
        # The number of its exchange in the capture, once it has been recorded.
        self.exchange: int | None = None
        # Its requests, as the transcript has them.
        self.requests: list[Request] = []

        self.status: int | None = None
        self.headers: Headers = []
        self.last_event_id: str | None = None
        self.retry_seconds = _RETRY_SECONDS
        # That of the GET with which its stream could not be resumed.
        self.resumption_status: int | None = None
        # Nobody waits for its response, so its stream is not resumed.
        self.is_cancelled = False

        # None while more may arrive.
        self.ending: Ending | None = None
        self.why = ""
        # Cancelling this closes the HTTP connection.
        self.scope = trio.CancelScope()

        # By the id of their request.
        self._responses: dict[str, PairedResponse] = {}
        self._responded = trio.lowlevel.ParkingLot()
        self._is_signing_in = False
        self._sign_ins = 0

    @property
    def entries(self) -> list[Entry]:
        return self.inbox.since(self.start)

    @property
    def frames(self) -> list[bytes]:
        return [entry.message.data for entry in self.entries]

    @property
    def messages(self) -> list[Json]:
        return [message for entry in self.entries for message in entry.message.objects]

    @property
    def is_owed_a_response(self) -> bool:
        """Whether the checks would take silence after this frame for the server's fault."""
        return any(map(is_owed_a_response, self.requests))

    @property
    def is_refused(self) -> bool:
        """Whether any other message would be refused too."""
        return self.ending in (Ending.UNREACHABLE, Ending.REFUSED) or self.status == 401

    @property
    def responses(self) -> list[PairedResponse]:
        return list(self._responses.values())

    def response_to(self, request_id: Any) -> Json | None:
        """The response with exactly this id. For the id None, an error that has no id."""
        if request_id is None:
            return next(filter(_is_response_without_id, self.messages), None)

        paired = self._responses.get(id_key(request_id))
        if paired and paired.relation is Relation.RESPONSE and is_response(paired.message):
            return paired.message
        return None

    def apparent_response_to(self, request_id: Any) -> PairedResponse | None:
        """The response, even if it is malformed, or if its id is wrong or missing."""
        return self._responses.get(id_key(request_id))

    def first_question(self) -> Json | None:
        return next(filter(is_request, self.messages), None)

    def hang_up(self) -> None:
        self.scope.cancel()

    # Waiting. Each wait also ends with the stream, or after `timeout` seconds.

    async def wait(
        self, condition: Callable[[], Any] = lambda: False, timeout: float = math.inf
    ) -> Any:
        """Test the condition after each frame on the stream, and return its last value."""
        return await self._wait(condition, timeout, self.inbox.changed)

    async def wait_for_response(
        self, request_id: Any, timeout: float = math.inf
    ) -> PairedResponse | None:
        """Unlike `wait`, this sleeps through other requests' frames, so many can wait at once."""
        await self._wait(lambda: self.apparent_response_to(request_id), timeout, self._responded)
        return self.apparent_response_to(request_id)

    async def _wait(
        self, condition: Callable[[], Any], timeout: float, lot: trio.lowlevel.ParkingLot
    ) -> Any:
        while not condition() and self.ending is None:
            sign_ins_before = self._sign_ins
            was_signing_in = self._is_signing_in

            with trio.move_on_after(_SIGN_IN_POLL_SECONDS if was_signing_in else timeout):
                while not condition() and self.ending is None:
                    await lot.park()

            # The time that a sign-in takes is not the server's, so the timeout starts again.
            if not was_signing_in and self._sign_ins == sign_ins_before:
                break
        return condition()

    # For the link.

    def note_entries(self, entries: list[Entry]) -> None:
        """On stdio, its bytes may hold several lines, or only the start of one."""
        self.requests = [request for entry in entries for request in entry.exchange.requests]
        if entries:
            self.exchange = entries[-1].exchange.number

    def take_response(self, request: Request, response: PairedResponse) -> None:
        self._responses.setdefault(id_key(request.id), response)
        self._responded.unpark_all()

    def end(self, ending: Ending, why: str = "") -> None:
        self.ending = ending
        self.why = why
        self.touch()

    def touch(self) -> None:
        self.inbox.changed.unpark_all()
        self._responded.unpark_all()

    @contextmanager
    def signing_in(self) -> Iterator[None]:
        self._sign_ins += 1
        self._is_signing_in = True
        try:
            yield
        finally:
            self._is_signing_in = False


def _is_response_without_id(message: Json) -> bool:
    return is_response(message) and message.get("id") is None
