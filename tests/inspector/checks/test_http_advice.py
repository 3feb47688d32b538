"""HTTP's SHOULDs: polling a stream, challenges, and a server with no legacy era."""

from refserver.protocol import envelope
from refserver.protocol.headers import JSON
from tests.inspector.checks.scripts import (
    CACHED,
    begin,
    both_ways,
    classes,
    end,
    error,
    event,
    get_stream,
    http,
    http_session,
    note,
    play,
    post_stream,
    request,
    result,
    session,
)
from tests.inspector.checks.test_declarations import with_meta
from tests.support import LEGACY, MODERN, modern

PING = post_stream("ping", request("ping"))
INITIALIZE = session()[0][1]
DISCOVER = modern("server/discover")
METADATA = 'resource_metadata="https://example.com/m"'


def discovered(*supported, **more):
    found = result(supportedVersions=supported, capabilities={}, **CACHED)
    return http(DISCOVER, answer=found, **more)


def refused(message, supported=(MODERN,)):
    return [discovered(*supported), http(INITIALIZE, 400, error(-32602, 0, message=message))]


def resumed(**retry):
    first = event("ping", event_id="1", **retry)
    return [*http_session(), PING, first, end("ping"), get_stream("again", "1")]


def challenged(status, challenge):
    def respond(player):
        watch = player.exchanges["call"]
        watch.head(status, [("Content-Type", JSON), ("WWW-Authenticate", f"Bearer {challenge}")])
        watch.body(b"")
        watch.end("complete")

    return [begin("call", DISCOVER, {}), respond]


def logged_on(method, **params):
    asked = with_meta(modern(method, **params), {envelope.LOG_LEVEL: "info"})
    return [post_stream("call", asked, {}), event("call", note("message", level="info", data=""))]


MODERN_ONLY = refused(f"Only {MODERN} is served")
WITH_SESSION = {"Mcp-Session-Id": "s"}

PING_AS_OLDER = post_stream("ping", request("ping"), {**WITH_SESSION, "MCP-Protocol-Version": None})

ROWS = [
    (
        "stream-not-primed",
        [*http_session(), PING, event("ping", result(), "1")],
        [*http_session(), PING, event("ping", event_id="0"), event("ping", result(), "1")],
    ),
    (
        "stream-not-primed",
        [*http_session(), PING, event("ping", result(), "1")],
        [*http_session(), PING, event("ping", result())],
    ),
    (
        "stream-not-primed",
        [*http_session(), PING, event("ping", result(), "1")],
        [*http_session(), PING_AS_OLDER, event("ping", result(), "1")],
    ),
    ("retry-not-sent", resumed(), resumed(retry_ms=0)),
    ("revisions-not-named", refused("no"), MODERN_ONLY),
    ("revisions-not-named", refused("no"), refused("no", supported=(MODERN, LEGACY))),
    (
        "legacy-http-mishandled",
        [*MODERN_ONLY, http(b"", 404, method="GET")],
        [*MODERN_ONLY, http(b"", 405, method="GET"), http(b"", 404, method="GET", path="/other")],
    ),
    # Until it has refused initialize, it may have a legacy era that it does not list.
    (
        "legacy-http-mishandled",
        [*MODERN_ONLY, http(b"", 400, method="DELETE")],
        [discovered(MODERN), http(b"", 400, method="DELETE")],
    ),
    (
        "legacy-http-mishandled",
        [*MODERN_ONLY, discovered(MODERN, session="s")],
        [*MODERN_ONLY, discovered(MODERN, changes=WITH_SESSION)],
    ),
    (
        "legacy-http-mishandled",
        [*MODERN_ONLY, http(DISCOVER, 404, error(-32600), WITH_SESSION)],
        [discovered(MODERN), http(DISCOVER, 404, error(-32600), WITH_SESSION)],
    ),
    (
        "challenge-unadvisable",
        [*challenged(401, METADATA), *challenged(403, 'error="insufficient_scope", scope="a"')],
        challenged(403, 'error="insufficient_scope", scope="a"'),
    ),
    (
        "challenge-unadvisable",
        challenged(403, f'error="insufficient_scope", {METADATA}'),
        challenged(403, f'error="insufficient_scope", scope="a b", {METADATA}'),
    ),
    (
        "challenge-unadvisable",
        challenged(401, 'scope="a offline_access"'),
        challenged(401, 'error=invalid_token, error_description="scope=offline_access"'),
    ),
    (
        "log-on-subscription",
        logged_on("subscriptions/listen", notifications={}),
        logged_on("tools/call", name="t"),
    ),
]


def mirroring(number):
    marked = {"type": "object", "properties": {"n": {"type": "integer", "x-mcp-header": "N"}}}
    tools = result(tools=[{"name": "t", "inputSchema": marked}], **CACHED)
    call = modern("tools/call", name="t", arguments={"n": number})
    done = result(resultType="complete", content=[])
    return [
        http(modern("tools/list"), answer=tools),
        http(call, 200, done, {"Mcp-Param-N": str(number)}),
    ]


def test_an_unsafe_mirrored_integer_is_the_clients_fault_alone(tmp_path):
    assert classes(mirroring(2**53), tmp_path / "unsafe") == ["header-mismatch"]
    assert classes(mirroring(2**53 - 1), tmp_path / "safe") == []


def blamed(script, path, source):
    return [each["class"] for each in play(script, path, source) if each["party"] == "server"]


@both_ways(ROWS)
def test_each_check(script, due, tmp_path):
    assert blamed(script, tmp_path / "c", "refinspect probe") == due


def test_a_capture_that_may_lack_empty_events_is_not_judged_by_them(tmp_path):
    script = [*http_session(), PING, event("ping", result(), "1")]
    assert blamed(script, tmp_path / "c", "refserver http") == []
