"""All that the server does differently on Windows."""

import os
import stat
import sys
from contextlib import suppress

# A Windows lock keeps readers out, so it is taken on a byte far past the end of any file.
_LOCKED_BYTE = 2**40

if sys.platform == "win32":
    import msvcrt

    BINARY = os.O_BINARY

    def lock(descriptor: int, *, only_trying: bool = False) -> None:
        os.lseek(descriptor, _LOCKED_BYTE, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if only_trying else msvcrt.LK_LOCK, 1)
        if only_trying:
            msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

    def can_poll(descriptor: int) -> bool:
        return False

    def has_room(descriptor: int) -> bool:
        return True

    def set_blocking(descriptor: int, blocking: bool) -> bool:
        return True

    def allow_many_sockets() -> None:
        pass

else:
    import fcntl
    import resource
    import select

    BINARY = 0

    def lock(descriptor: int, *, only_trying: bool = False) -> None:
        """Until the process ends, however that is. `only_trying` raises OSError if another holds the lock."""
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB if only_trying else fcntl.LOCK_EX)

    def can_poll(descriptor: int) -> bool:
        return stat.S_ISFIFO(mode := os.fstat(descriptor).st_mode) or stat.S_ISSOCK(mode)

    def has_room(descriptor: int) -> bool:
        return bool(select.select([], [descriptor], [], 0)[1])

    def set_blocking(descriptor: int, blocking: bool) -> bool:
        """Returns how it was."""
        before = os.get_blocking(descriptor)
        os.set_blocking(descriptor, blocking)
        return before

    def allow_many_sockets() -> None:
        with suppress(ValueError, OSError):
            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 10_240)), hard))
