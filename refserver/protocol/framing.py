"""Framing: on stdio a frame is a line, and on an HTTP stream it is a Server-Sent Event."""

from typing import NamedTuple

KEPT_OF_OVERSIZED = 4096


class RawFrame(NamedTuple):
    """A frame's bytes, and its size on the wire. Of a frame that is over the limit, only the start is kept."""

    data: bytes
    size: int

    @classmethod
    def of(cls, data: bytes, limit: float = float("inf")) -> "RawFrame":
        return cls(
            data if len(data) <= limit else data[: int(min(KEPT_OF_OVERSIZED, limit))], len(data)
        )

    @property
    def is_oversized(self) -> bool:
        return self.size > len(self.data)


def sse_event(data: bytes, *, name: str | None = "message", event_id: str | None = None) -> bytes:
    fields = (f"event: {name}\n" if name else "") + (f"id: {event_id}\n" if event_id else "")
    return b"%sdata: %s\n\n" % (fields.encode(), data)


class LineSplitter:
    """Splits on LF alone, as bytes: text methods would split and strip on Unicode's own breaks and spaces."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._partial = bytearray()
        self._size = 0

    def feed(self, chunk: bytes) -> list[RawFrame]:
        """The lines that this chunk completes. An empty chunk is the end of input, which completes the last."""
        *whole, rest = (chunk or b"\n").split(b"\n")
        lines = []
        for piece in whole:
            if self._size or len(piece) > self._limit:
                self._append(piece)
                lines.append(RawFrame(bytes(self._partial), self._size))
                self._partial, self._size = bytearray(), 0
            else:
                lines.append(RawFrame(piece, len(piece)))
        self._append(rest)
        return [line for line in lines if line.data.strip(b" \t\r") or line.is_oversized]

    def _append(self, piece: bytes) -> None:
        self._size += len(piece)
        self._partial += piece
        if self._size > self._limit:
            del self._partial[min(KEPT_OF_OVERSIZED, self._limit) :]
