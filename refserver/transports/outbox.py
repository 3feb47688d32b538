"""A buffer for outgoing bytes."""

from collections.abc import Awaitable, Callable

import trio

# Above this many buffered bytes, `wait_for_room` blocks.
_HIGH_WATER = 256 * 1024
_WRITE_SIZE = 64 * 1024


class Outbox:
    """Any trio task can `put` bytes, and the one task in `run` writes them with `send_all`.

    So frames never interleave, a cancelled request never leaves half a frame on the wire, and
    frames that are ready at the same time share one system call.
    """

    def __init__(self, send_all: Callable[[bytes], Awaitable[None]]) -> None:
        self._send_all = send_all
        # Bytes stay here until their write has finished.
        self._buffer = bytearray()
        self._is_closed = False
        # `run` waits here for bytes. A ParkingLot is true while a task is waiting in it.
        self._idle_writer = trio.lowlevel.ParkingLot()
        # Other tasks wait here for the buffer to shrink.
        self._waiting_for_room = trio.lowlevel.ParkingLot()
        # When the current write started. None between writes.
        self._writing_since: float | None = None

    def put(self, data: bytes) -> None:
        """Queue bytes, even if the buffer is full. After `run` has ended, they are discarded."""
        if self._is_closed:
            return

        # The writer waits only when the buffer is empty.
        if not self._buffer:
            self._idle_writer.unpark()
        self._buffer += data

    @property
    def is_full(self) -> bool:
        return len(self._buffer) > _HIGH_WATER

    async def wait_for_room(self) -> None:
        """Wait until the buffer is not full. If it has room already, this is not a checkpoint."""
        while self.is_full:
            await self._waiting_for_room.park()

    async def flush(self) -> None:
        """Wait until everything has been written or discarded."""
        while self._buffer:
            await self._waiting_for_room.park()

    async def run(self) -> None:
        """Write until cancelled, or until the other end has closed."""
        try:
            while True:
                while not self._buffer:
                    await self._idle_writer.park()

                chunk = bytes(self._buffer[:_WRITE_SIZE])
                self._writing_since = trio.current_time()
                await self._send_all(chunk)
                self._writing_since = None
                del self._buffer[: len(chunk)]

                if self._waiting_for_room and not self.is_full:
                    self._waiting_for_room.unpark_all()
        except (trio.BrokenResourceError, trio.ClosedResourceError, OSError):
            return
        finally:
            self._is_closed = True
            self._buffer.clear()
            self._waiting_for_room.unpark_all()

    async def wait_until_stalled(self, seconds: float) -> None:
        """Return when the write of one chunk has taken this long."""
        while True:
            started = self._writing_since
            if started is None:
                await trio.sleep(seconds)
                continue

            await trio.sleep_until(started + seconds)
            if self._writing_since == started:
                return
