"""The life of a task, in 2025-11-25 and in the extension."""

from tests.inspector.checks.scripts import both_ways, classes, error, note, request, result, session
from tests.inspector.checks.test_server import TASK, TASKS, polled, progress
from tests.support import modern

MOMENT = "2026-01-01T00:00:00Z"
RELATED = {"io.modelcontextprotocol/related-task": {"taskId": "a"}}
OPEN = session(server={"tools": {}, "tasks": {"cancel": {}, "requests": {"tools": {"call": {}}}}})


def state(status, task_id="a"):
    return {
        "taskId": task_id,
        "status": status,
        "createdAt": MOMENT,
        "lastUpdatedAt": MOMENT,
        "ttl": None,
    }


def created(request_id=1, status="working", task_id="a"):
    asked = request("tools/call", request_id, name="t", task={}, _meta={"progressToken": "t"})
    return [(">", asked), ("<", result(request_id, task=state(status, task_id)))]


def told(method, request_id, **fields):
    return [(">", request(method, request_id, taskId="a")), ("<", result(request_id, **fields))]


def got(request_id, status):
    return told("tasks/get", request_id, **state(status))


def cancelled(status):
    return told("tasks/cancel", 8, **state(status))


def started(**fields):
    asked = modern("tools/call", 1, TASKS, name="t")
    return [(">", asked), ("<", result(resultType="task", **{**TASK, **fields}))]


RUNNING = [*OPEN, *created()]
COMPLETED = [*RUNNING, *got(2, "completed")]
RESULT = told("tasks/result", 9, content=[], _meta=RELATED)
SAYS_FAILED = ("<", note("tasks/status", **state("failed")))
EARLY_POLL, EARLY_STATUS = got(3, "working")

NOT_FOUND = [polled(3)[0], ("<", error(-32602, 3))]
TOOL_ERROR = {"content": [], "isError": True}
FAILURE = {"status": "failed", "statusMessage": "no", "error": error(-32603)["error"]}
FAILED = polled(3, **FAILURE)

ROWS = [
    ("task-misbehaves", [*RUNNING, *created(2)], [*RUNNING, *created(2, task_id="b")]),
    ("task-misbehaves", [*OPEN, *created(status="completed")], RUNNING),
    # Two polls may cross.
    (
        "task-misbehaves",
        [*COMPLETED, EARLY_POLL, EARLY_STATUS],
        [*RUNNING, EARLY_POLL, *got(2, "completed"), EARLY_STATUS],
    ),
    (
        "task-misbehaves",
        [*RUNNING, SAYS_FAILED, *got(2, "completed")],
        [*RUNNING, SAYS_FAILED, *told("tasks/get", 2, **state("failed"), statusMessage="no")],
    ),
    (
        "task-misbehaves",
        [*RUNNING, *RESULT, EARLY_POLL, EARLY_STATUS],
        [*RUNNING, EARLY_POLL, *RESULT, EARLY_STATUS],
    ),
    ("task-misbehaves", [*COMPLETED, *told("tasks/result", 9, content=[])], [*COMPLETED, *RESULT]),
    ("task-misbehaves", [*RUNNING, *cancelled("working")], [*RUNNING, *cancelled("cancelled")]),
    (
        "task-misbehaves",
        [*COMPLETED, *cancelled("cancelled")],
        [*COMPLETED, cancelled("cancelled")[0], ("<", error(-32602, 8))],
    ),
    (
        "task-misbehaves",
        [*RUNNING, *cancelled("cancelled"), *got(2, "completed")],
        [*RUNNING, *cancelled("cancelled"), *got(2, "cancelled")],
    ),
    ("progress-after-end", [*COMPLETED, 3, progress(1)], [*RUNNING, 3, progress(1)]),
    ("progress-after-end", [*RUNNING, SAYS_FAILED, 3, progress(1)], [*COMPLETED, progress(1)]),
    (
        "task-misbehaves",
        [*started(), *polled(2, **FAILURE, result=TOOL_ERROR)],
        [*started(), *polled(2, status="completed", result=TOOL_ERROR)],
    ),
    ("task-misbehaves", [*started(), *NOT_FOUND], [*started(ttlMs=1000), 2, *NOT_FOUND]),
    (
        "task-misbehaves",
        [*started(), *polled(2), *NOT_FOUND],
        [*started(), *polled(2, status="cancelled"), *NOT_FOUND],
    ),
    # The server may mark a task as failed once its time to live has passed.
    (
        "task-restarted",
        [*started(ttlMs=5000), *polled(2, status="cancelled"), 1, *FAILED],
        [*started(ttlMs=5000), *polled(2, status="cancelled"), 6, *FAILED],
    ),
    # The capture does not show when this task was created.
    (
        "task-restarted",
        [*polled(2, status="cancelled"), *FAILED],
        [*polled(2, status="cancelled", ttlMs=5000), *FAILED],
    ),
]


@both_ways(ROWS)
def test_each_check(script, due, tmp_path):
    assert classes(script, tmp_path / "c") == due
