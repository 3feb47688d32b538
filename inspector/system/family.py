"""Finds all that a child process has started, and ends it."""

import os
import time
from contextlib import suppress

import psutil

from inspector.system import platform

# How long a stray process has to end by itself, and then after TERM.
_GRACE_SECONDS = 0.1
_TERM_SECONDS = 1
_POLL_SECONDS = 0.01


class Family:
    """A process of ours and its descendants, also those that have left its process group.

    A descendant is known by its line of parents. If that is broken, as a daemon's is, it is known
    by a variable that it has inherited.
    """

    # The id of the process that we have started.
    leader: int

    def __init__(self) -> None:
        """Make it before the leader starts, and put `mark` into the leader's environment."""
        self._variable = f"REFINSPECT_STARTED_{os.urandom(8).hex()}"
        self.mark = {self._variable: "1"}
        self._strangers = set(psutil.pids())
        self._members: dict[int, psutil.Process] = {}

    @property
    def has_descendants(self) -> bool:
        return bool(self._members)

    def look_around(self) -> None:
        """Note the descendants. Call it while their parents still run."""
        pids = set(psutil.pids()) - self._strangers - {self.leader}

        # A parent normally has a lower id than its child.
        for pid in sorted(pids - self._members.keys()):
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                parent = process.ppid()
                is_child = parent == self.leader or parent in self._members
                if is_child or self._variable in process.environ():
                    self._members[pid] = process

    def kill_group(self) -> None:
        self.look_around()
        platform.signal_group(self.leader, platform.KILL)

    def end_strays(self) -> None:
        """End those that `kill_group` has missed. It may block for a second."""
        self._wait_for_members(_GRACE_SECONDS)
        for member in self._living_members():
            with suppress(psutil.Error):
                member.terminate()
        self._wait_for_members(_TERM_SECONDS)

        # One of them may have started another meanwhile.
        if self._members:
            self.look_around()
        for member in self._living_members():
            with suppress(psutil.Error):
                member.kill()

    def _wait_for_members(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._living_members() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)

    def _living_members(self) -> list[psutil.Process]:
        living = []
        for member in self._members.values():
            with suppress(psutil.Error):
                if member.is_running() and member.status() != psutil.STATUS_ZOMBIE:
                    living.append(member)
        return living
