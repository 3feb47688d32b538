"""Each check on what a client sends: what triggers it, and a near miss that does not."""

from refserver.protocol import envelope
from tests.inspector.checks.scripts import both_ways, classes, error, note, request, result, session
from tests.inspector.checks.test_server import (
    CALL,
    COUNTS,
    DONE,
    HAS_ROOTS,
    PING,
    PONG,
    ROOTS,
    TOOLS,
    TRACKED,
    listed,
)
from tests.support import MODERN, modern

UNREAD, REFUSED = ("<", error(-32700, None)), ("<", error(-32602))
LISTING = [(">", request("tools/list")), ("<", result(tools=[]))]
BATCH = [(">", [request("ping")]), ("<", [result()])]
ROUND = [
    (">", modern("tools/call", 9, name="t")),
    ("<", result(9, resultType="input_required", requestState="s")),
]
ANSWERS = {"q": {"action": "cancel"}}
OPEN, OPENED, INITIALIZED = session()
SECOND = [(">", request("ping", 2, _meta={"progressToken": "t"})), ("<", result(2))]


def sent(frame, answer=UNREAD):
    return [(">", frame), answer]


def calling(**arguments):
    return [
        *listed({"inputSchema": COUNTS}, request_id=9),
        (">", modern("tools/call", name="t", arguments=arguments)),
        DONE,
    ]


def as_a_task(support):
    tool = {"name": "t", "inputSchema": {"type": "object"}, "execution": {"taskSupport": support}}
    return [
        *session(server={**TOOLS, "tasks": {"requests": {"tools": {"call": {}}}}}),
        *sent(request("tools/list", 9), ("<", result(9, tools=[tool]))),
        *sent(request("tools/call", name="t", task={}), REFUSED),
    ]


def enveloped(**meta):
    return sent(request("tools/list", _meta={envelope.VERSION: MODERN, **meta}), REFUSED)


ROWS = [
    ("invalid-json", sent(b"{"), [PING, PONG]),
    ("key-not-utf8", sent(b'{"\xff":1}'), sent(request("ping", é=1), PONG)),
    (
        "leading-bom",
        sent(b'\xef\xbb\xbf{"jsonrpc":"2.0","id":1,"method":"ping"}', PONG),
        sent(request("ping", a="\ufeff"), PONG),
    ),
    ("frame-too-large", sent(b" " * 2**25 + b"{}"), sent(request("ping", a="x" * 2**21), PONG)),
    (
        "too-many-values",
        sent(b"[" + b"0," * 2_100_000 + b"0]"),
        sent(request("ping", a="0," * 2_100_000), PONG),
    ),
    (
        "invalid-message",
        sent({"id": 1, "method": "ping"}),
        sent({"jsonrpc": "2.0", "id": 1, "method": "ping"}, PONG),
    ),
    ("invalid-id", sent(request("ping", 1.5)), sent(request("ping", ""), ("<", result("")))),
    (
        "meta-not-object",
        sent(request("ping", _meta=[]), PONG),
        sent(request("ping", _meta=None), PONG),
    ),
    (
        "client-bad-meta-key",
        sent(modern("a/b", _meta={"-a": 1}), REFUSED),
        sent(modern("a/b", _meta={"a-b": 1}), REFUSED),
    ),
    ("invalid-params", sent(modern("tools/call"), REFUSED), [CALL, REFUSED]),
    ("invalid-arguments", calling(n="1"), calling(n=1)),
    ("invalid-envelope", enveloped(), enveloped(**{envelope.CAPABILITIES: {}})),
    (
        "invalid-notification",
        [*session(), (">", note("cancelled", requestId=[]))],
        [*session(), PING, (">", note("cancelled", requestId=1))],
    ),
    ("invalid-batch", sent(b"[%s]" % modern("tools/list")), listed()),
    ("batch-removed", [*session("2025-06-18"), *BATCH], [*session("2025-03-26"), *BATCH]),
    (
        "id-in-flight",
        [PING, PING, PONG, PONG],
        [PING, (">", request("ping", "1")), PONG, ("<", result("1"))],
    ),
    ("id-reused", [*session(), PING, PONG, PING, PONG], [CALL, DONE, CALL, DONE]),
    ("progress-token-in-use", [TRACKED, *SECOND, PONG], [TRACKED, PONG, *SECOND]),
    ("unexpected-reply", [(">", result("q"))], [ROOTS, (">", result("q", roots=[]))]),
    (
        "invalid-reply",
        [*session(client=HAS_ROOTS), ROOTS, (">", result("q", roots=[{"uri": "https://a/"}]))],
        [*session(client=HAS_ROOTS), ROOTS, (">", result("q", roots=[{"uri": "file:///a"}]))],
    ),
    (
        "initialize-cancelled",
        [OPEN, (">", note("cancelled", requestId=0))],
        [OPEN, OPENED, PING, (">", note("cancelled", requestId=1))],
    ),
    ("initialized-missing", [*session(server=TOOLS)[:2], *LISTING], [OPEN, OPENED, PING, PONG]),
    (
        "client-request-early",
        [OPEN, INITIALIZED, LISTING[0], OPENED, LISTING[1]],
        [OPEN, PING, OPENED, PONG],
    ),
    # The server's faults are found in a pipelined frame too.
    (
        "wrong-for-revision",
        [OPEN, PING, OPENED, ("<", result(_meta=[]))],
        [OPEN, PING, OPENED, ("<", result(_meta={}))],
    ),
    ("server-capability-undeclared", [*session(), *LISTING], [*session(server=TOOLS), *LISTING]),
    ("task-forbidden", as_a_task("forbidden"), as_a_task("optional")),
    (
        "invalid-request-state",
        [*ROUND, *sent(modern("tools/call", name="t", requestState="x"), REFUSED)],
        [*ROUND, *sent(modern("tools/call", name="t", requestState="s"), DONE)],
    ),
    (
        "request-state-missing",
        [*ROUND, *sent(modern("tools/call", name="t", inputResponses=ANSWERS), REFUSED)],
        [*ROUND, CALL, DONE],
    ),
]


@both_ways(ROWS)
def test_each_check(script, due, tmp_path):
    assert classes(script, tmp_path / "c") == due
