"""Making the response to a request. This is where rule B is enforced.

A response is encoded whole before any of it is written. If it cannot be encoded, the request gets
an internal error with its own id. The stream, and every other request, go on.
"""

import msgspec

from refserver.core.call import Call
from refserver.core.exchange import Exchange
from refserver.protocol import codec, messages
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json, RequestId


class EncodedResponse(msgspec.Struct):
    frame: bytes
    # Only HTTP uses this.
    status: int = 200


def for_result(call: Call, result: Json) -> EncodedResponse | None:
    """None for a notification, which never gets a response."""
    if call.id is None:
        return None

    try:
        frame = codec.encode({"jsonrpc": "2.0", "id": call.id, "result": result})
    except Problem as unencodable:
        return for_failure(call, unencodable)
    return EncodedResponse(frame)


def for_failure(call: Call, problem: Problem) -> EncodedResponse | None:
    """The error response for a call that failed or was stopped."""
    # If the handler raised while it was being stopped, the client is told why it was stopped.
    if call.stopped_by and problem is not call.stopped_by:
        call.classify(problem)
        problem = call.stopped_by

    if call.id is None:
        call.classify(problem)
        return None
    return for_problem(call.exchange, problem, call.id, call.method)


def for_problem(
    exchange: Exchange, problem: Problem, request_id: RequestId | None, method: str | None = None
) -> EncodedResponse | None:
    """Record the problem, and return its error response. Some, such as "cancelled", have none."""
    route = exchange.route
    recorder = exchange.recorder

    error = problem.error(route.era)
    if error is None:
        recorder.classify(problem)
        return None

    # `--strict` refuses what would otherwise be tolerated or dropped.
    effect = problem.error_class.effect
    if effect in ("tolerated", "dropped"):
        effect = "refused"

    try:
        frame = codec.encode(messages.error_response(request_id, error, route.revision))
    except Problem as unencodable:
        # Rule B holds for errors too: "Tool not found" repeats a name that may not be UTF-8.
        recorder.classify(problem, method, request_id, effect=effect)
        return for_problem(exchange, unencodable, request_id, method)

    recorder.classify(problem, method, request_id, code=error["code"], effect=effect)
    status = problem.error_class.status_in(route.era) or 200
    return EncodedResponse(frame, status)


def for_batch(responses: list[EncodedResponse | None]) -> EncodedResponse | None:
    """Each item has been encoded on its own, so one that failed has not affected the others."""
    frames = [response.frame for response in responses if response]
    if not frames:
        return None
    return EncodedResponse(b"[" + b",".join(frames) + b"]")
