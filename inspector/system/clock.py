"""A clock for trio that stands still while this process does not run.

A paused or starved probe would otherwise wake up, find its timeouts over and its frames late, and
blame the peer.
"""

import time

import trio

# The event loop wakes at least this often, so a much longer gap means that it could not run.
_TICK_SECONDS = 0.02
_LONGEST_GAP_SECONDS = 0.06
_LONGEST_WAIT_FOR_CALM_SECONDS = 15


class WakingClock(trio.abc.Clock):
    def __init__(self) -> None:
        self.seconds_lost = 0.0
        self._read_at = time.monotonic()

    def start_clock(self) -> None:
        self._read_at = time.monotonic()

    def current_time(self) -> float:
        now = time.monotonic()
        gap = now - self._read_at
        self._read_at = now

        if gap > _LONGEST_GAP_SECONDS:
            self.seconds_lost += gap - _TICK_SECONDS
        return now - self.seconds_lost

    def deadline_to_sleep_time(self, deadline: float) -> float:
        return min(deadline - self.current_time(), _TICK_SECONDS)


def seconds_lost() -> float:
    """For how long this process has not run. Call it under trio. With another clock, it is 0."""
    clock = trio.lowlevel.current_clock()
    clock.current_time()
    return clock.seconds_lost if isinstance(clock, WakingClock) else 0


async def wait_until_calm() -> None:
    """Until no time has been lost for a second, but not for ever."""
    with trio.move_on_after(_LONGEST_WAIT_FOR_CALM_SECONDS):
        lost = -1.0
        while lost != seconds_lost():
            lost = seconds_lost()
            await trio.sleep(1)


def time_of_day() -> float:
    """As `time.time`, less the seconds that were lost."""
    lost = seconds_lost()
    return time.time() - lost
