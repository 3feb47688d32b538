"""A server's stderr, as entries for the Exception reporter pane."""

import re

# After this long with no more output, an entry is whole.
QUIET_SECONDS = 0.2

_STDERR_LIMIT = 64 * 1024
_CHAINED = (
    "During handling of",
    "The above exception",
    "Caused by",
    "goroutine ",
    "stack backtrace",
)
_TRACEBACK = re.compile(r"\s*(\+ Exception Group )?Traceback \(most recent call last\)")


class StderrGrouper:
    """Cuts stderr into entries: a line with the indented lines under it, or a whole traceback."""

    def __init__(self) -> None:
        self._partial = b""
        self._lines: list[str] = []
        self._size = 0
        self._expects_more = False

    def feed(self, chunk: bytes) -> list[str]:
        *whole, self._partial = (self._partial + chunk).split(b"\n")
        if self._partial and (not chunk or len(self._partial) > _STDERR_LIMIT):
            whole, self._partial = [*whole, self._partial], b""
        entries = []
        for raw in whole:
            line = raw.removesuffix(b"\r").decode(errors="surrogateescape")
            opens = bool(_TRACEBACK.match(line)) or line.startswith(_CHAINED)
            is_under = not line or line[0] in " \t}"
            if not (is_under or opens or self._expects_more) or self._size > _STDERR_LIMIT:
                entries += self._take()
            self._lines.append(line)
            self._size += len(line) + 1
            # Python ends a traceback with the exception, on a line that is not indented.
            self._expects_more = opens or (self._expects_more and is_under)
        return entries if chunk else entries + self._take()

    def _take(self) -> list[str]:
        text, self._lines, self._size = "\n".join(self._lines).strip("\n"), [], 0
        return [text] if text.strip() else []


def headline(entry: str) -> str:
    lines = [line for line in entry.split("\n") if line.strip()]
    return (
        lines[-1] if any(map(_TRACEBACK.match, lines)) and not lines[-1][0].isspace() else lines[0]
    ).strip()
