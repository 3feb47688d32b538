"""Tasks against what each side has declared, and the content of a task's state."""

from refserver.protocol import envelope
from tests.inspector.checks.scripts import both_ways, classes, note, request, result, session
from tests.inspector.checks.test_declarations import discovered
from tests.inspector.checks.test_server import ACK, STARTED, TASK, TASKS, polled
from tests.inspector.checks.test_tasks import FAILURE, OPEN, RELATED, RUNNING, created, state, told
from tests.support import modern

HAS_TASKS = discovered(tools={}, **TASKS)
ELICITS = {**TASKS, "elicitation": {}}
WATCHED = {"taskIds": ["a"]}


def form(message):
    schema = {"type": "object", "properties": {}}
    return {
        "method": "elicitation/create",
        "params": {"message": message, "requestedSchema": schema},
    }


def started(declared):
    return [(">", modern("tools/call", 1, declared, name="t")), STARTED]


def asks(request_id, declared, **questions):
    waiting = {**TASK, "status": "input_required", "inputRequests": questions}
    return [
        (">", modern("tasks/get", request_id, declared, taskId="a")),
        ("<", result(request_id, resultType="complete", **waiting)),
    ]


def notifies(declared):
    listen = modern("subscriptions/listen", 2, declared, notifications=WATCHED)
    tag = {envelope.SUBSCRIPTION_ID: 2}
    waiting = {**TASK, "status": "input_required", "inputRequests": {"k": form("a")}}
    return [
        *started(declared),
        (">", listen),
        ("<", note("subscriptions/acknowledged", notifications=WATCHED, _meta=tag)),
        ("<", note("tasks", **waiting, _meta=tag)),
    ]


def listens(declared):
    return [
        *HAS_TASKS,
        (">", modern("subscriptions/listen", 1, declared, notifications=WATCHED)),
        ACK,
    ]


def cancels(**fields):
    return [
        (">", modern("tasks/cancel", 1, TASKS, taskId="a")),
        ("<", result(resultType="complete", **fields)),
    ]


def with_tool(support):
    tool = {"name": "t", "inputSchema": {"type": "object"}, "execution": {"taskSupport": support}}
    return [*OPEN, (">", request("tools/list", 7)), ("<", result(7, tools=[tool]))]


def plain_result(**params):
    return [(">", request("tools/call", name="t", **params)), ("<", result(content=[]))]


ASKED = [*started(ELICITS), *asks(2, ELICITS, k=form("a"))]
POLL_WITHOUT = [(">", modern("tasks/get", 2, taskId="a")), polled(2)[1]]

ROWS = [
    (
        "client-capability-undeclared",
        [*started(TASKS), *asks(2, TASKS, k=form("a"))],
        # A poll need not declare again what the call has.
        [*started(ELICITS), *asks(2, TASKS, k=form("a"))],
    ),
    ("client-capability-undeclared", notifies(TASKS), notifies(ELICITS)),
    (
        "task-key-reused",
        [*ASKED, *asks(3, ELICITS, k=form("b"))],
        [*ASKED, *asks(3, ELICITS, k=form("a"), other=form("b"))],
    ),
    ("task-served-undeclared", [*HAS_TASKS, *POLL_WITHOUT], [*HAS_TASKS, *polled(2)]),
    ("task-served-undeclared", listens({}), listens(TASKS)),
    ("task-misbehaves", cancels(**TASK), cancels()),
    (
        "task-failure-unexplained",
        polled(2, status="failed", error=FAILURE["error"]),
        polled(2, **FAILURE),
    ),
    (
        "task-time-invalid",
        [*RUNNING, *told("tasks/get", 2, **{**state("working"), "createdAt": "Jan 1, 2026"})],
        [*RUNNING, *told("tasks/get", 2, **{**state("working"), "createdAt": "20260101T0000+01"})],
    ),
    (
        "task-meta-needless",
        [*RUNNING, *told("tasks/get", 2, **state("working"), _meta=RELATED)],
        [*RUNNING, *told("tasks/result", 2, content=[], _meta=RELATED)],
    ),
    (
        "server-capability-undeclared capability-undeclared",
        [*session(server={"tools": {}}), *created()],
        RUNNING,
    ),
    (
        "task-forbidden task-support-ignored",
        [*with_tool("required"), *plain_result()],
        [*with_tool("optional"), *plain_result()],
    ),
    (
        "task-forbidden task-support-ignored",
        [*with_tool("forbidden"), *created()],
        [*with_tool("required"), *created()],
    ),
    (
        "task-support-ignored",
        [*with_tool("optional"), *plain_result(task={})],
        [*with_tool("optional"), *plain_result()],
    ),
    # A server with no tasks is right to ignore the wish for one.
    (
        "server-capability-undeclared",
        [*session(server={"tools": {}}), *plain_result(task={})],
        [*session(server={"tools": {}}), *plain_result()],
    ),
]


@both_ways(ROWS)
def test_each_check(script, due, tmp_path):
    assert classes(script, tmp_path / "c") == due
