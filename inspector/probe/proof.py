"""The few frames that prove a finding, in order and with their times."""

from bisect import bisect_right
from collections import deque
from dataclasses import dataclass
from typing import Any

from inspector.checks.finding import Finding
from inspector.traffic.ending import Ending
from inspector.traffic.events import Frame
from inspector.traffic.summary import Kind, Outcome, Summary, summarize
from inspector.values.escapes import to_text
from inspector.values.lenient import dig, dumps, loads, messages_in
from refserver.protocol import headers
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten

_MOST_LINES = 10
_KEPT_LINES = 500
_LINE_LENGTH = 96
_VALUE_LENGTH = 60

_INITIALIZED = "notifications/initialized"
_LONGEST_NOTIFICATION = 100


@dataclass(eq=False)
class _Line:
    time: float
    exchange: int
    is_from_client: bool
    session: str | None
    text: str
    # It belongs to the probe's own handshake, or to its last look at the server.
    is_housekeeping: bool


def is_housekeeping(frame: Frame) -> bool:
    """Whether the probe has sent it to open a session, or to look at the server."""
    if frame.direction != "to-server":
        return False
    is_short = len(frame.data) < _LONGEST_NOTIFICATION
    return frame.own or (is_short and dig(loads(frame.data), "method") == _INITIALIZED)


class FrameLog:
    """The latest frames of one case, each as a short line."""

    def __init__(self) -> None:
        self._lines: deque[_Line] = deque(maxlen=_KEPT_LINES)
        self._housekeeping: set[int] = set()
        # The number of the first exchange of each trial.
        self._trial_starts = [0]

    def begin_trial(self, first_exchange: int) -> None:
        self._trial_starts.append(first_exchange)

    def _lines_of_trial(self, exchange: int) -> list[_Line]:
        """Of the trial that has this exchange."""
        trial = bisect_right(self._trial_starts, exchange)
        starts = self._trial_starts
        return [line for line in self._lines if bisect_right(starts, line.exchange) == trial]

    def add(self, frame: Frame) -> None:
        value = loads(frame.data) if frame.data else None
        [message, *_] = messages_in(value) or [{}]
        is_from_client = frame.direction == "to-server"

        if is_housekeeping(frame):
            self._housekeeping.add(frame.exchange)

        text = _describe(frame, message)
        is_same_exit = frame.ending == Ending.EXIT and any(
            each.text == text for each in self._lines_of_trial(frame.exchange)
        )
        if text and not is_same_exit:
            is_own = frame.exchange in self._housekeeping
            session = frame.session if frame.transport == "http" else None
            line = _Line(frame.time, frame.exchange, is_from_client, session, text, is_own)
            self._lines.append(line)

    def proof_of(self, finding: Finding) -> list[str]:
        lines = [
            line for line in self._lines_of_trial(finding.exchange) if line.time <= finding.time
        ]
        lines = [each for each in lines if not each.is_housekeeping or _is_about(each, finding)]
        chosen = _most_telling(lines, finding)
        return _formatted([line for line in lines if line in chosen])

    def outline(self) -> list[str]:
        """For a case with no finding: how its last trial began, and how it ended."""
        lines = self._lines_of_trial(self._trial_starts[-1])
        lines = [line for line in lines if not line.is_housekeeping]

        half = _MOST_LINES // 2
        return _formatted(lines[:half] + lines[half:][-half:])


def _formatted(lines: list[_Line]) -> list[str]:
    sessions = list(dict.fromkeys(line.session for line in lines if line.session))
    return [_format(line, lines[0].time, sessions) for line in lines]


def _is_about(line: _Line, finding: Finding) -> bool:
    return line.exchange == finding.exchange


def _most_telling(lines: list[_Line], finding: Finding) -> set[_Line]:
    """Both ends of the finding's exchange, what the client did last, and then the latest frames."""
    own = [line for line in lines if _is_about(line, finding)]
    newest_first = lines[::-1]
    from_client = [line for line in newest_first if line.is_from_client]

    in_order_of_worth = [*newest_first[:1], *own[:1], *own[-2:], *from_client[:4], *newest_first]
    return set(list(dict.fromkeys(in_order_of_worth))[:_MOST_LINES])


def _format(line: _Line, start: float, sessions: list[str]) -> str:
    arrow = "→" if line.is_from_client else "←"
    session = ""
    if len(sessions) > 1 and line.session:
        session = f"[session {sessions.index(line.session) + 1}] "
    return f"{line.time - start:6.3f} s {arrow} {session}{line.text}"


def _describe(frame: Frame, message: Json) -> str:
    """Empty for a frame that shows nothing, such as an HTTP 202."""
    if (
        frame.ending
        in (Ending.HUNG_UP, Ending.TIMED_OUT, Ending.EXIT, Ending.CUT, Ending.UNREACHABLE)
        and not frame.data
    ):
        endings = {Ending.HUNG_UP: "the client disconnects", Ending.EXIT: "the process exits"}
        return f"({endings.get(frame.ending, frame.ending)})"

    if frame.method in ("GET", "DELETE"):
        last_event_id = headers.combine(frame.headers or []).get("last-event-id")
        return f"GET, Last-Event-ID: {last_event_id}" if last_event_id else frame.method

    is_readable = bool(message) and frame.data.rstrip().endswith((b"}", b"]"))
    words = []
    if (frame.status or 0) > 202:
        words.append(f"HTTP {frame.status}")
    words += _mirrored_headers(frame)
    if frame.event_id:
        words.append(f"event {shorten(frame.event_id, 20)}:")

    if is_readable:
        words += _words_for(summarize(message))
    elif frame.data:
        words.append(to_text(frame.data[:_VALUE_LENGTH], multiline=False))
    elif frame.event_id:
        words.append("(empty)")

    text = shorten(" ".join(words), _LINE_LENGTH)
    if len(frame.data) > 10_000:
        text += f" ({len(frame.data):,} bytes)"
    return text


def _mirrored_headers(frame: Frame) -> list[str]:
    pairs = frame.headers or []
    return [f"[{name}: {value}]" for name, value in pairs if name.lower().startswith("mcp-param-")]


def _words_for(summary: Summary) -> list[str]:
    words = [f"id={_short(summary.message['id'])}"] if "id" in summary.message else []

    if not summary.method:
        outcome = "error" if summary.outcome is Outcome.ERROR else "result"
        return [outcome, *words, _short(summary.payload)]

    words.insert(0, summary.method.removeprefix("notifications/"))
    if summary.kind is Kind.REQUEST and summary.progress_token is not None:
        words.append(f"token={_short(summary.progress_token)}")
    if summary.method == "tools/call":
        words.append(summary.target)
    return [*words, _short(summary.payload)] if summary.payload else words


def _short(value: Any) -> str:
    return shorten(dumps(value)[: 4 * _VALUE_LENGTH].decode(errors="replace"), _VALUE_LENGTH)
