"""Checks on an error response: its code, its data and its HTTP status."""

import re
from collections.abc import Iterator

from inspector.checks import (
    apps,
    capabilities,
    legacy_clients,
    lifecycle,
    questions,
    shapes,
    skills,
    tasks,
)
from inspector.checks.finding import Finding, must
from inspector.checks.state import Seen, notes_of
from inspector.traffic.pairing import Request
from inspector.values.lenient import dig, dumps
from refserver.protocol import headers, revisions
from refserver.protocol.errors import CLASSES, MESSAGES, RESERVED_CODES, RETIRED_CODES
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Era

_METHOD_NOT_FOUND = CLASSES["method-not-found"].code_in("legacy")
_URL_ELICITATION_REQUIRED = CLASSES["url-elicitation-required"].code_in("legacy")

# JSON-RPC keeps these for itself. Those above them, up to -32000, it leaves to MCP and to servers.
_JSON_RPC_CODES = range(-32768, RESERVED_CODES.start)

# As Python, Go, and JavaScript, Java or C# write one, inside a JSON string.
_STACK_TRACE = re.compile(
    rb"Traceback \(most recent call last\)|goroutine \d+ \[|\\n(?: {3,4}|\\t)at [\w.$<> ]+\("
)
_SEARCHED_BYTES = 10_000

_HTTP_PAGE = "2026-07-28/basic/transports/streamable-http"

# The errors whose HTTP status a modern server has no choice about, each with its clause.
_FIXED_STATUSES = {
    "header-mismatch": f"{_HTTP_PAGE}#server-validation",
    "unsupported-version": f"{_HTTP_PAGE}#protocol-version-header",
    "method-not-found": f"{_HTTP_PAGE}#protocol-version-header",
    "capability-missing": "2026-07-28/basic/index#meta",
}
_CLASS_OF_CODE = {CLASSES[name].code_in("modern"): CLASSES[name] for name in _FIXED_STATUSES}


def check_error_was_not_due(seen: Seen, request: Request) -> Finding | None:
    """A modern request has had a result. Did a clause demand an error?"""
    if notes_of(request).fault != "header-mismatch":
        return None
    if seen.exchange.header(headers.VERSION) is None:
        return None  # a server MAY read such a request as one of 2025-03-26

    code = CLASSES["header-mismatch"].code_in("modern")
    detail = f"the headers differ from the body, so the error {code} was due; got a result"
    return Finding(
        "wrong-code-for-era",
        detail,
        must(_FIXED_STATUSES["header-mismatch"]),
        situation="headers-not-compared",
    )


def check_error(seen: Seen, request: Request, error: Json) -> Iterator[Finding]:
    code = error["code"]
    revision = request.revision
    era: Era = "modern" if revision in revisions.MODERN else "legacy"

    yield from lifecycle.check_error(seen, request, error)
    yield from _check_what_it_tells(request, error)
    yield from tasks.check_error(seen, request, code)
    if request.method == "initialize":
        yield from legacy_clients.check_refused_initialize(seen, request, error)
    if code == _URL_ELICITATION_REQUIRED:
        questions.note_url_questions(seen, dig(error, "data", "elicitations"))
    if revision is None:
        return

    if "uri" in request.params:
        yield from apps.check_error(seen, request, code)
        yield from skills.check_error(seen, request, code)
    if code == _METHOD_NOT_FOUND:
        yield from capabilities.check_method_not_found(seen, request, era)

    # Only this code has a prescribed `data` in the legacy era, and it is gone from the modern one.
    is_legacy_code = code == _URL_ELICITATION_REQUIRED
    if is_legacy_code == (era == "legacy"):
        misfit = shapes.misfit("error-data", str(code), revision, error.get("data"), "error.data")
        if misfit:
            yield Finding("wrong-for-revision", misfit)

    if era == "modern" and _is_from_modern_server(seen, request, code):
        yield from _check_modern_code_and_status(seen, code, revision)


def _check_what_it_tells(request: Request, error: Json) -> Iterator[Finding]:
    # An error for a cancelled request has a class of its own.
    if error["code"] == 0 and request.cancelled_at is None:
        yield Finding("error-code-zero", "an error has the code 0")
    if _STACK_TRACE.search(dumps(error)[:_SEARCHED_BYTES]):
        yield Finding("stack-trace-sent", "an error holds a stack trace")


def _is_from_modern_server(seen: Seen, request: Request, code: int) -> bool:
    """A legacy server may refuse a modern request in any way."""
    if code in RESERVED_CODES:
        return True
    if request.method == "server/discover":
        return False
    return "modern" in seen.server.capabilities or code in RETIRED_CODES


def _check_modern_code_and_status(seen: Seen, code: int, revision: str) -> Iterator[Finding]:
    error_class = _CLASS_OF_CODE.get(code)
    if code in RETIRED_CODES or (code in RESERVED_CODES and error_class is None):
        yield Finding("wrong-code-for-era", f"{revision} does not allow the code {code}")
        return

    if code in _JSON_RPC_CODES and code not in MESSAGES:
        yield Finding("error-code-reserved", f"JSON-RPC reserves the code {code}, and defines none")

    status = seen.frame.status
    if error_class and status and status != error_class.status_in("modern"):
        detail = f"{code} was sent with HTTP {status}, not {error_class.status_in('modern')}"
        yield Finding("wrong-status-for-era", detail, must(_FIXED_STATUSES[error_class.name]))
