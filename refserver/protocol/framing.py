"""Framing: on stdio a frame is a line, and on an HTTP stream it is a Server-Sent Event."""

import math

import msgspec

# How many bytes are kept of a frame that is over the limit. They usually show its id.
KEPT_OF_OVERSIZED = 4096


class RawFrame(msgspec.Struct, frozen=True, gc=False):
    """A frame's bytes, and its size on the wire. Of an oversized frame, only the start is kept."""

    data: bytes
    size: int

    @classmethod
    def of(cls, data: bytes, limit: float = math.inf) -> "RawFrame":
        if len(data) <= limit:
            return cls(data, len(data))

        kept = int(min(KEPT_OF_OVERSIZED, limit))
        return cls(data[:kept], len(data))

    @property
    def is_oversized(self) -> bool:
        return self.size > len(self.data)


def sse_event(data: bytes, *, name: str | None = "message", event_id: str | None = None) -> bytes:
    fields = ""
    if name:
        fields += f"event: {name}\n"
    if event_id:
        fields += f"id: {event_id}\n"
    return b"%sdata: %s\n\n" % (fields.encode(), data)


class LineSplitter:
    """Splits a stream into lines, and skips the blank ones.

    It works on bytes, and splits on LF alone. Text methods also split on U+2028 and other breaks,
    which a JSON string may hold.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        # The start of a line whose end has not arrived, and how many bytes it has had so far.
        self._unfinished = bytearray()
        self.unfinished_size = 0

    def feed(self, chunk: bytes) -> list[RawFrame]:
        """Return the lines that this chunk completes. An empty chunk means the end of input."""
        if not chunk:
            chunk = b"\n"  # the last line needs no newline of its own
        *line_ends, start_of_next = chunk.split(b"\n")

        lines = []
        for line_end in line_ends:
            line = self._finish_line(line_end)
            if line.data.strip(b" \t\r") or line.is_oversized:
                lines.append(line)

        self._extend_line(start_of_next)
        return lines

    def _finish_line(self, line_end: bytes) -> RawFrame:
        if not self.unfinished_size:
            return RawFrame.of(line_end, self._limit)

        self._extend_line(line_end)
        line = RawFrame(bytes(self._unfinished), self.unfinished_size)
        self._unfinished = bytearray()
        self.unfinished_size = 0
        return line

    def _extend_line(self, piece: bytes) -> None:
        self._unfinished += piece
        self.unfinished_size += len(piece)

        if self.unfinished_size > self._limit:
            kept = min(KEPT_OF_OVERSIZED, self._limit)
            del self._unfinished[kept:]
