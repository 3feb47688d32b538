"""A driver is the user's program around their client. This is what one run of it shows."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Protocol

from inspector.masking.masker import Masker
from inspector.probe.clients.scripted_server import ScriptedServer
from inspector.probe.clients.stage import Stage
from inspector.traffic.stack_traces.cause import root_cause
from inspector.traffic.stderr import is_exception
from inspector.values.json_source import strings_in
from inspector.values.lenient import dig, loads
from refserver.protocol.text import shorten, visible

LONGEST_LINE_BYTES = 2**26

# How much of the output is kept for the report.
SHOWN_STDERR_BYTES = 2000
_SHOWN_STDERR_LINES = 4
_SHOWN_LINE_BYTES = 400
_SHOWN_LINE_CHARACTERS = 200


@dataclass
class Printed:
    """The line of JSON that a driver has written for one call."""

    start: str
    is_failure: bool
    # How many of its strings hold the text "first", and how many the text "second".
    counts: tuple[int, int]
    is_garbled: bool

    @classmethod
    def of(cls, line: bytes) -> "Printed":
        strings = strings_in(line.decode(errors="replace"))
        with_first = sum("first" in string for string in strings)
        with_second = sum("second" in string for string in strings)

        start = line[:_SHOWN_LINE_BYTES].decode(errors="replace")
        return cls(
            start=shorten(start, _SHOWN_LINE_CHARACTERS),
            is_failure=_is_failure(loads(line)),
            counts=(with_first, with_second),
            is_garbled=any("\N{REPLACEMENT CHARACTER}" in string for string in strings),
        )


@dataclass
class Run:
    server: ScriptedServer
    # The exit status of the fixed script, or None if it has not come to an end.
    status: int | None = None
    printed: list[Printed] = field(default_factory=list)
    floods: bool = False
    stderr: str = ""
    # The exception on its stderr, if there is one.
    crash: str = ""

    # Only a driver that takes commands has these.
    has_died: bool = False
    # The command that has had no outcome, and for how many seconds.
    stalled_in: str = ""
    waited: float = 0
    # What it has said that it does not support.
    unsupported: str = ""
    # What the latest command that failed has raised.
    raised: str = ""
    # Other cases in the same process may have caused what this one has seen.
    is_disturbed: bool = False


class Company(Enum):
    """With whom a trial shares the driver's process."""

    OTHER_TRIALS = auto()
    EARLIER_TRIALS = auto()
    NOBODY = auto()


class Driver(Protocol):
    transport: str
    timeout: float

    @property
    def takes_commands(self) -> bool: ...

    def running(self) -> AbstractAsyncContextManager[object]:
        """It can run trials inside this block."""

    async def run(
        self, stage: Stage, timeout: float, company: Company, on_idle: Callable[[], None]
    ) -> Run:
        """`on_idle` is called once the driver is only being waited for."""


def _is_failure(value: object) -> bool:
    if dig(value, "error") is not None or dig(value, "ok") is False:
        return True

    error_flags = (dig(value, "isError"), dig(value, "result", "isError"))
    return True in error_flags


def last_lines(stderr: bytes) -> str:
    """Joined into one line, with secrets masked."""
    lines = [line.strip() for line in _masked(stderr).split("\n") if line.strip()]

    shown = [shorten(line, _SHOWN_LINE_CHARACTERS) for line in lines[-_SHOWN_STDERR_LINES:]]
    return visible(" | ".join(shown))


def exception_in(stderr: bytes) -> str:
    """The root cause and its place, or empty if there is no stack trace."""
    text = _masked(stderr)
    raised = root_cause(text) if is_exception(text) else None
    return visible(shorten(raised.one_line, _SHOWN_LINE_CHARACTERS)) if raised else ""


def _masked(stderr: bytes) -> str:
    text = stderr.decode(errors="replace")
    return Masker().learn_text(text).text(text)
