"""The modern lifecycle, 2026-07-28: each request stands alone, and the server never sends one."""

from functools import partial
from typing import Any

import trio

from refserver.core.call import Call
from refserver.core.exchange import Exchange
from refserver.core.job import INCOMPLETE, Answer, Question
from refserver.core.peer import ClientProfile
from refserver.features import methods, subscriptions, tasks
from refserver.features.registry import Method, Registry
from refserver.handlers.context import BecomeTask
from refserver.handlers.exceptions import leaves
from refserver.lifecycles import request_state
from refserver.protocol import envelope, headers, revisions
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, Message, present, read_as
from refserver.protocol.text import quote

_MAY_ASK = ("tools/call", "prompts/get", "resources/read")


class _InputRequired(BaseException):
    """Ends the round. Not an `Exception`, so that a handler's `except Exception` lets it by."""

    def __init__(self, question: Question) -> None:
        self.question = question


def check_session(exchange: Exchange, value: Any) -> None:
    """There are no sessions. A session id, if one is sent, is ignored."""


def take_reply(exchange: Exchange, value: Json) -> None:
    raise Problem("invalid-reply", "a modern server sends no requests, so it takes no responses")


def admit(registry: Registry, exchange: Exchange, message: Message, meta: Json) -> Call | None:
    if message.id is not None:
        _check_envelope(exchange, message, meta)
        exchange.peer.latest_revision = exchange.route.revision
    serve = methods.find(registry, message, "modern", METHODS)
    if serve is None:
        return None
    stated = meta if message.id is not None else {}
    capabilities, info = stated.get(envelope.CAPABILITIES, {}), stated.get(envelope.CLIENT_INFO)
    client = ClientProfile(
        str(exchange.route.revision), capabilities, info, stated.get(envelope.LOG_LEVEL)
    )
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
    if call.method in _MAY_ASK and not call.task:
        call.replies = request_state.replies_so_far(call)
    try:
        result = {"resultType": "complete", **await methods.result_of(call, METHODS)}
        if scope := envelope.CACHE_SCOPES.get(call.method):
            # What rests on the client's answers MUST NOT be cached.
            seconds = 0 if call.replies else call.exchange.settings.cache_ttl
            result |= {
                "ttlMs": round(seconds * 1000),
                "cacheScope": "private" if call.exchange.caller else scope,
            }
    except (_InputRequired, BecomeTask, BaseExceptionGroup) as exception:
        result = _end_round(call, exception)
    if not call.task:
        result["_meta"] = {
            **result.get("_meta", {}),
            envelope.SERVER_INFO: call.exchange.runtime.info,
        }
    return result


async def ask(call: Call, question: Question) -> Any:
    """Use the answer that the client has sent, or end the round to get one."""
    if call.method not in _MAY_ASK:
        raise RuntimeError(f"on the modern lifecycle only {', '.join(_MAY_ASK)} can ask the client")
    if not question.is_answered_by(call.replies.get(question.key)):
        raise _InputRequired(question)
    answer = call.replies[question.key]
    try:
        if answer.digest is None:
            call.exchange.tolerate(
                Problem(
                    "request-state-missing",
                    f"{quote(question.key)} is answered with no requestState",
                )
            )
        value = question.read(answer.result)
    except Problem as problem:
        if problem.error_class.name == INCOMPLETE:
            call.classify(problem)
            raise _InputRequired(question) from None
        call.stop(problem)  # the request is refused, whatever the handler catches
        await trio.lowlevel.checkpoint()
        raise
    call.used_replies[question.key] = Answer(answer.result, question.digest)
    return value


def _end_round(call: Call, exception: BaseException) -> Json:
    if isinstance(exception, BaseExceptionGroup) and (
        others := exception.split((_InputRequired, BecomeTask))[1]
    ):
        raise others
    questions = [leaf.question for leaf in leaves(exception) if isinstance(leaf, _InputRequired)]
    if not questions:
        return tasks.create(call)
    return {
        "resultType": "input_required",
        "inputRequests": {each.key: each.request for each in questions},
        "requestState": request_state.seal(call, questions),
    }


def _check_envelope(exchange: Exchange, message: Message, meta: Json) -> None:
    version = meta.get(envelope.VERSION)
    if version is None and message.method == "initialize":
        # A legacy client cannot switch to this era, so the list of revisions is the only hint that its user gets.
        raise _unsupported(exchange, message.params.get("protocolVersion"))
    if not isinstance(version, str):
        found = "missing" if version is None else f"{quote(version)}, not a string"
        raise Problem("invalid-envelope", f"params._meta: {envelope.VERSION} is {found}")
    if exchange.is_http:
        headers.check_standard(exchange.headers, message, version)
    if version not in revisions.MODERN:
        raise _unsupported(exchange, version)
    read_as(envelope.Envelope, meta, "invalid-envelope", "params._meta")


def _unsupported(exchange: Exchange, requested: object) -> Problem:
    supported = list(revisions.SERVED[exchange.settings.era])
    return Problem(
        "unsupported-version",
        f"{quote(requested)} is not served in this way; the envelope takes {', '.join(revisions.MODERN)}",
        message=f"Unsupported protocol version; this server supports {', '.join(supported)}",
        data={"supported": supported, "requested": requested if isinstance(requested, str) else ""},
    )


async def _discover(registry: Registry, call: Call) -> Json:
    served = list(revisions.SERVED[call.exchange.settings.era])
    return present(
        supportedVersions=served,
        capabilities=methods.CAPABILITIES,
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
