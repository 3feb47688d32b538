"""The parts of a frame's summary."""

import pytest

from inspector.traffic.summary import Kind, Outcome, Topic, summarize
from inspector.values.lenient import loads


@pytest.mark.parametrize(
    ("frame", "kind", "title", "gist"),
    [
        (b'{"id":1,"method":"a","params":{"uri":"b:"}}', Kind.REQUEST, "a b:", "a b:"),
        (b'{"method":7,"params":[]}', Kind.NOTIFICATION, "7", "7"),
        (b'{"id":1,"result":{"action":"accept"}}', Kind.RESPONSE, "response", "result accept"),
        (b'{"id":1,"error":{"code":-1}}', Kind.RESPONSE, "response", "error -1"),
        (b"[1,{}]", Kind.BATCH, "batch of 2", "batch of 2"),
        (b'{"level":30}', Kind.UNREADABLE, "(unreadable)", "(unreadable)"),
        (b"\xff", Kind.UNREADABLE, "(unreadable)", "(unreadable)"),
    ],
)
def test_what_a_frame_is(frame, kind, title, gist):
    summary = summarize(loads(frame))
    assert (summary.kind, summary.title, summary.gist) == (kind, title, gist)


@pytest.mark.parametrize(
    ("frame", "outcome", "text"),
    [
        (b'{"result":{}}', Outcome.OK, "ok"),
        (b'{"result":null}', Outcome.NONE, ""),
        (b'{"result":{"isError":true}}', Outcome.TOOL_ERROR, "tool error"),
        (b'{"result":{"resultType":"input_required"}}', Outcome.ASKS, "asks"),
        (b'{"result":{"task":{"taskId":"t"}}}', Outcome.TASK, "task"),
        (b'{"result":{"taskId":"t","status":"failed"}}', Outcome.FAILED, "failed"),
        (b'{"result":{"taskId":"t","status":"completed"}}', Outcome.OK, "completed"),
        (b'[{"error":{}},{"result":{}}]', Outcome.ERROR, "1 failed"),
        # A peer's words are shown, and decide nothing.
        (b'{"result":{"taskId":"t","status":"cut"}}', Outcome.OK, "cut"),
        (b'{"error":"cancelled"}', Outcome.ERROR, "cancelled"),
    ],
)
def test_how_a_response_ends_its_request(frame, outcome, text):
    summary = summarize(loads(frame))
    assert (summary.outcome, summary.outcome_text) == (outcome, text)


def test_a_log_line_that_reads_like_progress_is_still_a_log_line():
    params = {"level": "progress", "data": "half"}
    summary = summarize({"method": "notifications/message", "params": params})
    assert (summary.topic, summary.news) == (Topic.LOG, "progress: half")
