"""A filter finds an exchange by its method and its tool, even if no request of its own has them."""

import json

from tests.inspector.outside import (
    frame,
    notification,
    request,
    result,
    stdio_handshake,
    write_capture,
)
from tests.support import run_cli


def methods_matching(words, capture):
    """The methods of the exported messages, without those of the handshake."""
    done = run_cli("refinspect", "export", "--format", "capture", "--filter", words, capture)
    assert done.returncode == 0, done.stderr

    events = [json.loads(line) for line in done.stdout.splitlines()]
    messages = [json.loads(event["text"]) for event in events if event["kind"] == "frame"]
    methods = [message["method"] for message in messages if "method" in message]
    return [each for each in methods if each not in ("initialize", "notifications/initialized")]


def test_a_notification_that_belongs_to_no_request_is_found_by_its_method(tmp_path):
    capture = write_capture(
        tmp_path / "capture",
        *stdio_handshake(),
        frame(3, "to-client", notification("tools/list_changed"), final=True),
        frame(4, "to-server", request(1, "ping")),
        frame(4, "to-client", result(1), final=True),
    )

    assert methods_matching("method:changed", capture) == ["notifications/tools/list_changed"]


def test_the_poll_of_a_task_is_found_by_the_tool_that_started_it(tmp_path):
    task = {"taskId": "task-1", "status": "working"}
    capture = write_capture(
        tmp_path / "capture",
        *stdio_handshake(),
        frame(3, "to-server", request(1, "tools/call", name="work", task={})),
        frame(3, "to-client", result(1, task=task), final=True),
        frame(4, "to-server", request(2, "tasks/get", taskId="task-1")),
        frame(4, "to-client", result(2, **task), final=True),
        frame(5, "to-server", request(3, "ping")),
        frame(5, "to-client", result(3), final=True),
    )

    assert methods_matching("tool:work", capture) == ["tools/call", "tasks/get"]
