"""What an inspector and a tap tell each other, and where an inspector finds each tap."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from inspector.tap.rules import Rule, Side
from inspector.traffic.spoiling import ByHand
from refserver.events.directory import default_directory

SOCKET_NAME = "control"
_RULES_PREFIX = "rules-of-"


class _Message(msgspec.Struct, tag=True):
    pass


# From an inspector.


class SetRules(_Message):
    rules: list[Rule]


class ReleaseAll(_Message):
    """Also the frames that the inspector has not yet heard of."""


class Decide(_Message):
    """What becomes of a held frame."""

    number: int
    how: ByHand
    # The frame that takes its place, or the response to it.
    data: bytes = b""
    seconds: float = 0


class Stream(msgspec.Struct):
    """Over HTTP: the stream of this request, or else another of the session's."""

    session: str | None = None
    # As a row shows it.
    request_id: str = ""


class Send(_Message):
    stream: Stream
    data: bytes


class Cut(_Message):
    stream: Stream


class EndSession(_Message):
    session: str | None


Order = SetRules | ReleaseAll | Decide | Send | Cut | EndSession


# From a tap.


class Held(_Message):
    number: int
    side: Side
    subject: str
    data: bytes
    # The request, if it is the response that is held.
    request: bytes
    since: float


class Gone(_Message):
    number: int


class Outcome(_Message):
    """For `Send`, `Cut` and `EndSession`."""

    text: str
    has_failed: bool = False


News = Held | Gone | Outcome


class Door(msgspec.Struct):
    """The content of a private file, which each tap has among the captures while it runs."""

    pid: int
    address: str
    key: bytes
    # The private folder that holds its socket.
    folder: str

    @property
    def path(self) -> Path:
        return default_directory() / f"tap-{self.pid}.door"

    def remove(self) -> None:
        with suppress(OSError):
            self.path.unlink()
        with suppress(OSError):
            os.unlink(Path(self.folder, SOCKET_NAME))
        with suppress(OSError):
            os.rmdir(self.folder)


def doors() -> Iterator[Door]:
    with suppress(OSError):
        for path in default_directory().glob("tap-*.door"):
            with suppress(OSError, msgspec.DecodeError):
                yield msgspec.json.decode(path.read_bytes(), type=Door)


def note_rules(*, has_rules: bool) -> None:
    """While this inspector has rules, it keeps a file that makes each new tap wait for them."""
    path = default_directory() / f"{_RULES_PREFIX}{os.getpid()}"
    with suppress(OSError):
        if has_rules:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch()
        else:
            path.unlink()


def count_inspectors_with_rules() -> int:
    """It removes the files of those that have been killed."""
    count = 0
    with suppress(OSError, ValueError):
        for path in default_directory().glob(f"{_RULES_PREFIX}*"):
            import psutil  # slow to import

            if psutil.pid_exists(int(path.name.removeprefix(_RULES_PREFIX))):
                count += 1
            else:
                path.unlink()
    return count
