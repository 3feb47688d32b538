"""The operating system calls that differ between POSIX and Windows."""

import os
import stat
import sys
from contextlib import suppress

if sys.platform != "win32":
    import fcntl
    import resource
    import select

    # The flag for `os.open` that turns off the translation of newlines.
    BINARY = 0

    _WANTED_DESCRIPTORS = 10_240

    def lock(descriptor: int, *, only_trying: bool = False) -> None:
        """Lock a file until it is closed or the process ends.

        With `only_trying`, just test the lock: raise OSError if a writer holds it.
        """
        if only_trying:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        else:
            fcntl.flock(descriptor, fcntl.LOCK_EX)

    def can_poll(descriptor: int) -> bool:
        """Whether this is a pipe or a socket, which trio can wait for without a thread."""
        mode = os.fstat(descriptor).st_mode
        return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)

    def has_room(descriptor: int) -> bool:
        """Whether a short write would finish without blocking."""
        _, writable, _ = select.select([], [descriptor], [], 0)
        return bool(writable)

    def set_blocking(descriptor: int, blocking: bool) -> bool:
        """Set the blocking mode, and return the previous mode."""
        was_blocking = os.get_blocking(descriptor)
        os.set_blocking(descriptor, blocking)
        return was_blocking

    def allow_many_sockets() -> None:
        """Raise the limit on open files, if the system permits it."""
        with suppress(ValueError, OSError):
            soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
            wanted = min(hard_limit, _WANTED_DESCRIPTORS)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, wanted), hard_limit))

    def names_a_device(relative_path: str) -> bool:
        """Whether the path means a device in every directory, as `NUL` does on Windows."""
        return False

else:
    import msvcrt

    BINARY = os.O_BINARY

    # Windows does not let others read locked bytes, so lock one far past the end of any capture.
    _LOCKED_BYTE = 2**40

    def lock(descriptor: int, *, only_trying: bool = False) -> None:
        os.lseek(descriptor, _LOCKED_BYTE, os.SEEK_SET)
        if only_trying:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)
        else:
            msvcrt.locking(descriptor, msvcrt.LK_LOCK, 1)

    def can_poll(descriptor: int) -> bool:
        return False

    def has_room(descriptor: int) -> bool:
        return True

    def set_blocking(descriptor: int, blocking: bool) -> bool:
        return True

    def allow_many_sockets() -> None:
        pass

    def names_a_device(relative_path: str) -> bool:
        # Windows expands the name of a device to `\\.\NAME`, wherever it stands.
        return os.path.abspath(relative_path).startswith("\\\\.\\")
