"""The labels of a sequence's arrows."""

import json

from inspector.reports.sequence import arrows_of
from inspector.traffic.events import Frame


def to_client(**message):
    text = json.dumps({"jsonrpc": "2.0", **message})
    return Frame(time=0, exchange=1, direction="to-client", transport="stdio", text=text)


def test_a_legacy_task_shows_its_status():
    task = {"taskId": "t", "status": "working"}
    frames = [
        to_client(id=1, result={"task": task}),
        to_client(method="notifications/tasks/status", params={**task, "statusMessage": "Reading"}),
    ]

    labels = [arrow.label for arrow in arrows_of([frames])]
    assert labels == ["task working", "task working Reading"]
