"""What a maintainer would fix in a refusal, even where no clause says how to refuse."""

import re
from http import HTTPStatus

import msgspec

from inspector.cases.expectation import Expectation
from inspector.cases.observation import Gathered, Observation
from inspector.checks.finding import Finding
from inspector.scenario.symptom import Symptom
from inspector.traffic.classes import INTERNAL_ERROR
from inspector.values.lenient import dig, dumps, is_request
from refserver.protocol.errors import CLASSES
from refserver.protocol.messages import Json
from refserver.protocol.text import quote

_PARSE_ERROR = CLASSES["invalid-json"].code_in("legacy")
# To give one of these, a server must have read the whole request.
_CODES_AFTER_READING = [
    CLASSES[name].code_in("legacy") for name in ("invalid-params", "method-not-found")
]

_ID_AS_SENT = re.compile(rb'"id"\s*:\s*([^,}\s]+)')
_SEARCHED_BYTES = 10_000


def flaw_in(
    seen: Observation, got: Gathered, reference: Expectation, *, calls_a_crash: bool
) -> Finding | None:
    errors = [response for response in got.responses if "error" in response]
    due_codes = [each.code for each in reference.answers or ()]

    # A server may close the connection on what it does not want to read, or cannot.
    has_read_it = bool(due_codes) and reference.status != str(
        HTTPStatus.REQUEST_ENTITY_TOO_LARGE.value
    )
    if seen.symptom is Symptom.CUT_STREAM and got.status is None and has_read_it:
        return Finding("connection-dropped", "the connection was closed with no HTTP status")

    if seen.symptom is Symptom.SILENCE and due_codes == [_PARSE_ERROR] and _is_a_request(got.sent):
        return Finding("request-dropped", "a request in valid JSON got no response")

    has_internal_error = any(dig(each, "error", "code") == INTERNAL_ERROR for each in errors)
    blames_itself = has_internal_error or got.status == HTTPStatus.INTERNAL_SERVER_ERROR
    if blames_itself and INTERNAL_ERROR not in due_codes and not calls_a_crash:
        detail = f"got {seen.describe()}, which says that the server has failed"
        return Finding("refused-as-internal-error", detail)

    for error in errors:
        if _is_invented(error, got, reference):
            return Finding("id-invented", f"an error has the id {quote(error['id'])}")

    is_one_request = len(due_codes) == 1 and due_codes[0] in _CODES_AFTER_READING
    if is_one_request and len(errors) == 1 and errors[0].get("id") is None:
        if got.status in (None, HTTPStatus.OK, HTTPStatus.BAD_REQUEST):
            return Finding("id-lost", f"got {seen.describe()}, although the request had an id")
    return None


def _is_a_request(frame: bytes) -> bool:
    """A parser may refuse what is past its limits, but the client then waits for that refusal."""
    try:
        return is_request(msgspec.json.decode(frame))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return False


def _is_invented(error: Json, got: Gathered, reference: Expectation) -> bool:
    """Only for a frame with the id 1, or with none. An odd id may come back mended."""
    sent_ids = set(_ID_AS_SENT.findall(got.sent[:_SEARCHED_BYTES]))
    if error.get("id") in (None, 1) or not sent_ids <= {b"1"}:
        return False

    expected_ids = [each.id for each in reference.answers or ()]
    return dumps(error["id"]).decode(errors="replace") not in expected_ids
