"""A link sends exact bytes to one server, and collects what comes back. This is its interface."""

import itertools
from collections.abc import Callable

import trio

from inspector.capture.recorder import TrafficRecorder
from inspector.client.flood import Flood, FloodGuard
from inspector.client.sent import Outgoing, Sent
from inspector.client.target import Target
from inspector.system.failures import Unreachable
from inspector.system.http_response import Cut
from inspector.traffic.ending import Ending
from inspector.traffic.entry import Entry


class Link:
    def __init__(
        self, target: Target, nursery: trio.Nursery, recorder: TrafficRecorder | None = None
    ) -> None:
        self.target = target
        self._nursery = nursery
        self._recorder = recorder or _recorder_that_only_pairs()
        self.flood_guard = FloodGuard(target.limits)

        # Called with each frame from the server.
        self.on_entry: Callable[[Entry], None] = lambda entry: None
        # Called with each HTTP status and ending.
        self.on_change: Callable[[Sent], None] = lambda sent: None

        # Whether to resume a stream that closes before its response, as a legacy client should.
        self.resumes = False
        # The probe's case that is running, for the capture.
        self.case: str | None = None
        # Shared by the clients on this link, whose own ids must differ.
        self.ids = itertools.count(1)

        # Shield it, and a link from `hold_link` outlasts a cancellation until it is released.
        self.holding = trio.CancelScope()
        # The user of a link from `hold_link` sets this when it is done.
        self.released = trio.Event()

        # Set when a stdio server has ended. `exit` then says how.
        self.is_over = trio.Event()
        self.exit: str | None = None
        # Its output has ended in the middle of a frame.
        self.has_ended_inside_a_frame = False
        # How many of its requests are waiting for a sign-in.
        self.signing_in = 0

    @property
    def is_flooded(self) -> bool:
        return self.flood_guard.has_tripped

    async def send(self, outgoing: Outgoing) -> Sent:
        raise NotImplementedError

    async def read_last_bytes(self) -> None:
        """Before the link closes, let the checks see what follows the last responses."""

    def time_out(self, sent: Sent) -> None:
        """Record that the client has waited as long as it would, so that the checks can judge."""

    def _pass_on(self, entry: Entry, *, was_awaited: bool) -> None:
        """Raises `Flood`."""
        if not was_awaited:
            self.flood_guard.count_unasked(len(entry.message.data))
        self.on_entry(entry)


def ending_of(failure: Cut | Unreachable | Flood) -> Ending:
    """How an HTTP response has ended, by what its reader has raised."""
    if isinstance(failure, Flood):
        return Ending.FLOOD
    return Ending.CUT if isinstance(failure, Cut) else Ending.UNREACHABLE


def _recorder_that_only_pairs() -> TrafficRecorder:
    recorder = TrafficRecorder(None)
    recorder.is_checking = False
    return recorder
