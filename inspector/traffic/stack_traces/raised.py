"""An exception that was read from a stack trace."""

import re
from dataclasses import dataclass, field
from pathlib import PureWindowsPath

_QUALIFIER = re.compile(r"^[\w.]+\.(?=[A-Z][\w$]*(:|$))")


@dataclass(frozen=True)
class StackFrame:
    path: str
    line: str
    function: str = ""
    # The source line, if the runtime prints it.
    code: str = ""
    # It belongs to the runtime or to an installed package, and not to the user.
    is_library: bool = False

    @property
    def place(self) -> str:
        # A Windows path accepts both kinds of slash.
        return f"{PureWindowsPath(self.path).name}:{self.line}"


@dataclass
class Raised:
    # Its type and its message, which may have several lines.
    text: str
    # The innermost comes first.
    frames: list[StackFrame] = field(default_factory=list)

    @property
    def own_frames(self) -> list[StackFrame]:
        return [frame for frame in self.frames if not frame.is_library]

    @property
    def one_line(self) -> str:
        return " ".join(self.text.split())

    @property
    def brief(self) -> str:
        """On one line, and without the module or package of its type."""
        return _QUALIFIER.sub("", self.one_line)

    @property
    def place(self) -> str:
        """The innermost line of the user's own code. Empty if the trace has none."""
        own = self.own_frames
        return own[0].place if own else ""
