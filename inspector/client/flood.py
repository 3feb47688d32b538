"""The limits on what a link takes from its server."""

import trio

from inspector.traffic.limits import Limits

# Traffic that no request asked for is a flood once it runs this far ahead of this rate.
_FLOOD_BYTES = 16 * 2**20
_FLOOD_BYTES_A_SECOND = 2**20
# So that a flood of empty events counts too.
_LEAST_BYTES_COUNTED = 64
_FLOOD = f"the server sent a flood: over {_FLOOD_BYTES // 2**20} MiB that no request asked for"


class Flood(Exception):
    """The server has sent more than the inspector takes. The message says which limit."""


class FloodGuard:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.has_tripped = False
        # Code that expects much unrequested traffic, such as replay, adds its size here.
        self.allowance = 0

        self._excess_bytes = 0.0
        self._measured_at = 0.0

    def check_size(self, size: int) -> None:
        """Raises `Flood` if a frame, or what has arrived of one, is too large."""
        if size > self._limits.frame_bytes:
            self.has_tripped = True
            raise Flood(self._limits.frame_refusal)

    def count_unasked(self, size: int) -> None:
        """Raises `Flood` once the server has sent too much that no request asked for."""
        now = trio.current_time()
        drained = (now - self._measured_at) * _FLOOD_BYTES_A_SECOND
        self._measured_at = now

        # One frame counts for a quarter of the limit at most, so a single large one is no flood.
        counted = min(max(size, _LEAST_BYTES_COUNTED), _FLOOD_BYTES // 4)
        self._excess_bytes = max(0, self._excess_bytes - drained) + counted

        if self._excess_bytes > _FLOOD_BYTES + self.allowance:
            self.has_tripped = True
            raise Flood(_FLOOD)
