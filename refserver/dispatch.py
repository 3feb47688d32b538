"""The pipeline. Every transport calls `admit` on each frame as it arrives, then `answer` in a trio task.

`admit` never awaits, so frames take effect in the order in which they came: a cancellation finds its
request, and a request finds the session that the line before it opened.
"""

import json
from dataclasses import dataclass
from typing import Any, Protocol

import trio

from refserver.core.call import Call
from refserver.core.exchange import Exchange
from refserver.features import scopes
from refserver.features.registry import Registry
from refserver.handlers.exceptions import as_problem
from refserver.lifecycles import legacy, modern
from refserver.protocol import codec, messages
from refserver.protocol.errors import Problem, over_capacity
from refserver.protocol.framing import KEPT_OF_OVERSIZED, RawFrame
from refserver.protocol.messages import CANCELLED, Json, Message, RequestId
from refserver.protocol.revisions import Era, Feature, has
from refserver.protocol.text import quote


class Lifecycle(Protocol):
    def check_session(self, exchange: Exchange, value: Any) -> None: ...
    def take_reply(self, exchange: Exchange, value: Json) -> None: ...
    def admit(
        self, registry: Registry, exchange: Exchange, message: Message, meta: Json
    ) -> Call | None: ...
    async def run(self, call: Call) -> Json: ...


LIFECYCLES: dict[Era, Lifecycle] = {"legacy": legacy, "modern": modern}

# Parsing, recording, running and writing a large frame each hold the event loop. Others get a turn between them.
_LARGE_FRAME, _PAUSE_SECONDS = 2**20, 0.01


@dataclass(slots=True)
class Response:
    """A JSON-RPC response that has been encoded, and the status that it gets over HTTP."""

    frame: bytes
    status: int = 200


@dataclass(slots=True)
class Work:
    """What is left to do for a frame: calls to run, and responses that the checks have already settled."""

    exchange: Exchange
    items: list[Call | Response]
    is_batch: bool = False
    # A large frame that is still to be recorded.
    large: RawFrame | None = None


def admit(registry: Registry, exchange: Exchange, frame: RawFrame) -> Work:
    try:
        value = _decode(exchange, frame)  # rule A
        exchange.choose_route(value)
        if is_batch := isinstance(value, list):
            _check_batch(exchange, value)
        if (
            exchange.require_scopes
        ):  # of the whole frame, since the client will send all of it again
            exchange.require_scopes(scopes.needed_by(registry, value, exchange.settings))
    except Problem as problem:
        return refuse(exchange, frame, problem)
    admitted = [
        _admit_message(registry, exchange, item, is_batch)
        for item in (value if is_batch else [value])
    ]
    items = [item for item in admitted if item]
    if frame.size > _LARGE_FRAME and items and exchange.is_http:
        return Work(exchange, items, is_batch, frame)
    exchange.recorder.received(frame, final=not items and not exchange.is_http)
    return Work(exchange, items, is_batch)


def _admit_message(
    registry: Registry, exchange: Exchange, value: Any, in_batch: bool
) -> Call | Response | None:
    lifecycle = LIFECYCLES[exchange.route.era]
    try:
        if not in_batch:
            lifecycle.check_session(exchange, value)
        if messages.is_response(value):
            lifecycle.take_reply(exchange, value)
            return None
        message = messages.read_message(value)
        if value.get("params", ...) is None:
            exchange.tolerate(Problem("params-null", "params is null, not an object"))
        if message.method == CANCELLED and message.id is None:
            _cancel(exchange, message)
            return None
        meta = messages.read_meta(message)  # rule C
        if message.id is not None:
            _check_limit_and_id(exchange, message)
        call = lifecycle.admit(registry, exchange, message, meta)
        return call and _register(call)
    except Problem as problem:
        if messages.is_response(value) or messages.is_notification(value):
            return _drop(exchange, problem, in_batch)
        return _error(exchange, problem, messages.id_for_error(value))


async def answer(work: Work) -> None:
    try:
        if work.large:
            with trio.CancelScope(shield=True):
                await trio.sleep(_PAUSE_SECONDS)
            work.exchange.recorder.received(work.large)
            await trio.sleep(_PAUSE_SECONDS)
        if work.is_batch:
            response = await _run_batch(work.items)
        else:
            response = await _run(work.items[0]) if work.items else None
        if response and len(response.frame) > _LARGE_FRAME:
            await trio.sleep(_PAUSE_SECONDS)
        await (
            work.exchange.finish(response.frame, response.status)
            if response
            else work.exchange.finish(None)
        )
    finally:
        # A call counts as in flight until its answer is written, so unread output holds back input.
        for item in work.items:
            if isinstance(item, Call):
                work.exchange.runtime.release(item)


async def _run(call: Call | Response) -> Response | None:
    """Requests, notifications and tasks all run here."""
    if isinstance(call, Response):
        return call
    try:
        with call.scope:
            result = await LIFECYCLES[call.era].run(call)
        if call.continuation:
            call.exchange.runtime.nursery.start_soon(_run_in_background, call.continuation)
        if call.stopped_by:
            raise call.stopped_by
        if call.id is None:
            return None
        return Response(codec.encode({"jsonrpc": "2.0", "id": call.id, "result": result}))  # rule B
    except BaseException as exception:
        problem = as_problem(exception)
    finally:
        _unregister(call)
    if call.stopped_by and problem is not call.stopped_by:  # it failed while it was being stopped
        call.classify(problem)
        problem = call.stopped_by
    if call.id is None:
        call.classify(problem)
        return None
    return _error(call.exchange, problem, call.id, call.method)


def refuse(exchange: Exchange, frame: RawFrame, problem: Problem) -> Work:
    """Refuse a whole frame. If the start of a request shows its id, that spares the client a wait."""
    exchange.choose_route()
    is_readable = problem.error_class.name in (
        "frame-too-large",
        "too-many-values",
        "insufficient-scope",
    )
    found = codec.skim(frame.data[:KEPT_OF_OVERSIZED]) if is_readable else {}
    error = _error(exchange, problem, messages.id_for_error(found) if "method" in found else None)
    exchange.recorder.received(frame)
    return Work(exchange, [error] if error else [])


def _decode(exchange: Exchange, frame: RawFrame) -> Any:
    settings = exchange.settings
    # The guard surrounds the parse alone: a handler's own decoding errors are not the client's fault.
    try:
        if frame.is_oversized:
            limit = f"the limit is {settings.max_frame_bytes} (--max-frame-bytes)"
            raise Problem("frame-too-large", f"the frame has at least {frame.size} bytes; {limit}")
        if codec.has_more_values_than(most := settings.max_values, frame.data):
            raise Problem(
                "too-many-values",
                f"the frame has more than {most} keys and values, or their worth in digits (--max-values)",
            )
        value, tolerated = codec.decode(frame.data, settings.max_depth)
        for problem in tolerated:
            exchange.tolerate(problem)
    except Problem as problem:
        exchange.choose_route()
        legacy.fail_if_unparsable_reply(exchange, frame.data, problem)
        raise
    if isinstance(value, list) and len(value) > (most := settings.max_batch):
        raise Problem(
            "batch-too-long", f"the batch has {len(value)} items; the limit is {most} (--max-batch)"
        )
    return value


def _error(
    exchange: Exchange, problem: Problem, request_id: RequestId | None, method: str | None = None
) -> Response | None:
    route, recorder = exchange.route, exchange.recorder
    row, error = problem.error_class, problem.error(route.era)
    effect = "refused" if error and row.effect in ("tolerated", "dropped") else None
    if error is None:
        recorder.classify(problem)
        return None
    try:
        frame = codec.encode(messages.error_response(request_id, error, route.revision))
    except Problem as unencodable:  # rule B holds for errors too
        recorder.classify(problem, method, request_id, effect=effect)
        return _error(exchange, unencodable, request_id, method)
    recorder.classify(problem, method, request_id, code=error["code"], effect=effect)
    return Response(frame, row.status_in(route.era) or 200)


def _drop(exchange: Exchange, problem: Problem, in_batch: bool) -> Response | None:
    """JSON-RPC never answers a notification or a reply. HTTP can still refuse the POST that carries one."""
    is_refused = problem.error_class.effect != "dropped" or exchange.settings.strict
    if is_refused and exchange.is_http and not in_batch:
        return _error(exchange, problem, None)
    exchange.recorder.classify(problem, effect="dropped")
    return None


def _check_batch(exchange: Exchange, items: list[Any]) -> None:
    if not items:
        raise Problem("invalid-batch", "the batch is empty")
    if exchange.route.era == "modern":
        raise Problem("invalid-batch", "the modern lifecycle has no batches")
    if any(isinstance(item, dict) and item.get("method") == "initialize" for item in items):
        raise Problem("invalid-batch", "the batch holds initialize")
    legacy.check_session(exchange, items)
    if (session := exchange.peer.session) is None:
        raise Problem("invalid-batch", "a batch needs a session: send initialize first")
    if not has(session.revision, Feature.BATCHES):
        exchange.tolerate(Problem("batch-removed", f"revision {session.revision} has no batches"))


async def _run_batch(items: list[Call | Response]) -> Response | None:
    responses: list[Response | None] = [None] * len(items)

    async def run_item(index: int) -> None:
        responses[index] = await _run(items[index])

    async with trio.open_nursery() as nursery:
        for index in range(len(items)):
            nursery.start_soon(run_item, index)
            await trio.lowlevel.checkpoint()  # other clients get a turn between the items
    frames = [done.frame for done in responses if done]
    return Response(b"[" + b",".join(frames) + b"]") if frames else None


async def _run_in_background(call: Call) -> None:
    """For a notification's handler or a task, which no client is waiting on."""
    try:
        response = await _run(call)
        if call.task:
            message = json.loads(response.frame) if response else {}
            call.task.end({key: message[key] for key in ("result", "error") if key in message})
    finally:
        call.exchange.runtime.release(call)


def _cancel(exchange: Exchange, message: Message) -> None:
    request_id, reason = message.params.get("requestId"), message.params.get("reason")
    if not messages.is_id(request_id):
        raise Problem("invalid-notification", f"params.requestId is {quote(request_id)}, not an id")
    jobs = [job for job in exchange.peer.jobs.get(request_id, []) if job.method != "initialize"]
    if not jobs and request_id == exchange.peer.initialize_id:
        raise Problem(
            "initialize-cancelled", f"the request with id {quote(request_id)} was initialize"
        )
    if not jobs:
        raise Problem(
            "nothing-to-cancel", f"no request with id {quote(request_id)} can be cancelled"
        )
    for job in jobs:
        exchange.recorder.parent = job.recorder.number
        job.stop(
            Problem(
                "cancelled", "the client cancelled it" + (f": {quote(reason)}" if reason else "")
            )
        )


def _check_limit_and_id(exchange: Exchange, message: Message | Call) -> None:
    # A ping MUST be answered, and ends at once, so it is let past the limit.
    if exchange.runtime.is_full() and message.method != "ping":
        raise over_capacity(
            "requests in flight", exchange.settings.max_in_flight, "--max-in-flight"
        )
    if message.id is not None and message.id in exchange.peer.jobs:
        exchange.tolerate(
            Problem("id-in-flight", f"a request with id {quote(message.id)} is still running")
        )


def _register(call: Call) -> Call | None:
    """Make the call count and be cancellable. A notification's handler starts at once: nobody waits for it."""
    if call.id is None:
        _check_limit_and_id(call.exchange, call)
        call.exchange.peer.nursery.start_soon(_run_in_background, call)
    call.exchange.runtime.in_flight.add(call)
    call.exchange.peer.jobs.setdefault(call.id, []).append(call)
    return None if call.id is None else call


def _unregister(call: Call) -> None:
    call.is_over, call.params = True, {}  # large params are freed before the answer is written
    if call.task is None:  # a task belongs to the runtime, not to the peer that started it
        jobs = call.exchange.peer.jobs
        jobs[call.id].remove(call)
        if not jobs[call.id]:
            del jobs[call.id]
