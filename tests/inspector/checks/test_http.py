"""Each check on Streamable HTTP: what triggers it, and a near miss that does not."""

import json
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from inspector.values.lenient import dumps
from tests.inspector.checks.scripts import (
    CACHED,
    both_ways,
    classes,
    error,
    http,
    note,
    request,
    result,
    session,
)
from tests.support import MODERN, http_process, modern, run_cli

(_, OPEN), (_, OPENED), (_, INITIALIZED) = session()
OURS = {"Mcp-Session-Id": "s"}
SESSION = [http(OPEN, answer=OPENED, session="s"), http(INITIALIZED, 202, changes=OURS)]
DISCOVERED = http(
    modern("server/discover"), answer=result(**CACHED, supportedVersions=[MODERN], capabilities={})
)
NAMED, LISTING, LISTED = (
    modern("tools/call", name="t"),
    modern("tools/list"),
    result(**CACHED, tools=[]),
)
EVENT = b"data: %s\n" % dumps(LISTED)


def pinged(status=200, answer=None, changes=None, **more):
    return [
        *SESSION,
        http(
            request("ping"),
            status,
            result() if answer is None else answer,
            {**OURS, **(changes or {})},
            **more,
        ),
    ]


def got(status, **more):
    return [*SESSION, http(b"", status, changes=OURS, method="GET", **more)]


ROWS = [
    (
        "header-mismatch",
        [http(NAMED, 400, error(-32020), {"Mcp-Name": None})],
        [http(NAMED, 200, error(-32602), {"Mcp-Name": "=?base64?dA==?="})],
    ),
    (
        "accept-incomplete",
        [http(LISTING, 406, b"<html>", {"Accept": "*/*"})],
        [http(LISTING, 400, b"<html>")],
    ),
    (
        "content-type-not-json",
        pinged(changes={"Content-Type": "text/plain"}),
        pinged(changes={"Content-Type": "Application/JSON; charset=utf-8"}),
    ),
    (
        "session-missing",
        pinged(400, b"", {"Mcp-Session-Id": None}),
        [http(OPEN, answer=OPENED), http(request("ping"), answer=result())],
    ),
    ("version-header-missing", pinged(changes={"MCP-Protocol-Version": None}), pinged()),
    ("version-header-differs", pinged(changes={"MCP-Protocol-Version": "2025-06-18"}), pinged()),
    (
        "invalid-json",
        [http(b"", 400, changes={"Content-Length": "0"})],
        [http(b"", 401, changes={"Content-Length": "99"})],
    ),
    (
        "wrong-status-for-era",
        [DISCOVERED, http(modern("a/b"), 200, error(-32601))],
        [DISCOVERED, http(modern("a/b"), 404, error(-32601))],
    ),
    (
        "wrong-status-for-era",
        [http(note("x"), 204)],
        [http(note("x"), 202), http(modern("server/discover"), 200, error(-32601))],
    ),
    (
        "notification-answered",
        [http(note("x"), 200, result(None))],
        [http(note("x"), 400, error(-32600, None))],
    ),
    (
        "request-unanswered",
        [http(LISTING, stream=b"")],
        [http(LISTING, stream=b"", ending="hung up")],
    ),
    (
        "request-unanswered",
        [http(request("ping"), stream=b"")],
        [
            *pinged(answer=b"", stream=b"id: 1\ndata:\n\n"),
            http(
                b"",
                changes={**OURS, "Last-Event-ID": "1"},
                method="GET",
                stream=b"data: %s\n\n" % dumps(result()),
            ),
        ],
    ),
    (
        "stream-cut",
        [http(modern("subscriptions/listen", notifications={}), stream=b"", ending="cut")],
        [http(LISTING, stream=EVENT + b"\n", ending="cut")],
    ),
    (
        "event-unterminated request-unanswered",
        [http(LISTING, stream=EVENT)],
        [http(LISTING, stream=b"event: ping\ndata: 1\n\n%s\n" % EVENT)],
    ),
    (
        "body-incomplete",
        [http(b'{"jsonrpc"', 400, changes={"Content-Length": "99"})],
        [http(LISTING, answer=LISTED, changes={"Content-Length": str(len(LISTING))})],
    ),
    ("refused-with-5xx", pinged(500, error(-32603)), pinged(503, error(-32603))),
    ("refused-with-5xx", [*SESSION, http(note("x"), 500, changes=OURS)], SESSION),
    ("http-server-error", pinged(500, b"Oops"), pinged(307, b"")),
    (
        "http-server-error",
        [*SESSION, http(request("ping"), 500, b"No", {**OURS, "Origin": "http://[::1]:80"})],
        [*SESSION, http(request("ping"), 500, b"No", {**OURS, "Origin": "http://["})],
    ),
    ("request-refused", pinged(400, b"No"), pinged(401, b"No")),
    ("wrong-stream", got(400), got(405)),
    ("wrong-stream", got(200), got(200, stream=b"")),
    ("wrong-stream", got(500), got(404, path="/.well-known/oauth-protected-resource")),
    ("request-refused wrong-stream", [*got(404), pinged()[-1]], [*got(405), pinged()[-1]]),
]


@both_ways(ROWS)
def test_each_check(script, due, tmp_path):
    assert classes(script, tmp_path / "c") == due


def test_check_reports_what_the_server_recorded_and_nothing_that_it_did_not_read(tmp_path):
    def send(path, body=None, **headers):
        sent = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            **headers,
        }
        try:
            urlopen(Request(server.url.removesuffix("/mcp") + path, body, sent)).read()
        except HTTPError as refusal:
            return refusal.code

    with http_process("--capture", tmp_path / "c", "--max-frame-bytes", 5000) as server:
        assert send("/mcp", dumps(request("tools/list"))) == 400
        assert send("/mcp", dumps(request("ping", a="x" * 9000))) == 413
        assert send("/.well-known/oauth-authorization-server") == 404
    found = json.loads(
        run_cli("refinspect", "check", "--json", "--party", "client", tmp_path / "c").stdout
    )["findings"]
    assert [each["class"] for each in found if each["level"] == "MUST"] == ["session-missing"]


def test_a_get_with_an_unknown_version_may_get_400(tmp_path):
    opening = [http(OPEN, answer=OPENED), http(INITIALIZED, 202)]
    get = http(b"", 400, changes={"MCP-Protocol-Version": "1999-01-01"}, method="GET")

    assert "wrong-stream" not in classes([*opening, get], tmp_path / "c")
