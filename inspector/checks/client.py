"""Checks on what a client sent. They reuse the server's decoder, shape and header checks."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from inspector.checks import shapes, tools
from inspector.checks.server import check_given_up
from inspector.checks.state import SERVER_CAPABILITY, Observed, bad_meta_key
from inspector.wire.conversation import Request
from inspector.wire.lenient import dig, id_key, is_request, is_too_dense, loads, messages_in
from refserver.events.types import Frame
from refserver.protocol import codec, envelope, headers, json_limits, messages, revisions
from refserver.protocol.credentials import MASK
from refserver.protocol.errors import Problem
from refserver.protocol.messages import CANCELLED, Json, Message
from refserver.protocol.observed import ObservedProblem
from refserver.protocol.params import read_as
from refserver.protocol.revisions import Feature
from refserver.protocol.text import quote

_TIMED_OUT = re.compile(r"time(d)? ?out", re.IGNORECASE)
_ANY_PARSERS_SIZE, _ANY_PARSERS_DEPTH = 2**20, 32


def check_client_frame(seen: Observed, frame: Frame) -> Iterator[Problem]:
    conversation = seen.conversation
    if seen.http_method == "DELETE":
        conversation.has_ended = True
        for asked in conversation.requests.values():
            asked.is_cancelled = True
    if seen.http_method == "GET" and seen.path in conversation.server.endpoints:
        yield from _check_get(seen)
    if seen.headers is not None and seen.http_method != "POST":
        return
    if (
        not frame.data
        and (seen.headers or {}).get("content-length") != "0"
        and seen.headers is not None
    ):
        if seen.headers.keys() & {"content-length", "transfer-encoding"}:
            return  # the server refused it before it read the body
    try:
        if frame.size:
            raise ObservedProblem(
                "frame-too-large", f"the frame has {frame.size} bytes, too many to check"
            )
        if is_too_dense(frame.data):
            raise ObservedProblem(
                "too-many-values", "the frame has too many keys and values to check"
            )
        value, tolerated = codec.decode(frame.data, json_limits.DEEPEST)
    except Problem as problem:
        conversation.unreadable_frames += 1
        # A lenient server may still run it. A strict one need not respond with this id.
        for message in filter(is_request, messages_in(loads(frame.data))):
            asked = _remember(seen, message, frame.time)
            asked.fault, asked.is_excused, asked.revision = problem.error_class.name, True, None
        yield problem
        return
    # A parser may set limits, and past them it cannot read the id.
    may_be_refused = len(frame.data) > _ANY_PARSERS_SIZE or json_limits.deeper_than(
        _ANY_PARSERS_DEPTH, value
    )
    conversation.unreadable_frames += bool(tolerated) or isinstance(value, list) or may_be_refused
    yield from tolerated
    yield from _check_http(seen)
    if (
        isinstance(value, list)
        and (revision := conversation.revision)
        and not revisions.has(revision, Feature.BATCHES)
    ):
        yield ObservedProblem("batch-removed", f"revision {revision} has no batches")
    items = value if isinstance(value, list) and value else [value]
    seen.is_one_way = all(
        messages.is_notification(item) or messages.is_response(item) for item in items
    )
    for item in items:
        yield from _check_message(seen, item, frame.time, in_batch=isinstance(value, list))
    for asked in seen.requests if may_be_refused or tolerated else ():
        asked.is_excused = True


def _check_get(seen: Observed) -> Iterator[Problem]:
    sent, revision = seen.headers or {}, seen.conversation.revision
    if revision and headers.SSE not in map(headers.media_type, sent.get("accept", "").split(",")):
        rule = (
            "MUST",
            f"{revisions.LEGACY[0]}/basic/transports#listening-for-messages-from-the-server",
        )
        yield ObservedProblem(
            "accept-incomplete", f"the Accept of a GET is {quote(sent.get('accept'))}", rule=rule
        )
    if revision:
        yield from _check_version_header(seen, revision)


def _check_http(seen: Observed) -> Iterator[Problem]:
    if seen.headers is None:
        return
    accept, content_type = seen.headers.get("accept", ""), seen.headers.get("content-type", "")
    if not {"application/json", "text/event-stream"} <= set(
        map(headers.media_type, accept.split(","))
    ):
        yield ObservedProblem(
            "accept-incomplete", f"Accept is {quote(accept) if accept else 'missing'}"
        )
    if headers.media_type(content_type) != "application/json":
        yield ObservedProblem(
            "content-type-not-json",
            f"Content-Type is {quote(content_type) if content_type else 'missing'}",
        )


def _check_message(seen: Observed, value: Any, moment: float, in_batch: bool) -> Iterator[Problem]:
    conversation, asked = seen.conversation, None
    try:
        if messages.is_response(value):
            yield from _check_client_response(seen, value, moment)
            return
        if isinstance(value, dict) and "id" in value:
            yield from _check_id(seen, value)
            holder = conversation.by_token.get(
                id_key(token := envelope.meta_of(value).get("progressToken"))
            )
            asked = _remember(seen, value, moment)
            asked.is_excused = in_batch
            if holder and holder.is_owed_a_response:
                asked.fault = "progress-token-in-use"
                yield ObservedProblem(
                    asked.fault,
                    f"the request with id {quote(holder.id)} has the token {quote(token)}",
                )
        message = messages.read_message(value)
        yield from (
            _check_request(seen, value, message, asked)
            if asked
            else _check_notification(seen, value, message, moment)
        )
        if (key := bad_meta_key(message.params, seen.revision)) is not None:
            yield ObservedProblem("client-bad-meta-key", f"params._meta has the key {quote(key)}")
    except Problem as problem:
        if asked:
            asked.fault = problem.error_class.name
        if problem.error_class.name in (
            "invalid-message",
            "invalid-id",
            "invalid-reply",
            "invalid-notification",
        ):
            conversation.unreadable_frames += 1
            if asked:  # it is not a request, so it needs no response
                asked.is_excused = True
        yield problem


def _check_id(seen: Observed, value: Json) -> Iterator[Problem]:
    conversation, used = seen.conversation, value["id"]
    if (earlier := conversation.requests.get(id_key(used))) is None or "refused" in earlier.about:
        return
    if earlier.is_owed_a_response:
        yield ObservedProblem("id-in-flight", f"a request with id {quote(used)} is still running")
        earlier.is_excused = True  # the two responses cannot be told apart
        conversation.repeated_ids[id_key(used)] = None
    elif envelope.is_in(value):
        if "asked" in earlier.about and dig(value, "params", "inputResponses") is not None:
            yield ObservedProblem("id-reused", f"the previous round also used the id {quote(used)}")
    elif conversation.revision and not earlier.fault and earlier.revision not in revisions.MODERN:
        yield ObservedProblem("id-reused", f"the id {quote(used)} was already used in this session")
    if not earlier.has_response:
        conversation.repeated_ids[id_key(used)] = None


def _check_client_response(seen: Observed, value: Json, moment: float) -> Iterator[Problem]:
    conversation, response = seen.conversation, messages.read_response(value)
    if (question := conversation.questions.get(id_key(response.id))) is None:
        if (
            seen.headers is None or conversation.revision
        ):  # without a session, its request cannot be found
            raise ObservedProblem(
                "unexpected-reply", f"no request with id {quote(response.id)} is waiting"
            )
        return
    conversation.client_sent(value)
    for waiting in islice(
        reversed(conversation.requests.values()), 100
    ):  # the wait was the client's own
        waiting.last_active = moment
    if response.result is not None and conversation.revision and "task" not in response.result:
        if wrong := shapes.misfit(
            "client-results", question.method, conversation.revision, response.result, "result"
        ):
            yield ObservedProblem(
                "invalid-reply",
                f"{question.method}: {wrong}",
                rule=("MUST", f"{revisions.MODERN[0]}/schema"),
            )


def _check_notification(
    seen: Observed, value: Json, message: Message, moment: float
) -> Iterator[Problem]:
    conversation, target = seen.conversation, seen.conversation.request_about(value, "to-server")
    conversation.has_had_notification = True
    conversation.is_initialized = (
        conversation.is_initialized or message.method == "notifications/initialized"
    )
    if message.method != CANCELLED:
        messages.read_meta(message)
    elif target and target.method == "initialize":
        yield ObservedProblem(
            "initialize-cancelled", f"the request with id {quote(target.id)} was initialize"
        )
    elif (
        target
        and target.is_owed_a_response
        and _TIMED_OUT.search(str(message.params.get("reason")))
    ):
        yield from check_given_up(seen, target, moment)
    conversation.client_sent(value)
    if seen.revision and (
        wrong := shapes.misfit(
            "client-params", message.method, seen.revision, message.params, "params"
        )
    ):
        raise ObservedProblem("invalid-notification", wrong)


def _remember(seen: Observed, message: Json, moment: float) -> Request:
    conversation = seen.conversation
    asked = conversation.client_sent(message, seen.number, seen.headers)
    assert asked
    asked.last_active = moment
    seen.requests.append(asked)
    if asked.method == "subscriptions/listen":
        conversation.subscriptions[id_key(asked.id)] = asked
    if "logLevel" in asked.about:
        conversation.logging[id_key(asked.id)] = asked
    if asked.method == "tasks/get":
        asked.about["status"] = conversation.server.tasks.get(
            str(asked.about.get("taskId")), (None,)
        )[0]
    return asked


def _check_request(
    seen: Observed, value: Json, message: Message, asked: Request
) -> Iterator[Problem]:
    meta, stated = messages.read_meta(message), (seen.headers or {}).get(headers.VERSION)
    if envelope.is_in(value) or (stated in revisions.MODERN and message.method != "initialize"):
        _check_modern(seen, message, meta, asked)
        yield from _check_round(seen, message)
    elif message.method != "initialize":
        yield from _check_legacy(seen, message, asked)
    revision = (
        seen.conversation.offered_revision if message.method == "initialize" else asked.revision
    )
    if revision and (
        wrong := shapes.misfit(
            "client-params", message.method, revision, message.params, "params", "Request"
        )
    ):
        raise ObservedProblem(
            "invalid-params", wrong, rule=("MUST", f"{revisions.MODERN[0]}/schema")
        )
    if message.method == "tools/call" and (
        tool := seen.conversation.server.tools.get(str(message.params.get("name")))
    ):
        if wrong := tools.misfit(
            tool.get("inputSchema"), message.params.get("arguments") or {}, "arguments"
        ):
            # No clause forbids a client to send them: it is the server that must check.
            yield ObservedProblem("invalid-arguments", wrong, rule=("none", None))


def _check_round(seen: Observed, message: Message) -> Iterator[Problem]:
    given = seen.conversation.server.states.get((message.method, str(message.params.get("name"))))
    if (
        given
        and isinstance(state := message.params.get("requestState"), str)
        and hash(state) not in given
    ):
        yield ObservedProblem(
            "invalid-request-state",
            "the server did not issue this requestState for this request",
        )
    elif (
        given
        and None not in given
        and message.params.get("inputResponses")
        and "requestState" not in message.params
    ):
        yield ObservedProblem(
            "request-state-missing",
            "inputResponses was sent without the server's requestState",
        )


def _check_modern(seen: Observed, message: Message, meta: Json, asked: Request) -> None:
    version = meta.get(envelope.VERSION)
    if not isinstance(version, str):
        raise ObservedProblem(
            "invalid-envelope", f"params._meta: {envelope.VERSION} is {quote(version)}"
        )
    if seen.headers is not None:
        headers.check_standard(seen.headers, message, version)
    if asked.revision:
        read_as(envelope.Envelope, meta, "invalid-envelope", "params._meta")
    if seen.headers is not None and message.method == "tools/call":
        mirrored = seen.conversation.server.mirrored.get(str(message.params.get("name")), {})
        readable = {
            name: path
            for name, path in mirrored.items()
            if MASK not in seen.headers.get(name.lower(), "")
        }
        headers.check_mirrored(seen.headers, readable, message.params.get("arguments") or {})


def _check_version_header(seen: Observed, revision: str) -> Iterator[Problem]:
    stated = (seen.headers or {}).get(headers.VERSION)
    if (
        seen.headers is not None
        and stated is None
        and revisions.has(revision, Feature.VERSION_HEADER)
    ):
        yield ObservedProblem("version-header-missing", f"the session uses {revision}")
    elif stated not in (None, revision):
        detail = f"MCP-Protocol-Version is {quote(stated)}, not {revision}"
        yield ObservedProblem(
            "version-header-differs",
            detail,
            rule=None if revisions.has(revision, Feature.VERSION_HEADER) else ("none", None),
        )


def _check_legacy(seen: Observed, message: Message, asked: Request) -> Iterator[Problem]:
    conversation = seen.conversation
    revision, advertised = conversation.revision, conversation.server.capabilities.get("legacy")
    if (
        seen.headers is not None
        and headers.SESSION not in seen.headers
        and conversation.server.gives_sessions
    ):
        raise ObservedProblem(
            "session-missing", "Mcp-Session-Id is missing, but this server uses sessions"
        )
    if conversation.offered_revision and not revision and message.method != "ping":
        yield ObservedProblem(
            "client-request-early",
            f"{quote(message.method)} was sent before the initialize response",
        )
    if revision is None:
        return
    if not conversation.is_initialized and message.method != "ping":
        conversation.is_initialized = True  # one finding is enough
        yield ObservedProblem("initialized-missing", "notifications/initialized was not sent")
    yield from _check_version_header(seen, revision)
    tool = (
        conversation.server.tools.get(str(asked.about.get("name")))
        if message.method == "tools/call"
        else None
    )
    if (
        tool
        and revisions.has(revision, Feature.SESSION_TASKS)
        and dig(advertised, "tasks", "requests", "tools", "call") is not None
    ):
        support = dig(tool, "execution", "taskSupport") or "forbidden"
        if support == ("forbidden" if "task" in asked.about else "required"):
            yield ObservedProblem(
                "task-forbidden",
                f"the tool's taskSupport is {support}, "
                f"but the call has {'a' if 'task' in asked.about else 'no'} task",
            )
    needed = SERVER_CAPABILITY.get(message.method)
    if (
        needed == ("completions",)
        and revision < revisions.FIELDS_SINCE["capabilities"]["completions"]
    ):
        return
    if needed and advertised is not None and dig(advertised, *needed) in (None, False):
        yield ObservedProblem(
            "server-capability-undeclared", f"{message.method} needs {'.'.join(needed)}"
        )
