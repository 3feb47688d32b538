"""Reads the captures for the overview, a little at a time."""

from inspector.capture.follow import Follower

# These are in seconds.
_POLL_INTERVAL = 0.1
_POLL_INTERVAL_IN_FLOOD = 0.3
_POLL_INTERVAL_WHILE_LOADING = 0.001
_LONGEST_READ = 0.025

# When more exchanges than this change between two polls, the traffic is a flood.
_FLOOD = 100
_MOST_DAMAGE_WARNINGS = 2


class Feed:
    def __init__(self, follower: Follower) -> None:
        self.is_paused = False
        self.is_loading = False
        self._follower = follower

    def read(self) -> None:
        if self.is_paused:
            self._follower.scan()
            self.is_loading = False
        else:
            self.is_loading = self._follower.read(_LONGEST_READ)

    def poll_interval(self, changed_count: int) -> float:
        if self.is_loading:
            return _POLL_INTERVAL_WHILE_LOADING

        # In a flood, draw less often: the rows cannot be read anyway, and keys stay responsive.
        if changed_count > _FLOOD:
            return _POLL_INTERVAL_IN_FLOOD
        return _POLL_INTERVAL

    def warnings(self) -> list[str]:
        damaged = list(self._follower.damage.items())
        return [f"{damage} in {name}" for name, damage in damaged[-_MOST_DAMAGE_WARNINGS:]]
