"""Turns an observation of a server into a verdict."""

from dataclasses import dataclass, field
from typing import Literal

from inspector.probe.catalogue import Case
from inspector.probe.expectation import Expectation
from inspector.probe.observe import Observation
from inspector.wire.clauses import clause_in
from inspector.wire.lenient import dig
from refserver.protocol import codec, messages, revisions
from refserver.protocol.errors import MESSAGES, Problem
from refserver.protocol.observed import ALL_CLASSES

Verdict = Literal["fails", "warns", "differs", "passes", "skipped", "known"]
VERDICTS: tuple[Verdict, ...] = ("fails", "known", "warns", "differs", "passes", "skipped")

BY_LEVEL: dict[str | None, Verdict] = {"MUST": "fails", "SHOULD": "warns"}
_FATAL = {
    "exit": "the server died",
    "hang": "the server hangs",
    "flood": "the server floods its client",
}
_MUST_RESPOND = "jsonrpc#response_object"
_CODES = "jsonrpc#error_object"
_DENIED = (401, 403, 429)
_SAFE_INTEGER = 2**53


@dataclass
class Finding:
    case: Case
    revision: str
    transport: str
    verdict: Verdict
    # For a skipped case, why. Otherwise what broke, if that is not the case's own clause.
    reason: str = ""
    level: str | None = None
    clause: str | None = None
    seen: Observation | None = None
    # For a finding without `seen` (from the checks, or about a client): what happened, and more
    # lines for the report.
    got: str = ""
    symptom: str | None = None
    facts: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.case.name}@{revisions.ERAS[self.revision]}"

    @property
    def expected(self) -> str:
        return Expectation.parse(self.case.expect, revisions.ERAS[self.revision]).describe(
            self.transport
        )


def judge(case: Case, revision: str, transport: str, seen: Observation) -> Finding:
    def finding(
        verdict: Verdict,
        reason: str = "",
        rule: tuple[str | None, str | None] = (case.level, case.clause),
    ) -> Finding:
        return Finding(
            case,
            revision,
            transport,
            verdict,
            reason,
            rule[0],
            clause_in(rule[1], revision),
            seen,
            symptom=seen.symptom,
        )

    def fits(text: str) -> bool:
        if transport == "http" and seen.status is None:
            return False
        return Expectation.parse(text, revisions.ERAS[revision]).fits(
            seen.responses, seen.is_batch, seen.status
        )

    if seen.symptom in _FATAL:
        return finding("fails", _FATAL[seen.symptom], (None, None))
    if seen.symptom == "not JSON":
        return finding(
            "fails", "the server's output is not UTF-8 JSON", ("MUST", "rfc8259#section-8.1")
        )
    if seen.symptom == "stray output":
        return finding(
            "fails",
            "stdout had text that is not a message",
            ("MUST", ALL_CLASSES["stray-output"].clause),
        )
    if seen.symptom == "no exit":
        # Before the modern revisions, no clause asks for that: the client sends TERM.
        if revision not in revisions.MODERN:
            return finding("differs", "the server did not exit at the end of input", (None, None))
        return finding("warns", "the server did not exit at the end of input")
    if fits(case.expect):
        return finding("passes")
    # Silence on stdio fits an allowed `nothing @4xx`, but a valid request still needs a response.
    is_silent = not seen.responses and (seen.status or 200) < 300 and seen.symptom != "open stream"
    if is_silent and _is_owed_a_response(case, seen):
        return finding("fails", "a valid JSON-RPC request got no response", ("MUST", _MUST_RESPOND))
    if any(map(fits, case.also)):
        return finding("differs")
    if seen.status in _DENIED:
        return finding(
            "differs", "access was denied, which a server may do to any request", (None, None)
        )
    if (
        case.clause == _CODES
        and seen.responses
        and (seen.status or 0) < 500
        and all(map(_has_own_code, seen.responses))
    ):
        return finding(
            "differs",
            "JSON-RPC defines a code for this, but allows a server-defined one",
            (None, None),
        )
    if revision < case.status_since and 400 <= (seen.status or 0) < 500:
        return finding("differs", f"{revision} specifies no HTTP status for this", (None, None))
    return finding(BY_LEVEL.get(case.level, "differs"))


def _has_own_code(response: messages.Json) -> bool:
    return type(code := dig(response, "error", "code")) is int and code not in MESSAGES


def _is_owed_a_response(case: Case, seen: Observation) -> bool:
    """Whether the frame is clearly a JSON-RPC request, within the limits of any parser."""
    if case.end_input or case.method != "POST" or case.first or len(seen.sent.body) > 2**16:
        return False
    try:
        value, tolerated = codec.decode(seen.sent.body, 64)
        message = messages.read_message(value)
    except Problem:
        return False
    is_plain = (
        set(value) <= {"jsonrpc", "id", "method", "params"} and value.get("params", {}) is not None
    )
    is_safe_id = isinstance(message.id, str) or (
        message.id is not None and abs(message.id) < _SAFE_INTEGER
    )
    is_one_line = seen.sent.body == seen.sent.body.strip(b"\r\n")
    return (
        is_plain
        and is_safe_id
        and is_one_line
        and not tolerated
        and message.method != "subscriptions/listen"
    )
