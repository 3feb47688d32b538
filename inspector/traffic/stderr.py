"""A server's stderr, cut into entries."""

import re
import signal
from typing import NamedTuple

from inspector.traffic import rich_log
from inspector.traffic.events import Report
from inspector.traffic.stack_traces.cause import root_cause

# The classes of the reports that hold an entry, and the end of a process.
STDERR = "server-stderr"
EXIT = "server-exit"

# After this long with no more output, an entry is whole.
QUIET_SECONDS = 0.2

_CLEAN_EXITS = (0, -signal.SIGTERM)
# Captures from before `exit_status` have only this sentence.
_EXIT_IN_OLD_CAPTURES = re.compile(r"(status|signal) ([0-9]{1,10})$")

_LARGEST_ENTRY = 256 * 1024
_LONGEST_MESSAGE_IN_LINES = 50
# The patterns below look at this much of a line.
_START_OF_A_LINE = 300

_TRACEBACK = re.compile(r"\s*(\+ Exception Group )?Traceback \(most recent call last\)")
# A line that belongs to the entry before it, whatever that is.
_CHAINED = re.compile(r"During handling of|The above exception|Caused by|stack backtrace")
# So does the start of a Go stack, and a frame in Ruby's log. Neither is indented.
_BARE_STACK = re.compile(r"goroutine \d|\S+:\d+:in [`'][^']*'$")
# A line that a runtime prints after an exception.
_TRAILER = re.compile(r"Node\.js v\d|note: (run with|Some details)|Did you mean\?|exit status \d")
# The first line of an exception that starts with its message.
_HEADING = re.compile(
    r"(?<![\w.])[\w.]*(Error|Exception)( \[\w+\])?: |^panic: |^fatal error: |panicked at "
)
_RUBY_HEADING = re.compile(r"\S+:\d+:in [`'][^']*': ")
# Before an uncaught exception, Node quotes the source line under its place.
_NODE_QUOTE = re.compile(r"(node:|file:|<|/|[A-Z]:\\)\S*:\d+$")
_LINES_OF_A_NODE_QUOTE = 4
_STACK_LINE = re.compile(r"\s+(at|from) \S")

# How Python, JavaScript, Java, C#, Go, Rust and Ruby print an exception.
_EXCEPTION = re.compile(
    r"Traceback \(most recent|^[ \t]+at \S.*[:(]|^[\w.]*(Error|Exception)\b.{0,40}:"
    r"|^panic: |^goroutine \d+ .*\]:$|panicked at|^([ \t]+from )?\S+:\d+:in [`']",
    re.MULTILINE,
)
_SEARCHED_LENGTH = 8000

# A stack frame of Python's, with the source under it, or one of JavaScript's or Java's.
_FRAME = re.compile(r'^([ |]*)File ".*\n(?:\1  .*\n)*|^[ \t]+at \S.*\n', re.MULTILINE)


class Printed(NamedTuple):
    text: str
    # When its first line arrived.
    time: float


class StderrGrouper:
    """An entry is a line with the indented lines under it, or a whole exception.

    A message may have several lines that are not indented. They look like other output, so they are
    held until a later line shows that the exception goes on.
    """

    def __init__(self) -> None:
        self._unfinished_line = b""
        self._line_began = 0.0

        self._lines: list[Printed] = []
        self._held: list[Printed] = []
        self._size = 0
        # The next line that is not indented belongs to the entry too.
        self._expects_more = False
        # The entry is an exception, and a line that is not indented may be more of it.
        self._is_open = False
        self._has_bare_stack = False

    def feed(self, chunk: bytes, time: float) -> list[Printed]:
        """An empty chunk says that the output has gone quiet."""
        if not self._unfinished_line:
            self._line_began = time

        *lines, self._unfinished_line = (self._unfinished_line + chunk).split(b"\n")
        if self._unfinished_line and (not chunk or len(self._unfinished_line) > _LARGEST_ENTRY):
            lines.append(self._unfinished_line)
            self._unfinished_line = b""

        entries = []
        for line in lines:
            text = line.removesuffix(b"\r").decode(errors="surrogateescape")
            entries += self._add(Printed(text, self._line_began))
            self._line_began = time
        return entries if chunk else entries + self._take()

    def _add(self, line: Printed) -> list[Printed]:
        start = line.text[:_START_OF_A_LINE]
        finished = self._take() if self._size > _LARGEST_ENTRY else []
        self._size += len(line.text) + 1

        if self._held and self._starts_another_stack(start):
            # The last held line is the log message of that stack.
            log_message = self._held.pop()
            finished += self._take()
            self._lines.append(log_message)
        elif self._held and not start:
            self._held.append(line)
            return finished
        elif self._continues(start):
            self._lines += self._held
            self._held = []
        elif self._may_continue(start):
            self._held.append(line)
            return finished
        else:
            finished += self._take()

        self._lines.append(line)
        self._note(start)
        return finished

    def _starts_another_stack(self, line: str) -> bool:
        return bool(_TRACEBACK.match(line) or (self._has_bare_stack and _BARE_STACK.match(line)))

    def _continues(self, line: str) -> bool:
        if not self._lines or rich_log.starts_a_record(line):
            return False
        if _is_under(line) or self._expects_more:
            return True
        if any(each.match(line) for each in (_TRACEBACK, _CHAINED, _BARE_STACK, _TRAILER)):
            return True

        # Ruby prints an exception's cause right under its stack.
        if _RUBY_HEADING.match(line):
            return self._lines[-1].text.startswith("\tfrom ")

        is_short = len(self._lines) + len(self._held) <= _LINES_OF_A_NODE_QUOTE
        return is_short and bool(_NODE_QUOTE.match(self._lines[0].text) and _HEADING.search(line))

    def _may_continue(self, line: str) -> bool:
        if not self._is_open or len(self._held) >= _LONGEST_MESSAGE_IN_LINES:
            return False
        return not (_is_heading(line) or rich_log.starts_a_record(line))

    def _note(self, line: str) -> None:
        """Work out what may follow the line that has been added."""
        is_under = _is_under(line)

        if _STACK_LINE.match(line):
            self._is_open = False
        elif _BARE_STACK.match(line):
            self._has_bare_stack = True
            self._is_open = True
        elif not is_under and (self._expects_more or _CHAINED.match(line) or _is_heading(line)):
            self._is_open = True

        # Python ends a traceback with the exception, on a line that is not indented.
        opens_more = bool(_TRACEBACK.match(line)) and not is_under
        self._expects_more = opens_more or (self._expects_more and is_under)

    def _take(self) -> list[Printed]:
        entries = [_as_one(self._lines), *self._held] if self._lines else self._held

        self._lines = []
        self._held = []
        self._size = 0
        self._expects_more = False
        self._is_open = False
        self._has_bare_stack = False
        return [entry for entry in entries if entry.text.strip()]


def _is_under(line: str) -> bool:
    return not line or line[0] in " \t}"


def _is_heading(line: str) -> bool:
    return bool(_HEADING.search(line) or _RUBY_HEADING.match(line) or _NODE_QUOTE.match(line))


def _as_one(lines: list[Printed]) -> Printed:
    text = "\n".join(line.text for line in lines).strip("\n")
    return Printed(rich_log.unwrapped(text), lines[0].time)


def headline(entry: str) -> str:
    """The root cause of an exception, or else the first line."""
    raised = root_cause(entry) if is_exception(entry) else None
    if raised:
        return raised.one_line
    return entry.strip().partition("\n")[0].strip()


def is_exception(entry: str) -> bool:
    return _EXCEPTION.search(entry[:_SEARCHED_LENGTH]) is not None


def without_frames(text: str) -> str:
    return _FRAME.sub("", text)


def is_ordinary(report: Report) -> bool:
    """Whether it is only a log line or a clean exit, and no exception."""
    if report.name == EXIT:
        return _exit_status_of(report) in _CLEAN_EXITS
    return report.name == STDERR and not is_exception(report.traceback or report.exception)


def _exit_status_of(report: Report) -> int | None:
    if report.exit_status is not None:
        return report.exit_status

    found = _EXIT_IN_OLD_CAPTURES.search(report.exception)
    if found is None:
        return None
    return -int(found[2]) if found[1] == "signal" else int(found[2])
