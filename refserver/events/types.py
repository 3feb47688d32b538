"""The lines of a capture. docs/captures.md describes the format."""

import base64
from typing import Literal

import msgspec

FORMAT_VERSION = 1

Direction = Literal["to-server", "to-client"]


class _Line(
    msgspec.Struct, tag_field="kind", tag=str.lower, omit_defaults=True, kw_only=True, gc=False
):
    time: float


class Header(_Line, kw_only=True):
    version: int
    source: str = ""
    pid: int | None = None
    # The parts of one long capture share a `run`, and its exchange numbers.
    run: str | None = None


class Frame(_Line, kw_only=True):
    exchange: int
    direction: Direction
    transport: str
    connection: str | None = None
    session: str | None = None
    text: str | None = None
    base64: str | None = None
    # The size on the wire, when the frame was over the limit and only its start is kept.
    size: int | None = None
    method: str | None = None
    path: str | None = None
    status: int | None = None
    headers: list[tuple[str, str]] | None = None
    event_id: str | None = None
    era: str | None = None
    era_reason: str | None = None
    era_guessed: bool = False
    revision: str | None = None
    # The exchange whose question this frame answers.
    parent: int | None = None
    # Nothing more is due in this exchange.
    final: bool = False
    # From an observer: how the stream or process ended, and the fault that made this frame.
    ending: str | None = None
    injected: str | None = None
    # From an observer: "https" if the request went over TLS, and the probe's case that the frame belongs to.
    scheme: str | None = None
    case: str | None = None

    @property
    def data(self) -> bytes:
        return (
            base64.b64decode(self.base64) if self.base64 is not None else (self.text or "").encode()
        )

    def holding(self, data: bytes) -> "Frame":
        try:
            self.text, self.base64 = data.decode(), None
        except UnicodeDecodeError:
            self.text, self.base64 = None, base64.b64encode(data).decode()
        return self


class Classification(_Line, kw_only=True):
    exchange: int
    name: str = msgspec.field(name="class")
    detail: str
    party: str
    effect: str
    code: int | None = None
    offset: int | None = None
    era: str | None = None
    era_reason: str | None = None
    # Concluded from traffic by an observer, not stated by the server.
    inferred: bool = False
    # The revision that an observer judged it by, and the level and clause where they are not those of its class.
    revision: str | None = None
    level: str | None = None
    clause: str | None = None


class Report(_Line, kw_only=True):
    exchange: int
    name: str = msgspec.field(name="class")
    exception: str
    traceback: str = ""


Event = Frame | Classification | Report
