"""What one run of a case showed, without any judgement."""

from dataclasses import dataclass, field
from enum import Enum, auto

from inspector.scenario.mailbox import kind_of
from inspector.scenario.overlap import Lack
from inspector.scenario.runner import Miss
from inspector.scenario.steps import Call, Step
from inspector.scenario.symptom import Symptom
from inspector.values.lenient import dig, dumps
from refserver.protocol.framing import RawFrame
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten

_RESPONSES_DESCRIBED = 5


@dataclass
class Stop:
    """Where a script stopped before its end."""

    miss: Miss
    time: float
    # The exchange of the request that the miss is about, and the step that sent it.
    exchange: int = 0
    sent_by: Step | None = None
    # The miss was silence, where the checks say whether a response was owed.
    is_left_to_checks: bool = False


@dataclass
class Gathered:
    """What a server sent for a case's frame."""

    responses: list[Json] = field(default_factory=list)
    status: int | None = None
    is_batch: bool = False
    # The frame as it went out, and the last few frames that came back.
    sent: bytes = b""
    frames: list[RawFrame] = field(default_factory=list)
    # The numbers of the case's one or two exchanges in the capture.
    exchanges: list[int] = field(default_factory=list)


class Outcome(Enum):
    """What a driver printed for one call."""

    RIGHT = auto()
    WRONG = auto()
    FAILURE = auto()


@dataclass
class Driven:
    """What a client's driver did."""

    # None where its output does not tell.
    first: Outcome | None
    second: Outcome | None
    # Whether it was the scripted response itself that the client lost or misread.
    is_about_script: bool
    floods_or_was_killed: bool
    has_retried: bool
    has_made_second_call: bool
    # The second call came before the first had its response.
    was_early: bool
    # It got `input_required`, and went on with no retry.
    has_left_the_round: bool
    # What it has sent since the script began.
    later_messages: list[Json]


@dataclass
class Observation:
    revision: str
    transport: str
    symptom: Symptom | None = None
    why: str = ""

    stop: Stop | None = None
    gathered: Gathered | None = None
    driven: Driven | None = None

    # Why the script has not provoked what it is for, if it has not.
    lack: Lack | None = None
    counts_on_overlap: bool = False
    # A step that was to come early in a slow call has come near its end.
    was_late: bool = False
    # The wait for a frame's responses, or for the head of a stream, has run out.
    has_timed_out: bool = False

    # The HTTP status of the harmless request after the script, and how long that request took.
    control_status: int | None = None
    control_seconds: float = 0
    # Whether a server gave the next request a result. A live one may have switched its era.
    is_unchanged: bool = False
    has_open_requests: bool = False
    has_had_progress: bool = False
    # What each `send` step has sent, by its exchange.
    exact_frames: dict[int, bytes] = field(default_factory=dict)
    # The calls with no progress token that have had a result.
    successes: list[Call] = field(default_factory=list)
    # A server's last lines, if it died or hangs.
    stderr: str = ""

    def describe(self) -> str:
        """What came back from a server."""
        gathered = self.gathered or Gathered()
        described = [_describe(each) for each in gathered.responses[:_RESPONSES_DESCRIBED]]
        text = ", ".join(described)
        if gathered.is_batch:
            text = f"[{text}]"

        if self.symptom:
            symptom = f"{self.symptom} ({self.why})" if self.why else self.symptom
            text = f"{text}, then {symptom}" if text else symptom

        text = text or "nothing"
        return f"{text} @{gathered.status}" if gathered.status else text


def _describe(response: Json) -> str:
    kind = kind_of(response)
    code = dig(response, "error", "code")
    if kind == "error" and type(code) is int:
        kind = f"error {code}"
    elif kind == "error":
        kind = "error with no code"

    response_id = response.get("id")
    if response_id is None:
        return f"{kind} id=none"
    return f"{kind} id={shorten(dumps(response_id).decode(errors='replace'), 40)}"
