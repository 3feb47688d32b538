"""The lines of a capture. docs/captures.md describes the format."""

import base64
from typing import Literal, Self

import msgspec

FORMAT_VERSION = 1

Direction = Literal["to-server", "to-client"]


class _Line(
    msgspec.Struct, tag_field="kind", tag=str.lower, omit_defaults=True, kw_only=True, gc=False
):
    """A line's `kind` is its class name in lower case. Fields at their default are not written."""

    # Seconds since the Unix epoch.
    time: float


class Header(_Line, kw_only=True):
    """The first line of a file.

    Attributes:
        version: The version of the format.
        source: The program that wrote the file.
        pid: Its process id.
        run: The name shared by all parts of one capture. Exchange numbers are unique in a run.
        repeatable: The same command makes the same traffic again, as a probe does.
    """

    version: int
    source: str = ""
    pid: int | None = None
    run: str | None = None
    repeatable: bool = False


class _Event(_Line, kw_only=True):
    # The number shared by a request and all the events that belong to it.
    exchange: int
    # The known credentials that its text holds. An export masks them.
    secrets: list[str] | None = None


class Frame(_Event, kw_only=True):
    """Bytes that were sent in one direction, normally one message or batch."""

    direction: Direction
    transport: str
    connection: str | None = None
    session: str | None = None

    # The bytes: in `text` if they are valid UTF-8, and otherwise in `base64`.
    text: str | None = None
    base64: str | None = None
    # The size on the wire, if the frame was over the limit and only its start is kept.
    size: int | None = None

    # For HTTP only. `method` is the HTTP method, and `event_id` is the id of an SSE event.
    method: str | None = None
    path: str | None = None
    status: int | None = None
    headers: list[tuple[str, str]] | None = None
    event_id: str | None = None

    # The era that the frame was assigned to, why, and whether that was a guess.
    era: str | None = None
    era_reason: str | None = None
    era_guessed: bool = False
    revision: str | None = None

    # The exchange that this frame responds to or cancels.
    parent: int | None = None
    # True if no more frames are expected in this exchange.
    final: bool = False

    @property
    def data(self) -> bytes:
        """The frame's bytes."""
        if self.base64 is not None:
            return base64.b64decode(self.base64)
        return (self.text or "").encode()

    def holding(self, data: bytes) -> Self:
        """Store these bytes in the frame, and return the same frame."""
        try:
            self.text = data.decode()
            self.base64 = None
        except UnicodeDecodeError:
            self.text = None
            self.base64 = base64.b64encode(data).decode()
        return self


class Classification(_Event, kw_only=True):
    """One occurrence of an error class.

    Attributes:
        name: The name of the class.
        detail: What happened this time.
        party: Who is at fault.
        effect: What happened to the message, such as "refused".
        code: The JSON-RPC error code that was sent, if any.
        offset: The position of the fault in the frame, in bytes.
        era, era_reason: As in `Frame`.
        level, clause: Set only if they differ from those of the class.
    """

    name: str = msgspec.field(name="class")
    detail: str
    party: str
    effect: str
    code: int | None = None
    offset: int | None = None
    era: str | None = None
    era_reason: str | None = None
    level: str | None = None
    clause: str | None = None


class Report(_Event, kw_only=True):
    """An exception that was passed to the exception reporter.

    Attributes:
        name: The name of the error class.
        exception: The exception's type and text, in one line.
    """

    name: str = msgspec.field(name="class")
    exception: str
    traceback: str = ""


Event = Frame | Classification | Report
