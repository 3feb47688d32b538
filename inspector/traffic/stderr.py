"""A server's stderr, cut into entries."""

import re
import signal

from inspector.traffic.events import Report

# The classes of the reports that hold an entry, and the end of a process.
STDERR = "server-stderr"
EXIT = "server-exit"

# After this long with no more output, an entry is whole.
QUIET_SECONDS = 0.2

_CLEAN_EXITS = (0, -signal.SIGTERM)
# Captures from before `exit_status` have only this sentence.
_EXIT_IN_OLD_CAPTURES = re.compile(r"(status|signal) ([0-9]{1,10})$")

_LARGEST_ENTRY = 64 * 1024
_TRACEBACK = re.compile(r"\s*(\+ Exception Group )?Traceback \(most recent call last\)")
# A line that starts with one of these belongs to the exception before it.
_CHAINED = (
    "During handling of",
    "The above exception",
    "Caused by",
    "goroutine ",
    "stack backtrace",
)

# How Python, JavaScript, Java, C#, Go, Rust and Ruby print an exception.
_EXCEPTION = re.compile(
    r"Traceback \(most recent call last\)|^\s+at \S.*[:(]|^[\w.]*(Error|Exception)\b.{0,40}:"
    r"|^panic: |panicked at|^\s+from \S+:\d+:in ",
    re.MULTILINE,
)
_SEARCHED_LENGTH = 4000

# A stack frame of Python's, with the source under it, or one of JavaScript's or Java's.
_FRAME = re.compile(r'^([ |]*)File ".*\n(?:\1  .*\n)*|^[ \t]+at \S.*\n', re.MULTILINE)


class StderrGrouper:
    """An entry is a line with the indented lines under it, or a whole traceback."""

    def __init__(self) -> None:
        self._unfinished_line = b""
        self._lines: list[str] = []
        self._size = 0
        self._expects_more = False

    def feed(self, chunk: bytes) -> list[str]:
        """An empty chunk says that the output has gone quiet."""
        *lines, self._unfinished_line = (self._unfinished_line + chunk).split(b"\n")
        if self._unfinished_line and (not chunk or len(self._unfinished_line) > _LARGEST_ENTRY):
            lines.append(self._unfinished_line)
            self._unfinished_line = b""

        entries = []
        for line in lines:
            entries += self._add(line.removesuffix(b"\r").decode(errors="surrogateescape"))
        return entries if chunk else entries + self._take()

    def _add(self, line: str) -> list[str]:
        opens_more = bool(_TRACEBACK.match(line)) or line.startswith(_CHAINED)
        is_under = not line or line[0] in " \t}"
        continues = is_under or opens_more or self._expects_more
        finished = [] if continues and self._size <= _LARGEST_ENTRY else self._take()

        self._lines.append(line)
        self._size += len(line) + 1
        # Python ends a traceback with the exception, on a line that is not indented.
        self._expects_more = opens_more or (self._expects_more and is_under)
        return finished

    def _take(self) -> list[str]:
        text = "\n".join(self._lines).strip("\n")
        self._lines = []
        self._size = 0
        return [text] if text.strip() else []


def headline(entry: str) -> str:
    """Its first line, or the exception that ends a Python traceback."""
    lines = [line for line in entry.split("\n") if line.strip()]
    ends_with_exception = any(map(_TRACEBACK.match, lines)) and not lines[-1][0].isspace()
    return (lines[-1] if ends_with_exception else lines[0]).strip()


def without_frames(text: str) -> str:
    return _FRAME.sub("", text)


def is_ordinary(report: Report) -> bool:
    """Whether it is only a log line or a clean exit, and no exception."""
    if report.name == EXIT:
        return _exit_status_of(report) in _CLEAN_EXITS
    text = report.traceback or report.exception
    return report.name == STDERR and not _EXCEPTION.search(text[:_SEARCHED_LENGTH])


def _exit_status_of(report: Report) -> int | None:
    if report.exit_status is not None:
        return report.exit_status

    found = _EXIT_IN_OLD_CAPTURES.search(report.exception)
    if found is None:
        return None
    return -int(found[2]) if found[1] == "signal" else int(found[2])
