"""Reading Server-Sent Events, as bytes."""

import codecs
import re
from typing import NamedTuple

_RETRY = re.compile("[0-9]{1,15}")


class SseEvent(NamedTuple):
    data: bytes
    name: str = "message"
    id: str | None = None
    # The event as it was received, for a proxy that passes some on and not others.
    raw: bytes = b""
    retry_ms: int | None = None


class SseParser:
    def __init__(self) -> None:
        # The line that has begun, without its line ending.
        self._line = bytearray()
        self._is_first_line = True
        self._last_chunk_ended_in_cr = False

        # The event that has begun: all its bytes, its data lines, and its other fields.
        self._raw = bytearray()
        self._data: list[bytes] = []
        self._fields: dict[bytes, str] = {}

    @property
    def unfinished(self) -> bytes:
        """The data of a message that has begun and not ended."""
        if self._fields.get(b"event", "message") != "message":
            return b""

        lines = list(self._data)
        if self._line.startswith(b"data:"):
            value = bytes(self._line).removeprefix(b"data:")
            lines.append(value.removeprefix(b" "))
        return b"\n".join(lines)

    @property
    def buffered(self) -> int:
        return len(self._raw)

    def feed(self, chunk: bytes) -> list[SseEvent]:
        """Each block that this chunk completes. A comment or a priming event has empty data."""
        if not chunk:
            return []

        # A CRLF that is split between two chunks ends one line, not two.
        if self._last_chunk_ended_in_cr and chunk.startswith(b"\n"):
            self._raw += b"\n"
            chunk = chunk[1:]
        self._last_chunk_ended_in_cr = chunk.endswith(b"\r")

        events = []
        for piece in chunk.splitlines(keepends=True):
            self._line += piece.rstrip(b"\r\n")
            self._raw += piece

            if piece.endswith((b"\r", b"\n")):
                line = self._take_line()
                if line:
                    self._read_field(line)
                else:
                    events.append(self._take_event())
        return events

    def _take_line(self) -> bytes:
        line = bytes(self._line)
        self._line = bytearray()

        if self._is_first_line:
            self._is_first_line = False
            return line.removeprefix(codecs.BOM_UTF8)
        return line

    def _read_field(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")

        if name == b"data":
            self._data.append(value)
        elif name in (b"event", b"id", b"retry"):
            self._fields[name] = value.decode("latin-1")

    def _take_event(self) -> SseEvent:
        retry = self._fields.get(b"retry", "")
        event = SseEvent(
            data=b"\n".join(self._data),
            name=self._fields.get(b"event") or "message",
            id=self._fields.get(b"id"),
            raw=bytes(self._raw),
            retry_ms=int(retry) if _RETRY.fullmatch(retry) else None,
        )

        self._raw = bytearray()
        self._data = []
        self._fields = {}
        return event
