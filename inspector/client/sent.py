"""A frame on its way out, and all that comes back for it."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import trio

from inspector.wire.lenient import id_key, is_request
from refserver.protocol.headers import Headers
from refserver.protocol.messages import Json, is_response

_KEPT_MESSAGES = 2000
_KEPT_NOTIFICATION_BYTES = 4 * 2**20
# Before a stream is resumed, unless the server has said how long to wait.
_RETRY_SECONDS = 0.1


@dataclass
class Outgoing:
    """On stdio only `body`, `newline` and `end_input` count. On HTTP, `end_input` half-closes."""

    body: bytes
    headers: Headers = field(default_factory=list)
    method: str = "POST"
    target: str | None = None
    newline: bool = True
    end_input: bool = False


class Sent:
    """A frame that has gone, and what has come since: on its HTTP response, or on stdout."""

    def __init__(self, outgoing: Outgoing) -> None:
        self.outgoing = outgoing
        self.status: int | None = None
        self.headers: Headers = []
        self.frames: deque[bytes] = deque(maxlen=_KEPT_MESSAGES)
        self.messages: deque[Json] = deque(maxlen=_KEPT_MESSAGES)
        # complete, cut, hung up, unreachable, refused (a sign-in failed), flood or exit.
        # None while more may arrive.
        self.ending: str | None = None
        self.why = ""
        self.last_event_id: str | None = None
        self.retry_seconds = _RETRY_SECONDS
        self.scope = trio.CancelScope()
        self._notification_bytes = 0
        # Counts the starts and the ends of holds, so it is odd during one.
        self._holds = 0
        self._response_frames: dict[str, bytes] = {}
        self._changed = trio.lowlevel.ParkingLot()

    @property
    def is_refused(self) -> bool:
        """Whether no other message would fare better."""
        return self.ending in ("unreachable", "refused") or self.status == 401

    def add(self, frame: bytes, messages: list[Json]) -> None:
        if not any("id" in message or is_response(message) for message in messages):
            self._notification_bytes += len(frame)
            if self._notification_bytes > _KEPT_NOTIFICATION_BYTES and self.frames:
                return
        self.frames.append(frame)
        self.messages.extend(messages)
        for each in messages:
            if "method" not in each and len(self._response_frames) < _KEPT_MESSAGES:
                self._response_frames.setdefault(id_key(each.get("id")), frame)
        self.touch()

    def end(self, ending: str, why: str = "") -> None:
        self.ending, self.why = ending, why
        self.touch()

    def touch(self) -> None:
        self._changed.unpark_all()

    def hang_up(self) -> None:
        self.scope.cancel()

    async def wait(
        self, condition: Callable[[], Any] = lambda: False, timeout: float = float("inf")
    ) -> Any:
        """Wait for the condition, the ending or the timeout. Returns the condition's value."""
        while not condition() and self.ending is None:
            holds = self._holds
            with trio.move_on_after(max(timeout, holds % 2 * 0.1)):
                while not condition() and self.ending is None:
                    await self._changed.park()
            if self._holds == holds and holds % 2 == 0:
                break
        return condition()

    @contextmanager
    def holding_timeouts(self) -> Iterator[None]:
        """The time that a sign-in takes is not the server's."""
        self._holds += 1
        try:
            yield
        finally:
            self._holds += 1

    def response_to(self, request_id: Any) -> Json | None:
        found = (
            each
            for each in self.messages
            if is_response(each) and id_key(each.get("id")) == id_key(request_id)
        )
        return next(found, None)

    def apparent_response_to(self, request_id: Any) -> Json | None:
        """The response, even a malformed one. Over HTTP, an error with no id counts too."""
        for each in self.messages:
            is_ours = id_key(each.get("id")) == id_key(request_id)
            if "method" not in each and (
                is_ours or ("error" in each and each.get("id") is None and self.status)
            ):
                return each
        return None

    def frame_of(self, message: Json) -> bytes:
        return self._response_frames.get(id_key(message.get("id")), b"")

    def first_question(self) -> Json | None:
        return next(filter(is_request, self.messages), None)
