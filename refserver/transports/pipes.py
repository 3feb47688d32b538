"""Asynchronous access to this process's stdin and stdout."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import trio

from refserver import system

_STDIN = 0
_STDOUT = 1
_STDERR = 2

_READ_SIZE = 64 * 1024


class Descriptor:
    """A file descriptor that trio can read or write.

    Pipes and sockets are polled, which is much faster than using a thread. Terminals, files and
    everything on Windows use a thread. Polling needs O_NONBLOCK, and on a terminal that flag would
    break the other programs that share it.
    """

    def __init__(self, number: int) -> None:
        self._number = number
        self._is_polled = system.can_poll(number)

        self._was_blocking = False
        if self._is_polled:
            self._was_blocking = system.set_blocking(number, False)

    async def receive_some(self) -> bytes:
        """The next bytes. Empty at the end of input, or if reading fails."""
        try:
            if not self._is_polled:
                return await trio.to_thread.run_sync(
                    os.read, self._number, _READ_SIZE, abandon_on_cancel=True
                )

            while True:
                await trio.lowlevel.wait_readable(self._number)
                try:
                    return os.read(self._number, _READ_SIZE)
                except BlockingIOError:
                    continue
        except OSError:
            return b""

    async def send_all(self, data: bytes) -> None:
        """Write all the bytes. If this is cancelled, some of them may have been written."""
        while data:
            try:
                if self._is_polled:
                    sent = os.write(self._number, data)
                else:
                    sent = await trio.to_thread.run_sync(
                        os.write, self._number, data, abandon_on_cancel=True
                    )
                data = data[sent:]
            except BlockingIOError:
                await trio.lowlevel.wait_writable(self._number)

    def restore(self) -> None:
        """Put the descriptor back in its original blocking mode."""
        if self._was_blocking:
            system.set_blocking(self._number, True)


@contextmanager
def take_standard_streams() -> Iterator[tuple[Descriptor, Descriptor]]:
    """Reserve stdin and stdout for MCP messages, and yield them.

    Inside the block, other code and child processes see an empty stdin, and what they print goes
    to stderr.
    """
    _open_missing_streams()
    real_stdin = os.dup(_STDIN)
    real_stdout = os.dup(_STDOUT)

    with open(os.devnull, "rb") as empty:
        os.dup2(empty.fileno(), _STDIN)
    os.dup2(_STDERR, _STDOUT)

    python_stdout = sys.stdout
    sys.stdout = sys.stderr

    reader = Descriptor(real_stdin)
    writer = Descriptor(real_stdout)
    try:
        yield reader, writer
    finally:
        # Flush while buffered text still goes to stderr. `sys.stdout` may have been None.
        with suppress(OSError, AttributeError):
            python_stdout.flush()
        sys.stdout = python_stdout

        reader.restore()
        os.dup2(real_stdin, _STDIN)
        os.close(real_stdin)

        writer.restore()
        os.dup2(real_stdout, _STDOUT)
        os.close(real_stdout)


def _open_missing_streams() -> None:
    """Open the null device for each closed standard stream, so that no file gets its number."""
    for number in (_STDIN, _STDOUT, _STDERR):
        try:
            os.fstat(number)
        except OSError:
            os.open(os.devnull, os.O_RDWR)  # This takes the lowest free number.
