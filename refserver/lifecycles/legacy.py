"""The legacy lifecycle, 2025-11-25 and earlier: `initialize` opens a session, and the server may send requests."""

from functools import partial
from typing import Any

import trio

from refserver.core.call import Call
from refserver.core.changes import LISTS, list_changed
from refserver.core.exchange import Exchange
from refserver.core.job import INCOMPLETE, Question
from refserver.core.peer import ClientProfile, Waiter
from refserver.features import methods, session_tasks, subscriptions
from refserver.features.registry import Method, Registry
from refserver.handlers.context import BecomeTask
from refserver.handlers.exceptions import ClientError
from refserver.protocol import codec, envelope, headers, revisions
from refserver.protocol.errors import Problem
from refserver.protocol.messages import (
    CANCELLED,
    Json,
    Message,
    Params,
    Reply,
    is_id,
    is_response,
    present,
    read_as,
    read_response,
    request,
)
from refserver.protocol.revisions import Feature
from refserver.protocol.text import quote

# How often a form is put to a client that leaves a required field out.
_TRIES = 3


def check_session(exchange: Exchange, value: Any) -> None:
    """On Streamable HTTP, every message but `initialize` must name its session."""
    if not exchange.is_http:
        return
    is_initialize = isinstance(value, dict) and value.get("method") == "initialize"
    is_message = (
        isinstance(value, list)
        or is_response(value)
        or (isinstance(value, dict) and "method" in value)
    )
    # A value that is no message at all gets the error that says so, and not one about a missing session.
    if headers.SESSION in exchange.headers or (is_message and not is_initialize):
        session = require_session(exchange)
        if not is_initialize:
            check_version_header(exchange, session)


def take_reply(exchange: Exchange, value: Json) -> None:
    waiter = _take_waiter(exchange, value.get("id"))
    try:
        reply = read_response(value)
    except Problem as problem:
        if waiter:
            waiter.settle(f"the reply to {waiter.method} is invalid: {problem.detail}")
        raise
    if waiter is None:
        raise Problem("unexpected-reply", f"no request with id {quote(value.get('id'))} is waiting")
    waiter.settle(reply)


def admit(registry: Registry, exchange: Exchange, message: Message, meta: Json) -> Call | None:
    session, is_request = exchange.peer.session, message.id is not None
    if session and not is_request and message.method == "notifications/initialized":
        session.initialized = True
        exchange.peer.listener.topics.update(map(list_changed, LISTS))
    if (
        not session
        and is_request
        and message.method not in ("initialize", "ping", "server/discover")
    ):
        raise _no_session(exchange)
    has_tasks = session and revisions.has(session.revision, Feature.SESSION_TASKS)
    serve = methods.find(registry, message, "legacy", _METHODS_WITH_TASKS if has_tasks else METHODS)
    if serve is None:
        return None
    if is_request and message.method == "initialize":
        session = _open_session(exchange, message.params)
        exchange.peer.initialize_id = message.id
    elif session and is_request and not session.initialized and message.method != "ping":
        exchange.tolerate(Problem("initialized-missing", "notifications/initialized has not come"))
    if session:
        exchange.peer.latest_revision = session.revision
        if (
            message.id is not None
            and not exchange.peer.use_id(message.id)
            and message.id not in exchange.peer.jobs
        ):
            exchange.tolerate(
                Problem(
                    "id-reused",
                    f"this session has already had a request with id {quote(message.id)}",
                )
            )
    client = session or ClientProfile(revisions.NEWEST["legacy"], {})
    bound = partial(serve, registry)
    return Call(
        message.id,
        message.method,
        exchange.recorder,
        exchange,
        message.params,
        meta,
        client,
        bound,
        ask,
    )


async def run(call: Call) -> Json:
    try:
        return await methods.result_of(call, METHODS)
    except BecomeTask:
        return session_tasks.create(call)


async def ask(call: Call, question: Question) -> Any:
    """Send a request to the client, and wait for its reply."""
    for tries_left in reversed(range(_TRIES)):
        result = await _request(call, question)
        try:
            return question.read(result)
        except Problem as problem:
            if problem.error_class.name != INCOMPLETE or not tries_left:
                raise ClientError(problem.detail) from None
            call.classify(problem)
    raise AssertionError("the last try returns or raises")


async def _request(call: Call, question: Question) -> Json:
    peer, timeout = call.exchange.peer, call.exchange.settings.ask_timeout
    peer.questions_asked += 1
    # Not a bare number, so that a damaged frame's id cannot be mistaken for one of the client's own.
    waiter = Waiter(f"server-{peer.questions_asked}", question.method, call.recorder.number)
    params = revisions.fit(call.client.revision, question.method, question.params)
    if peer.has_left:
        raise ClientError("the client's input has ended, so it cannot reply")
    peer.waiting[waiter.id] = waiter
    was_sent = False
    try:
        was_sent = await call.send(request(waiter.id, question.method, params), needed=True)
        if not was_sent:
            raise ClientError(f"{question.method} could not be sent")
        with trio.move_on_after(timeout):
            await waiter.settled.wait()
    finally:
        peer.waiting.pop(waiter.id, None)
        if was_sent and waiter.outcome is None:
            with trio.move_on_after(0.1, shield=True):
                await call.notify(CANCELLED, {"requestId": waiter.id}, needed=True)
    match waiter.outcome:
        case Reply(result=dict() as result):
            return result
        case Reply(error=dict() as error):
            raise ClientError(
                f"{question.method} was answered with {error['code']} {quote(error['message'])}"
            )
        case why:
            raise ClientError(
                why or f"{question.method} had no reply within {timeout:g} s (--ask-timeout)"
            )


def fail_if_unparsable_reply(exchange: Exchange, frame: bytes, problem: Problem) -> None:
    """Rule A: if the frame that could not be parsed was a reply, report that and fail its request at once."""
    if not (waiting := exchange.peer.waiting):
        return
    found = codec.skim(frame)
    if "method" in found:
        return
    only_one = next(iter(waiting)) if len(waiting) == 1 else None
    waiter = _take_waiter(exchange, only_one if found.get("id") is None else found["id"])
    if waiter:
        detail = f"the reply to {waiter.method} cannot be parsed: {problem.detail}"
        exchange.recorder.classify(
            Problem("reply-unparsable", detail, offset=problem.offset),
            method=waiter.method,
            request_id=waiter.id,
        )
        waiter.settle(detail)


def _take_waiter(exchange: Exchange, reply_id: object) -> Waiter | None:
    waiter = exchange.peer.waiting.pop(reply_id, None) if is_id(reply_id) else None
    if waiter:
        exchange.recorder.parent = waiter.exchange
    return waiter


def require_session(exchange: Exchange) -> ClientProfile:
    if exchange.peer.session:
        return exchange.peer.session
    if (session_id := exchange.headers.get(headers.SESSION)) is not None:
        raise Problem(
            "session-unknown",
            f"no session{' of this caller' * bool(exchange.caller)} has the id {quote(session_id)}",
        )
    modern_way = (
        f", or put {envelope.VERSION} in params._meta" if exchange.settings.era == "dual" else ""
    )
    raise Problem(
        "session-missing", f"Mcp-Session-Id is missing: send initialize first{modern_way}"
    )


def check_version_header(exchange: Exchange, session: ClientProfile) -> None:
    if (sent := exchange.headers.get(headers.VERSION)) is None:
        if revisions.has(session.revision, Feature.VERSION_HEADER):
            exchange.tolerate(
                Problem("version-header-missing", f"the session speaks {session.revision}")
            )
    elif sent not in revisions.LEGACY:
        raise Problem(
            "version-header-invalid",
            f"MCP-Protocol-Version is {quote(sent)}, not {session.revision}",
        )
    elif sent != session.revision:
        detail = f"MCP-Protocol-Version is {sent} but the session speaks {session.revision}"
        exchange.tolerate(Problem("version-header-differs", detail))


def _no_session(exchange: Exchange) -> Problem:
    detail = "there is no session: send initialize first"
    if exchange.peer.served_eras == "dual":
        detail += f", or put {envelope.VERSION} and {envelope.CAPABILITIES} in params._meta"
    return Problem("no-lifecycle", detail, message=f"Invalid params: {detail}")


class _Initialize(Params):
    protocol_version: str
    capabilities: envelope.Capabilities
    client_info: envelope.Implementation


def _open_session(exchange: Exchange, params: Json) -> ClientProfile:
    if exchange.peer.session:
        raise Problem(
            "already-initialized", f"this session already speaks {exchange.peer.session.revision}"
        )
    revision = revisions.negotiate(read_as(_Initialize, params).protocol_version)
    exchange.open_session(
        session := ClientProfile(revision, params["capabilities"], params["clientInfo"], "debug")
    )
    return session


async def _initialize(registry: Registry, call: Call) -> Json:
    capabilities = methods.CAPABILITIES | {"tasks": session_tasks.CAPABILITY}
    about = present(
        capabilities=capabilities, serverInfo=registry.info, instructions=registry.instructions
    )
    return {"protocolVersion": call.client.revision, **about}


async def _ping(registry: Registry, call: Call) -> Json:
    return {}


class _SetLevel(Params):
    level: envelope.LogLevel


async def _set_level(registry: Registry, call: Call) -> Json:
    call.client.log_level = read_as(_SetLevel, call.params).level
    return {}


METHODS: dict[str, Method] = {
    **methods.SHARED,
    "initialize": _initialize,
    "ping": _ping,
    "logging/setLevel": _set_level,
    "resources/subscribe": subscriptions.subscribe,
    "resources/unsubscribe": subscriptions.unsubscribe,
}
_METHODS_WITH_TASKS = METHODS | session_tasks.METHODS
