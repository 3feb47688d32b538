"""Cases of one frame as plain JSON with exact bytes, for the tests of another SDK."""

import base64
from typing import Any

import msgspec

from inspector.cases.case import Case
from inspector.cases.expectation import Expectation
from inspector.cases.for_servers import WrittenFrame, placeholder_texts
from inspector.cases.judge import judge
from inspector.cases.observation import Gathered, Observation
from inspector.checks.checker import Checker
from inspector.checks.state import is_owed_a_response
from inspector.scenario.as_client import Tools
from inspector.traffic.clauses import clause_in
from inspector.traffic.events import Frame
from inspector.traffic.requests import override, protocol_headers
from inspector.traffic.transcript import Transcript
from inspector.values import placeholders
from inspector.values.escapes import to_text
from refserver.protocol import revisions
from refserver.protocol.headers import Headers

# A larger body is given only as parts that repeat.
_LARGEST_WHOLE_BODY = 2**16


def runs(cases: list[Case], tools: Tools) -> list[dict[str, Any]]:
    """Each case in each era."""
    expanded = []
    for case in cases:
        for era in ("modern", "legacy"):
            revision = case.revision_for(era, revisions.NEWEST[era])
            if revision:
                expanded.append(_run(case, revision, tools))
    return expanded


def _run(case: Case, revision: str, tools: Tools) -> dict[str, Any]:
    written = case.written
    assert isinstance(written, WrittenFrame)

    era = revisions.ERAS[revision]
    values = placeholder_texts(revision, written.capabilities, tools)
    body = placeholders.fill(written.send, values)
    is_small = len(body) <= _LARGEST_WHOLE_BODY
    first = placeholders.fill(written.first, values) if written.first else None
    sent_headers = _headers(written, revision, body, values)

    silence = {}
    for transport in ("stdio", "http"):
        if transport in case.transports:
            silence[transport] = _verdict_on_silence(case, revision, transport, body)

    also = [Expectation.parse(text, era) for text in written.also]
    if silence.get("stdio") == "fails":
        also = [expectation for expectation in also if expectation.answers != []]

    fields = msgspec.structs.asdict(written)
    del fields["eras"], fields["revisions"]
    return {
        **fields,
        "era": era,
        "revision": revision,
        "clause": clause_in(case.clause, revision),
        "remedy": case.mistake.remedy if case.mistake else "",
        "tools": case.tools,
        "send": to_text(body) if is_small else None,
        "first": first and to_text(first),
        "path": written.path and placeholders.fill(written.path, values).decode("latin-1"),
        "body_base64": _base64(body) if is_small else None,
        "body_parts": [
            {"base64": _base64(part), "times": times}
            for part, times in placeholders.parts(written.send, values)
        ],
        "first_base64": first and _base64(first),
        "headers": [(name, value) for name, value in sent_headers if value != values["session"]],
        "sends_session_id": any(value == values["session"] for _, value in sent_headers),
        "expect": msgspec.to_builtins(Expectation.parse(written.expect, era)),
        "also": msgspec.to_builtins(also),
        "silence": silence,
    }


def _verdict_on_silence(case: Case, revision: str, transport: str, body: bytes) -> str:
    """What the probe says if nothing comes on stdio, or if an HTTP stream ends empty."""
    frame = Frame(time=0, exchange=1, direction="to-server", transport="stdio")
    checker = Checker(Transcript())
    entry = checker.transcript.add(frame.holding(body))
    checker.check(entry)
    is_owed = any(map(is_owed_a_response, entry.exchange.requests))

    step = case.frames[-1]
    is_plain_post = step.method == "POST" and not step.end_input
    if is_plain_post and is_owed and b"subscriptions/listen" not in body:
        return "fails"

    nothing = Gathered(status=200 if transport == "http" else None)
    judgement = judge(case, Observation(revision, transport, gathered=nothing), checked=[])
    if judgement.finding:
        return judgement.finding.severity
    return "passes" if judgement.difference is None else "differs"


def _headers(written: WrittenFrame, revision: str, body: bytes, values: dict[str, str]) -> Headers:
    changes: dict[str, str | None] = {}
    for name, text in written.headers.items():
        changes[name] = None if text is False else placeholders.fill(text, values).decode("latin-1")

    session = None if written.handshake == "none" else values["session"]
    return override(protocol_headers(body, revision, session), changes)


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
