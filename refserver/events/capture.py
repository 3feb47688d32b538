"""Writing captures. A capture that fails says so once and never disturbs the traffic."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from refserver import system
from refserver.events.masking import mask, masker_for_this_process
from refserver.events.types import FORMAT_VERSION, Event, Frame, Header

DIRECTORY_CAP = 256 * 2**20
PART_SIZE = 32 * 2**20

# Pruning touches only names of this form, and `--capture` files are marked in their header besides.
_OWN_NAME = re.compile(r"\d{8}-\d{6}-\d+-[0-9a-f]{4}-\d{4,}\.jsonl")
_GATHERED = 256 * 1024
_ENCODER = msgspec.json.Encoder()


def state_directory() -> Path:
    import platformdirs

    return platformdirs.user_state_path("mcp-refserver")


def default_directory() -> Path:
    return Path(os.environ.get("REFSERVER_CAPTURE_DIR") or state_directory() / "captures")


def warn(text: str, *, wait: bool = False) -> None:
    """Unless it may `wait`, a line for a full stderr is lost: a server must not hang because nobody reads its log."""
    # No buffer and no lock: a thread stuck on a full stderr must not hold up the exit.
    with suppress(OSError):
        if wait or system.has_room(2):
            os.write(2, f"{text}\n".encode(errors="backslashreplace"))


class Capture:
    """Writes whole lines, unbuffered, so that a killed process loses at most its last.

    With a `path`, it writes that file, which must be new or empty. Without, it writes numbered parts
    into the default directory, and keeps that directory under its cap.
    """

    def __init__(self, source: str, path: Path | None = None) -> None:
        self._source = source
        self._run = (
            None
            if path
            else f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}-{os.urandom(2).hex()}"
        )
        self._parts = self._size = 0
        self._file: int | None = None
        self._unwritten = bytearray()
        # Set by a transport that calls `flush` after each read and before each write. Frames that pass
        # together then share a system call.
        self.gathers_frames = False
        self.path, self.masker = path, masker_for_this_process()
        if path:
            if path.is_file() and path.stat().st_size:
                raise FileExistsError(f"{path} exists, and a capture is never overwritten")
            self._open(path)
        try:
            self._start_part()
        except OSError as error:
            self._give_up(error)

    def write(self, event: Event) -> None:
        if self._file is None:
            return
        mask(event, self.masker)
        _ENCODER.encode_into(event, self._unwritten, -1)
        self._unwritten += b"\n"
        if (
            not (self.gathers_frames and isinstance(event, Frame))
            or len(self._unwritten) > _GATHERED
        ):
            self.flush()

    def flush(self) -> None:
        if not self._unwritten or self._file is None:
            return
        data, self._unwritten = self._unwritten, bytearray()
        try:
            if self._run and self._size > PART_SIZE:
                self._start_part()
            self._append(data)
        except OSError as error:
            self._give_up(error)

    def close(self) -> None:
        self.flush()
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def _open(self, path: Path) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | system.BINARY
        previous, self._file = self._file, os.open(path, flags, 0o600)
        self.path, self._size = path, 0
        with suppress(OSError):
            system.lock(self._file)  # which marks the file as live
        if previous is not None:
            os.close(previous)

    def _start_part(self) -> None:
        if self._run:
            directory = default_directory()
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._parts += 1
            self._open(directory / f"{self._run}-{self._parts:04}.jsonl")
            _prune(directory)
        header = Header(
            version=FORMAT_VERSION,
            time=time.time(),
            source=self._source,
            pid=os.getpid(),
            run=self._run,
        )
        self._append(_ENCODER.encode(header) + b"\n")

    def _append(self, data: bytes | bytearray) -> None:
        assert self._file is not None
        self._size += len(data)
        while data:
            data = data[os.write(self._file, data) :]

    def _give_up(self, error: OSError) -> None:
        warn(f"{self._source}: capture is off, serving goes on: {error}")
        self.close()


def is_live(path: Path) -> bool:
    """Whether a process is still writing this capture."""
    try:
        with path.open("rb") as file:
            system.lock(file.fileno(), only_trying=True)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return False


def _prune(directory: Path) -> None:
    """Delete the oldest parts until the new one has room to fill."""
    parts = []
    for entry in os.scandir(directory):
        with suppress(OSError):  # another process may be pruning too
            if _OWN_NAME.fullmatch(entry.name):
                parts.append((entry.stat().st_mtime, entry.stat().st_size, Path(entry)))
    excess = sum(size for _, size, _ in parts) + PART_SIZE - DIRECTORY_CAP
    for _, size, path in sorted(parts):
        if excess <= 0:
            break
        with suppress(OSError):
            if not is_live(path) and _was_written_by_default(path):
                path.unlink()
                excess -= size


def _was_written_by_default(path: Path) -> bool:
    with path.open("rb") as file:
        return b'"run":' in file.readline(4096)
