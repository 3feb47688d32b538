"""Reading Server-Sent Events, as bytes."""

import re
from typing import NamedTuple


class SseEvent(NamedTuple):
    data: bytes
    name: str = "message"
    id: str | None = None
    # The event as it was received, for a proxy that passes some on and not others.
    raw: bytes = b""
    retry_ms: int | None = None


class SseParser:
    def __init__(self) -> None:
        self._line, self._raw = bytearray(), bytearray()
        self._data: list[bytes] = []
        self._fields: dict[bytes, str] = {}
        self._after_cr = False
        self._is_first_line = True

    @property
    def unfinished(self) -> bytes:
        """The data of a message that has begun and not ended."""
        last = [bytes(self._line[5:]).removeprefix(b" ")] if self._line.startswith(b"data:") else []
        return (
            b"\n".join(self._data + last)
            if self._fields.get(b"event", "message") == "message"
            else b""
        )

    @property
    def buffered(self) -> int:
        return len(self._raw)

    def feed(self, chunk: bytes) -> list[SseEvent]:
        """Each block that this chunk completes. A comment or a priming event has empty data."""
        events = []
        start = 1 if self._after_cr and chunk.startswith(b"\n") else 0
        self._raw += chunk[:start]
        for piece in chunk[start:].splitlines(keepends=True):
            self._line += piece.rstrip(b"\r\n")
            self._raw += piece
            if piece.endswith((b"\r", b"\n")) and (event := self._end_line()):
                events.append(event)
        self._after_cr = chunk.endswith(b"\r") if chunk else self._after_cr
        return events

    def _end_line(self) -> SseEvent | None:
        line, self._line = bytes(self._line), bytearray()
        if self._is_first_line:
            line, self._is_first_line = line.removeprefix(b"\xef\xbb\xbf"), False
        if line:
            field, _, value = line.partition(b":")
            if field == b"data":
                self._data.append(value.removeprefix(b" "))
            elif field in (b"event", b"id", b"retry"):
                self._fields[field] = value.removeprefix(b" ").decode("latin-1")
            return None
        name, event_id = self._fields.get(b"event") or "message", self._fields.get(b"id")
        retry = re.fullmatch("[0-9]{1,9}", self._fields.get(b"retry", ""))
        event = SseEvent(
            b"\n".join(self._data),
            name,
            event_id,
            bytes(self._raw),
            int(retry[0]) if retry else None,
        )
        self._data, self._fields, self._raw = [], {}, bytearray()
        return event
