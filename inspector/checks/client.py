"""Checks on what a client sent. The decoder, the shape checks and the header checks are the server's own."""

from collections.abc import Iterator
from typing import Any

from inspector.checks import shapes
from inspector.checks.state import SERVER_CAPABILITY, Observed
from inspector.wire.conversation import Request
from inspector.wire.lenient import dig, id_key, is_request, is_too_dense, loads, messages_in
from refserver.events.types import Frame
from refserver.protocol import codec, envelope, headers, messages, revisions
from refserver.protocol.credentials import MASK
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, Message
from refserver.protocol.revisions import Feature
from refserver.protocol.text import quote

_ANY_PARSERS_SIZE, _ANY_PARSERS_DEPTH = 2**20, 32


def check_client_frame(seen: Observed, frame: Frame) -> Iterator[Problem]:
    conversation = seen.conversation
    if seen.http_method == "DELETE":
        for asked in conversation.requests.values():
            asked.is_cancelled = True
    if seen.headers is not None and seen.http_method != "POST":
        return
    try:
        if frame.size:
            raise Problem("frame-too-large", f"the frame has {frame.size} bytes, too many to check")
        if is_too_dense(frame.data):
            raise Problem("too-many-values", "the frame has too many keys and values to check")
        value, tolerated = codec.decode(frame.data, codec.DEEPEST)
    except Problem as problem:
        conversation.unreadable_frames += 1
        # A lenient server may run it all the same, and one that does not owes no answer with this id.
        for message in filter(is_request, messages_in(loads(frame.data))):
            asked = _remember(seen, message)
            asked.fault, asked.is_excused, asked.revision = problem.error_class.name, True, None
        yield problem
        return
    # A parser may set limits, and past them it cannot read the id.
    may_be_refused = len(frame.data) > _ANY_PARSERS_SIZE or codec.deeper_than(_ANY_PARSERS_DEPTH, value)
    conversation.unreadable_frames += bool(tolerated) or isinstance(value, list) or may_be_refused
    yield from tolerated
    yield from _check_http(seen)
    if isinstance(value, list) and (revision := conversation.revision) and not revisions.has(revision, Feature.BATCHES):
        yield Problem("batch-removed", f"revision {revision} has no batches")
    items = value if isinstance(value, list) and value else [value]
    seen.is_one_way = all(messages.is_notification(item) or messages.is_reply(item) for item in items)
    for item in items:
        yield from _check_message(seen, item, in_batch=isinstance(value, list))
    for asked in seen.requests if may_be_refused or tolerated else ():
        asked.is_excused = True


def _check_http(seen: Observed) -> Iterator[Problem]:
    if seen.headers is None:
        return
    accept, content_type = seen.headers.get("accept", ""), seen.headers.get("content-type", "")
    if not {"application/json", "text/event-stream"} <= set(map(headers.media_type, accept.split(","))):
        yield Problem("accept-incomplete", f"Accept is {quote(accept) if accept else 'missing'}")
    if headers.media_type(content_type) != "application/json":
        yield Problem("content-type-not-json", f"Content-Type is {quote(content_type) if content_type else 'missing'}")


def _check_message(seen: Observed, value: Any, in_batch: bool) -> Iterator[Problem]:
    conversation, asked = seen.conversation, None
    try:
        if messages.is_reply(value):
            reply = messages.read_reply(value)
            if id_key(reply.id) not in conversation.questions:
                raise Problem("unexpected-reply", f"no request with id {quote(reply.id)} is waiting")
            conversation.client_sent(value)
            return
        if isinstance(value, dict) and "id" in value:
            earlier = conversation.requests.get(id_key(value["id"]))
            if earlier and earlier.is_owed_an_answer:
                yield Problem("id-in-flight", f"a request with id {quote(value['id'])} is still running")
                earlier.is_excused = True  # the two answers cannot be told apart
                conversation.repeated_ids[id_key(value["id"])] = None
            asked = _remember(seen, value)
            asked.is_excused = in_batch
        message = messages.read_message(value)
        if asked:
            yield from _check_request(seen, value, message, asked)
            return
        conversation.has_had_notification = True
        if message.method != "notifications/cancelled":
            messages.read_meta(message)
        conversation.client_sent(value)
    except Problem as problem:
        if asked:
            asked.fault = problem.error_class.name
        if problem.error_class.name in ("invalid-message", "invalid-id", "invalid-reply", "invalid-notification"):
            conversation.unreadable_frames += 1
            if asked:  # it is no request, so no answer is owed
                asked.is_excused = True
        yield problem


def _remember(seen: Observed, message: Json) -> Request:
    asked = seen.conversation.client_sent(message, seen.number, seen.headers)
    assert asked
    seen.requests.append(asked)
    return asked


def _check_request(seen: Observed, value: Json, message: Message, asked: Request) -> Iterator[Problem]:
    meta, stated = messages.read_meta(message), (seen.headers or {}).get(headers.VERSION)
    if envelope.is_in(value) or (stated in revisions.MODERN and message.method != "initialize"):
        _check_modern(seen, message, meta, asked)
    elif message.method != "initialize":
        yield from _check_legacy(seen, message, stated)
    revision = revisions.LEGACY[0] if message.method == "initialize" else asked.revision
    if revision and (misfit := shapes.request_misfit(message.method, revision, message.params)):
        raise Problem("invalid-params", misfit)


def _check_modern(seen: Observed, message: Message, meta: Json, asked: Request) -> None:
    version = meta.get(envelope.VERSION)
    if not isinstance(version, str):
        raise Problem("invalid-envelope", f"params._meta: {envelope.VERSION} is {quote(version)}")
    if seen.headers is not None:
        headers.check_standard(seen.headers, message, version)
    if asked.revision:
        messages.read_as(envelope.Envelope, meta, "invalid-envelope", "params._meta")
    if seen.headers is not None and message.method == "tools/call":
        mirrored = seen.conversation.server.mirrored.get(str(message.params.get("name")), {})
        readable = {name: path for name, path in mirrored.items() if seen.headers.get(name.lower()) != MASK}
        headers.check_mirrored(seen.headers, readable, message.params.get("arguments") or {})


def _check_legacy(seen: Observed, message: Message, stated: str | None) -> Iterator[Problem]:
    revision, advertised = seen.conversation.revision, seen.conversation.server.capabilities.get("legacy")
    if revision is None:
        return
    if seen.headers is not None and stated is None and revisions.has(revision, Feature.VERSION_HEADER):
        yield Problem("version-header-missing", f"the session speaks {revision}")
    elif stated not in (None, revision):
        yield Problem("version-header-differs", f"MCP-Protocol-Version is {quote(stated)}, not {revision}")
    needed = SERVER_CAPABILITY.get(message.method)
    if needed == ("completions",) and revision < revisions.FIELDS_SINCE["capabilities"]["completions"]:
        return
    if needed and advertised is not None and dig(advertised, *needed) in (None, False):
        yield Problem("server-capability-undeclared", f"{message.method} needs {'.'.join(needed)}")
