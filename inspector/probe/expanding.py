"""Cases of one frame as plain JSON with exact bytes, for the tests of another SDK."""

import base64
from typing import Any

import msgspec

from inspector.probe import catalogue
from inspector.probe.catalogue import Case
from inspector.probe.expectation import Expectation
from inspector.probe.verdict import verdict_on_silence
from inspector.scenario.as_client import Tools
from inspector.traffic.clauses import clause_in
from inspector.traffic.requests import override, protocol_headers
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
    era = revisions.ERAS[revision]
    values = catalogue.placeholders(revision, case.capabilities, tools)
    body = placeholders.fill(case.send, values)
    is_small = len(body) <= _LARGEST_WHOLE_BODY
    first = placeholders.fill(case.first, values) if case.first else None
    sent_headers = _headers(case, revision, body, values)

    # What the probe itself says when nothing comes on stdio, or when an HTTP stream ends empty.
    silence = {}
    for transport in ("stdio", "http"):
        if transport in case.transports:
            silence[transport] = verdict_on_silence(case, revision, transport, body)

    also = [Expectation.parse(text, era) for text in case.also]
    if silence.get("stdio") == "fails":
        also = [expectation for expectation in also if expectation.answers != []]

    fields = msgspec.structs.asdict(case)
    del fields["eras"], fields["revisions"]
    return {
        **fields,
        "era": era,
        "revision": revision,
        "clause": clause_in(case.clause, revision),
        "tools": case.needs,
        "send": to_text(body) if is_small else None,
        "first": first and to_text(first),
        "path": case.path and placeholders.fill(case.path, values).decode("latin-1"),
        "body_base64": _base64(body) if is_small else None,
        "body_parts": [
            {"base64": _base64(part), "times": times}
            for part, times in placeholders.parts(case.send, values)
        ],
        "first_base64": first and _base64(first),
        "headers": [(name, value) for name, value in sent_headers if value != values["session"]],
        "sends_session_id": any(value == values["session"] for _, value in sent_headers),
        "expect": msgspec.to_builtins(Expectation.parse(case.expect, era)),
        "also": msgspec.to_builtins(also),
        "silence": silence,
    }


def _headers(case: Case, revision: str, body: bytes, values: dict[str, str]) -> Headers:
    changes: dict[str, str | None] = {}
    for name, text in case.headers.items():
        changes[name] = None if text is False else placeholders.fill(text, values).decode("latin-1")

    session = None if case.handshake == "none" else values["session"]
    return override(protocol_headers(body, revision, session), changes)


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
