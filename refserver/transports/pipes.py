"""The process's own stdin and stdout, as trio can use them."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import trio

from refserver import system

_READ_SIZE = 64 * 1024


class Descriptor:
    """Pipes and sockets are polled, which is ten times faster than a thread. Terminals, files and Windows get
    a thread: polling needs O_NONBLOCK, and that would leave a terminal broken for its other users."""

    def __init__(self, number: int) -> None:
        self._number = number
        self._is_polled = system.can_poll(number)
        self._was_blocking = self._is_polled and system.set_blocking(number, False)

    async def receive_some(self) -> bytes:
        """Empty at the end of input."""
        try:
            if not self._is_polled:
                return await trio.to_thread.run_sync(
                    os.read, self._number, _READ_SIZE, abandon_on_cancel=True
                )
            while True:
                await trio.lowlevel.wait_readable(self._number)
                with suppress(BlockingIOError):
                    return os.read(self._number, _READ_SIZE)
        except OSError:
            return b""

    async def send_all(self, data: bytes) -> None:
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
        if self._was_blocking:
            system.set_blocking(self._number, True)


@contextmanager
def take_standard_streams() -> Iterator[tuple[Descriptor, Descriptor]]:
    """Keep stdin and stdout for the wire. Until the block ends, a `print` or a child process writes to stderr,
    and reads nothing."""
    for number in (0, 1, 2):  # one that is closed would be taken by the next file to be opened
        try:
            os.fstat(number)
        except OSError:
            os.open(os.devnull, os.O_RDWR)
    wire = os.dup(0), os.dup(1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    printed_to, sys.stdout = sys.stdout, sys.stderr
    streams = Descriptor(wire[0]), Descriptor(wire[1])
    try:
        yield streams
    finally:
        with suppress(OSError, AttributeError):
            printed_to.flush()
        sys.stdout = printed_to
        for number, (kept, stream) in enumerate(zip(wire, streams, strict=True)):
            stream.restore()
            os.dup2(kept, number)
            os.close(kept)
