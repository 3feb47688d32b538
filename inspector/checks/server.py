"""Checks on what a server sent. Where the traffic leaves a doubt, there is no finding."""

from collections.abc import Iterator
from typing import Any

from inspector.checks import shapes
from inspector.checks.state import CLIENT_CAPABILITY, SERVER_CAPABILITY, Observed
from inspector.wire.conversation import Request
from inspector.wire.lenient import dig, id_key, is_too_dense, loads, messages_in
from refserver.events.types import Frame
from refserver.protocol import codec, headers, messages, revisions
from refserver.protocol.errors import CLASSES, RESERVED_CODES, RETIRED_CODES, Problem
from refserver.protocol.messages import Json
from refserver.protocol.text import quote

_METHOD_NOT_FOUND = CLASSES["method-not-found"]
# The classes whose code and status a modern server has no choice about.
_FIXED = [CLASSES[name] for name in ("header-mismatch", "unsupported-version", "capability-missing")]
_MODERN_STATUS = {row.code_in("modern"): row.status_in("modern") for row in (*_FIXED, _METHOD_NOT_FOUND)}


def check_server_frame(seen: Observed, frame: Frame) -> Iterator[Problem]:
    if frame.injected or frame.ending == "refused":
        seen.is_spoiled = True
        for asked in seen.requests:
            asked.is_excused = True
        return
    if frame.status and seen.headers is not None:
        seen.status = frame.status
        yield from _check_head(seen, frame)
    seen.is_resumable = seen.is_resumable or frame.event_id is not None
    if frame.event_id is not None and frame.data:
        if frame.event_id in seen.conversation.event_ids and seen.http_method == "GET":
            return  # replayed on a resumed stream
        seen.conversation.event_ids[frame.event_id] = None
    is_mcp = seen.headers is None or (seen.http_method in ("POST", "GET") and (seen.status or 200) < 300)
    if frame.transport == "http+sse" and frame.status:
        return  # the endpoint event, or the acceptance of a POST
    if frame.size or is_too_dense(frame.data) or (frame.data and not is_mcp):
        yield from _take_what_can_be_read(seen, frame)
    elif frame.data:
        yield from _check_data(seen, frame)
    if frame.ending and not seen.is_spoiled:
        yield from _check_ending(seen, frame.ending)


def _check_head(seen: Observed, frame: Frame) -> Iterator[Problem]:
    if seen.http_method != "POST" or not 200 <= (frame.status or 0) < 300:
        return
    kind = headers.media_type(headers.combine(frame.headers or []).get("content-type", ""))
    is_due = any(asked.is_owed_an_answer for asked in seen.requests)
    if seen.is_one_way and frame.status != 202 and not frame.data:
        yield Problem("wrong-status-for-era", f"a notification or response got HTTP {frame.status}, not 202")
    elif is_due and frame.status == 200 and kind not in ("application/json", "text/event-stream"):
        yield Problem("wrong-status-for-era", f"Content-Type is {quote(kind)}, not JSON or an event stream")


def _take_what_can_be_read(seen: Observed, frame: Frame) -> Iterator[Problem]:
    """The body of an HTTP error need not be JSON-RPC, nor have an id."""
    for message in messages_in(loads(frame.data)):
        asked = seen.conversation.requests.get(id_key(message.get("id")))
        if asked is None and len(seen.requests) == 1:
            asked = seen.requests[0]
        if asked:
            asked.is_answered = True
            if not frame.size and messages.is_error_object(message.get("error")):
                yield from _check_error(seen, asked, message["error"], frame.status)


def _check_data(seen: Observed, frame: Frame) -> Iterator[Problem]:
    not_a_message = "stray-output" if frame.transport == "stdio" else "invalid-server-message"
    try:
        value, faults = codec.decode(frame.data, codec.DEEPEST)
    except Problem as problem:
        value, faults = None, [problem]
    for fault in faults:
        name = fault.error_class.name
        if name.endswith("not-utf8"):
            is_escape = frame.text is not None and name != "frame-not-utf8"
            name = "output-unpaired-surrogate" if is_escape else "output-not-utf8"
            yield Problem(name, fault.detail, offset=fault.offset)
        elif name in ("invalid-json", "leading-bom"):
            name = not_a_message if frame.text is not None else "output-not-utf8"
            yield Problem(
                name, f"{quote(frame.data.decode(errors='surrogateescape'))}: {fault.detail}", offset=fault.offset
            )
    if value is None and faults:
        if asked := seen.conversation.requests.get(id_key(dig(loads(frame.data), "id"))):
            asked.is_answered = True  # one finding is enough
        return
    for item in value if isinstance(value, list) and value else [value]:
        if not isinstance(item, dict) or not item.keys() & {"jsonrpc", "method", "result"}:
            yield Problem(not_a_message, f"{quote(frame.text)} is JSON, but no JSON-RPC message")
        elif "method" in item:
            yield from _check_own_message(seen, item)
        else:
            yield from _check_response(seen, item, frame.status)


def _check_own_message(seen: Observed, value: Json) -> Iterator[Problem]:
    conversation = seen.conversation
    try:
        message = messages.read_message(value)
    except Problem as problem:
        yield Problem("invalid-server-message", problem.detail)
        return
    revision = next((asked.revision for asked in seen.requests if asked.revision), None) or conversation.revision
    conversation.server_sent(value)
    if message.id is not None:
        yield from _check_declared(message.method, conversation.session_capabilities)
        revision = conversation.revision or revision  # on stdio it may be the session's, beside a modern call
    if revision and (misfit := shapes.server_message_misfit(value, revision)):
        yield Problem("wrong-for-revision", misfit)
    elif message.method == "notifications/progress":
        token = message.params.get("progressToken")
        if (asked := conversation.by_token.get(id_key(token))) is None:
            yield Problem("progress-unknown-token", f"no request gave the token {quote(token)}")
        elif asked.is_answered and not asked.became_task:
            yield Problem("progress-after-end", f"the request with id {quote(asked.id)} has been answered")


def _check_declared(method: Any, capabilities: Json | None) -> Iterator[Problem]:
    needed = CLIENT_CAPABILITY.get(str(method))
    if needed and capabilities is not None and capabilities.get(needed) is None:
        yield Problem("client-capability-undeclared", f"{method} needs {needed}")


def _check_response(seen: Observed, value: Json, status: int | None) -> Iterator[Problem]:
    conversation, answered = seen.conversation, value.get("id")
    asked = conversation.requests.get(id_key(answered))
    if seen.is_one_way and seen.headers is not None:
        yield Problem("notification-answered", f"HTTP {seen.status} came with a response in its body")
        return
    if asked is None or answered is None:
        yield from _check_unmatched(seen, value)
        return
    if asked.is_answered and id_key(answered) not in conversation.repeated_ids:
        yield Problem("answered-twice", f"the request with id {quote(answered)} had been answered")
        return
    conversation.server_sent(value)
    try:
        if not messages.is_reply(value):
            raise Problem("invalid-reply", "the response has neither result nor error")
        reply = messages.read_reply({**value, "id": 0})  # a bad id that is echoed is the client's fault
    except Problem as problem:
        yield Problem("invalid-server-message", problem.detail)
        return
    if reply.error:
        yield from _check_error(seen, asked, reply.error, status)
    elif id_key(answered) not in conversation.repeated_ids:
        yield from _check_result(seen, asked, reply.result or {})


def _check_unmatched(seen: Observed, value: Json) -> Iterator[Problem]:
    conversation, answered = seen.conversation, value.get("id")
    if answered is None and conversation.unreadable_frames:
        conversation.unreadable_frames -= 1
        return
    waiting = [each for each in conversation.requests.values() if not each.is_answered]
    if retyped := next((each for each in waiting if answered is not None and _same_digits(each.id, answered)), None):
        retyped.is_answered = True
        yield Problem("id-retyped", f"the request's id is {quote(retyped.id)}, the response's {quote(answered)}")
    elif answered is None and conversation.has_had_notification and not seen.requests:
        yield Problem("notification-answered", "a response has no id, and only a notification can have drawn it")
    else:
        for asked in seen.requests:
            asked.is_excused = True  # one finding is enough
        yield Problem("id-unknown", f"no request has the id {quote(answered)}")


def _same_digits(one: object, other: object) -> bool:
    return str(one).removesuffix(".0") == str(other).removesuffix(".0")


def _check_result(seen: Observed, asked: Request, result: Json) -> Iterator[Problem]:
    revision = seen.conversation.revision if asked.method == "initialize" else asked.revision
    if (fault := CLASSES.get(asked.fault or "")) in _FIXED and fault and asked.revision and "resultType" in result:
        yield Problem("wrong-code-for-era", f"a result came where {fault.code_in('modern')} is due")
    elif revision and not asked.became_task and (misfit := shapes.result_misfit(asked.method, revision, result)):
        yield Problem("wrong-for-revision", misfit)
    if isinstance(questions := result.get("inputRequests"), dict) and asked.method != "tasks/get":
        for question in questions.values():
            yield from _check_declared(dig(question, "method"), asked.capabilities)


def _check_error(seen: Observed, asked: Request, error: Json, status: int | None) -> Iterator[Problem]:
    code, server = error["code"], seen.conversation.server
    era: revisions.Era = "modern" if asked.revision in revisions.MODERN else "legacy"
    needed = SERVER_CAPABILITY.get(asked.method)
    is_in_era = era == "legacy" or asked.method not in ("logging/setLevel", "resources/subscribe")
    is_advertised = needed and dig(server.capabilities.get(era), *needed) not in (None, False)
    if code == _METHOD_NOT_FOUND.code_in(era) and is_advertised and is_in_era and asked.revision:
        yield Problem("capability-refused", f"{asked.method} got {code}, though {'.'.join(needed or ())} is advertised")
    # Until a server has shown itself to be modern, its error may be a legacy server's answer to a probe.
    if era == "legacy" or (asked.method == "server/discover" and code not in RESERVED_CODES):
        return
    if "modern" not in server.capabilities and code not in (*RESERVED_CODES, *RETIRED_CODES):
        return
    if code in RETIRED_CODES or (code in RESERVED_CODES and code not in _MODERN_STATUS):
        yield Problem("wrong-code-for-era", f"{asked.revision} does not allow the code {code}")
    elif status and (due := _MODERN_STATUS.get(code)) and status != due:
        yield Problem("wrong-status-for-era", f"{code} came with HTTP {status}, not {due}")


def _check_ending(seen: Observed, ending: str) -> Iterator[Problem]:
    if ending in ("hung up", "unreachable", "flood"):
        return
    waiting = [each for each in seen.requests if each.is_owed_an_answer]
    is_legacy = all(each.revision not in revisions.MODERN for each in waiting)
    if (seen.is_resumable and is_legacy) or (seen.status or 200) >= 300:
        return  # the client may come back for the answer, or the status was the answer
    if ending == "cut" and waiting:
        yield Problem("stream-cut", "the response broke off before the answer")
    for asked in waiting:
        if asked.method != "subscriptions/listen":
            how = "the process ended" if ending == "exit" else "the response ended"
            yield Problem("request-unanswered", f"{how} with no answer to {quote(asked.method)}, id {quote(asked.id)}")
