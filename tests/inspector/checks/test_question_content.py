"""What a server's questions hold: tool results, options, tokens and the ids of URL questions."""

from tests.inspector.checks.scripts import (
    both_ways,
    cancel,
    classes,
    error,
    note,
    request,
    result,
    session,
)

SAMPLES = {"sampling": {"tools": {}}}
USE = {"role": "assistant", "content": {"type": "tool_use", "id": "u", "name": "t", "input": {}}}
OUTCOME = {"role": "user", "content": {"type": "tool_result", "toolUseId": "u", "content": []}}
URL = {"mode": "url", "message": "m", "url": "https://example.com/", "elicitationId": "e"}
OPENS_URLS = session(client={"elicitation": {"url": {}}}, server={"tools": {}})
COMPLETE = ("<", note("elicitation/complete", elicitationId="e"))


def sampling(messages, declared=SAMPLES, **options):
    asked = request("sampling/createMessage", "q", messages=messages, maxTokens=1, **options)
    return [*session(client=declared), ("<", asked)]


def ping(request_id):
    return "<", request("ping", request_id, _meta={"progressToken": "t"})


ROWS = [
    ("wrong-for-revision", sampling([USE]), sampling([USE, OUTCOME])),
    ("wrong-for-revision", sampling([OUTCOME]), sampling([USE, OUTCOME, USE, OUTCOME])),
    (
        "client-capability-undeclared",
        sampling([], includeContext="thisServer"),
        sampling([], {"sampling": {"context": {}}}, includeContext="thisServer"),
    ),
    (
        "client-capability-undeclared",
        sampling([], task={}),
        sampling(
            [], {**SAMPLES, "tasks": {"requests": {"sampling": {"createMessage": {}}}}}, task={}
        ),
    ),
    (
        "server-token-in-use",
        [*session(), ping("a"), ping("b")],
        [*session(), ping("a"), (">", result("a")), ping("b")],
    ),
    (
        "server-cancels-unknown-request",
        [*session(), ping("a"), ("<", cancel("b"))],
        [*session(), ping("a"), ("<", cancel("a"))],
    ),
    (
        "elicitation-unknown",
        [*OPENS_URLS, COMPLETE],
        [*OPENS_URLS, ("<", request("elicitation/create", "q", **URL)), COMPLETE],
    ),
    (
        "elicitation-unknown",
        [*OPENS_URLS, COMPLETE],
        [
            *OPENS_URLS,
            (">", request("tools/call", name="t")),
            ("<", error(-32042, data={"elicitations": [URL]})),
            COMPLETE,
        ],
    ),
]


@both_ways(ROWS)
def test_each_check(script, due, tmp_path):
    assert classes(script, tmp_path / "c") == due
