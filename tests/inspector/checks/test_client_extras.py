"""A client's answers, progress, tasks and extensions: each fault, and a near miss."""

from inspector.capture.stdio_watch import StdioWatch
from inspector.traffic.extensions import APPS, SKILLS
from refserver.protocol import envelope
from tests.inspector.checks.scripts import (
    CACHED,
    IN_SESSION,
    both_ways,
    cancel,
    classes,
    error,
    http,
    http_session,
    note,
    posted,
    request,
    result,
    session,
)
from tests.support import MODERN, modern

FORM = {"type": "object", "properties": {"age": {"type": "integer"}}}
TEXT = {"type": "text", "text": "a"}
USE = {"type": "tool_use", "id": "u", "name": "t", "input": {}}
TOOL = {"name": "t", "inputSchema": {"type": "object"}}
TIMES = {"createdAt": "2026-01-01T00:00:00Z", "lastUpdatedAt": "2026-01-01T00:00:00Z"}
TASK = {"taskId": "t", "status": "working", "ttl": None, **TIMES}
TASKS = {"tools": {}, "tasks": {"cancel": {}, "requests": {"tools": {"call": {}}}}}
RELATED = {"io.modelcontextprotocol/related-task": {"taskId": "t"}}
ASKS = {"elicitation": {}, "sampling": {"tools": {}}, "roots": {}}
REFUSED = ("<", error(-32602))


def form_answered(age):
    return [
        *session(client=ASKS),
        ("<", request("elicitation/create", "q", message="?", requestedSchema=FORM)),
        (">", result("q", action="accept", content={"age": age})),
    ]


def round_answered(age):
    question = {"method": "elicitation/create", "params": {"message": "?", "requestedSchema": FORM}}
    answers = {"q": {"action": "accept", "content": {"age": age}}}
    return [
        (">", modern("tools/call", 9, ASKS, name="t")),
        (
            "<",
            result(9, resultType="input_required", requestState="s", inputRequests={"q": question}),
        ),
        (">", modern("tools/call", 1, ASKS, name="t", requestState="s", inputResponses=answers)),
        REFUSED,
    ]


def sampled(mode, block):
    params = {"maxTokens": 9, "tools": [TOOL], "toolChoice": {"mode": mode}}
    asked = [{"role": "user", "content": TEXT}]
    return [
        *session(client=ASKS),
        ("<", request("sampling/createMessage", "q", messages=asked, **params)),
        (">", result("q", role="assistant", model="m", content=block)),
    ]


def progress(*amounts, token="p"):
    return [
        *session(client=ASKS),
        ("<", request("roots/list", "q", _meta={"progressToken": "p"})),
        *[(">", note("progress", progressToken=token, progress=each)) for each in amounts],
        (">", result("q", roots=[])),
    ]


def with_a_task(*later, server=TASKS):
    started = [(">", request("tools/call", 9, name="t", task={})), ("<", result(9, task=TASK))]
    return [*session(server=server), *started, *later]


def polled(**params):
    return [(">", request("tasks/get", taskId="t", **params)), ("<", result(**TASK))]


def task_of_the_client(**changes):
    declared = {**ASKS, "tasks": {"requests": {"elicitation": {"create": {}}}}}
    return [
        *session(client=declared),
        ("<", request("elicitation/create", "q", message="?", requestedSchema=FORM, task={})),
        (">", result("q", task={**TASK, **changes})),
    ]


def after_discover(extensions, method, **params):
    offer = {
        "supportedVersions": [MODERN],
        "capabilities": {"resources": {}, "extensions": extensions},
    }
    meta = {envelope.SERVER_INFO: {"name": "s", "version": "1"}}
    return [
        (">", modern("server/discover", 9)),
        ("<", result(9, **CACHED, **offer, _meta=meta)),
        (">", modern(method, **params)),
        REFUSED,
    ]


def declaring_apps(settings):
    return session(client={"extensions": {APPS: settings}})


def listed_in_a_new_session(**params):
    in_the_new_one = {"Mcp-Session-Id": "new"}
    return [
        *http_session(server={"tools": {}}),
        posted(request("tools/list", 1), 200, result(1, tools=[], nextCursor="c")),
        http(request("tools/list", 2, cursor="c"), 404, changes=IN_SESSION),
        *http_session("new", server={"tools": {}}),
        http(request("tools/list", 3, **params), 200, result(3, tools=[]), in_the_new_one),
    ]


def from_its_start(*script):
    def start(player):
        player.stdio = StdioWatch(player.recorder, "test", command=["server"])

    return [start, *script]


LISTING = [(">", request("tools/list")), REFUSED]
OPENING = session()[0][1]
MODERN_HEADER = {"MCP-Protocol-Version": MODERN}

ROWS = [
    ("answer-breaks-form", form_answered("7"), form_answered(7)),
    ("answer-breaks-form", round_answered("7"), round_answered(7)),
    ("tool-choice-ignored", sampled("none", USE), sampled("auto", USE)),
    ("tool-choice-ignored", sampled("required", TEXT), sampled("required", USE)),
    ("client-progress-invalid", progress(1, 1), progress(1, 2)),
    ("client-progress-invalid", progress(1, token="other"), progress(0)),
    (
        "notification-with-id",
        [*session(), (">", request("notifications/roots/list_changed")), REFUSED],
        [*session(), (">", note("roots/list_changed"))],
    ),
    ("client-task-meta-needless", with_a_task(*polled(_meta=RELATED)), with_a_task(*polled())),
    (
        "task-cancelled-as-request",
        with_a_task(*polled(), (">", cancel(9))),
        with_a_task((">", cancel(9))),
    ),
    (
        "server-capability-undeclared",
        [*session(server={"tools": {}}), (">", request("tools/call", name="t", task={})), REFUSED],
        with_a_task(),
    ),
    ("client-task-misbehaves", task_of_the_client(status="completed"), task_of_the_client()),
    ("client-task-misbehaves", task_of_the_client(taskId=7), task_of_the_client(ttl=1)),
    (
        "server-capability-undeclared",
        after_discover({}, "tasks/get", taskId="t"),
        after_discover({envelope.TASKS: {}}, "tasks/get", taskId="t"),
    ),
    (
        "skill-uri-not-main-file",
        after_discover({SKILLS: {}}, "skills/get", uri="skill://a/notes.md"),
        after_discover({SKILLS: {}}, "skills/get", uri="skill://a/SKILL.md"),
    ),
    ("app-types-missing", declaring_apps({}), declaring_apps({"mimeTypes": ["text/html"]})),
    ("cursor-of-ended-session", listed_in_a_new_session(cursor="c"), listed_in_a_new_session()),
    ("no-lifecycle", from_its_start(*LISTING), LISTING),
    ("invalid-batch", [(">", [OPENING]), ("<", error(-32600, None))], from_its_start(*session())),
    (
        "cancellation-over-http",
        [http(cancel(), 202, changes=MODERN_HEADER)],
        [*http_session(), posted(cancel())],
    ),
]


@both_ways(ROWS)
def test_each_check(script, due, tmp_path):
    assert classes(script, tmp_path / "c") == due
