"""Bytes on their way out. One trio task writes them, so frames never interleave, a cancelled request never
leaves half of one on the wire, and frames that are ready together go in one system call."""

from collections.abc import Awaitable, Callable

import trio

_HIGH_WATER = 256 * 1024
_WRITE_SIZE = 64 * 1024


class Outbox:
    def __init__(self, send_all: Callable[[bytes], Awaitable[None]]) -> None:
        self._send_all = send_all
        self._buffer = bytearray()
        self._is_closed = False
        self._filled = trio.lowlevel.ParkingLot()
        self._emptied = trio.lowlevel.ParkingLot()
        # When the write that is now under way began, if there is one.
        self._writing_since: float | None = None

    def put(self, data: bytes) -> None:
        if not self._is_closed:
            self._buffer += data
            if self._filled:
                self._filled.unpark()

    @property
    def is_full(self) -> bool:
        return len(self._buffer) > _HIGH_WATER

    async def wait_for_room(self) -> None:
        while self.is_full:
            await self._emptied.park()

    async def flush(self) -> None:
        while self._buffer:
            await self._emptied.park()

    async def run(self) -> None:
        """Write until cancelled. Returns if the other end is gone; from then on output is discarded."""
        try:
            while True:
                while not self._buffer:
                    await self._filled.park()
                chunk = bytes(self._buffer[:_WRITE_SIZE])
                self._writing_since = trio.current_time()
                await self._send_all(chunk)
                self._writing_since = None
                del self._buffer[: len(chunk)]
                if self._emptied and not self.is_full:
                    self._emptied.unpark_all()
        except (trio.BrokenResourceError, trio.ClosedResourceError, OSError):
            return
        finally:
            self._is_closed = True
            self._buffer.clear()
            self._emptied.unpark_all()

    async def wait_until_stalled(self, seconds: float) -> None:
        """Return once a write has made no progress for this long."""
        while True:
            since = self._writing_since
            await trio.sleep_until((trio.current_time() if since is None else since) + seconds)
            if since is not None and self._writing_since == since:
                return
