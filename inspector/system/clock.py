"""A clock for trio that stands still while this process does not run.

A paused or starved inspector would otherwise wake up, find its timeouts over, and blame the peer.
"""

import time

import trio

# The event loop wakes at least this often, so a much longer gap means that it could not run.
_TICK_SECONDS = 0.1
_LONGEST_GAP_SECONDS = 0.3


class WakingClock(trio.abc.Clock):
    def __init__(self) -> None:
        self._read_at = time.monotonic()
        self._lost = 0.0

    def start_clock(self) -> None:
        self._read_at = time.monotonic()

    def current_time(self) -> float:
        now = time.monotonic()
        gap = now - self._read_at
        self._read_at = now

        if gap > _LONGEST_GAP_SECONDS:
            self._lost += gap - _TICK_SECONDS
        return now - self._lost

    def deadline_to_sleep_time(self, deadline: float) -> float:
        return min(deadline - self.current_time(), _TICK_SECONDS)


def seconds_lost() -> float:
    """For how long this process has not run. Only the difference of two readings has a meaning."""
    waking = trio.current_time()
    return time.monotonic() - waking
