"""Each check on what a server sends: what triggers it, and a near miss that does not."""

import json

from refserver.protocol import envelope
from tests.inspector.checks.scripts import (
    CACHED,
    both_ways,
    classes,
    error,
    note,
    play,
    request,
    result,
    session,
)
from tests.support import LEGACY, MODERN, modern

PING, PONG = (">", request("ping")), ("<", result())
TRACKED = (">", request("ping", _meta={"progressToken": "t"}))
LIST, CALL = (">", modern("tools/list")), (">", modern("tools/call", name="t"))
DONE = ("<", result(resultType="complete", content=[]))
ROOTS, HAS_ROOTS = ("<", request("roots/list", "q")), {"roots": {}}
TOOLS, TASKS = {"tools": {}}, {"extensions": {envelope.TASKS: {}}}
AUDIO = [
    (">", request("tools/call", name="t")),
    ("<", result(content=[{"type": "audio", "data": "", "mimeType": "a/b"}])),
]
ASKS = ("<", result(resultType="input_required", inputRequests={"r": {"method": "roots/list"}}))
URL = {
    "method": "elicitation/create",
    "params": {"mode": "url", "message": "m", "url": "https://example.com/"},
}
TASK = {"taskId": "a", "status": "working", "createdAt": "t", "lastUpdatedAt": "t", "ttlMs": None}
STARTED = ("<", result(resultType="task", **TASK))
LOG = ("<", note("message", level="info", data="a"))
COUNTS = {"type": "object", "properties": {"n": {"type": "integer"}}}
TEXT = [{"type": "text", "text": "{}"}]
LISTEN = (">", modern("subscriptions/listen", notifications={"toolsListChanged": True}))
TAG = {envelope.SUBSCRIPTION_ID: 1}
ACK = ("<", note("subscriptions/acknowledged", notifications={}, _meta=TAG))
LEAVE = (">", note("cancelled", requestId=1))


def progress(done):
    return "<", note("progress", progressToken="t", progress=done)


def listed(*tools, request_id=1, **fields):
    whole = [{"name": "t", "inputSchema": {"type": "object"}, **tool} for tool in tools]
    fields = {
        key: value
        for key, value in {**CACHED, "tools": whole, **fields}.items()
        if value != "absent"
    }
    return [(">", modern("tools/list", request_id)), ("<", result(request_id, **fields))]


def taking(**schema):
    return listed({"inputSchema": {"type": "object", **schema}})


def giving(**fields):
    return [
        *listed({"outputSchema": COUNTS}, request_id=9),
        CALL,
        ("<", result(resultType="complete", **fields)),
    ]


def polled(request_id, **fields):
    asked = modern("tasks/get", request_id, TASKS, taskId="a")
    return [(">", asked), ("<", result(request_id, resultType="complete", **{**TASK, **fields}))]


def asking(capabilities, question):
    return [
        (">", modern("tools/call", 1, capabilities, name="t")),
        ("<", result(resultType="input_required", inputRequests={"q": question})),
    ]


def in_session(method, answer, revision=LEGACY, **params):
    return [*session(revision, server=TOOLS), (">", request(method, **params)), ("<", answer)]


def with_tool(answer, **tool):
    tools = result(9, tools=[{"name": "t", "inputSchema": {"type": "object"}, **tool}])
    return [
        *session(server=TOOLS),
        (">", request("tools/list", 9)),
        ("<", tools),
        (">", request("tools/call", name="t")),
        ("<", answer),
    ]


def marked(kind):
    return taking(properties={"a": {"type": kind, "x-mcp-header": "A"}})


def paged(cursor):
    return in_session("tools/list", result(tools=[], nextCursor=cursor), cursor="a")


TWO_PINGS = [PING, (">", request("ping", 2))]
FIRST_HALF = b'{"jsonrpc":"2.0","id":1,"result":{"a":"aaaa'
SECOND_HALF = b'{"jsonrpc":"2.0","id":2,"result":{"b":"bbbb'

ROWS = [
    ("stray-output", [("<", b"Listening!")], [LOG]),
    ("stray-output", [("<", b'{"level":30}')], []),
    # The rest of the second message, and the two lost responses, get no findings of their own.
    (
        "frames-interleaved",
        [*TWO_PINGS, ("<", FIRST_HALF + SECOND_HALF + b'a"}}'), ("<", b'b"}}'), 3, LOG],
        [*TWO_PINGS, ("<", result(1, a=SECOND_HALF.decode())), ("<", result(2))],
    ),
    (
        "frames-interleaved",
        [*TWO_PINGS, ("<", FIRST_HALF + b'"}}' + SECOND_HALF + b'"}}')],
        [*TWO_PINGS, ("<", FIRST_HALF + b'"}}'), ("<", SECOND_HALF + b'"}}')],
    ),
    ("stray-output", [PING, ("<", b"Listening! " + FIRST_HALF + b'"}}')], []),
    ("output-not-utf8", [PING, ("<", result(a="\udcff"))], [PING, ("<", result(a="é"))]),
    (
        "output-unpaired-surrogate",
        [PING, ("<", result(a="\ud800"))],
        [PING, ("<", json.dumps(result(a="🙂")).encode())],
    ),
    ("invalid-server-message", [PING, ("<", {**result(), **error(1)})], [PING, ("<", error(1))]),
    ("request-unanswered", [PING, "exit"], [PING, LEAVE, "exit"]),
    ("request-unanswered", [LIST, "exit"], [LISTEN, "exit"]),
    ("request-hung", [PING, 3, (">", note("x"))], [PING, 3, PONG]),
    (
        "request-hung",
        [CALL, 30, (">", note("cancelled", requestId=1, reason="Timed out"))],
        [CALL, 30, LEAVE],
    ),
    (
        "request-abandoned",
        [CALL, 3, (">", note("x"))],
        [(">", modern("server/discover")), 3, *session()],
    ),
    ("id-retyped", [PING, ("<", result("1"))], [(">", request("ping", "1")), ("<", result("1"))]),
    ("id-unknown", [("<", result(2))], [PING, LEAVE, PONG]),
    (
        "id-unknown",
        [PING, PONG, ("<", error(-32700, None))],
        [(">", request("ping", a="x" * 2**20)), ("<", error(-32700, None))],
    ),
    (
        "id-unknown",
        [(">", request("ping", "a b")), (">", note("example")), ("<", error(-32600, None))],
        [(">", request("ping", "a b")), (">", note("example")), ("<", result("a b"))],
    ),
    ("answered-twice", [PING, PONG, PONG], [PING, PONG, PING, PONG]),
    (
        "notification-answered",
        [(">", note("initialized")), ("<", error(-32601, None))],
        [(">", note("initialized")), PING, PONG],
    ),
    (
        "notification-answered",
        [(">", note("example")), PING, ("<", error(-32601, None)), PONG],
        [(">", note("example")), PING, PONG],
    ),
    ("unknown-revision", session("2099-01-01"), session("2024-11-05")),
    ("progress-after-end", [TRACKED, PONG, progress(1)], [TRACKED, progress(1), PONG]),
    ("progress-unknown-token", [PING, progress(1), PONG], [TRACKED, LEAVE, progress(1)]),
    (
        "progress-not-growing",
        [TRACKED, progress(5), progress(2), PONG],
        [TRACKED, progress(2), progress(2.5), PONG],
    ),
    ("wrong-for-revision", listed(resultType="absent"), listed()),
    ("wrong-for-revision", listed(ttlMs="absent"), in_session("tools/list", result(tools=[]))),
    ("wrong-for-revision", listed(ttlMs="5"), listed(ttlMs=5)),
    ("wrong-for-revision", listed(nextCursor=None), listed(nextCursor="")),
    (
        "wrong-for-revision",
        listed({"icons": [{"src": "a b"}]}),
        listed({"icons": [{"src": "data:,a"}]}),
    ),
    (
        "wrong-for-revision",
        [*session("2024-11-05", server=TOOLS), *AUDIO],
        [*session("2025-03-26", server=TOOLS), *AUDIO],
    ),
    (
        "wrong-for-revision",
        [CALL, ("<", result(resultType="complete", content=[{"type": "text"}]))],
        [CALL, DONE],
    ),
    (
        "wrong-for-revision",
        [*session(server={"logging": {}}), ("<", note("message", data=1))],
        [*session(server={"logging": {}}), LOG],
    ),
    ("wrong-for-revision", [CALL, ROOTS, DONE], [*session(client=HAS_ROOTS), ROOTS]),
    ("wrong-code-for-era", [CALL, ("<", error(-32002))], [*session(), PING, ("<", error(-32002))]),
    (
        "capability-refused",
        in_session("tools/list", error(-32601)),
        in_session("tools/list", error(-32603)),
    ),
    (
        "capability-refused",
        with_tool(error(-32601)),
        with_tool(error(-32601), execution={"taskSupport": "required"}),
    ),
    ("client-capability-undeclared", [*session(), ROOTS], [*session(client=HAS_ROOTS), ROOTS]),
    (
        "client-capability-undeclared",
        [CALL, ASKS],
        [(">", modern("tools/call", 1, HAS_ROOTS, name="t")), ASKS],
    ),
    (
        "client-capability-undeclared",
        asking({"elicitation": {}}, URL),
        asking({"elicitation": {"url": {}}}, URL),
    ),
    (
        "invalid-schema",
        taking(properties={"n": {"type": "number", "minimum": 0, "exclusiveMinimum": True}}),
        taking(
            properties={"n": {"minimum": 0, "exclusiveMinimum": True}},
            **{"$schema": "http://json-schema.org/draft-04/schema#"},
        ),
    ),
    (
        "schema-not-portable",
        taking(anyOf=[{"required": ["a"]}]),
        taking(properties={"a": {"anyOf": [{"type": "null"}]}}),
    ),
    (
        "schema-not-portable",
        taking(properties={"a": {"type": "array"}}),
        taking(properties={"a": {"type": "array", "items": {}}}),
    ),
    (
        "schema-not-portable",
        taking(properties={"a": {"$ref": "#/$defs/a"}}),
        taking(properties={"a": {"$ref": "#"}}),
    ),
    ("invalid-header-mark", marked("object"), marked("string")),
    ("bad-tool-name", listed({"name": "a b"}), listed({"name": "a.b-c_D"})),
    ("bad-tool-name", listed({}, {}), listed({}, {"name": "T"})),
    ("output-breaks-schema", giving(content=TEXT), giving(content=TEXT, isError=True)),
    (
        "output-breaks-schema",
        giving(content=TEXT, structuredContent={"n": "1"}),
        giving(content=TEXT, structuredContent={"n": 1}),
    ),
    (
        "structured-without-text",
        giving(content=[], structuredContent={}),
        giving(content=TEXT, structuredContent={}),
    ),
    (
        "invalid-result-type",
        [CALL, STARTED],
        [(">", modern("tools/call", 1, TASKS, name="t")), STARTED],
    ),
    (
        "invalid-result-type",
        [(">", modern("prompts/get", 1, TASKS, name="t")), STARTED],
        [CALL, DONE],
    ),
    (
        "invalid-result-type",
        [CALL, ("<", result(resultType="banana"))],
        [
            (">", modern("tools/call", 1, {"extensions": {"com.example/fruit": {}}}, name="t")),
            ("<", result(resultType="banana")),
        ],
    ),
    (
        "invalid-result-type",
        [CALL, ("<", result(resultType="input_required"))],
        [CALL, ("<", result(resultType="input_required", requestState="s"))],
    ),
    (
        "task-misbehaves",
        polled(1, status="completed"),
        polled(1, status="completed", result={"content": []}),
    ),
    (
        "task-restarted",
        polled(1, status="cancelled") + polled(2),
        polled(1) + polled(2, status="cancelled"),
    ),
    ("log-undeclared", [*session(), LOG], [*session(server={"logging": {}}), LOG]),
    (
        "log-not-requested",
        [CALL, LOG, DONE],
        [(">", modern("tools/call", name="t", _meta={envelope.LOG_LEVEL: "debug"})), LOG, DONE],
    ),
    (
        "not-subscribed",
        [*listed(), ("<", note("tools/list_changed"))],
        [LISTEN, ACK, ("<", note("tools/list_changed", _meta=TAG))],
    ),
    (
        "not-subscribed",
        [LISTEN, ACK, ("<", note("prompts/list_changed", _meta=TAG))],
        [LISTEN, ACK],
    ),
    ("not-subscribed", [LISTEN, ("<", note("tools/list_changed", _meta=TAG))], [LISTEN]),
    (
        "notification-undeclared",
        [*session(server=TOOLS), ("<", note("tools/list_changed"))],
        [*session(server={"tools": {"listChanged": True}}), ("<", note("tools/list_changed"))],
    ),
    (
        "server-request-early",
        [*session(client=HAS_ROOTS)[:2], ROOTS],
        [*session()[:2], ("<", request("ping", "q"))],
    ),
    (
        "server-id-reused",
        [*session(client=HAS_ROOTS), ROOTS, ROOTS],
        [*session(client=HAS_ROOTS), ROOTS, ("<", request("ping", "r"))],
    ),
    ("bad-meta-key", listed(_meta={"a b": 1}), listed(_meta={"com.example/a.b": 1})),
    ("cursor-loop", paged("a"), paged("b")),
]


@both_ways(ROWS)
def test_each_check(script, due, tmp_path):
    assert classes(script, tmp_path / "c") == due


def test_a_finding_has_the_path_and_the_clause_of_its_own_revision(tmp_path):
    tool = {
        "name": "t",
        "inputSchema": {"type": "object", "properties": {"n": {"exclusiveMinimum": True}}},
    }
    [old] = play(in_session("tools/list", result(tools=[tool])), tmp_path / "old")
    [new] = play(listed(tool), tmp_path / "new")
    assert "inputSchema.properties.n.exclusiveMinimum" in old["detail"]
    assert [old["clause"], new["clause"]] == [
        f"{each}/basic/index#schema-validation" for each in (LEGACY, MODERN)
    ]


def test_advice_and_an_escaped_surrogate_are_no_broken_must(tmp_path):
    found = play([*taking(anyOf=[{}]), PING, ("<", result(a="\ud800"))], tmp_path / "c")
    assert [(each["level"], each["fails"]) for each in found] == [("advice", False), ("MAY", False)]


def test_a_session_in_which_nothing_worked_does_not_pass(tmp_path):
    [finding] = play([CALL, ("<", error(-32603))], tmp_path / "failed")
    assert (finding["class"], finding["fails"]) == ("nothing-worked", True)
    assert play([*listed(request_id=9), CALL, ("<", error(-32603))], tmp_path / "worked") == []
