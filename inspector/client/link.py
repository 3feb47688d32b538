"""A link sends exact bytes to one server, and collects what comes back. This is its interface."""

import itertools
from collections.abc import Callable

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.client.sent import Outgoing, Sent
from inspector.client.target import Target
from inspector.values.lenient import loads, messages_in
from refserver.protocol.messages import Json, is_response

# Traffic that no request asked for is a flood once it runs this far ahead of this rate.
_FLOOD_BYTES = 16 * 2**20
_FLOOD_BYTES_A_SECOND = 2**20
# So that a flood of empty events counts too.
_LEAST_BYTES_COUNTED = 64
_FLOOD = f"the server sent a flood: over {_FLOOD_BYTES // 2**20} MiB that no request asked for"


class Flood(Exception):
    """The server has sent more than the inspector takes. The message says which limit."""


class Link:
    def __init__(
        self, target: Target, nursery: trio.Nursery, recorder: TrafficRecorder | None = None
    ) -> None:
        self.target = target
        self._nursery = nursery
        self._recorder = recorder

        # Called with each frame from the server, and with each HTTP status and ending.
        self.on_frame: Callable[[bytes], None] = lambda frame: None
        self.on_change: Callable[[Sent], None] = lambda sent: None

        # Whether to resume a stream that closes before its response, as a legacy client should.
        self.resumes = False
        # The probe's case that is running, for the capture.
        self.case: str | None = None
        # Code that expects much unrequested traffic, such as replay, adds its size here.
        self.allowance = 0
        # Shared by the clients on this link, whose own ids must differ.
        self.ids = itertools.count(1)

        # Shield it, and a link from `hold_link` outlasts a cancellation until it is released.
        self.holding = trio.CancelScope()
        # The user of a link from `hold_link` sets this when it is done.
        self.released = trio.Event()
        # Set when a stdio server has ended. `exit` then says how.
        self.is_over = trio.Event()
        self.exit: str | None = None
        self.is_flooded = False
        # Its output has ended in the middle of a frame.
        self.has_ended_inside_a_frame = False
        # How many of its requests are waiting for a sign-in.
        self.signing_in = 0

        self._responses_expected = 0
        self._excess_bytes = 0.0
        self._excess_measured_at = 0.0

    async def send(self, outgoing: Outgoing) -> Sent:
        raise NotImplementedError

    async def read_last_bytes(self) -> None:
        """Before the link closes, let the checks see what follows the last responses."""

    def time_out(self, sent: Sent) -> None:
        """Record that the client has waited as long as it would, so that the checks can judge."""

    def is_response_owed(self, sent: Sent) -> bool:
        """Whether the checks would take silence after this frame for the server's fault."""
        checker = self._recorder.checker if self._recorder else None
        if checker is None or sent.exchange is None:
            return False
        return checker.is_response_owed(sent.exchange)

    def _read_frame(self, frame: bytes) -> list[Json]:
        """Return its messages. Raises `Flood` once the server has sent too much unasked."""
        messages = messages_in(loads(frame))
        if self._responses_expected and any(is_response(message) for message in messages):
            self._responses_expected -= 1
        else:
            self._count_unasked(len(frame))
        return messages

    def _check_size(self, size: int) -> None:
        """Raises `Flood` if a frame, or what has arrived of one, is too large."""
        if size > self.target.limits.frame_bytes:
            self.is_flooded = True
            raise Flood(self.target.limits.frame_refusal)

    def _count_unasked(self, size: int) -> None:
        now = trio.current_time()
        drained = (now - self._excess_measured_at) * _FLOOD_BYTES_A_SECOND
        self._excess_measured_at = now

        # One frame counts for a quarter of the limit at most, so a single large one is no flood.
        counted = min(max(size, _LEAST_BYTES_COUNTED), _FLOOD_BYTES // 4)
        self._excess_bytes = max(0, self._excess_bytes - drained) + counted

        if self._excess_bytes > _FLOOD_BYTES + self.allowance:
            self.is_flooded = True
            raise Flood(_FLOOD)
