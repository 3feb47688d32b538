"""Each check on observed traffic: what triggers it, and a near miss that does not."""

import json

import pytest

from inspector.capture.observer import HttpWatch, Observer, StdioWatch
from inspector.wire.lenient import dumps
from inspector.wire.requests import initialize_params, override, protocol_headers
from inspector.wire.sse import SseEvent
from inspector.wire.stderr import StderrGrouper, headline
from refserver.events.capture import Capture
from refserver.protocol.framing import RawFrame
from tests.support import LEGACY, MODERN, classes_in, events_in, modern


def request(method, request_id=1, **params):
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def note(method, **params):
    return {"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params}


def result(request_id=1, **fields):
    return {"jsonrpc": "2.0", "id": request_id, "result": fields}


def error(code, request_id=1):
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": "no"}}


def session(revision=LEGACY, client=None, server=None):
    opened = result(0, protocolVersion=revision, capabilities=server or {}, serverInfo={"name": "s", "version": "1"})
    return [(">", request("initialize", 0, **initialize_params(revision, client or {}))), ("<", opened)]


def as_bytes(frame):
    return frame if isinstance(frame, bytes) else dumps(frame)


@pytest.fixture
def observer(tmp_path):
    observer = Observer(Capture("test", tmp_path / "c"))
    yield observer
    observer.capture.close()
    assert not observer.is_broken


PING, PONG = (">", request("ping")), ("<", result())
TRACKED = (">", request("ping", _meta={"progressToken": "t"}))
PROGRESS = ("<", note("progress", progressToken="t", progress=1))
LIST, CALL = (">", modern("tools/list")), (">", modern("tools/call", name="t"))
LISTED = {"tools": [], "resultType": "complete", "ttlMs": 0, "cacheScope": "public"}
ROOTS = ("<", request("roots/list", "q"))
AUDIO = [
    (">", request("tools/call", name="t")),
    ("<", result(content=[{"type": "audio", "data": "", "mimeType": "audio/wav"}])),
]
ASKS = ("<", result(resultType="input_required", inputRequests={"r": {"method": "roots/list"}}))
TOOLS = {"tools": {}}


def without(key):
    return "<", result(**{name: value for name, value in LISTED.items() if name != key})


ON_STDIO = [
    ("stray-output", [("<", b"Listening!")], [("<", note("message", level="info", data="Listening!"))]),
    ("stray-output", [("<", b'{"level":30}')], [("<", b" ")]),
    ("output-not-utf8", [PING, ("<", result(a="\udcff"))], [PING, ("<", result(a="é"))]),
    (
        "output-unpaired-surrogate",
        [PING, ("<", result(a="\ud800"))],
        [PING, ("<", json.dumps(result(a="🙂")).encode())],
    ),
    ("invalid-server-message", [PING, ("<", {**result(), **error(1)})], [PING, ("<", error(1))]),
    ("request-unanswered", [PING], [PING, (">", note("cancelled", requestId=1))]),
    ("request-unanswered", [LIST], [(">", modern("subscriptions/listen", notifications={}))]),
    ("id-retyped", [PING, ("<", result("1"))], [(">", request("ping", "1")), ("<", result("1"))]),
    (
        "id-unknown",
        [("<", result(2))],
        [(">", request("ping", 2)), (">", note("cancelled", requestId=2)), ("<", result(2))],
    ),
    (
        "id-unknown",
        [PING, ("<", error(-32700, None))],
        [(">", request("ping", a="x" * 2**20)), ("<", error(-32700, None))],
    ),
    ("answered-twice", [PING, PONG, PONG], [PING, PONG, PING, PONG]),
    (
        "notification-answered",
        [(">", note("initialized")), ("<", error(-32601, None))],
        [(">", note("initialized")), PING, PONG],
    ),
    ("progress-after-end", [TRACKED, PONG, PROGRESS], [TRACKED, PROGRESS, PONG]),
    ("progress-unknown-token", [PING, PROGRESS, PONG], [TRACKED, (">", note("cancelled", requestId=1)), PROGRESS]),
    ("wrong-for-revision", [LIST, without("resultType")], [LIST, without(None)]),
    (
        "wrong-for-revision",
        [LIST, without("ttlMs")],
        [*session(server=TOOLS), (">", request("tools/list")), without("ttlMs")],
    ),
    (
        "wrong-for-revision",
        [*session("2024-11-05", server=TOOLS), *AUDIO],
        [*session("2025-03-26", server=TOOLS), *AUDIO],
    ),
    (
        "wrong-for-revision",
        [CALL, ("<", result(resultType="complete", content=[{"type": "text"}]))],
        [CALL, ("<", result(resultType="complete", content=[]))],
    ),
    ("wrong-code-for-era", [CALL, ("<", error(-32002))], [*session(), PING, ("<", error(-32002))]),
    (
        "capability-refused",
        [*session(server=TOOLS), (">", request("tools/list")), ("<", error(-32601))],
        [*session(server=TOOLS), (">", request("tools/list")), ("<", error(-32603))],
    ),
    ("client-capability-undeclared", [*session(), ROOTS], [*session(client={"roots": {}}), ROOTS]),
    ("client-capability-undeclared", [CALL, ASKS], [(">", modern("tools/call", 1, {"roots": {}}, name="t")), ASKS]),
    (
        "server-capability-undeclared",
        [*session(), (">", request("tools/list")), without(None)],
        [*session(server=TOOLS), (">", request("tools/list")), without(None)],
    ),
    ("key-not-utf8", [(">", b'{"\xff":1}'), ("<", error(-32700, None))], [(">", request("ping", é=1)), PONG]),
    ("meta-not-object", [(">", request("ping", _meta=[])), PONG], [(">", request("ping", _meta=None)), PONG]),
    ("invalid-params", [(">", modern("tools/call")), ("<", error(-32602))], [CALL, ("<", error(-32602))]),
    ("id-in-flight", [PING, PING, PONG, PONG], [PING, (">", request("ping", "1")), PONG, ("<", result("1"))]),
    ("unexpected-reply", [(">", result("q"))], [ROOTS, (">", result("q", roots=[]))]),
]


def both_ways(table):
    rows = [
        ((script, [name] * is_hit), f"{name} {'hit' if is_hit else 'near miss'}")
        for name, *pair in table
        for script, is_hit in zip(pair, (True, False), strict=True)
    ]
    return pytest.mark.parametrize(("script", "due"), [row for row, _ in rows], ids=[name for _, name in rows])


@both_ways(ON_STDIO)
def test_on_stdio(script, due, observer):
    watch = StdioWatch(observer, "test")
    for direction, frame in script:
        data = as_bytes(frame)
        if direction == ">":
            watch.from_client(data + b"\n")
        elif data.strip():
            watch.from_server(RawFrame(data, len(data)))
    watch.end("it exited")
    assert classes_in(observer.capture.path) == due
    assert all(event["inferred"] for event in events_in(observer.capture.path, "classification"))


def post(body, status=200, answer=None, changes=None, ending="complete", events=None):
    return as_bytes(body), status, answer, changes or {}, ending, events


DISCOVERED = post(modern("server/discover"), answer=result(**LISTED, supportedVersions=[MODERN], capabilities={}))
NAMED, LISTING = modern("tools/call", name="t"), modern("tools/list")
ON_HTTP = [
    (
        "header-mismatch",
        [post(NAMED, 400, error(-32020), {"Mcp-Name": None})],
        [post(NAMED, 200, error(-32602), {"Mcp-Name": "=?base64?dA==?="})],
    ),
    ("accept-incomplete", [post(LISTING, 406, b"<html>", {"Accept": "*/*"})], [post(LISTING, 502, b"<html>")]),
    (
        "wrong-status-for-era",
        [DISCOVERED, post(modern("a/b"), 200, error(-32601))],
        [DISCOVERED, post(modern("a/b"), 404, error(-32601))],
    ),
    (
        "wrong-status-for-era",
        [post(note("x"), 204)],
        [post(note("x"), 202), post(modern("server/discover"), 200, error(-32601))],
    ),
    ("notification-answered", [post(note("x"), 200, result(None))], [post(note("x"), 400, error(-32600, None))]),
    ("request-unanswered", [post(LISTING, events=[])], [post(LISTING, events=[], ending="hung up")]),
    ("request-unanswered", [post(request("ping"), events=[])], [post(request("ping"), events=[SseEvent(b"", id="1")])]),
    (
        "stream-cut",
        [post(modern("subscriptions/listen", notifications={}), events=[], ending="cut")],
        [post(LISTING, events=[SseEvent(dumps(result(**LISTED)))], ending="cut")],
    ),
]


@both_ways(ON_HTTP)
def test_on_http(script, due, observer):
    for body, status, answer, changes, ending, events in script:
        sent = override(protocol_headers(body, MODERN if b"_meta" in body else LEGACY), changes)
        watch = HttpWatch(observer, "test", "POST", "/mcp", sent, body)
        watch.head(status, [("Content-Type", "application/json" if events is None else "text/event-stream")])
        for event in events or ():
            watch.event(event)
        watch.body(as_bytes(answer or b""))
        watch.end(ending)
    assert classes_in(observer.capture.path) == due


def test_a_traceback_stays_together_however_it_is_cut():
    trace = 'Traceback (most recent call last):\n  File "a"\nKeyError: 1\n\nDuring handling of that:\n\n'
    trace += 'Traceback (most recent call last):\n  File "b"\nValueError: last'
    stack = "Error: boom\n    at main (a.js:1)"
    grouper = StderrGrouper()
    entries = [
        entry
        for byte in f"starting\nit failed\n{trace}\n{stack}\nbye".encode()
        for entry in grouper.feed(bytes([byte]))
    ]
    assert entries + grouper.feed(b"") == ["starting", f"it failed\n{trace}", stack, "bye"]
    assert [headline(entry) for entry in entries[1:]] == ["ValueError: last", "Error: boom"][: len(entries) - 1]
