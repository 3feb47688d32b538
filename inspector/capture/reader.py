"""Reads a capture piece by piece, even while it grows. A damaged line is skipped."""

import codecs
import itertools
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import msgspec

from inspector.traffic.events import Classification, Event, Frame, Report, Verdicts
from inspector.values.lenient import dig, loads
from refserver.events.types import FORMAT_VERSION, Header
from refserver.protocol.text import quote

_DECODER: msgspec.json.Decoder[Event | Header | Verdicts] = msgspec.json.Decoder(
    Frame | Classification | Report | Header | Verdicts
)
_KINDS = ("header", "frame", "classification", "report", "verdicts")
_LONGEST_HEADER = 64 * 1024
# In seconds since 1970. A later time is taken as damage.
_BYTES_AT_ONCE = 2**15
_LATEST_TIME = 2**36
# How many damaged lines are listed by number.
_NOTED_LINES = 5


class NotACapture(Exception):
    pass


class Place(msgspec.Struct, gc=False):
    """Where an event is. Events stay on disk, so memory does not grow with the size of frames."""

    reader: "CaptureReader"
    offset: int
    length: int
    time: float

    def load(self) -> Event | None:
        """None if the file has since been changed."""
        try:
            event = _DECODER.decode(self.reader.read_at(self.offset, self.length))
        except (OSError, ValueError):
            return None
        return None if isinstance(event, Header | Verdicts) else event


class CaptureReader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._line_number = 0
        self._seeking = threading.Lock()  # an export reads from a thread of its own

        # A probe's, once they have been read.
        self.verdicts: list[Verdicts] = []

        # What could not be read.
        self.skipped = 0
        self._skipped_lines: list[int] = []
        self._unknown_count = 0
        self._has_cut_end = False

        try:
            # Kept open for as long as a `Place` needs it, even if the file is pruned.
            self._file = _open(path)
            weakref.finalize(self, self._file.close)
            self.header = self._read_header()
        except OSError as error:
            raise NotACapture(f"{path}: {error.strerror or error}") from None
        except UnicodeError:
            raise NotACapture(f"{path} is not a capture: it is not UTF-8") from None

        self._first_position = self._file.tell()
        self._position = self._first_position
        # Exchange numbers are shared by the parts of one run.
        self.run = self.header.run or str(path)

    def events(self, *, is_complete: bool) -> Iterator[tuple[Event, Place]]:
        """The events written since the last call.

        Unless the file `is_complete`, a last line without its newline is left for later.
        """
        for line in itertools.chain.from_iterable(iter(self._next_lines, [])):
            is_whole = line.endswith(b"\n")
            if not is_whole and not is_complete:
                return

            offset = self._position
            self._position += len(line)
            self._line_number += 1

            try:
                event = _DECODER.decode(line)
                if not 0 <= event.time < _LATEST_TIME:
                    raise ValueError("the time is out of range")
                if isinstance(event, Frame) and event.base64 is not None:
                    _ = event.data  # raises if the base64 is invalid
            except (ValueError, RecursionError):
                self._skip(line.removeprefix(codecs.BOM_UTF8), is_whole)
                continue

            if isinstance(event, Header):  # captures that were joined with `cat`
                self.header = event
                self.run = event.run or f"{self.path}:{self._line_number}"
            elif isinstance(event, Verdicts):
                self.verdicts.append(event)
            else:
                yield event, Place(self, offset, len(line), event.time)

    def _next_lines(self) -> list[bytes]:
        with self._seeking:
            self._file.seek(self._position)
            return self._file.readlines(_BYTES_AT_ONCE)

    def from_the_start(self) -> "CaptureReader":
        """The same reader, set to give its events again. A pipe could not be opened twice."""
        self._position = self._first_position
        return self

    def read_at(self, offset: int, length: int) -> bytes:
        with self._seeking:
            self._file.seek(offset)
            return self._file.read(length)

    @property
    def damage(self) -> str | None:
        """What was skipped, in a few words."""
        notes = []
        if self.skipped:
            noun = "line" if self.skipped == 1 else "lines"
            numbers = ", ".join(map(str, self._skipped_lines))
            if self.skipped > _NOTED_LINES:
                numbers += ", …"
            notes.append(f"skipped {self.skipped} damaged {noun} ({numbers})")

        if self._unknown_count:
            notes.append(f"skipped {self._unknown_count} of an unknown kind")
        if self._has_cut_end:
            notes.append("the last line is cut short")
        return "; ".join(notes) or None

    def _skip(self, line: bytes, is_whole: bool) -> None:
        if not line.strip():
            return
        if not is_whole:
            self._has_cut_end = True
            return

        kind = dig(loads(line), "kind")
        if isinstance(kind, str) and kind not in _KINDS:
            self._unknown_count += 1  # from a later release, perhaps
            return

        self.skipped += 1
        if len(self._skipped_lines) < _NOTED_LINES:
            self._skipped_lines.append(self._line_number)

    def _read_first_line(self) -> bytes:
        """The first line that is not blank."""
        while line := self._file.readline(_LONGEST_HEADER):
            self._line_number += 1
            line = line.removeprefix(codecs.BOM_UTF8)
            if line.strip():
                return line
        raise NotACapture(f"{self.path} is not a capture: it is empty")

    def _read_header(self) -> Header:
        line = self._read_first_line()
        try:
            found = msgspec.json.decode(line)
        except (ValueError, RecursionError):
            found = None

        if dig(found, "kind") != "header":
            raise NotACapture(
                f"{self.path} is not a capture: its first line is not a capture's header"
            )

        version = dig(found, "version")
        if type(version) is not int:
            raise NotACapture(
                f"{self.path}: the header's version is {quote(version)}, not an integer"
            )
        if version > FORMAT_VERSION:
            raise NotACapture(
                f"{self.path} has format version {version}, but this refinspect reads version "
                f"{FORMAT_VERSION}; upgrade refinspect"
            )

        try:
            return msgspec.convert({"time": 0, **found}, Header)
        except ValueError:
            return Header(version=version, time=0)


def _open(path: Path) -> IO[bytes]:
    """Copy a pipe, or UTF-16 from a PowerShell redirect, to a file that can be seeked."""
    file = path.open("rb")
    is_utf16 = file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    if file.seekable() and not is_utf16:
        return file

    copy = tempfile.TemporaryFile()  # noqa: SIM115
    with file:
        if is_utf16:
            copy.write(file.read().decode("utf-16").encode())
        else:
            shutil.copyfileobj(file, copy)
    copy.seek(0)
    return copy
