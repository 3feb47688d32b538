"""Checks on a client's frame. They use the server's own decoder, and its checks of shape."""

from collections.abc import Iterator
from typing import Any

from inspector.checks import (
    cancellation,
    capabilities,
    client_extras,
    http,
    lifecycle,
    paging,
    prompts,
    questions,
    rounds,
    sessions,
    shapes,
    tasks,
    tools,
    waiting,
)
from inspector.checks.finding import NO_CLAUSE, Finding, must
from inspector.checks.meta import check_client_meta
from inspector.checks.state import Seen, excuse, is_owed_a_response, notes_of, notes_on
from inspector.traffic.classes import ALL_CLASSES
from inspector.traffic.message import Faults
from inspector.traffic.pairing import LARGEST_SAFE_INTEGER, Pairing, Relation, Request
from inspector.values.lenient import dig, is_too_dense, messages_in
from refserver.protocol import envelope, headers, json_limits, messages, revisions
from refserver.protocol.credentials import MASK
from refserver.protocol.errors import Problem
from refserver.protocol.messages import CANCELLED, Json, Message
from refserver.protocol.params import read_as
from refserver.protocol.revisions import Feature
from refserver.protocol.text import quote

# A parser may set limits. Every parser is expected to read a frame that is within these.
_ANY_PARSERS_SIZE = 2**20
_ANY_PARSERS_DEPTH = 32

_MEMBERS_OF_A_REQUEST = {"jsonrpc", "id", "method", "params"}

_SCHEMA = must("2026-07-28/schema")
_HEADER_MARKS = must("2026-07-28/basic/transports/streamable-http#schema-extension")


def check_frame(seen: Seen) -> Iterator[Finding]:
    exchange = seen.exchange
    if seen.frame.command:
        seen.notes.has_seen_start = True
    if exchange.is_http:
        yield from sessions.check_request(seen)
        if exchange.http_method == "GET":
            yield from http.check_get_request(seen)
        if exchange.http_method != "POST" or http.has_unread_body(seen):
            return

    refusal, tolerated = _faults_of(seen)
    if refusal:
        _take_unreadable_frame(seen, refusal)
        yield Finding.from_problem(refusal)
        return

    for fault in tolerated:
        yield Finding.from_problem(fault)
    if exchange.is_http:
        yield from http.check_post_request(seen)

    message = seen.message
    is_batch = isinstance(message.value, list)
    if is_batch:
        yield from _check_batch(seen, message.value)

    for item, pairing in zip(message.items, seen.entry.pairings, strict=True):
        yield from _check_message(seen, item, pairing)

    if is_batch or tolerated or _is_past_some_parsers_limits(message.data, message.value):
        notes_on(exchange).may_be_refused = not is_batch
        _excuse_frame(seen)


def _check_batch(seen: Seen, items: list[Any]) -> Iterator[Finding]:
    revision = seen.conversation.revision
    if any(envelope.is_in(message) for message in messages_in(items)):
        yield Finding("invalid-batch", "the modern lifecycle has no batches")
    elif any(message.get("method") == "initialize" for message in messages_in(items)):
        yield Finding("invalid-batch", "initialize must not be in a batch")
    elif revision and not revisions.has(revision, Feature.BATCHES):
        yield Finding("batch-removed", f"revision {revision} has no batches")


def _faults_of(seen: Seen) -> Faults:
    size = seen.frame.size
    if size:
        return Faults(Problem("frame-too-large", f"the frame has {size} bytes, too many to check"))
    if is_too_dense(seen.message.data):
        return Faults(Problem("too-many-values", "the frame has too many keys and values to check"))
    if seen.exchange.is_http and http.has_cut_body(seen):
        return Faults(Problem("body-incomplete", "the body is shorter than its Content-Length"))
    return seen.message.faults()


def _take_unreadable_frame(seen: Seen, problem: Problem) -> None:
    """A lenient server may still run it, and a strict one need not respond with its id."""
    for item, (relation, request) in seen.entry.paired:
        if request and relation is Relation.REQUEST:
            _note_request(seen, item, request)
            notes_of(request).fault = problem.error_class.name
            request.revision = None
    _excuse_frame(seen)

    # It may have been the response that the server waits for.
    excuse(seen.conversation.server_requests.open_requests())


def _excuse_frame(seen: Seen) -> None:
    """The server may refuse this frame whole, with an error that has no id, or ignore it."""
    _note_unreadable(seen)
    excuse(seen.exchange.requests)


def _note_unreadable(seen: Seen) -> None:
    seen.notes.has_had_unreadable_frame = True
    seen.workload.last_faulty = seen.exchange


def _is_past_some_parsers_limits(data: bytes, value: Any) -> bool:
    if len(data) > _ANY_PARSERS_SIZE:
        return True
    brackets = data.count(b"{") + data.count(b"[")
    return brackets > _ANY_PARSERS_DEPTH and json_limits.deeper_than(_ANY_PARSERS_DEPTH, value)


def _check_message(seen: Seen, value: Any, pairing: Pairing) -> Iterator[Finding]:
    request = pairing.request if pairing.relation is Relation.REQUEST else None
    try:
        if messages.is_response(value):
            for finding in questions.check_client_response(seen, value, pairing):
                _note_unreadable(seen)
                yield finding
            return

        if request:
            _note_request(seen, value, request)
        if request and seen.entry.reuses:
            yield from _check_id(seen, value, seen.reuse_by(request).of_id)
            yield from _check_token(request, seen.reuse_by(request).of_token)

        message = messages.read_message(value)
        if request:
            yield from _check_request(seen, value, message, request)
        else:
            yield from _check_notification(seen, message, pairing)

        yield from check_client_meta(seen, message.params)

    except Problem as problem:
        class_name = problem.error_class.name
        if request:
            notes_of(request).fault = class_name
            notes_of(request).is_excused = (
                notes_of(request).is_excused or ALL_CLASSES[class_name].is_not_json_rpc
            )
        if request is None or ALL_CLASSES[class_name].is_not_json_rpc:
            _note_unreadable(seen)
        yield Finding.from_problem(problem)


def _note_request(seen: Seen, value: Json, request: Request) -> None:
    waiting.note_request(seen, request)

    log_level = envelope.meta_of(value).get(envelope.LOG_LEVEL)
    if log_level is not None:
        notes_of(request).log_level = log_level
        seen.notes.logging_requests.append(request)

    if _may_be_taken_for_invalid(value):
        notes_of(request).is_excused = True
        _note_unreadable(seen)


def _may_be_taken_for_invalid(request: Json) -> bool:
    """JSON-RPC does not say whether these are requests, so a server may refuse or ignore them."""
    if not request.keys() <= _MEMBERS_OF_A_REQUEST:
        return True
    if "params" in request and not isinstance(request["params"], dict):
        return True
    return type(request["id"]) is int and abs(request["id"]) >= LARGEST_SAFE_INTEGER


def _check_token(request: Request, holder: Request | None) -> Iterator[Finding]:
    if holder and is_owed_a_response(holder):
        notes_of(request).fault = "progress-token-in-use"
        token = quote(request.progress_token)
        detail = f"the request with id {quote(holder.id)} has the token {token}"
        yield Finding("progress-token-in-use", detail)


def _check_id(seen: Seen, value: Json, earlier: Request | None) -> Iterator[Finding]:
    if earlier is None or earlier.was_refused:
        return
    shown_id = quote(value["id"])

    if is_owed_a_response(earlier):
        notes_of(earlier).is_excused = True  # the two responses cannot be told apart
        yield Finding("id-in-flight", f"a request with id {shown_id} is still running")

    elif envelope.is_in(value):
        params = value["params"]
        is_retry = params.get("inputResponses") is not None or "requestState" in params
        if notes_of(earlier).asked_for_input and is_retry:
            yield Finding("id-reused", f"the previous round also used the id {shown_id}")

    elif seen.conversation.revision and not notes_of(earlier).fault:
        if earlier.revision not in revisions.MODERN and not _is_of_another_case(seen, earlier):
            yield Finding("id-reused", f"the id {shown_id} was already used in this session")


def _is_of_another_case(seen: Seen, request: Request) -> bool:
    """A probe's cases share a session, and their ids, only if the server has served a reused id."""
    exchange = seen.transcript.exchange_numbered(request.exchange)
    return exchange is not None and exchange.case != seen.exchange.case


def _check_notification(seen: Seen, message: Message, pairing: Pairing) -> Iterator[Finding]:
    seen.notes.has_had_notification = True
    if message.method == "notifications/initialized":
        seen.notes.is_initialized = True
    else:
        seen.notes.latest_notification = seen.exchange.number

    if pairing.request and pairing.relation is Relation.CANCELLATION:
        notes_of(pairing.request).cancelled_in = seen.exchange.number
        seen.notes.unread_cancellations.append(pairing.request)
    if message.method == CANCELLED:
        yield from cancellation.check_from_client(seen, message.params, pairing)
    else:
        messages.read_meta(message)
    if message.method == "notifications/progress":
        yield from client_extras.check_progress(seen, message.params, pairing.request)

    revision = seen.exchange.revision
    if revision:
        misfit = shapes.misfit("client-params", message.method, revision, message.params, "params")
        if misfit:
            raise Problem("invalid-notification", misfit)


def _check_request(
    seen: Seen, value: Json, message: Message, request: Request
) -> Iterator[Finding]:
    meta = messages.read_meta(message)
    has_modern_header = seen.exchange.header(headers.VERSION) in revisions.MODERN
    revision = request.revision

    if envelope.is_in(value) or (has_modern_header and message.method != "initialize"):
        _check_envelope_and_headers(seen, message, meta, request)
        yield from lifecycle.check_modern_request(seen, meta)
        yield from rounds.check_retry(seen, message, request)
        yield from capabilities.check_directory_read(seen, request)
    elif message.method == "initialize":
        revision = seen.conversation.offered_revision
        if seen.conversation.revision:  # a server may refuse a second one in any way
            seen.workload.last_faulty = seen.exchange
        yield from lifecycle.check_initialize_request(seen)
    else:
        yield from _check_legacy_request(seen, request)

    if revision:
        params = _with_ascii_uri(message.params)
        misfit = shapes.misfit(
            "client-params", message.method, revision, params, "params", "Request"
        )
        if misfit:
            raise Problem("invalid-params", misfit, rule=("MUST", _SCHEMA.clause))

    yield from client_extras.check_request(seen, request, message.params)
    if message.method.endswith("/list"):
        yield from paging.check_request(seen, request)
    if message.method == "prompts/get" and revision:
        prompts.note_request(seen, request, message.params)
    if message.method == "tools/call":
        seen.server_notes.last_call_at = seen.frame.time
        yield from _check_arguments(seen, message)
        if seen.exchange.is_http and revision in revisions.MODERN:
            yield from _check_mirrored_integers(seen, message)


def _with_ascii_uri(params: Json) -> Json:
    """The rule for Mcp-Name provides for a URI with other letters, so a client may send one."""
    uri = params.get("uri")
    if not isinstance(uri, str) or uri.isascii():
        return params
    return {**params, "uri": uri.encode("ascii", "ignore").decode()}


def _check_arguments(seen: Seen, call: Message) -> Iterator[Finding]:
    tool = seen.server.tools.get(str(call.params.get("name")))
    schema = dig(tool, "inputSchema")
    misfit = tools.misfit(schema, call.params.get("arguments") or {}, "arguments")
    if misfit:
        # No clause forbids a client to send them. It is the server that must check.
        yield Finding("invalid-arguments", misfit, NO_CLAUSE)


def _check_mirrored_integers(seen: Seen, call: Message) -> Iterator[Finding]:
    """No clause tells a server to refuse this, so it is not noted as the request's fault."""
    mirrored = seen.server.mirrored.get(str(call.params.get("name")), {})
    fault = headers.unsafe_integer(mirrored, call.params.get("arguments") or {})
    if fault:
        yield Finding("header-mismatch", fault, _HEADER_MARKS)


def _check_envelope_and_headers(seen: Seen, message: Message, meta: Json, request: Request) -> None:
    version = meta.get(envelope.VERSION)
    if not isinstance(version, str):
        raise Problem("invalid-envelope", f"params._meta: {envelope.VERSION} is {quote(version)}")

    sent_headers = seen.exchange.headers
    if sent_headers is not None:
        headers.check_standard(sent_headers, message, version)
    if request.revision:
        read_as(envelope.Envelope, meta, "invalid-envelope", "params._meta")

    name = str(message.params.get("name"))
    if sent_headers is not None and message.method == "tools/call" and name in seen.server.tools:
        # A header that the capture has masked cannot be compared.
        comparable = {}
        for header, path in seen.server.mirrored.get(name, {}).items():
            if MASK not in sent_headers.get(header.lower(), ""):
                comparable[header] = path
        headers.check_mirrored(sent_headers, comparable, message.params.get("arguments") or {})


def _check_legacy_request(seen: Seen, request: Request) -> Iterator[Finding]:
    exchange = seen.exchange
    lacks_session_id = exchange.is_http and exchange.header(headers.SESSION) is None
    if lacks_session_id and seen.endpoint.gives_sessions:
        raise Problem("session-missing", "Mcp-Session-Id is missing, but this server uses sessions")

    # It is before `initialize` only if the capture has the start of the process.
    if request.revision is None and request.method != "ping" and not exchange.is_http:
        seen.workload.last_faulty = exchange
        is_first = seen.notes.has_seen_start and seen.conversation.session_capabilities is None
        if is_first and not seen.notes.has_had_unreadable_frame:
            yield Finding("no-lifecycle", f"{quote(request.method)} was sent before initialize")

    yield from lifecycle.check_legacy_request(seen, request)

    revision = seen.conversation.revision
    if revision:
        yield from http.check_version_header(seen, revision)
        yield from tasks.check_legacy_call(seen, request, revision)
        yield from capabilities.check_legacy_request(seen, request, revision)
