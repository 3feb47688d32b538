"""What came back for a case of one frame, without any judgement."""

from dataclasses import dataclass, field

from inspector.client.client import Client
from inspector.client.diagnosis import stderr_of
from inspector.client.sent import Outgoing, Sent
from inspector.scenario import silence
from inspector.scenario.mailbox import kind_of
from inspector.scenario.silence import Health
from inspector.traffic.ending import Ending
from inspector.traffic.entry import Entry
from inspector.values.lenient import dig, dumps, is_request
from refserver.protocol import headers
from refserver.protocol.framing import KEPT_OF_OVERSIZED, RawFrame
from refserver.protocol.messages import Json
from refserver.protocol.text import shorten

_RESPONSES_DESCRIBED = 5
_FRAMES_KEPT = 2


@dataclass
class Observation:
    sent: Outgoing
    # The numbers of the case's one or two exchanges in the capture.
    exchanges: list[int | None] = field(default_factory=list)
    responses: list[Json] = field(default_factory=list)
    # The last few frames from the server.
    frames: list[RawFrame] = field(default_factory=list)
    is_batch: bool = False
    status: int | None = None
    # silence, empty stream, cut stream, open stream, no exit, hang, flood or exit; or None.
    symptom: str | None = None
    why: str = ""
    # Whether the next request got a result. A live server may have switched to another era.
    is_unchanged: bool = False
    # The server's last lines, if it died or hangs.
    stderr: str = ""

    def describe(self) -> str:
        described = [_describe(each) for each in self.responses[:_RESPONSES_DESCRIBED]]
        text = ", ".join(described)
        if self.is_batch:
            text = f"[{text}]"

        if self.symptom:
            symptom = f"{self.symptom} ({self.why})" if self.why else self.symptom
            text = f"{text}, then {symptom}" if text else symptom

        text = text or "nothing"
        return f"{text} @{self.status}" if self.status else text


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


def observation_of(
    client: Client, sent: Sent, first: Sent | None, health: Health, responses_due: int
) -> Observation:
    """`sent` is the case's frame, and `first` the one before it, if it has one."""
    link = client.link
    exchanges = [each.exchange for each in (first, sent) if each]
    seen = Observation(sent.outgoing, exchanges, status=sent.status)
    seen.symptom, seen.why, seen.is_unchanged = health

    for stream in silence.streams_of(client, sent, first):
        seen.responses += silence.responses_on(stream)
        for entry in stream.entries:
            _keep_frame(seen, entry)

    has_ended_input = sent.outgoing.end_input and not link.target.url
    if link.is_flooded:
        seen.symptom = "flood"
        seen.why = ""
    elif has_ended_input and sent.ending is None:
        seen.symptom = "no exit"
    elif seen.symptom is None and sent.ending == Ending.CUT:
        seen.symptom = "cut stream"
        seen.why = sent.why
    elif seen.symptom is None:
        seen.symptom = _kind_of_silence(seen, sent, responses_due)

    if seen.symptom in ("exit", "hang"):
        seen.stderr = stderr_of(link)
    return seen


def _kind_of_silence(seen: Observation, sent: Sent, responses_due: int) -> str | None:
    has_question = any(is_request(message) for message in sent.messages)
    if seen.responses or (seen.status or 0) > 200 or has_question:
        return None

    if headers.SSE in headers.combine(sent.headers).get("content-type", ""):
        return "empty stream" if sent.ending else "open stream"
    if responses_due and not seen.status:
        return "silence"
    return None


def _keep_frame(seen: Observation, entry: Entry) -> None:
    data, value = entry.message.data, entry.message.value
    if entry.is_for_housekeeping or str(dig(value, "method")).endswith("/list_changed"):
        return

    seen.frames = [*seen.frames, RawFrame.of(data, KEPT_OF_OVERSIZED)][-_FRAMES_KEPT:]
    seen.is_batch = seen.is_batch or isinstance(value, list)
