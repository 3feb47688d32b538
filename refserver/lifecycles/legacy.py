"""The legacy lifecycle: revisions 2025-11-25 and earlier.

Opening. The client sends `initialize`, with its revision and capabilities. The server keeps them in
a `Session`, and responds with its own. The client then sends `notifications/initialized`.

A handler's question. The server sends a request of its own to the client, and the handler waits.
The client's response arrives as a separate frame, and the handler goes on from where it was.
"""

from typing import Any

import trio

from refserver.core.call import Call
from refserver.core.changes import LISTS, list_changed
from refserver.core.exchange import Exchange
from refserver.core.question import Question, is_incomplete_answer
from refserver.core.session import ClientProfile, ServerRequest, Session
from refserver.features import methods, session_tasks, subscriptions
from refserver.features.registry import Method, Registry
from refserver.handlers.context import BecomeTask
from refserver.handlers.exceptions import ClientError
from refserver.protocol import envelope, fitting, headers, messages, revisions, skimming
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, Message, RequestId, present
from refserver.protocol.params import Params, read_as
from refserver.protocol.revisions import Feature
from refserver.protocol.text import quote

# Admitting a message.


def check_session(exchange: Exchange, value: Any) -> None:
    """On Streamable HTTP, every message but `initialize` must name its session in a header."""
    if not exchange.is_http:
        return  # on stdio, the process has at most one session, so there is nothing to name

    has_method = isinstance(value, dict) and "method" in value
    is_initialize = has_method and value["method"] == "initialize"

    if headers.SESSION not in exchange.headers:
        # A value that is not a message at all gets the error that says so, a step later.
        is_message = has_method or isinstance(value, list) or messages.is_response(value)
        if is_initialize or not is_message:
            return

    session = require_session(exchange)
    if not is_initialize:
        check_version_header(exchange, session)


def check_batch(exchange: Exchange, values: list[Any]) -> None:
    for value in values:
        if isinstance(value, dict) and value.get("method") == "initialize":
            raise Problem("invalid-batch", "the batch holds initialize")

    check_session(exchange, values)
    session = exchange.peer.session
    if session is None:
        raise Problem("invalid-batch", "a batch needs a session: send initialize first")

    revision = session.client.revision
    if not revisions.has(revision, Feature.BATCHES):
        exchange.tolerate(Problem("batch-removed", f"revision {revision} has no batches"))


def admit_request(registry: Registry, exchange: Exchange, message: Message, meta: Json) -> Call:
    session = exchange.peer.session

    # `server/discover` is let through to get "Method not found", which makes a client fall back.
    if session is None and message.method not in ("initialize", "ping", "server/discover"):
        raise _no_session(exchange)
    serve = methods.for_request(registry, message.method, "legacy", _methods_of(session))

    if message.method == "initialize":
        session = _open_session(exchange, message)
    elif session and not session.is_initialized and message.method != "ping":
        detail = "the client has not sent notifications/initialized"
        exchange.tolerate(Problem("initialized-missing", detail))

    if session:
        exchange.peer.latest_revision = session.client.revision
        assert message.id is not None
        _check_id_is_new(exchange, session, message.id)
    return LegacyCall(exchange, message, meta=meta, client=_client_of(session), serve=serve)


def admit_notification(
    registry: Registry, exchange: Exchange, message: Message, meta: Json
) -> Call | None:
    session = exchange.peer.session

    if session and message.method == "notifications/initialized":
        session.is_initialized = True
        # From now on, the client is told of changes to any list, without asking.
        session.listener.topics.update(list_changed(kind) for kind in LISTS)

    if message.method in _NEED_NO_HANDLER and message.method not in registry.notifications:
        return None
    serve = methods.for_notification(registry, message.method, _methods_of(session))

    if session:
        exchange.peer.latest_revision = session.client.revision
    return LegacyCall(exchange, message, meta=meta, client=_client_of(session), serve=serve)


def take_response(exchange: Exchange, value: Json) -> None:
    """Give the response to the handler that waits for it, in `LegacyCall._request`."""
    request = _pop_waiting_request(exchange, value.get("id"))

    try:
        response = messages.read_response(value)
    except Problem as problem:
        if request:
            request.fail(f"the response to {request.method} is invalid: {problem.detail}")
        raise

    if request is None:
        raise Problem("unexpected-reply", f"no request with id {quote(value.get('id'))} is waiting")
    request.resolve(response)


def take_unparsable_frame(exchange: Exchange, frame: bytes, problem: Problem) -> None:
    """Rule A: if the frame was a response, report that, and fail its request at once."""
    session = exchange.peer.session
    if session is None or not session.waiting:
        return

    readable_part = skimming.skim(frame)
    if "method" in readable_part:
        return

    request_id = readable_part.get("id")
    if request_id is None and len(session.waiting) == 1:
        # With only one request waiting, the frame is taken to be its response.
        request_id = next(iter(session.waiting))

    request = _pop_waiting_request(exchange, request_id)
    if request:
        detail = f"the response to {request.method} cannot be parsed: {problem.detail}"
        unparsable = Problem("reply-unparsable", detail, offset=problem.offset)
        exchange.recorder.classify(unparsable, request.method, request.id)
        request.fail(detail)


def _pop_waiting_request(exchange: Exchange, request_id: object) -> ServerRequest | None:
    session = exchange.peer.session
    if session is None or not messages.is_id(request_id):
        return None

    request = session.waiting.pop(request_id, None)
    if request:
        exchange.recorder.parent = request.exchange
    return request


# Running a call, and asking the client.

# How many times a form is sent to a client that leaves out a required field.
_TRIES_OF_A_FORM = 3
_SECONDS_TO_SEND_CANCELLATION = 0.1


class LegacyCall(Call):
    async def result(self) -> Json:
        try:
            result = await self.serve(self)
        except BecomeTask:
            return session_tasks.create(self)
        return methods.fit_result(self, result, METHODS)

    async def ask(self, question: Question) -> Any:
        """Send the question as a request, and wait for the client's response."""
        tries_left = _TRIES_OF_A_FORM
        while True:
            result = await self._request(question)
            tries_left -= 1

            try:
                return question.read(result)
            except Problem as problem:
                if not is_incomplete_answer(problem) or tries_left == 0:
                    raise ClientError(problem.detail) from None
                self.classify(problem)

    async def _request(self, question: Question) -> Json:
        if self.exchange.peer.input_has_ended:
            raise ClientError("the client's input has ended, so it cannot respond")

        method = question.method
        params = fitting.fit(self.client.revision, method, question.params)
        timeout = self.exchange.settings.ask_timeout
        request = self.session.new_request(method, self.exchange.recorder.number)

        was_sent = False
        try:
            was_sent = await self.send(messages.request(request.id, method, params), needed=True)
            if not was_sent:
                raise ClientError(f"{method} could not be sent")

            with trio.move_on_after(timeout):
                await request.settled.wait()  # `take_response` settles it
        finally:
            self.session.waiting.pop(request.id, None)
            if was_sent and not request.settled.is_set():
                await self._cancel(request)

        if request.response is None:
            timed_out = f"{method} had no response within {timeout:g} s (--ask-timeout)"
            raise ClientError(request.failure or timed_out)

        error = request.response.error
        if error:
            raise ClientError(f"{method} got the error {error['code']} {quote(error['message'])}")
        return request.response.result or {}

    async def _cancel(self, request: ServerRequest) -> None:
        """Tell the client that no answer is needed. Shielded, as this call may be cancelled too."""
        with trio.move_on_after(_SECONDS_TO_SEND_CANCELLATION, shield=True):
            await self.notify(messages.CANCELLED, {"requestId": request.id}, needed=True)

    async def send_frame(self, frame: bytes, *, needed: bool) -> bool:
        # The handler of a notification has no response stream, so it uses the session's own.
        if self.id is None:
            await self.exchange.peer.push(frame)
            return True
        return await super().send_frame(frame, needed=needed)


# Knowing the client: the session.


class _InitializeParams(Params):
    protocol_version: str
    capabilities: envelope.Capabilities
    client_info: envelope.Implementation


def _open_session(exchange: Exchange, initialize: Message) -> Session:
    """This runs in `admit`, before the response is sent, so the next frame finds the session."""
    if exchange.peer.session:
        revision = exchange.peer.session.client.revision
        raise Problem("already-initialized", f"this session already uses {revision}")

    params = read_as(_InitializeParams, initialize.params)
    client = ClientProfile(
        revision=revisions.negotiate(params.protocol_version),
        capabilities=initialize.params["capabilities"],
        info=initialize.params["clientInfo"],
        log_level="debug",  # a session gets every log message until it sends logging/setLevel
    )

    session = Session(client, initialize.id, exchange.recorder.number)
    exchange.open_session(session)
    return session


def require_session(exchange: Exchange) -> Session:
    """The session that an HTTP request names. The transport has already looked it up."""
    if exchange.peer.session:
        return exchange.peer.session

    session_id = exchange.headers.get(headers.SESSION)
    if session_id is None:
        detail = "Mcp-Session-Id is missing: send initialize first"
        if exchange.settings.era == "dual":
            detail += f", or put {envelope.VERSION} in params._meta"
        raise Problem("session-missing", detail)

    if exchange.caller:
        detail = f"no session of this caller has the id {quote(session_id)}"
    else:
        detail = f"no session has the id {quote(session_id)}"
    raise Problem("session-unknown", detail)


def check_version_header(exchange: Exchange, session: Session) -> None:
    agreed = session.client.revision
    sent = exchange.headers.get(headers.VERSION)

    if sent is None:
        if revisions.has(agreed, Feature.VERSION_HEADER):
            detail = f"MCP-Protocol-Version is missing; the session uses {agreed}"
            exchange.tolerate(Problem("version-header-missing", detail))
    elif sent not in revisions.LEGACY:
        detail = f"MCP-Protocol-Version is {quote(sent)}, not {agreed}"
        raise Problem("version-header-invalid", detail)
    elif sent != agreed:
        detail = f"MCP-Protocol-Version is {sent} but the session uses {agreed}"
        exchange.tolerate(Problem("version-header-differs", detail))


def _check_id_is_new(exchange: Exchange, session: Session, request_id: RequestId) -> None:
    if request_id not in session.used_ids:
        session.used_ids.add(request_id)
    elif request_id not in exchange.peer.running:  # the pipeline has classified an id in flight
        detail = f"this session has already had a request with id {quote(request_id)}"
        exchange.tolerate(Problem("id-reused", detail))


def _no_session(exchange: Exchange) -> Problem:
    detail = "there is no session: send initialize first"
    if exchange.peer.served_eras == "dual":
        detail += f", or put {envelope.VERSION} and {envelope.CAPABILITIES} in params._meta"
    return Problem("no-lifecycle", detail, message=f"Invalid params: {detail}")


def _client_of(session: Session | None) -> ClientProfile:
    if session:
        return session.client
    # A ping or a notification may come before `initialize`, from a client that is still unknown.
    return ClientProfile(revisions.NEWEST["legacy"], capabilities={})


# The methods of this era.


async def _initialize(registry: Registry, call: Call) -> Json:
    return present(
        protocolVersion=call.client.revision,
        capabilities=methods.capabilities_of(registry) | {"tasks": session_tasks.CAPABILITY},
        serverInfo=registry.info,
        instructions=registry.instructions,
    )


async def _ping(registry: Registry, call: Call) -> Json:
    return {}


class _SetLevelParams(Params):
    level: envelope.LogLevel


async def _set_level(registry: Registry, call: Call) -> Json:
    call.client.log_level = read_as(_SetLevelParams, call.params).level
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

_NEED_NO_HANDLER = (
    "notifications/initialized",
    "notifications/progress",
    "notifications/roots/list_changed",
)


def _methods_of(session: Session | None) -> dict[str, Method]:
    if session and revisions.has(session.client.revision, Feature.SESSION_TASKS):
        return _METHODS_WITH_TASKS
    return METHODS
