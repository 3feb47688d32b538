"""What a case adds to the checks: whether the response is the one that its frame calls for.

Whether the server died, hung, sent something invalid, or owed a response at all, is for the checks.
"""

from typing import NamedTuple

import msgspec

from inspector.checks.checker import Checker
from inspector.checks.finding import Finding
from inspector.checks.state import is_owed_a_response
from inspector.client.sent import Outgoing
from inspector.probe.catalogue import Case
from inspector.probe.expectation import Expectation
from inspector.probe.observation import Observation
from inspector.probe.result import CaseResult, Verdict
from inspector.system.url import Url
from inspector.traffic.clauses import Rule
from inspector.traffic.events import Frame
from inspector.traffic.transcript import Transcript
from inspector.values.lenient import dig
from refserver.protocol import revisions
from refserver.protocol.errors import CLASSES, MESSAGES
from refserver.protocol.oauth import is_loopback

# A server may give these to any request.
_ACCESS_DENIED = (401, 403, 429)
# This clause defines the codes, and lets a server use its own.
_CODES_CLAUSE = "jsonrpc#error_object"
_INTERNAL_ERROR = CLASSES["handler-exception"].code_in("legacy")


class Judgement(NamedTuple):
    """Both are None if the response is the expected one."""

    finding: Finding | None = None
    # Why a different response is allowed. It may be empty.
    difference: str | None = None


def as_it_binds(case: Case, url: Url | None) -> Case:
    """The case, as mere advice where its clause does not bind this server. On stdio, no URL."""
    if url is None:
        binds = "/streamable-http" not in (case.clause or "")
    else:
        # A foreign Origin is invalid for a local server. A public one decides that by itself.
        binds = "Origin" not in case.headers or is_loopback(url.host)

    if case.level and not binds:
        return msgspec.structs.replace(case, level="advice", clause=None)
    return case


def judge(case: Case, revision: str, transport: str, seen: Observation) -> Judgement:
    era = revisions.ERAS[revision]

    def fits(text: str) -> bool:
        if transport == "http" and seen.status is None:
            return False
        return Expectation.parse(text, era).fits(seen.responses, seen.is_batch, seen.status)

    if seen.symptom == "no exit":
        detail = "the server did not exit at the end of input"
        if era == "legacy":  # no clause asks for that: the client sends TERM
            return Judgement(difference=detail)
        return Judgement(Finding("server-does-not-exit", detail))

    if fits(case.expect):
        return Judgement()
    if any(fits(text) for text in case.also):
        return Judgement(difference="")

    allowance = _allowance(case, revision, seen)
    if allowance is not None:
        return Judgement(difference=allowance)

    expected = Expectation.parse(case.expect, era).describe(transport)
    detail = f"expected {expected}; got {seen.describe()}"
    if case.level == "advice":
        return Judgement(Finding("unadvisable-response", detail))
    return Judgement(Finding("unexpected-response", detail, Rule(case.level, case.clause)))


def verdict_on_silence(case: Case, revision: str, transport: str, body: bytes) -> Verdict:
    """What the probe says if nothing comes on stdio, or if an HTTP stream ends empty."""
    frame = Frame(time=0, exchange=1, direction="to-server", transport="stdio")
    checker = Checker(Transcript())
    entry = checker.transcript.add(frame.holding(body))
    checker.check(entry)

    is_plain_post = case.method == "POST" and not case.end_input
    is_owed = any(map(is_owed_a_response, entry.exchange.requests))
    if is_plain_post and is_owed and b"subscriptions/listen" not in body:
        return "fails"

    seen = Observation(Outgoing(body), status=200 if transport == "http" else None)
    finding, difference = judge(case, revision, transport, seen)
    findings = [finding] if finding else []
    return CaseResult(case.name, "", revision, transport, findings, difference=difference).verdict


def _allowance(case: Case, revision: str, seen: Observation) -> str | None:
    """Why this response is allowed although the case does not list it, or None if it is not."""
    status = seen.status or 0
    if status in _ACCESS_DENIED:
        return "access was denied, which a server may do to any request"
    if revision < case.status_since and 400 <= status < 500:
        return f"{revision} specifies no HTTP status for this"

    codes = [dig(response, "error", "code") for response in seen.responses]
    is_refusal = bool(codes) and all(type(code) is int for code in codes) and status < 500
    if is_refusal and case.level == "advice" and _INTERNAL_ERROR not in codes:
        return "any error is allowed that does not blame the server"
    if is_refusal and case.clause == _CODES_CLAUSE and MESSAGES.keys().isdisjoint(codes):
        return "JSON-RPC defines a code for this, but allows a server-defined one"

    if case.level in (None, "MAY"):
        return ""
    return None
