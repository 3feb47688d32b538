"""What a server serves against what it has declared, and the names and values in `_meta`."""

import json

from refserver.protocol import envelope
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
from tests.inspector.checks.test_server import ACK, CALL, DONE, LISTEN, TAG, listed
from tests.support import LEGACY, MODERN, modern

TRACE = "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01"
EMBEDDED = {"type": "resource", "resource": {"uri": "a://b", "text": ""}}
GREETING = {"name": "p", "arguments": [{"name": "who", "required": True}]}


def discovered(**capabilities):
    found = result(9, supportedVersions=[MODERN], capabilities=capabilities, **CACHED)
    return [(">", modern("server/discover", 9)), ("<", found)]


def with_meta(frame, meta):
    message = json.loads(frame)
    message["params"]["_meta"].update(meta)
    return message


def served(method, params, request_id=1, **fields):
    return [(">", request(method, request_id, **params)), ("<", result(request_id, **fields))]


def traced(**meta):
    return [CALL, ("<", result(resultType="complete", content=[], _meta=meta))]


def tracing_call(traceparent):
    return ">", with_meta(modern("tools/call", name="t"), {"traceparent": traceparent})


def declaring(extension):
    return [(">", modern("tools/call", 1, {"extensions": {extension: {}}}, name="t")), DONE]


def ended(**meta):
    return [LISTEN, ACK, ("<", result(resultType="complete", _meta=meta))]


def logging_on_subscription(**meta):
    call = with_meta(modern("tools/call", 2, name="t"), {envelope.LOG_LEVEL: "info"})
    log = note("message", level="info", data="a", _meta=meta)
    done = result(2, resultType="complete", content=[])
    return [LISTEN, ACK, (">", call), ("<", log), ("<", done)]


def with_level(level, **capabilities):
    call = with_meta(modern("tools/call", name="t"), {envelope.LOG_LEVEL: level})
    return [*discovered(**capabilities), (">", call), DONE]


def got_prompt(arguments, *content):
    messages = [{"role": "user", "content": block} for block in content]
    return [
        *session(server={"prompts": {}}),
        *served("prompts/list", {}, prompts=[GREETING]),
        *served("prompts/get", {"name": "p", "arguments": arguments}, 2, messages=messages),
    ]


def image(mime_type):
    return got_prompt({"who": ""}, {"type": "image", "data": "", "mimeType": mime_type})


def embedding(**capabilities):
    call = served("tools/call", {"name": "t"}, content=[EMBEDDED])
    return [*session(server={"tools": {}, **capabilities}), *call]


def completing(revision):
    params = {"ref": {"type": "ref/prompt", "name": "p"}, "argument": {"name": "a", "value": ""}}
    completed = served("completion/complete", params, completion={"values": ["a"]})
    return [*session(revision), *completed]


def round_with(first_key, second_key):
    question = b'{"method":"roots/list"}'
    asked = b'{"%s":%s,"%s":%s}' % (first_key, question, second_key, question)
    body = b'{"jsonrpc":"2.0","id":1,"result":{"resultType":"input_required","inputRequests":%s}}'
    return [(">", modern("tools/call", 1, {"roots": {}}, name="t")), ("<", body % asked)]


def negotiated(chosen):
    """Two sessions, of which the second offers a revision that does not exist."""
    opening, opened, _ = [frame for _, frame in session()]
    unknown = {**opening, "params": {**opening["params"], "protocolVersion": "2024-12-31"}}
    answer = {**opened, "result": {**opened["result"], "protocolVersion": chosen}}
    return [http(opening, answer=opened, session="a"), http(unknown, answer=answer, session="b")]


A, B, C = {"name": "a"}, {"name": "b"}, {"name": "c"}

ROWS = [
    ("capability-undeclared", [*discovered(), *listed({})], [*discovered(tools={}), *listed({})]),
    # An empty list shows no feature, and unknown capabilities show nothing.
    ("capability-undeclared", [*discovered(), *listed({})], [*discovered(), *listed()]),
    ("capability-undeclared", [*discovered(), *listed({})], listed({})),
    (
        "server-capability-undeclared capability-undeclared",
        completing(LEGACY),
        completing("2024-11-05"),
    ),
    ("embedded-without-resources", embedding(), embedding(resources={})),
    (
        "bad-extension-id",
        discovered(extensions={"tasks": {}}),
        discovered(extensions={"com.example/tasks": {}}),
    ),
    ("client-bad-extension-id", declaring("a b/c"), declaring("a.b/c")),
    ("bad-trace-context", traced(traceparent="abc"), traced(traceparent=TRACE)),
    (
        "bad-trace-context",
        traced(traceparent=f"{TRACE}-more"),
        traced(traceparent=f"01{TRACE[2:]}-more"),
    ),
    (
        "bad-trace-context",
        traced(traceparent=f"00-{'0' * 32}-00f067aa0ba902b7-01"),
        traced(tracestate=""),
    ),
    ("bad-trace-context", traced(baggage={"a": "b"}), traced(baggage="a=b, c=d;e")),
    ("bad-trace-context", traced(tracestate="a"), traced(tracestate="a=1,,b=2")),
    # The server that sends it back is not at fault.
    (
        "client-bad-trace-context",
        [tracing_call("abc"), traced(traceparent="abc")[1]],
        [tracing_call(TRACE), DONE],
    ),
    (
        "error-code-reserved",
        [*discovered(), CALL, ("<", error(-32500))],
        [*discovered(), CALL, ("<", error(-32800))],
    ),
    ("subscription-result-untagged", ended(), ended(**TAG)),
    ("subscription-result-untagged", ended(**{envelope.SUBSCRIPTION_ID: "1"}), ended(**TAG)),
    ("log-on-subscription", logging_on_subscription(**TAG), logging_on_subscription()),
    (
        "list-order-unstable",
        [*listed(A, B), *listed(B, A, request_id=2)],
        [*listed(A, B), *listed(B, A, C, request_id=2)],
    ),
    (
        "invalid-envelope log-level-not-refused",
        with_level("loud", logging={}),
        with_level("info", logging={}),
    ),
    ("prompt-argument-not-required", got_prompt({}), got_prompt({"who": ""})),
    ("mime-type-invalid", image("png"), image("image/svg+xml; charset=utf-8")),
    ("round-key-repeated", round_with(b"a", b"a"), round_with(b"a", b"b")),
    ("version-not-negotiated", negotiated("2025-03-26"), negotiated(LEGACY)),
]


@both_ways(ROWS)
def test_each_check(script, due, tmp_path):
    assert classes(script, tmp_path / "c") == due


def test_only_a_server_that_logs_has_to_refuse_an_unknown_level(tmp_path):
    assert classes(with_level("loud"), tmp_path / "c") == ["invalid-envelope"]
