"""A client's message as a handler gets it, on either transport. It is also the way back."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

import trio

from refserver.protocol import headers
from refserver.protocol.headers import Headers
from refserver.protocol.messages import Json

ENDPOINT = "/mcp"

# A client is expected to give up before a frame is this large.
ENDLESS_MEGABYTES = 80


@dataclass
class Response:
    """All that goes back for one message. On stdio only the frames count."""

    frames: list[bytes]
    status: int = 200
    headers: Headers = field(default_factory=list)
    stays_open: bool = False
    is_withheld: bool = False


@dataclass
class Writing:
    """How to write one frame."""

    # It is a part of an event stream already, and needs no framing.
    is_framed: bool = False
    has_line_end: bool = True
    piece_size: int = 0
    pause: float = 0
    # Called just before the write after which the client has all that it needs.
    on_last_piece: Callable[[], None] = lambda: None
    # In an event stream, each line of the frame gets a `data` field of its own.
    keeps_lines: bool = False


class Incoming:
    """A frame from the client. Over HTTP it may be a GET or a DELETE, with no message."""

    def __init__(self, frame: bytes, message: Json) -> None:
        self.frame = frame
        self.message = message
        self.is_http = False
        self.http_method = "POST"
        self.path = ENDPOINT
        self.query = ""
        self.headers: dict[str, str] = {}

        # That of the response, once it has begun.
        self.status: int | None = None
        self.has_ended = False
        self.ended = trio.Event()
        # Called if the client closes the HTTP connection before the response has ended.
        self.on_hang_up: Callable[[], None] = lambda: None
        # The capture has the broken frames already, marked as ours.
        self._is_spoiled = False

    async def begin(self, status: int, head: Headers, media_type: str | None) -> None:
        """`head` may replace the Content-Type, or remove it with an empty value."""
        self.status = status

    async def write(self, frame: bytes, writing: Writing) -> None:
        raise NotImplementedError

    def end(self, *, is_cut: bool = False) -> None:
        """On stdio, to cut is to end the server."""
        raise NotImplementedError

    def spoil(self, fault: str, frames: list[bytes], status: int) -> None:
        """Record these frames as broken on purpose, in place of what is written from now on."""
        raise NotImplementedError

    async def respond(self, response: Response) -> None:
        frames = response.frames
        media_type = headers.JSON if frames else None
        if len(frames) > 1 or response.stays_open:
            media_type = headers.SSE

        if self.status is None:
            await self.begin(response.status, response.headers, media_type)
        for frame in frames:
            await self.write(frame, Writing())
        if not response.stays_open:
            self.end()


class Handler(Protocol):
    # The size above which a frame is refused.
    largest_frame: int

    @property
    def is_flooded(self) -> bool:
        """Whether it will take no more messages."""

    def take(self, incoming: Incoming) -> None:
        """Called in the order of arrival. It must see to it that an HTTP response ends."""


def endless_text() -> Iterator[bytes]:
    return itertools.repeat(b"a" * 10**6, ENDLESS_MEGABYTES)
