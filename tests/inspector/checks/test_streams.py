"""SSE streams that are open at once, and streams that are resumed."""

from inspector.values.recent import Recent
from tests.inspector.checks.scripts import (
    both_ways,
    classes,
    end,
    event,
    get_stream,
    http_session,
    note,
    post_stream,
    posted,
    request,
    result,
)

OPEN = http_session(client={"roots": {}}, server={"logging": {}})
ROOTS = request("roots/list", "q")
ROOTS_GIVEN = posted(result("q", roots=[]))
PROGRESS = note("progress", progressToken="t", progress=1)
LOG = note("message", level="info", data="a")

FIRST = [post_stream("a", request("ping", 1)), event("a", event_id="a0")]
SECOND = [post_stream("b", request("ping", 2)), event("b", event_id="b0")]
BOTH = [*OPEN, *FIRST, *SECOND]
BOTH_DROPPED = [*BOTH, end("a", "hung up"), end("b", "hung up")]
FIRST_RESUMED = [get_stream("get", "a0"), event("get", result(1), "a1")]
SECOND_SERVED = [*BOTH, end("a", "cut"), event("b", result(2), "b1"), end("b")]
LOGGED_AND_DROPPED = [*OPEN, *FIRST, event("a", LOG, "a1"), end("a", "hung up")]
ENDS_ON_GET = [event("get", result(1), "a2")]

TRACKED = [
    *OPEN,
    get_stream("get"),
    post_stream("a", request("ping", _meta={"progressToken": "t"})),
]
DONE = [event("a", result()), end("a")]


def polled(seconds, ending="complete"):
    told = event("a", event_id="a0", retry_ms=1000)
    return [*OPEN, FIRST[0], told, end("a", ending), seconds, *FIRST_RESUMED]


def reconnected(times, *on_each_stream):
    return [*OPEN, *[get_stream("get"), *on_each_stream, end("get")] * times]


ROWS = [
    (
        "replayed-received-event",
        [*LOGGED_AND_DROPPED, get_stream("get", "a1"), event("get", LOG, "a1"), *ENDS_ON_GET],
        [*LOGGED_AND_DROPPED, get_stream("get", "a0"), event("get", LOG, "a1"), *ENDS_ON_GET],
    ),
    (
        "replayed-other-stream",
        [*SECOND_SERVED, *FIRST_RESUMED, event("get", result(2), "b1")],
        [*SECOND_SERVED, *FIRST_RESUMED, event("get", LOG, "a2")],
    ),
    # The second response is replayed under a new event id, or the first one is replayed again.
    (
        "replayed-other-stream",
        [*SECOND_SERVED, *FIRST_RESUMED, event("get", result(2), "a2")],
        [*SECOND_SERVED, *FIRST_RESUMED, end("get", "cut"), *FIRST_RESUMED],
    ),
    (
        "replayed-other-stream",
        [*BOTH_DROPPED, *FIRST_RESUMED, event("get", result(2), "b1")],
        [*BOTH_DROPPED, *FIRST_RESUMED, get_stream("g", "b0"), event("g", result(2), "b1")],
    ),
    # The capture does not show which stream the id "x" is from.
    (
        "replayed-other-stream",
        [
            *[*OPEN, *FIRST, end("a", "cut")],
            *[get_stream("g"), event("g", event_id="g0"), end("g", "cut")],
            *[get_stream("get", "g0"), event("get", result(1))],
        ],
        [
            *[*OPEN, *FIRST, end("a", "cut")],
            *[get_stream("g", "x"), event("g", event_id="g0"), end("g", "cut")],
            *[get_stream("get", "g0"), event("get", result(1))],
        ],
    ),
    (
        "response-on-wrong-stream",
        [*BOTH, event("a", result(2)), event("a", result(1))],
        [*BOTH, event("b", result(2)), event("a", result(1))],
    ),
    (
        "wrong-stream",
        [*BOTH, event("a", result(1), "x"), event("b", result(2), "x")],
        [*BOTH, event("a", result(1), "a0"), event("b", result(2), "b0")],
    ),
    (
        "message-broadcast",
        [*TRACKED, event("a", ROOTS), event("get", ROOTS), ROOTS_GIVEN, *DONE],
        [*TRACKED, event("a", LOG), event("get", LOG), *DONE],
    ),
    (
        "message-broadcast",
        [*TRACKED, event("a", PROGRESS, "1"), event("get", PROGRESS, "1"), *DONE],
        [
            *TRACKED,
            event("a", PROGRESS, "1"),
            end("a", "cut"),
            get_stream("g", "x"),
            event("g", PROGRESS, "1"),
            event("g", result()),
        ],
    ),
    # A server may send a message again, once its first stream has been lost.
    (
        "message-broadcast",
        [*OPEN, get_stream("a"), get_stream("b"), event("a", ROOTS, "1"), event("b", ROOTS, "1")],
        [
            *OPEN,
            get_stream("a"),
            event("a", ROOTS, "1"),
            end("a", "cut"),
            get_stream("b"),
            event("b", ROOTS, "1"),
        ],
    ),
    (
        "message-broadcast",
        [*OPEN, get_stream("a"), get_stream("b"), event("a", ROOTS), event("b", ROOTS)],
        [
            *OPEN,
            get_stream("a"),
            event("a", ROOTS),
            end("a", "hung up"),
            get_stream("b"),
            event("b", ROOTS),
        ],
    ),
    (
        "progress-on-other-stream",
        [*TRACKED, event("get", PROGRESS), *DONE],
        [*TRACKED, event("a", PROGRESS), *DONE],
    ),
    (
        "progress-after-end",
        [*TRACKED, *DONE, 3, event("get", PROGRESS)],
        [*TRACKED, *DONE, event("get", PROGRESS)],
    ),
    ("retry-ignored", polled(0.1), polled(0.95)),
    ("retry-ignored", polled(0), polled(0, "hung up")),
    (
        "stream-left-open",
        [*OPEN, *FIRST, event("a", result()), 3, end("a", "hung up")],
        [*OPEN, *FIRST, 3, event("a", result()), end("a", "hung up")],
    ),
    ("reconnect-loop", reconnected(5), reconnected(4)),
    ("reconnect-loop", reconnected(9), reconnected(9, event("get", LOG))),
    ("reconnect-loop", reconnected(5, 0.1), reconnected(5, 30)),
    ("reconnect-loop", reconnected(6), reconnected(6, event("get", retry_ms=10))),
]


@both_ways(ROWS)
def test_each_check(script, due, tmp_path):
    assert classes(script, tmp_path / "c") == due


def test_a_stream_is_still_checked_after_more_exchanges_than_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(Recent, "limit", 10)
    pings = [posted(request("ping", number), 200, result(number)) for number in range(1, 20)]
    script = [*OPEN, get_stream("get"), *pings, event("get", ROOTS), ROOTS_GIVEN]

    assert classes(script, tmp_path / "valid") == []
    assert classes([*script, event("get", b"{")], tmp_path / "broken") == ["invalid-server-message"]
