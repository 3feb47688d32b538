"""A server's process, with all that it starts: it runs in a group of its own, which never outlives us."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# Waits on a pipe that closes when this process ends, even by KILL. A line on it calls the watch off.
_WATCHDOG = 'read -r line || kill -s KILL -- "-$0"'


def signal_group(leader: int, number: int) -> bool:
    """Returns whether any process of the group is left. Signal 0 only asks."""
    try:
        if sys.platform != "win32":
            os.killpg(leader, number)
        elif number:
            os.kill(leader, signal.SIGTERM)
    except OSError:
        return False
    return sys.platform != "win32"


@contextmanager
def killed_with_us(leader: int) -> Iterator[None]:
    """If this process dies inside the block, the group is killed."""
    if sys.platform == "win32":
        yield
        return
    nothing = subprocess.DEVNULL
    command = ["/bin/sh", "-c", _WATCHDOG, str(leader)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=nothing, stderr=nothing, start_new_session=True
    ) as dog:
        try:
            yield
        finally:
            with suppress(OSError):
                dog.communicate(b"\n")


def describe_exit(status: int) -> str:
    return f"it was killed by signal {-status}" if status < 0 else f"it exited with status {status}"


def cannot_start(command: tuple[str, ...], error: OSError) -> str:
    if not isinstance(error, FileNotFoundError):
        return f"cannot start {command[0]!r}: {error.strerror}; check that it is a program that you may run"
    remedy = "give each word as an argument of its own" if " " in command[0] else "install it, or give its full path"
    return f"cannot start {command[0]!r}: no such command; {remedy}"
