"""Starting a server or a driver, and ending it with all that it has started."""

import os
import subprocess
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

import psutil
import trio

from inspector.system import platform
from inspector.system.failures import Unreachable

# How long a stray process has to end by itself, and then after TERM.
_GRACE_SECONDS = 0.1
_TERM_SECONDS = 1
_POLL_SECONDS = 0.01


class CannotStart(Unreachable):
    def __init__(self, command: Sequence[str], error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            why = f"{error.strerror}; check that it is executable"
        elif " " in command[0]:
            why = "no such command; pass each word as a separate argument"
        else:
            why = "no such command; install it, or give its full path"
        super().__init__(f"cannot start {command[0]!r}: {why}")


def describe_exit(status: int) -> str:
    return f"it was killed by signal {-status}" if status < 0 else f"it exited with status {status}"


class Family:
    """A process of ours and its descendants, also those that have left its process group.

    A descendant is known by its line of parents. If that is broken, as a daemon's is, it is known
    by a variable that it has inherited.
    """

    process: trio.Process

    def __init__(self) -> None:
        self.variable = f"REFINSPECT_STARTED_{os.urandom(8).hex()}"
        self._strangers = set(psutil.pids())
        self._members: dict[int, psutil.Process] = {}

    def look_around(self) -> None:
        """Note the descendants. Call it while their parents still run."""
        pids = set(psutil.pids()) - self._strangers - {self.process.pid}

        # A parent normally has a lower id than its child.
        for pid in sorted(pids - self._members.keys()):
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                parent = process.ppid()
                is_child = parent == self.process.pid or parent in self._members
                if is_child or self.variable in process.environ():
                    self._members[pid] = process

    async def end(self) -> None:
        self.look_around()
        platform.signal_group(self.process.pid, platform.KILL)
        await self.process.wait()

        await self._wait_for_members(_GRACE_SECONDS)
        for member in self._living_members():
            with suppress(psutil.Error):
                member.terminate()
        await self._wait_for_members(_TERM_SECONDS)

        # One of them may have started another meanwhile.
        if self._members:
            self.look_around()
        for member in self._living_members():
            with suppress(psutil.Error):
                member.kill()

    async def _wait_for_members(self, seconds: float) -> None:
        with trio.move_on_after(seconds):
            while self._living_members():
                await trio.sleep(_POLL_SECONDS)

    def _living_members(self) -> list[psutil.Process]:
        living = []
        for member in self._members.values():
            with suppress(psutil.Error):
                if member.is_running() and member.status() != psutil.STATUS_ZOMBIE:
                    living.append(member)
        return living


@asynccontextmanager
async def running(
    command: Sequence[str],
    environment: Mapping[str, str],
    *,
    cwd: str | None = None,
    stdin: int = subprocess.PIPE,
) -> AsyncIterator[Family]:
    """Its stdout and stderr are pipes. Raises `CannotStart`."""
    family = Family()
    try:
        # Without the shield, a cancellation could leave a process that has no owner.
        with trio.CancelScope(shield=True):
            family.process = await trio.lowlevel.open_process(
                platform.runnable(command, environment.get("PATH")),
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**environment, family.variable: "1"},
                cwd=cwd,
                **platform.OWN_GROUP,
            )
    except OSError as error:
        raise CannotStart(command, error) from None

    with platform.killed_with_us(family.process.pid):
        try:
            yield family
        finally:
            with trio.CancelScope(shield=True):
                await family.end()
