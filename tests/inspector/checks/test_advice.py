"""What a maintainer would fix in a result or an error, although a client can live with it."""

import base64

from refserver.protocol import envelope
from tests.inspector.checks.scripts import (
    CACHED,
    INFO,
    both_ways,
    cancel,
    classes,
    error,
    http,
    play,
    request,
    result,
    session,
)
from tests.inspector.checks.test_declarations import served
from tests.inspector.checks.test_negotiation import OLDER, negotiated
from tests.support import LEGACY, MODERN, modern

NAMED = {envelope.SERVER_INFO: INFO}


def discovery(request_id=1, supported=(MODERN,), **fields):
    found = result(request_id, supportedVersions=supported, capabilities={}, **CACHED, **fields)
    return modern("server/discover", request_id), found


def discovered(request_id, **fields):
    return list(zip("><", discovery(request_id, **fields), strict=True))


def listing(*legacy):
    asked, found = discovery(supported=[MODERN, *legacy])
    return http(asked, answer=found)


def failed(code, **more):
    return [*session(), (">", request("ping")), ("<", error(code, **more))]


def read(listed_as, read_as, **content):
    listed = [{"uri": "a://b", "name": "b", "mimeType": listed_as}]
    contents = [{"uri": "a://b", "mimeType": read_as, **content}]
    return [
        *session(server={"resources": {}}),
        *served("resources/list", {}, resources=listed),
        *served("resources/read", {"uri": "a://b"}, 2, contents=contents),
    ]


def as_blob(mime_type, data):
    return read(mime_type, mime_type, blob=base64.b64encode(data).decode())


ROWS = [
    (
        "server-info-missing",
        [*discovered(1, _meta=NAMED), *discovered(2)],
        [*discovered(1), *discovered(2)],
    ),
    (
        "field-of-other-era",
        [*session(), *served("ping", {}, resultType="complete")],
        [*session(), *served("ping", {}, example="complete")],
    ),
    (
        "revision-not-listed",
        [listing(LEGACY), negotiated(OLDER, OLDER)],
        [listing(), negotiated(OLDER, OLDER)],
    ),
    (
        "version-not-negotiated",
        [listing(LEGACY, OLDER), negotiated(OLDER, LEGACY)],
        [listing(LEGACY, "2024-11-05"), negotiated("2024-11-05", LEGACY)],
    ),
    ("text-as-blob", as_blob("application/json", b"{}"), as_blob("text/plain", b"caf\xe9")),
    ("text-as-blob", as_blob("text/csv", b"a,b"), as_blob("application/pdf", b"%PDF")),
    (
        "mime-type-differs",
        read("application/json", "text/plain", text="{}"),
        read("text/plain", "Text/Plain; charset=utf-8", text="a"),
    ),
    ("error-code-zero", failed(0), failed(1)),
    (
        "stack-trace-sent",
        failed(-32603, data="Traceback (most recent call last):\n  File"),
        failed(-32603, data="no traceback"),
    ),
    (
        "stack-trace-sent",
        failed(-32603, data={"stack": "Error: no\n    at run (/app/main.js:3:9)"}),
        failed(-32603, data="it failed\n    at noon"),
    ),
]


@both_ways(ROWS)
def test_advice(script, due, tmp_path):
    assert classes(script, tmp_path / "capture.jsonl") == due


def test_an_empty_array_has_its_own_remedy(tmp_path):
    script = [*session("2025-03-26"), (">", [cancel(9)]), ("<", [])]
    found = play(script, tmp_path / "capture.jsonl")

    [finding] = [each for each in found if each["class"] == "invalid-server-message"]
    assert "sent even if it is empty" in finding["remedy"]


def test_a_wrong_initialize_result_cites_a_legacy_schema(tmp_path):
    opening = request("initialize", protocolVersion=7, capabilities={}, clientInfo=INFO)
    opened = result(protocolVersion=7, capabilities={}, serverInfo=INFO)
    found = play([(">", opening), ("<", opened)], tmp_path / "capture.jsonl")

    [finding] = [each for each in found if each["class"] == "wrong-for-revision"]
    assert LEGACY in finding["clause"]
