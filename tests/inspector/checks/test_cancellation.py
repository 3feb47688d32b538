"""Cancellation, and what the server sends after it."""

from tests.inspector.checks.scripts import (
    CACHED,
    begin,
    both_ways,
    cancel,
    classes,
    error,
    http_session,
    play,
    posted,
    request,
    respond,
    result,
    session,
)
from tests.inspector.checks.test_server import ACK, CALL, DONE, LISTEN, PING, PONG, listed, progress
from tests.support import MODERN, modern

CANCEL = (">", cancel())
TRACKED_CALL = (">", modern("tools/call", name="t", _meta={"progressToken": "t"}))
SAYS_CANCELLED = ("<", {**error(0), "error": {"code": 0, "message": "Request cancelled"}})
LIST, LISTED = listed(request_id=2)
DISCOVERED = [
    (">", modern("server/discover", 0)),
    ("<", result(0, **CACHED, supportedVersions=[MODERN], capabilities={"tools": {}})),
]
SECOND_CALL = (">", modern("tools/call", 2, name="t"))


def tool_error(text):
    content = [{"type": "text", "text": text}]
    return ("<", result(content=content, isError=True, resultType="complete"))


ROWS = [
    ("sent-after-cancel", [CALL, CANCEL, 3, DONE], [CALL, 3, CANCEL, 1, DONE]),
    (
        "sent-after-cancel",
        [TRACKED_CALL, CANCEL, 3, progress(1), progress(2)],
        [TRACKED_CALL, CANCEL, progress(1), 3],
    ),
    # The response to a later request shows that the server has read the cancellation.
    (
        "sent-after-cancel",
        [CALL, CANCEL, LIST, LISTED, 1, DONE],
        [CALL, CANCEL, LIST, LISTED, DONE],
    ),
    # A server that has not read the later request cannot have read the cancellation either.
    (
        "sent-after-cancel",
        [CALL, CANCEL, 3, LIST, DONE, LISTED],
        [CALL, CANCEL, LIST, 3, DONE, LISTED],
    ),
    (
        "sent-after-cancel",
        [SECOND_CALL, (">", cancel(2)), LISTEN, ACK, 3, ("<", error(-32603, 2))],
        [SECOND_CALL, (">", cancel(2)), LISTEN, 3, ("<", error(-32603, 2)), ACK],
    ),
    ("sent-after-cancel", [CALL, CANCEL, SAYS_CANCELLED], [CALL, CANCEL, ("<", error(-32603))]),
    (
        "sent-after-cancel",
        [CALL, CANCEL, tool_error("context canceled")],
        [CALL, CANCEL, tool_error("no such file")],
    ),
    # The id may be used again.
    ("sent-after-cancel", [CALL, CANCEL, 60, DONE], [CALL, CANCEL, 60, CALL, DONE]),
    # A server that ends a subscription itself has not been told to stop.
    (
        "sent-after-cancel",
        [LISTEN, ACK, CANCEL, 3, ("<", error(-32603))],
        [LISTEN, ACK, ("<", cancel()), 3, ("<", error(-32603))],
    ),
    (
        "cancellation-ignored",
        [*session(), PING, CANCEL, 3, PONG],
        [
            *http_session(),
            begin("a", request("ping")),
            posted(cancel()),
            3,
            respond("a", 200, result()),
        ],
    ),
    (
        "cancel-unknown-request",
        [*session(), PING, (">", cancel("1")), PONG],
        [*session(), PING, PONG, CANCEL, CANCEL],
    ),
    # Over HTTP, the cancellation may have overtaken its request.
    ("cancel-unknown-request", [*session(), CANCEL], [*http_session(), posted(cancel())]),
    # Without the opening, the request may be from before the capture began.
    ("cancel-unknown-request", [*DISCOVERED, CANCEL], [LIST, LISTED, CANCEL]),
    ("wrong-for-revision", [CALL, ("<", cancel()), DONE], [LISTEN, ACK, ("<", cancel())]),
]


@both_ways(ROWS)
def test_each_check(script, due, tmp_path):
    assert classes(script, tmp_path / "c") == due


def test_a_legacy_server_breaks_no_must_by_responding_after_a_cancellation(tmp_path):
    [late] = play([*session(), PING, CANCEL, 3, PONG], tmp_path / "late")
    [refused] = play([*session(), PING, CANCEL, SAYS_CANCELLED], tmp_path / "refused")

    assert (late["level"], late["fails"]) == ("advice", False)
    assert (refused["level"], refused["fails"]) == ("SHOULD", False)
