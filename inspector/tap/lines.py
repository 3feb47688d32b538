"""The pipes of the stdio tap: cutting a stream into lines, and putting lines between others."""

import io
import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from inspector.system import platform

_WRITE_SIZE = 64 * 1024


def write_all(descriptor: int, data: bytes) -> None:
    unwritten = memoryview(data)
    while unwritten:
        try:
            count = os.write(descriptor, unwritten[:_WRITE_SIZE])
            unwritten = unwritten[count:]
        except BlockingIOError:
            # A client may hand over a descriptor that does not block.
            platform.wait_until_ready(descriptor, None, to_write=True)


class Splitter:
    """Gives whole lines while they are wanted, and otherwise the bytes as soon as they arrive.

    Each piece comes with whether it is a whole line. Joined, the pieces are the input.
    """

    def __init__(self) -> None:
        self._unfinished = bytearray()
        # The start of the current line has been given out already.
        self._is_inside_a_line = False

    def feed(self, chunk: bytes, *, wants_lines: bool) -> Iterator[tuple[bytes, bool]]:
        if not wants_lines and not self._unfinished:
            self._is_inside_a_line = not chunk.endswith(b"\n")
            yield chunk, False
            return

        if self._is_inside_a_line:
            rest, newline, chunk = chunk.partition(b"\n")
            self._is_inside_a_line = not newline
            yield rest + newline, False

        self._unfinished += chunk
        if b"\n" in chunk:
            end = self._unfinished.rfind(b"\n") + 1
            for line in io.BytesIO(self._unfinished[:end]):
                yield line, True
            del self._unfinished[:end]

    def finish(self) -> Iterator[tuple[bytes, bool]]:
        if self._unfinished:
            yield bytes(self._unfinished), True


class Outlet:
    """One thread passes a stream on, and any other may add lines of its own."""

    def __init__(self, descriptor: int) -> None:
        self.written_at = 0.0
        self._descriptor = descriptor
        self._lock = threading.Lock()
        self._is_inside_a_line = False
        self._waiting = bytearray()

    def pass_on(self, data: bytes) -> None:
        """Raises OSError."""
        with self._lock:
            if self._waiting and b"\n" in data:
                data = data.replace(b"\n", b"\n" + self._waiting, 1)
                self._waiting.clear()

            self._is_inside_a_line = not data.endswith(b"\n")
            write_all(self._descriptor, data)
        self.written_at = time.monotonic()

    def add(self, lines: bytes) -> None:
        """At once, or else at the end of the line that is on its way."""
        with self._lock, suppress(OSError):
            if self._is_inside_a_line:
                self._waiting += lines
            else:
                write_all(self._descriptor, lines)
        self.written_at = time.monotonic()

    def close(self) -> None:
        """Let the reader see the end. Whatever is written later is discarded."""
        with open(os.devnull, "wb") as nothing:
            os.dup2(nothing.fileno(), self._descriptor)
