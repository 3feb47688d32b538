"""Checks on a server's frames: valid JSON-RPC, and one response for each request.

A doubtful case gives no finding.
"""

from collections.abc import Iterator

from inspector.checks import http, results
from inspector.checks.state import Observed
from inspector.checks.unprompted import check_own_message
from inspector.wire.conversation import Request
from inspector.wire.lenient import dig, id_key, is_too_dense, loads, messages_in
from refserver.events.types import Frame
from refserver.protocol import codec, json_limits, messages, revisions
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json
from refserver.protocol.observed import ObservedProblem
from refserver.protocol.text import quote

# Seconds without a response before the client left. The first limit gives a note. The second means
# that the request hung. The third replaces it if the request does work or waits for the start.
_NOTED, _HUNG, _HUNG_AT_WORK = 0.5, 2, 10
_DOES_WORK = ("initialize", "server/discover", "tools/call", "prompts/get", "resources/read")
_STAYS_OPEN = ("subscriptions/listen", "tasks/result")


def check_server_frame(seen: Observed, frame: Frame) -> Iterator[Problem]:
    if frame.injected or frame.ending == "refused":
        seen.is_spoiled = True
        for asked in seen.requests:
            asked.is_excused = True
        return
    if frame.transport == "http+sse" and frame.status:
        return  # the endpoint event, or the acceptance of a POST
    if frame.status and seen.headers is not None:
        seen.status = frame.status
        yield from http.check_head(seen, frame)
    if frame.ending == "partial":
        return
    if frame.ending == "unterminated":
        yield ObservedProblem(
            "event-unterminated", f"the stream has no blank line after {quote(frame.text or '')}"
        )
        return
    seen.is_resumable = seen.is_resumable or frame.event_id is not None
    if frame.event_id is not None and frame.data and seen.headers is not None:
        earlier = seen.conversation.event_ids.get(frame.event_id)
        seen.conversation.event_ids[frame.event_id] = content = hash(frame.data)
        if earlier == content and seen.http_method == "GET":
            return  # replayed on a resumed stream
        if earlier not in (None, content) and seen.revision not in revisions.MODERN:
            rule = "MUST", f"{revisions.LEGACY[0]}/basic/transports#resumability-and-redelivery"
            yield ObservedProblem(
                "wrong-stream", f"the event id {quote(frame.event_id)} was already used", rule=rule
            )
    is_stream = seen.http_method == "GET" and not frame.status
    is_mcp = seen.headers is None or (
        (seen.http_method == "POST" or is_stream) and (seen.status or 200) < 300
    )
    if frame.size or is_too_dense(frame.data) or (frame.data and not is_mcp):
        yield from _take_what_can_be_read(seen, frame)
    elif frame.data and not (
        frame.ending in ("hung up", "flood") and frame.status
    ):  # half a body proves nothing
        yield from _check_data(seen, frame)
    if frame.ending and not seen.is_spoiled:
        yield from _check_ending(seen, frame)


def _take_what_can_be_read(seen: Observed, frame: Frame) -> Iterator[Problem]:
    """The body of an HTTP error need not be JSON-RPC, nor have an id."""
    for message in messages_in(loads(frame.data)):
        asked = seen.conversation.requests.get(id_key(message.get("id")))
        if asked is None and len(seen.requests) == 1:
            asked = seen.requests[0]
        if asked and "method" not in message:
            asked.has_response, asked.has_result = True, "result" in message
            if not frame.size and messages.is_error_object(message.get("error")):
                yield from results.check_error(seen, asked, message["error"], frame.status)


def _check_data(seen: Observed, frame: Frame) -> Iterator[Problem]:
    not_a_message = "stray-output" if frame.transport == "stdio" else "invalid-server-message"
    try:
        value, faults = codec.decode(frame.data, json_limits.DEEPEST)
    except Problem as problem:
        value, faults = None, [problem]
    for fault in faults:
        name = fault.error_class.name
        if name.endswith("not-utf8"):
            is_escape = frame.text is not None and name != "frame-not-utf8"
            name = "output-unpaired-surrogate" if is_escape else "output-not-utf8"
            yield ObservedProblem(name, fault.detail, offset=fault.offset)
        elif name in ("invalid-json", "leading-bom"):
            name = not_a_message if frame.text is not None else "output-not-utf8"
            yield ObservedProblem(
                name,
                f"{quote(frame.data.decode(errors='surrogateescape'))}: {fault.detail}",
                offset=fault.offset,
            )
    if value is None and faults:
        if asked := seen.conversation.requests.get(id_key(dig(loads(frame.data), "id"))):
            asked.has_response = True  # one finding is enough
        return
    for item in value if isinstance(value, list) and value else [value]:
        if not isinstance(item, dict) or not item.keys() & {"jsonrpc", "method", "result"}:
            yield ObservedProblem(
                not_a_message, f"{quote(frame.text)} is JSON, but not a JSON-RPC message"
            )
        elif "method" in item:
            yield from check_own_message(seen, item, frame.time)
        else:
            yield from _check_response(seen, item, frame.status)


def _check_response(seen: Observed, value: Json, status: int | None) -> Iterator[Problem]:
    conversation, response_id = seen.conversation, value.get("id")
    asked = conversation.requests.get(id_key(response_id))
    if seen.is_one_way and seen.headers is not None:
        yield ObservedProblem(
            "notification-answered", f"the body of the HTTP {seen.status} contains a response"
        )
        return
    if seen.http_method == "GET" and "last-event-id" not in (seen.headers or {}):
        yield ObservedProblem(
            "wrong-stream", "a response was sent on a GET stream that is not a resumption"
        )
    if seen.http_method == "GET" and not conversation.revision:
        return  # without a session, its request cannot be found
    if asked is None or response_id is None:
        yield from _check_unmatched(seen, value)
        return
    if asked.has_response and id_key(response_id) not in conversation.repeated_ids:
        yield ObservedProblem(
            "answered-twice", f"the request with id {quote(response_id)} already had a response"
        )
        return
    conversation.server_sent(value)
    try:
        if not messages.is_response(value):
            raise ObservedProblem("invalid-reply", "the response has neither result nor error")
        response = messages.read_response(
            {**value, "id": 0}
        )  # a bad id that is echoed is the client's fault
    except Problem as problem:
        yield ObservedProblem("invalid-server-message", problem.detail)
        return
    if response.error:
        yield from results.check_error(seen, asked, response.error, status)
    elif id_key(response_id) not in conversation.repeated_ids:
        yield from results.check_result(seen, asked, response.result or {})


def _check_unmatched(seen: Observed, value: Json) -> Iterator[Problem]:
    conversation, response_id = seen.conversation, value.get("id")
    if response_id is None and conversation.unreadable_frames:
        conversation.unreadable_frames -= 1
        return
    waiting = [each for each in conversation.requests.values() if not each.has_response]
    if retyped := next(
        (
            each
            for each in waiting
            if response_id is not None and _same_digits(each.id, response_id)
        ),
        None,
    ):
        retyped.has_response = True
        yield ObservedProblem(
            "id-retyped",
            f"the request's id is {quote(retyped.id)}, the response's {quote(response_id)}",
        )
    elif response_id is None and conversation.has_had_notification and not seen.requests:
        yield ObservedProblem(
            "notification-answered",
            "a response has no id, and can only be for a notification",
        )
    else:
        for asked in seen.requests:
            asked.is_excused = True  # one finding is enough
        yield ObservedProblem("id-unknown", f"no request has the id {quote(response_id)}")


def _same_digits(one: object, other: object) -> bool:
    return str(one).removesuffix(".0") == str(other).removesuffix(".0")


def _check_ending(seen: Observed, frame: Frame) -> Iterator[Problem]:
    waiting = [each for each in seen.requests if each.is_owed_a_response]
    if frame.ending in ("hung up", "unreachable", "flood"):
        for asked in waiting:
            asked.is_cancelled = True
            if frame.ending == "hung up":
                yield from check_given_up(seen, asked, frame.time)
        return
    is_legacy = all(each.revision not in revisions.MODERN for each in waiting)
    if seen.is_resumable and is_legacy:
        return  # the client may resume the stream to get the response
    if frame.ending == "cut" and waiting:
        yield ObservedProblem("stream-cut", "the stream broke off before the JSON-RPC response")
    for asked in waiting:
        asked.is_excused = True
        if asked.method != "subscriptions/listen" and not _is_probe(seen, asked):
            how = "the process ended" if frame.ending == "exit" else "the HTTP response ended"
            yield ObservedProblem(
                "request-unanswered",
                f"{how} with no response to {quote(asked.method)}, id {quote(asked.id)}",
            )


def check_given_up(
    seen: Observed, asked: Request, moment: float, *, is_pending: bool = False
) -> Iterator[Problem]:
    """The client has stopped waiting. It may do so, but a long wait means that the request hung.

    A request `is_pending` if it is the capture that ends.
    """
    silence = moment - asked.last_active
    if (
        asked.method in _STAYS_OPEN
        or _is_probe(seen, asked)
        or (silence < _NOTED and not is_pending)
    ):
        return
    is_hung = silence >= (_HUNG_AT_WORK if asked.method in _DOES_WORK else _HUNG)
    name = (
        "request-hung"
        if is_hung and not (is_pending and seen.is_resumable) and not seen.conversation.questions
        else "request-abandoned"
    )
    yield ObservedProblem(
        name, f"{quote(asked.method)}, id {quote(asked.id)}, got no response for {silence:.1f} s"
    )


def _is_probe(seen: Observed, asked: Request) -> bool:
    """A legacy server may ignore `server/discover`."""
    return (
        asked.method == "server/discover" and "modern" not in seen.conversation.server.capabilities
    )
