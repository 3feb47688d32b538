"""The requests that a legacy server sends, and the client's responses to them."""

from collections.abc import Iterator
from typing import Any

from inspector.checks import answers, capabilities, client_extras, shapes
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
        rule = must(f"{revision}/basic/patterns/mrtr")
        yield Finding("wrong-for-revision", detail, rule, situation="modern-request")
        return

    if pairing.request and seen.reuse_by(pairing.request).of_id:
        yield Finding("server-id-reused", f"the id {quote(message.id)} was already used")

    holder = pairing.request and seen.reuse_by(pairing.request).of_token
    if holder and holder.is_open:
        token = quote(holder.progress_token)
        detail = f"the request with id {quote(holder.id)} is still open, and has the token {token}"
        yield Finding("server-token-in-use", detail)

    if pairing.request:
        notes_of(pairing.request).terms = answers.terms_of(message.params)
    if message.method == "elicitation/create":
        note_url_questions(seen, message.params)

    if _is_before_initialized(seen) and message.method != "ping":
        detail = f"{quote(message.method)} was sent before notifications/initialized"
        yield Finding("server-request-early", detail)

    lacks_elicitation = revision is not None and not revisions.has(revision, Feature.ELICITATION)
    if message.method == "elicitation/create" and lacks_elicitation:
        rule = should(f"{revision}/basic/lifecycle#operation")
        detail = f"{revision} has no elicitation"
        yield Finding("wrong-for-revision", detail, rule, situation="no-elicitation")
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
        for detail in _faults_of_tool_results(dig(params, "messages")):
            yield Finding("wrong-for-revision", detail, rule, situation="tool-results")


def _faults_of_tool_results(turns: Any) -> Iterator[str]:
    open_uses: set[str] = set()
    all_uses: set[str] = set()

    for index, turn in enumerate(messages_in(turns)):
        blocks = messages_in(turn.get("content"))
        results = [block for block in blocks if block.get("type") == "tool_result"]
        result_ids = {id_key(block.get("toolUseId")) for block in results}

        is_mixed = 0 < len(results) < len(blocks)
        if is_mixed or (open_uses and result_ids != open_uses):
            yield f"messages[{index}] must hold exactly the results of the preceding tool uses"
        elif not result_ids <= all_uses:
            yield f"messages[{index}] has a tool_result that is for no tool_use"

        uses = [block for block in blocks if block.get("type") == "tool_use"]
        open_uses = {id_key(block.get("id")) for block in uses}
        all_uses |= open_uses

    if open_uses:
        yield "the messages end with a tool_use that has no tool_result"


def note_url_questions(seen: Seen, questions: Any) -> None:
    for question in messages_in(questions):
        if "elicitationId" in question:
            seen.notes.elicitation_ids[str(question["elicitationId"])] = None


def check_completion(seen: Seen, params: Json, revision: str | None) -> Iterator[Finding]:
    """For `notifications/elicitation/complete`."""
    conversation = seen.conversation
    known_ids = seen.notes.elicitation_ids
    has_seen_whole_session = conversation.revision is not None and not known_ids.has_forgotten
    if not has_seen_whole_session or not revision:
        return

    # Over HTTP the question may be on its way, or lost, on another stream.
    is_in_order = not seen.exchange.is_http or not any(conversation.client_requests.open_requests())
    name = str(params.get("elicitationId"))
    if is_in_order and revisions.has(revision, Feature.URL_ELICITATION) and name not in known_ids:
        detail = f"this client was asked no question with the elicitationId {quote(name)}"
        yield Finding("elicitation-unknown", detail)


def check_withdrawal(seen: Seen, params: Json, pairing: Pairing) -> Iterator[Finding]:
    """A legacy server has sent a cancellation. Over HTTP, it may overtake its request."""
    conversation = seen.conversation
    if pairing.request or seen.exchange.is_http or not conversation.revision:
        return

    request_id = params.get("requestId")
    if conversation.server_requests.is_complete and messages.is_id(request_id):
        detail = f"the server has sent no request with id {quote(request_id)}"
        yield Finding("server-cancels-unknown-request", detail)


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
    if result is not None and conversation.revision:
        yield from client_extras.check_task_of_client(request, result, conversation.revision)
    if result is not None and conversation.revision and "task" not in result:
        revision = conversation.revision
        misfit = shapes.misfit("client-results", request.method, revision, result, "result")
        if misfit:
            detail = f"{request.method}: {misfit}"
            rule = must("2026-07-28/schema")
            yield Finding("invalid-reply", detail, rule, situation="wrong-result")
        else:
            yield from answers.check(notes_of(request).terms or {}, result)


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
