"""Writing capture files. If a write fails, capturing stops with one warning and serving goes on."""

import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from refserver import system
from refserver.events import directory
from refserver.events.masking import Credentials
from refserver.events.types import FORMAT_VERSION, Event, Frame, Header

_MAX_BUFFERED = 256 * 1024
_STDERR = 2
_ENCODER = msgspec.json.Encoder()


def warn(text: str, *, wait: bool = False) -> None:
    """Write a line to stderr.

    If stderr is full, the line is dropped, so that a server whose log nobody reads does not hang.
    With `wait`, the call blocks instead.
    """
    line = f"{text}\n".encode(errors="backslashreplace")

    # `sys.stderr` has a lock. A thread that blocked while holding it would delay the exit.
    with suppress(OSError):
        if wait or system.has_room(_STDERR):
            os.write(_STDERR, line)


class Capture:
    """Writes events to a file, one JSON line each.

    Each event is written immediately, unless `gathers_frames` is set.

    Args:
        source: The name of the program, for the header and for warnings.
        path: The file to write, which must be new or empty. Without it, numbered parts are written
            to the default directory, which has a cap.
        is_repeatable: The same command makes the same traffic again, as a probe does. Such a
            capture is among the first to be deleted.

    Attributes:
        path: The file that is being written.
        credentials: Those that are masked in a head, and marked in a message.
        gathers_frames: If true, frames are buffered so that several share one system call. They
            are written on `flush`, with the next event that is not a frame, or when the buffer is
            full. A killed process loses them, so a transport that sets this must call `flush`
            after each read and before each write.
    """

    def __init__(
        self, source: str, path: Path | None = None, *, is_repeatable: bool = False
    ) -> None:
        self.path = path
        self.credentials = Credentials()
        self.gathers_frames = False

        self._source = source
        self._is_repeatable = is_repeatable
        # The name that all the parts share. None if the user chose the file.
        self._run = None if path else directory.new_run_name()
        self._part_number = 0
        # The open file's descriptor. None once the capture has been closed or has failed.
        self._file: int | None = None
        self._file_size = 0
        self._buffer = bytearray()

        # A problem with a file that the user chose is raised, and not just warned about.
        if path:
            if has_content(path):
                raise FileExistsError(f"{path} exists, and a capture is never overwritten")
            self._open(path)

        try:
            self._start_part()
        except OSError as error:
            self._give_up(error)

    def write(self, event: Event) -> None:
        """Add the event to the capture. Its credentials are masked in place."""
        if self._file is None:
            return

        self.credentials.protect(event)

        buffer = self._buffer
        _ENCODER.encode_into(event, buffer, -1)  # The offset -1 appends.
        buffer += b"\n"

        if self.gathers_frames and isinstance(event, Frame) and len(buffer) <= _MAX_BUFFERED:
            return
        self.flush()

    def write_other(self, line: msgspec.Struct) -> None:
        """Add a line that is no event. The caller has masked it."""
        self._buffer += _ENCODER.encode(line) + b"\n"
        self.flush()

    def flush(self) -> None:
        if not self._buffer or self._file is None:
            return

        data = self._buffer
        self._buffer = bytearray()
        try:
            if self._run and self._file_size > directory.PART_SIZE:
                self._start_part()
            self._append(data)
        except OSError as error:
            self._give_up(error)

    def parts(self) -> list[Path]:
        """The files that it has written, and that are still there."""
        if self._run:
            return sorted(directory.default_directory().glob(f"{self._run}-*.jsonl"))
        return [self.path] if self.path else []

    def close(self) -> None:
        self.flush()
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def _open(self, path: Path) -> None:
        """Switch to this file, and close the previous one."""
        previous = self._file
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | system.BINARY
        self._file = os.open(path, flags, 0o600)
        self._file_size = 0
        self.path = path

        # `is_live` looks for this lock.
        with suppress(OSError):
            system.lock(self._file)

        if previous is not None:
            os.close(previous)

    def _start_part(self) -> None:
        """Write a header. In the default directory, open the next part for it first."""
        if self._run:
            folder = directory.default_directory()
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._part_number += 1
            self._open(folder / f"{self._run}-{self._part_number:04}.jsonl")

            deleted = directory.make_room(folder)
            if deleted:
                warn(f"{self._source}: {directory.describe_deleted(deleted)}")

        header = Header(
            version=FORMAT_VERSION,
            time=time.time(),
            source=self._source,
            pid=os.getpid(),
            run=self._run,
            repeatable=self._is_repeatable,
        )
        self._append(_ENCODER.encode(header) + b"\n")

    def _append(self, data: bytes | bytearray) -> None:
        assert self._file is not None
        self._file_size += len(data)
        while data:
            written = os.write(self._file, data)
            data = data[written:]

    def _give_up(self, error: OSError) -> None:
        warn(f"{self._source}: capture is off, serving goes on: {error}")
        self.close()


def has_content(path: Path) -> bool:
    """Whether this is a regular file that is not empty."""
    return path.is_file() and path.stat().st_size > 0
