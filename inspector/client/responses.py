"""Reading the response to one request as strictly as a good client would."""

import trio

from inspector.client.client import describe_outcome
from inspector.client.diagnosis import stderr_note
from inspector.client.link import Link
from inspector.client.sent import Sent
from inspector.system.failures import CallFailed
from inspector.traffic.classes import ObservedProblem
from inspector.traffic.ending import Ending
from inspector.traffic.message import Message
from inspector.traffic.pairing import Relation
from inspector.values.lenient import MOST_VALUES, dig, is_too_dense
from refserver.protocol import messages
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, is_response
from refserver.protocol.text import shorten

_LONGEST_MESSAGE = 2000
_SECONDS_TO_EXIT = 2


def response_in(sent: Sent, request_id: str) -> Json | None:
    """The response, even a malformed one. Over HTTP, an error with no id counts too."""
    paired = sent.apparent_response_to(request_id)
    if paired is None:
        return None

    is_error_without_id = "error" in paired.message and paired.message.get("id") is None
    if paired.relation is Relation.RESPONSE or is_error_without_id:
        return paired.message
    return None


async def result_of(
    method: str, response: Json | None, sent: Sent, link: Link, timeout: float
) -> Json:
    """Raises `CallFailed`."""
    if response is None:
        raise CallFailed(f"{method} {_why_none(sent, link, timeout)}")

    [frame] = [each.frame for each in sent.responses if each.message is response]
    if is_too_dense(frame.data):
        limit = f"refinspect's limit of {MOST_VALUES:,} keys and values"
        raise CallFailed(f"the response to {method} is over {limit}")

    try:
        parsed = _read_strictly(frame, response)
    except Problem as problem:
        if link.has_ended_inside_a_frame:
            with trio.move_on_after(_SECONDS_TO_EXIT):
                await link.is_over.wait()
            raise CallFailed(f"{method} {_why_none(sent, link, timeout)}") from None
        raise CallFailed(f"the response to {method} is invalid: {problem.detail}") from None

    if parsed.error:
        message = shorten(parsed.error["message"], _LONGEST_MESSAGE)
        raise CallFailed(f"error {parsed.error['code']}: {message}", parsed.error)
    return parsed.result or {}


def _read_strictly(frame: Message, response: Json) -> messages.Response:
    refusal = frame.faults().refusal
    if refusal:
        raise refusal
    parsed = messages.read_response({**response, "id": 0})

    if not is_response(response):
        raise ObservedProblem("invalid-reply", "it has no result")
    if not isinstance(dig(parsed.result, "_meta"), dict | None):
        raise ObservedProblem("invalid-reply", "its _meta is not an object")
    return parsed


def _why_none(sent: Sent, link: Link, timeout: float) -> str:
    if sent.ending is None:
        return f"got no response for {timeout:g} s"
    if sent.status and sent.ending != Ending.CUT:
        return describe_outcome(sent)

    what = "only a part of a response" if link.has_ended_inside_a_frame else "no response"
    stderr = stderr_note(link, 2) if sent.ending == Ending.EXIT else ""
    return f"got {what}: {sent.why or sent.ending}{stderr}"
