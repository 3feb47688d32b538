"""The pipeline. Every frame goes through it, whatever its transport and its era.

    admit:    decode → choose the era → JSON-RPC shape → _meta → lifecycle
    respond:  params and handler → encode → send

A transport calls `admit` on each frame as it arrives, and then runs `respond` in a new trio task.
`admit` never awaits, so frames take effect in the order of their arrival: a cancellation finds its
request, and a request finds the session that the frame before it opened.

A check that fails raises `Problem`, which `core/responses.py` turns into an error response.
"""

from typing import Any

import trio

from refserver.core import limits, responses
from refserver.core.call import Call
from refserver.core.exchange import Exchange
from refserver.core.responses import EncodedResponse
from refserver.features import cancellation, methods, scopes
from refserver.features.registry import Registry
from refserver.lifecycles import legacy, modern
from refserver.lifecycles.interface import Lifecycle
from refserver.protocol import codec, messages, skimming
from refserver.protocol.errors import Problem
from refserver.protocol.framing import KEPT_OF_OVERSIZED, RawFrame
from refserver.protocol.messages import Message, RequestId
from refserver.protocol.revisions import Era
from refserver.protocol.text import quote

LIFECYCLES: dict[Era, Lifecycle] = {"legacy": legacy, "modern": modern}

_REFUSED_BUT_MAYBE_VALID = (
    "frame-too-large",
    "too-many-values",
    "insufficient-scope",
    "scope-unverifiable",
)


# The first half: checking a frame.


def admit(registry: Registry, exchange: Exchange, frame: RawFrame) -> list[Call | EncodedResponse]:
    """For each request in the frame: a call to run, or the error response that refuses it."""
    try:
        value = _decode(exchange, frame)  # rule A
        is_batch = isinstance(value, list)
        if is_batch:
            limits.check_batch(value, exchange.settings)

        exchange.choose_route(value)
        lifecycle = LIFECYCLES[exchange.route.era]
        if is_batch:
            _check_batch(lifecycle, exchange, value)
        if exchange.require_scopes:
            scopes.check(registry, exchange, value)
    except Problem as problem:
        return refuse(exchange, frame, problem)

    exchange.is_batch = is_batch
    values = value if is_batch else [value]
    items = []
    for value in values:
        try:
            if not is_batch:
                lifecycle.check_session(exchange, value)
            item: Call | EncodedResponse | None = _admit_message(registry, exchange, value)
        except Problem as problem:
            item = _refuse_message(exchange, value, problem)
        if item:
            items.append(item)

    exchange.record_frame(frame, has_request=bool(items))
    return items


def _decode(exchange: Exchange, frame: RawFrame) -> Any:
    # Only the parse is inside this `try`. If a handler fails to decode something, that is its own
    # failure, and must not be reported as the client's parse error.
    try:
        limits.check_frame(frame, exchange.settings)
        value, tolerated = codec.decode(frame.data, exchange.settings.max_depth)
        for problem in tolerated:
            exchange.tolerate(problem)
    except Problem as problem:
        exchange.choose_route()
        # The era of such a frame is only a guess, so both lifecycles are told.
        for lifecycle in LIFECYCLES.values():
            lifecycle.take_unparsable_frame(exchange, frame.data, problem)
        raise
    return value


def _check_batch(lifecycle: Lifecycle, exchange: Exchange, values: list[Any]) -> None:
    if not values:
        raise Problem("invalid-batch", "the batch is empty")
    lifecycle.check_batch(exchange, values)


def _admit_message(registry: Registry, exchange: Exchange, value: Any) -> Call | None:
    """Return the call for a request. A response or a notification is dealt with here and now."""
    lifecycle = LIFECYCLES[exchange.route.era]

    if messages.is_response(value):
        lifecycle.take_response(exchange, value)
        return None

    message = messages.read_message(value)
    if "params" in value and value["params"] is None:
        exchange.tolerate(Problem("params-null", "params is null, not an object"))

    if message.id is None:
        _admit_notification(registry, exchange, message)
        return None

    meta = messages.read_meta(message)  # rule C
    exchange.runtime.check_capacity(message.method)
    if message.id in exchange.peer.running:
        detail = f"a request with id {quote(message.id)} is still running"
        exchange.tolerate(Problem("id-in-flight", detail))

    call = lifecycle.admit_request(registry, exchange, message, meta)
    exchange.peer.add_call(call.id, call.stop, exchange.recorder)
    return call


def _admit_notification(registry: Registry, exchange: Exchange, message: Message) -> None:
    # A cancellation is served before rule C, so that a bad `_meta` cannot keep a request running.
    if message.method == messages.CANCELLED:
        cancellation.cancel_request(exchange, message)
        return

    meta = messages.read_meta(message)  # rule C
    lifecycle = LIFECYCLES[exchange.route.era]
    call = lifecycle.admit_notification(registry, exchange, message, meta)

    # The client does not wait for a notification's handler, so it runs in the background.
    if call:
        exchange.runtime.check_capacity(message.method)
        exchange.peer.add_call(call.id, call.stop, exchange.recorder)
        exchange.peer.nursery.start_soon(_run_notification, call)


# The second half: running the calls, and responding.


async def respond(exchange: Exchange, items: list[Call | EncodedResponse]) -> None:
    """Run the calls that `admit` returned, and send the frame's one response."""
    try:
        if not items:
            response = None
        elif exchange.is_batch:
            response = await _run_batch(items)
        elif isinstance(items[0], EncodedResponse):
            response = items[0]
        else:
            response = await methods.run(items[0])

        if response:
            await exchange.finish(response.frame, response.status)
        else:
            await exchange.finish(None)
    finally:
        # A call is in flight until its response is written. So a client that does not read
        # cannot make the server pile up responses.
        for item in items:
            if not isinstance(item, EncodedResponse):
                exchange.runtime.release(item.stop)


async def _run_batch(items: list[Call | EncodedResponse]) -> EncodedResponse | None:
    """Run the calls concurrently, and keep their responses in order."""
    in_order: list[EncodedResponse | None] = [None] * len(items)

    async def run_call(index: int, call: Call) -> None:
        in_order[index] = await methods.run(call)

    async with trio.open_nursery() as nursery:
        for index, item in enumerate(items):
            if isinstance(item, EncodedResponse):
                in_order[index] = item
            else:
                nursery.start_soon(run_call, index, item)
                await trio.lowlevel.checkpoint()  # let other clients be served between the calls
    return responses.for_batch(in_order)


async def _run_notification(call: Call) -> None:
    try:
        await methods.run(call)
    finally:
        call.exchange.runtime.release(call.stop)


# Refusing what failed a check.


def refuse(exchange: Exchange, frame: RawFrame, problem: Problem) -> list[Call | EncodedResponse]:
    """Refuse a whole frame. A transport also calls this when one of its own checks fails."""
    exchange.choose_route()
    response = responses.for_problem(exchange, problem, _id_of_refused_frame(frame, problem))
    exchange.recorder.received(frame)

    if response is None:
        return []
    return [response]


def _id_of_refused_frame(frame: RawFrame, problem: Problem) -> RequestId | None:
    """A parse error has no id. But these frames may be valid, and the client waits on the id."""
    if problem.error_class.name not in _REFUSED_BUT_MAYBE_VALID:
        return None

    start_of_message = skimming.skim(frame.data[:KEPT_OF_OVERSIZED])
    if "method" not in start_of_message:
        return None
    return messages.id_for_error(start_of_message)


def _refuse_message(exchange: Exchange, value: Any, problem: Problem) -> EncodedResponse | None:
    if not messages.is_response(value) and not messages.is_notification(value):
        return responses.for_problem(exchange, problem, messages.id_for_error(value))

    # JSON-RPC never responds to a response or a notification. But HTTP can refuse their POST.
    is_refused = problem.error_class.effect != "dropped" or exchange.settings.strict
    if is_refused and exchange.is_http and not exchange.is_batch:
        return responses.for_problem(exchange, problem, request_id=None)

    exchange.recorder.classify(problem, effect="dropped")
    return None
