"""Checks on a server's frame: it is JSON-RPC, and each response is for one request."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from inspector.checks import (
    cancellation,
    challenges,
    errors,
    http,
    interleaving,
    legacy_clients,
    notifications,
    questions,
    results,
    rounds,
    sessions,
    shapes,
    streams,
    waiting,
)
from inspector.checks.finding import Doubt, Finding
from inspector.checks.meta import check_server_meta
from inspector.checks.state import Seen, excuse, is_owed_a_response, notes_of, notes_on
from inspector.traffic.ending import Ending
from inspector.traffic.pairing import Pairing, Relation, Request
from inspector.values.lenient import dig, is_too_dense
from refserver.protocol import messages
from refserver.protocol.errors import Problem
from refserver.protocol.messages import Json
from refserver.protocol.text import quote

_OPENING_METHODS = ("initialize", "server/discover")
_KEYS_OF_A_MESSAGE = ("jsonrpc", "method", "result")
_USUAL_ID = re.compile(r"[A-Za-z0-9_-]+")
_MOST_SEARCHED = 20
_FOLLOWS_A_NOTIFICATION = "a response with no id has followed a notification"


def check_frame(seen: Seen) -> Iterator[Finding]:
    frame = seen.frame
    exchange = seen.exchange

    if frame.injected or frame.ending == Ending.REFUSED:
        _take_spoiled_frame(seen)
        return
    if frame.transport == "http+sse" and frame.status:
        return  # the endpoint event, or the acceptance of a POST

    if frame.status and exchange.is_http:
        seen.endpoint.has_responded = True
        yield from sessions.check_status(seen)
        yield from http.check_response_head(seen)
        yield from streams.check_response_head(seen)
        yield from legacy_clients.check_response_head(seen)
        yield from challenges.check_response_head(seen)

    if frame.ending == Ending.PARTIAL:
        return
    if frame.ending == Ending.UNTERMINATED:
        detail = f"the stream has no blank line after {quote(frame.text or '')}"
        yield Finding("event-unterminated", detail)
        return

    if exchange.is_http:
        event = streams.read_event(seen)
        yield from event.findings
        if event.was_checked_before:
            return

    yield from _check_body(seen)
    if frame.ending and not notes_on(exchange).is_spoiled:
        yield from waiting.check_ending(seen)
        yield from streams.check_ending(seen)


def _take_spoiled_frame(seen: Seen) -> None:
    """The tap or a probe has sent this in the server's place, so it says nothing of the server."""
    notes_on(seen.exchange).is_spoiled = True
    for request in seen.exchange.requests:
        notes_of(request).is_excused = True
        if request.method in _OPENING_METHODS and seen.frame.injected:
            seen.endpoint.has_spoiled_handshake = True

    # The client is right to react to what it was sent.
    if seen.frame.status == 404:
        sessions.note_not_found(seen)
    _excuse_questions(seen)


def _excuse_questions(seen: Seen) -> None:
    """The client owes no response to the requests in this frame."""
    for relation, request in seen.entry.pairings:
        if request and relation is Relation.REQUEST:
            notes_of(request).is_excused = True


def _check_body(seen: Seen) -> Iterator[Finding]:
    message = seen.message
    if not seen.entry.pairings:
        return

    if seen.frame.size or is_too_dense(message.data) or not _must_be_json_rpc(seen):
        yield from _take_what_can_be_read(seen)
        return

    refusal, tolerated = message.faults()
    if refusal:
        yield from _check_unreadable(seen, refusal)
        return

    for fault in tolerated:
        yield from _check_json(seen, fault)

    for item, pairing in zip(message.items, seen.entry.pairings, strict=True):
        if not isinstance(item, dict) or item.keys().isdisjoint(_KEYS_OF_A_MESSAGE):
            detail = f"{quote(seen.frame.text)} is JSON, but not a JSON-RPC message"
            is_empty_array = message.value == []
            yield _empty_array() if is_empty_array else _non_message(seen, detail, is_json=True)
        elif "method" in item:
            yield from _check_request_or_notification(seen, item, pairing)
        else:
            yield from _check_response(seen, item, pairing)


def _check_unreadable(seen: Seen, refusal: Problem) -> Iterator[Finding]:
    _excuse_questions(seen)
    if interleaving.is_mixed(seen, refusal):
        yield from interleaving.check(seen, refusal)
        return

    yield from _check_json(seen, refusal)

    # The frame has had its finding, so its request does not also count as having no response.
    value = seen.message.value
    names_its_request = dig(value, "id") is not None and "method" not in value
    if seen.exchange.is_http and not names_its_request:
        excuse(seen.exchange.requests)


def _must_be_json_rpc(seen: Seen) -> bool:
    exchange = seen.exchange
    if not exchange.is_http:
        return True
    if (exchange.status or 200) >= 300:
        return False
    is_event = exchange.http_method == "GET" and not seen.frame.status
    return exchange.http_method == "POST" or is_event


def _take_what_can_be_read(seen: Seen) -> Iterator[Finding]:
    """The body of an HTTP error need not be JSON-RPC. A huge frame is kept only in part."""
    frame = seen.frame
    requests = seen.exchange.requests
    _excuse_questions(seen)

    for message, (_, request) in seen.entry.paired:
        if "method" in message:
            continue

        if request is None and len(requests) == 1:
            request = requests[0]
            seen.conversation.client_requests.close(request, frame.time)
        if request is None:
            continue

        waiting.note_response(seen, request, has_result="result" in message)
        if not frame.size and messages.is_error_object(message.get("error")):
            yield from errors.check_error(seen, request, message["error"])


def _empty_array() -> Finding:
    detail = "the server sent an empty array"
    return Finding("invalid-server-message", detail, situation="empty-array")


def _non_message(seen: Seen, detail: str, *, is_json: bool, offset: int | None = None) -> Finding:
    if seen.frame.transport == "stdio":
        is_meant_as_json = seen.message.data.lstrip().startswith(b"{")
        situation = "broken-json" if is_meant_as_json and not is_json else None

        # A server may give up a write at its exit, if its client has not read for long.
        is_cut = bool(situation) and not seen.message.data.rstrip().endswith(b"}")
        doubt = Doubt.ABSENCE if is_cut else None
        return Finding("stray-output", detail, offset=offset, situation=situation, doubt=doubt)

    situation = None if is_json else "broken-json"
    if seen.exchange.status == 202 or seen.exchange.is_one_way:
        situation = "needless-body"
    return Finding("invalid-server-message", detail, offset=offset, situation=situation)


def _check_json(seen: Seen, fault: Problem) -> Iterator[Finding]:
    """The codec's classes are about a client. Find the class for the same fault of a server's."""
    class_name = fault.error_class.name
    is_utf8 = seen.frame.text is not None

    if class_name in ("key-not-utf8", "value-not-utf8") and is_utf8:
        yield Finding("output-unpaired-surrogate", fault.detail, offset=fault.offset)
    elif class_name.endswith("not-utf8"):
        yield Finding("output-not-utf8", fault.detail, offset=fault.offset)
    elif class_name == "duplicate-key":
        yield from rounds.check_keys(seen)
    elif class_name in ("invalid-json", "leading-bom"):
        shown = quote(seen.message.data.decode(errors="surrogateescape"))
        detail = f"{shown}: {fault.detail}"
        if is_utf8:
            yield _non_message(seen, detail, is_json=False, offset=fault.offset)
        else:
            yield Finding("output-not-utf8", detail, offset=fault.offset)


def _check_request_or_notification(seen: Seen, value: Json, pairing: Pairing) -> Iterator[Finding]:
    try:
        message = messages.read_message(value)
    except Problem as problem:
        _excuse_questions(seen)
        yield Finding("invalid-server-message", problem.detail)
        return

    if streams.is_broadcast(seen):
        _excuse_questions(seen)
        detail = f"the same {quote(message.method)} was sent on two streams"
        yield Finding("message-broadcast", detail)
        return

    if message.id is not None:
        # On stdio it may be the session's, while a modern call is running too.
        revision = seen.conversation.revision or seen.exchange.revision
        yield from questions.check_server_request(seen, message, pairing, revision)

    about = pairing.request if message.id is None else None
    if about and pairing.relation is Relation.CANCELLATION:
        notes_of(about).cancelled_in = seen.exchange.number
    for request in [about] if about else seen.exchange.requests:
        notes_of(request).last_active = seen.frame.time

    if message.id is None:
        revision = (about and about.revision) or seen.exchange.revision

    misfit = None
    if revision:
        common_shape = "Notice" if message.id is None else None
        misfit = shapes.misfit(
            "server-params", message.method, revision, message.params, "params", common_shape
        )
    if misfit:
        yield Finding("wrong-for-revision", f"{message.method}: {misfit}", subject=message.method)
    elif message.id is None:
        yield from notifications.check_notification(seen, message, pairing, revision)

    yield from check_server_meta(seen, message.params, "params", revision)


def _check_response(seen: Seen, value: Json, pairing: Pairing) -> Iterator[Finding]:
    exchange = seen.exchange
    if exchange.is_http and exchange.is_one_way:
        if not notes_on(exchange).has_client_fault:
            detail = f"the body of the HTTP {exchange.status} contains a response"
            yield Finding("notification-answered", detail)
        return

    if exchange.http_method == "GET" and exchange.header("last-event-id") is None:
        detail = "a response was sent on a GET stream that is not a resumption"
        yield Finding("wrong-stream", detail, situation="response-on-get")
    if exchange.http_method == "GET" and not seen.conversation.revision:
        return  # without a session, its request cannot be found

    request = pairing.request
    if request is None or pairing.relation is not Relation.RESPONSE:
        yield from _check_wrong_id(seen, value, pairing)
        return

    result = value.get("result")
    if isinstance(result, dict) and ("task" in result or result.get("resultType") == "task"):
        is_legacy_task = dig(result, "task", "taskId") is not None
        notes_of(request).became_task = is_legacy_task or result.get("resultType") == "task"

    yield from streams.check_response(seen, request)
    yield from cancellation.check_message_about(seen, request, value)
    yield from waiting.check_response_time(seen, request)
    waiting.note_response(seen, request, has_result="result" in value)
    yield from _check_outcome(seen, request, value)


def _check_outcome(seen: Seen, request: Request, value: Json) -> Iterator[Finding]:
    if not messages.is_response(value):
        yield Finding("invalid-server-message", "the response has neither result nor error")
        return

    try:
        # If the id is a bad one, it was the client's, so it is left out of this check.
        response = messages.read_response({**value, "id": 0})
    except Problem as problem:
        situation = "wrong-outcome" if value.get("jsonrpc") == "2.0" else None
        yield Finding("invalid-server-message", problem.detail, situation=situation)
        return

    if request.is_ambiguous:
        return
    if response.error:
        yield from errors.check_error(seen, request, response.error)
    else:
        yield from results.check_result(seen, request, response.result or {})


def _check_wrong_id(seen: Seen, response: Json, pairing: Pairing) -> Iterator[Finding]:
    response_id = response.get("id")
    request = pairing.request
    if request is None:
        yield from _check_stray_response(seen, response_id)
        return

    if pairing.relation is Relation.SECOND_RESPONSE:
        # One frame that is not JSON-RPC may be read as several, and get an error for each.
        if not request.is_ambiguous and not (
            notes_of(request).fault and notes_of(request).is_excused
        ):
            detail = f"the request with id {quote(response_id)} already had a response"
            yield Finding("answered-twice", detail)
        return

    waiting.note_response(seen, request, has_result="result" in response)
    if not messages.is_id(request.id):
        return  # the id was not valid, so the server cannot be expected to repeat it

    detail = f"the request's id is {quote(request.id)}, the response's {quote(response_id)}"
    if pairing.relation is Relation.ROUNDED_RESPONSE:
        yield Finding("id-unknown", f"{detail}: the number was rounded", about=request)
    else:
        yield Finding("id-retyped", detail, about=request)


def _check_stray_response(seen: Seen, response_id: Any) -> Iterator[Finding]:
    notes = seen.notes
    exchange = seen.exchange

    # An error may have no id if it is about "a malformed request".
    if response_id is None and _close_malformed_request(seen):
        return
    if response_id is None and notes.has_had_unreadable_frame:
        return

    # After a frame that is not JSON-RPC, there is no telling what a server has taken for its id.
    is_after_fault = notes_on(exchange).has_client_fault or waiting.follows_faulty_frame(seen)
    if notes.has_had_unreadable_frame and is_after_fault:
        return
    if not seen.conversation.client_requests.is_complete:
        return

    # Nothing shows which frame such a response is for. An unusual id is the likeliest cause.
    refused = _open_request_with_unusual_id(seen) if response_id is None else None
    if refused:
        seen.conversation.client_requests.close(refused, seen.frame.time)
        detail = f"a response with no id has followed the request {quote(refused.id)}"
        yield Finding("id-unknown", detail, situation="unusual-id")
        return

    if response_id is None and notes.has_had_notification and not exchange.requests:
        yield Finding("notification-answered", _FOLLOWS_A_NOTIFICATION)
        return

    # A server reads in order, so the notification was due before any request that came after it.
    responded = seen.workload.newest_responded
    is_notification_next = notes.latest_notification > (responded.exchange if responded else 0)
    is_before_request = notes.latest_notification < exchange.number
    if response_id is None and is_notification_next and is_before_request and not exchange.is_http:
        yield Finding("notification-answered", _FOLLOWS_A_NOTIFICATION)
        return

    excuse(exchange.requests)  # one finding is enough
    if response_id is not None:
        yield Finding("id-unknown", f"no request has the id {quote(response_id)}")
    elif not notes_on(exchange).has_client_fault:
        yield Finding("id-unknown", "a response has no id, although its request's could be read")


def _open_request_with_unusual_id(seen: Seen) -> Request | None:
    open_requests = seen.conversation.client_requests.newest_open_requests()
    if seen.exchange.is_http:
        open_requests = iter(seen.exchange.requests)

    for request in islice(open_requests, _MOST_SEARCHED):
        is_unusual = isinstance(request.id, str) and not _USUAL_ID.fullmatch(request.id)
        if is_unusual and is_owed_a_response(request) and not notes_of(request).fault:
            return request
    return None


def _close_malformed_request(seen: Seen) -> bool:
    """Take an error with no id for the response to the latest faulty frame, if that needs one."""
    faulty = seen.workload.last_faulty
    if seen.exchange.is_http:
        is_faulty = (
            notes_on(seen.exchange).has_client_fault or notes_on(seen.exchange).may_be_refused
        )
        faulty = seen.exchange if is_faulty else None

    for request in faulty.requests if faulty else ():
        if is_owed_a_response(request):
            seen.conversation.client_requests.close(request, seen.frame.time)
            return True
    return False
