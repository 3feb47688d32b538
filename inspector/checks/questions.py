"""The requests that a legacy server sends, and the client's responses to them."""

from collections.abc import Iterator
from typing import Any

from inspector.checks import capabilities, shapes
from inspector.checks.finding import ADVICE, Doubt, Finding, must, should
from inspector.checks.state import CROSSING_SECONDS, Seen, first_time, notes_of
from inspector.traffic.pairing import Pairing, Relation, Request
from inspector.values.lenient import dig, id_key, messages_in
from refserver.protocol import messages, revisions
from refserver.protocol.messages import Json, Message
from refserver.protocol.revisions import Feature
from refserver.protocol.text import quote

# A person answers these, and may take any time.
_WAITS_FOR_A_PERSON = ("elicitation/create", "sampling/createMessage")
_LONG_FOR_A_PERSON_SECONDS = 30

_PING_RULE = must("2025-11-25/basic/utilities/ping#behavior-requirements")


def check_server_request(
    seen: Seen, message: Message, pairing: Pairing, revision: str | None
) -> Iterator[Finding]:
    conversation = seen.conversation
    if revision in revisions.MODERN:
        detail = f"a modern server sends no requests, but this is {quote(message.method)}"
        yield Finding("wrong-for-revision", detail, must(f"{revision}/basic/patterns/mrtr"))
        return

    if pairing.request and seen.reuse_by(pairing.request).of_id:
        yield Finding("server-id-reused", f"the id {quote(message.id)} was already used")

    if _is_before_initialized(seen) and message.method != "ping":
        detail = f"{quote(message.method)} was sent before notifications/initialized"
        yield Finding("server-request-early", detail)

    lacks_elicitation = revision is not None and not revisions.has(revision, Feature.ELICITATION)
    if message.method == "elicitation/create" and lacks_elicitation:
        rule = should(f"{revision}/basic/lifecycle#operation")
        yield Finding("wrong-for-revision", f"{revision} has no elicitation", rule)
    else:
        declared = conversation.session_capabilities
        yield from check_question(message.method, message.params, declared, revision)


def _is_before_initialized(seen: Seen) -> bool:
    if seen.conversation.session_capabilities is None or seen.notes.is_initialized:
        return False
    # If the question is part of a call, it is the client that was too early.
    requests = seen.exchange.requests
    return not requests or requests[0].method == "initialize"


def check_question(
    method: Any, params: Any, declared: Json | None, revision: str | None
) -> Iterator[Finding]:
    """For a question in either era: a request, or an entry of `inputRequests`."""
    yield from capabilities.check_question(method, params, declared, revision)

    has_tools = revision is not None and revisions.has(revision, Feature.SAMPLING_TOOLS)
    if method == "sampling/createMessage" and has_tools:
        rule = must(f"{revision}/client/sampling#message-content-constraints")
        for index in _turns_with_wrong_tool_results(dig(params, "messages")):
            detail = f"messages[{index}] must hold exactly the results of the preceding tool uses"
            yield Finding("wrong-for-revision", detail, rule)


def _turns_with_wrong_tool_results(turns: Any) -> Iterator[int]:
    open_uses: set[str] = set()
    for index, turn in enumerate(messages_in(turns)):
        blocks = messages_in(turn.get("content"))
        results = [block for block in blocks if block.get("type") == "tool_result"]
        result_ids = {id_key(block.get("toolUseId")) for block in results}

        is_mixed = 0 < len(results) < len(blocks)
        if is_mixed or (open_uses and result_ids != open_uses):
            yield index

        uses = [block for block in blocks if block.get("type") == "tool_use"]
        open_uses = {id_key(block.get("id")) for block in uses}


def check_client_response(seen: Seen, value: Json, pairing: Pairing) -> Iterator[Finding]:
    """Raises `Problem` if the response has the wrong shape."""
    conversation = seen.conversation
    request = pairing.request
    response = messages.read_response(value)

    if request is None:
        # Over HTTP without a session, the request cannot be found.
        if not seen.exchange.is_http or conversation.revision:
            yield Finding("unexpected-reply", f"no request with id {quote(response.id)} is waiting")
        return

    seen.notes.last_client_response_at = seen.frame.time
    if pairing.relation is Relation.SECOND_RESPONSE:
        if not request.is_ambiguous:
            detail = f"{quote(request.method)}, id {quote(request.id)}, already had a response"
            yield Finding("client-answered-twice", detail)
        return
    if pairing.relation is not Relation.RESPONSE:
        detail = f"the request's id is {quote(request.id)}, the response's {quote(response.id)}"
        yield Finding("client-id-changed", detail)
        return

    result = response.result
    if result is not None and conversation.revision and "task" not in result:
        revision = conversation.revision
        misfit = shapes.misfit("client-results", request.method, revision, result, "result")
        if misfit:
            yield Finding("invalid-reply", f"{request.method}: {misfit}", must("2026-07-28/schema"))


def check_still_open(seen: Seen) -> Iterator[Finding]:
    """The client has cancelled a call, or the traffic has ended. Had it left a question open?"""
    for request in seen.conversation.server_requests.open_requests():
        if request.cancelled_at is None:
            yield from check_given_up(seen, request)


def check_given_up(seen: Seen, request: Request) -> Iterator[Finding]:
    """One side has stopped waiting for the client's response to this request."""
    if notes_of(request).is_excused or not seen.conversation.revision:
        return

    # A client that has left owes nothing, however long other clients keep the capture going.
    waited_until = seen.notes.last_frame_at
    if seen.notes.delete_sent_at is not None:
        waited_until = seen.notes.delete_sent_at
    silence = waited_until - request.sent_at

    waits_for_a_person = request.method in _WAITS_FOR_A_PERSON
    limit = _LONG_FOR_A_PERSON_SECONDS if waits_for_a_person else CROSSING_SECONDS
    if silence < limit or not first_time(request, "question-unanswered"):
        return

    rule = None
    if waits_for_a_person:
        rule = ADVICE
    elif request.method == "ping":
        rule = _PING_RULE

    named = f"{quote(request.method)}, id {quote(request.id)}"
    detail = f"the client sent no response to {named}, for {silence:.1f} s"
    yield Finding("question-unanswered", detail, rule, about=request, doubt=Doubt.ABSENCE)
