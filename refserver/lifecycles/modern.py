"""The modern lifecycle: revision 2026-07-28.

Opening. There is none, and there is no session. Each request states the client's revision and
capabilities in its envelope. `server/discover` only describes the server, and a client may skip it.

A handler's question. The server never sends a request. It ends the call, and responds with an
`input_required` result that holds the question. The client sends the request again, with a new id,
with the answer in `params.inputResponses` under the question's key, and with the result's
`requestState`. The handler then runs again from the top. Each of these tries is a *round*.
"""

from typing import Any

import trio

from refserver.core.call import Call
from refserver.core.exchange import Exchange
from refserver.core.question import Answer, Question, is_incomplete_answer
from refserver.core.session import ClientProfile
from refserver.features import methods, subscriptions, tasks
from refserver.features.registry import Method, Registry
from refserver.handlers.context import BecomeTask
from refserver.handlers.exceptions import leaves
from refserver.lifecycles import request_state
from refserver.protocol import envelope, headers, revisions
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, Message, present
from refserver.protocol.params import read_as
from refserver.protocol.text import quote

# Admitting a message.


def check_session(exchange: Exchange, value: Any) -> None:
    """There are no sessions. If the client sends a session id, it is ignored."""


def check_batch(exchange: Exchange, values: list[Any]) -> None:
    raise Problem("invalid-batch", "the modern lifecycle has no batches")


def admit_request(registry: Registry, exchange: Exchange, message: Message, meta: Json) -> Call:
    client = _read_envelope(exchange, message, meta)
    exchange.peer.latest_revision = client.revision

    serve = methods.for_request(registry, message.method, "modern", METHODS)
    return ModernCall(exchange, message, meta=meta, client=client, serve=serve)


def admit_notification(
    registry: Registry, exchange: Exchange, message: Message, meta: Json
) -> Call | None:
    serve = methods.for_notification(registry, message.method, METHODS)

    # A notification has no envelope, so nothing is known about its client.
    client = ClientProfile(str(exchange.route.revision), capabilities={})
    return ModernCall(exchange, message, meta=meta, client=client, serve=serve)


def take_response(exchange: Exchange, value: Json) -> None:
    raise Problem("invalid-reply", "a modern server sends no requests, so it takes no responses")


def take_unparsable_frame(exchange: Exchange, frame: bytes, problem: Problem) -> None:
    """The frame cannot have been a response that a modern call waits for."""


# Running a call, and asking the client.

_METHODS_THAT_MAY_ASK = ("tools/call", "prompts/get", "resources/read")

# The results that carry cache hints, and who may share a cached copy.
_CACHE_SCOPES = {
    "server/discover": "public",
    "tools/list": "public",
    "prompts/list": "public",
    "resources/list": "public",
    "resources/templates/list": "public",
    "resources/read": "private",
}


class _InputRequired(BaseException):
    """Unwinds the handler, to end the round. A handler's `except Exception` does not catch it."""

    def __init__(self, question: Question) -> None:
        self.question = question


class ModernCall(Call):
    # These are set after `__init__`. Without slots, Python would build a dict for each call.
    __slots__ = ("_answers", "_used_answers")

    # The client's answers in this round and in earlier ones, by the key of their question.
    _answers: dict[str, Answer]
    # Those that the handler has used in this round. `requestState` carries them to the next.
    _used_answers: dict[str, Answer]

    async def result(self) -> Json:
        self._answers = {}
        self._used_answers = {}
        if self.method in _METHODS_THAT_MAY_ASK:
            self._answers = request_state.answers_so_far(self)

        try:
            served = await self.serve(self)
            result = {"resultType": "complete", **methods.fit_result(self, served, METHODS)}
            scope = _CACHE_SCOPES.get(self.method, self.cache_scope)
            if scope:
                result.update(self._cache_hints(scope))
        except (_InputRequired, BecomeTask, BaseExceptionGroup) as interruption:
            result = self._end_round(interruption)

        # With no `initialize`, each result says which server it is from.
        server_info = self.exchange.runtime.info
        result["_meta"] = {**result.get("_meta", {}), envelope.SERVER_INFO: server_info}
        return result

    async def ask(self, question: Question) -> Any:
        """Return the answer if the client has sent it. Otherwise end the round, to get it."""
        if self.method not in _METHODS_THAT_MAY_ASK:
            allowed = ", ".join(_METHODS_THAT_MAY_ASK)
            raise RuntimeError(f"on the modern lifecycle only {allowed} can ask the client")

        if not question.is_answered_by(self._answers.get(question.key)):
            raise _InputRequired(question)
        answer = self._answers[question.key]

        try:
            if answer.digest is None:
                detail = f"{quote(question.key)} is answered with no requestState"
                self.exchange.tolerate(Problem("request-state-missing", detail))
            value = question.read(answer.result)
        except Problem as problem:
            if is_incomplete_answer(problem):
                self.classify(problem)
                raise _InputRequired(question) from None

            # Stop the call, so that the request is refused even if the handler catches errors.
            self.stop(problem)
            await trio.lowlevel.checkpoint()  # the cancellation is raised here
            raise  # reached only if the handler has shielded itself from cancellation

        self._used_answers[question.key] = Answer(answer.result, question.digest)
        return value

    def _end_round(self, interruption: BaseException) -> Json:
        # A handler that asks several questions at once raises a group. A real failure in it wins.
        if isinstance(interruption, BaseExceptionGroup):
            _matching, failures = interruption.split((_InputRequired, BecomeTask))
            if failures:
                raise failures

        raised = leaves(interruption)
        questions = [each.question for each in raised if isinstance(each, _InputRequired)]
        if not questions:  # then the handler raised `BecomeTask`
            return tasks.create(self, self._used_answers)

        return {
            "resultType": "input_required",
            "inputRequests": {question.key: question.request for question in questions},
            "requestState": request_state.seal(self, questions, self._used_answers),
        }

    def _cache_hints(self, scope: str) -> Json:
        seconds = self.exchange.settings.cache_ttl
        if self._answers:
            seconds = 0  # a result that depends on the client's answers MUST NOT be cached

        if self.exchange.caller:
            scope = "private"
        return {"ttlMs": round(seconds * 1000), "cacheScope": scope}


# Knowing the client: the envelope.


def _read_envelope(exchange: Exchange, message: Message, meta: Json) -> ClientProfile:
    version = meta.get(envelope.VERSION)

    if version is None and message.method == "initialize":
        # A legacy client has reached a server that is only modern. Tell its user what is served.
        raise _unsupported_version(exchange, message.params.get("protocolVersion"))
    if version is None:
        raise Problem("invalid-envelope", f"params._meta: {envelope.VERSION} is missing")
    if not isinstance(version, str):
        detail = f"params._meta: {envelope.VERSION} is {quote(version)}, not a string"
        raise Problem("invalid-envelope", detail)

    if exchange.is_http:
        headers.check_standard(exchange.headers, message, version)
    if version not in revisions.MODERN:
        raise _unsupported_version(exchange, version)

    stated = read_as(envelope.Envelope, meta, "invalid-envelope", "params._meta")
    capabilities = meta[envelope.CAPABILITIES]
    info = meta.get(envelope.CLIENT_INFO)
    return ClientProfile(version, capabilities, info, stated.log_level)


def _unsupported_version(exchange: Exchange, requested: object) -> Problem:
    """There is no negotiation. The error lists the revisions, and the client picks one."""
    supported = list(revisions.SERVED[exchange.settings.era])
    modern = ", ".join(revisions.MODERN)
    detail = f"{quote(requested)} is not served in this way; the envelope takes {modern}"

    if not isinstance(requested, str):
        requested = ""
    return Problem(
        "unsupported-version",
        detail,
        message=f"Unsupported protocol version; this server supports {', '.join(supported)}",
        data={"supported": supported, "requested": requested},
    )


# The methods of this era.


async def _discover(registry: Registry, call: Call) -> Json:
    return present(
        supportedVersions=list(revisions.SERVED[call.exchange.settings.era]),
        capabilities=methods.capabilities_of(registry),
        instructions=registry.instructions,
    )


METHODS: dict[str, Method] = {
    **methods.SHARED,
    "server/discover": _discover,
    "subscriptions/listen": subscriptions.listen,
    "tasks/get": tasks.get,
    "tasks/update": tasks.update,
    "tasks/cancel": tasks.cancel,
}
