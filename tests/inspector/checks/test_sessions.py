"""The end of a legacy HTTP session."""

from tests.inspector.checks.scripts import (
    IN_SESSION,
    begin,
    both_ways,
    cancel,
    classes,
    deleted,
    end,
    error,
    http,
    http_session,
    posted,
    request,
    respond,
    result,
    session,
)

OPEN = http_session()
INITIALIZE = {**session()[0][1], "id": 9}


def pinged(request_id, status=200, body=None):
    if body is None:
        body = result(request_id) if status == 200 else error(-32000, None)
    return posted(request("ping", request_id), status, body)


def refused_as(message):
    return pinged(1, 400, {**error(-32000, None), "error": {"code": -32000, "message": message}})


NOT_FOUND = pinged(1, 404)
IN_FLIGHT = [begin(number, request("ping", number)) for number in range(2, 7)]
ALL_NOT_FOUND = [respond(number, 404) for number in range(2, 7)]

ROWS = [
    (
        "session-not-restarted",
        [*OPEN, NOT_FOUND, 1, pinged(2, 404)],
        [*OPEN, NOT_FOUND, 1, *http_session("new")],
    ),
    (
        "session-not-restarted",
        [*OPEN, NOT_FOUND, pinged(2, 404), pinged(3, 404)],
        [*OPEN, NOT_FOUND, *IN_FLIGHT, *ALL_NOT_FOUND],
    ),
    (
        "session-not-restarted",
        [*OPEN, NOT_FOUND, posted(INITIALIZE, 404)],
        [*OPEN, NOT_FOUND, 1, posted(cancel(), 404), deleted(404)],
    ),
    (
        "session-not-restarted",
        [*OPEN, NOT_FOUND, 1, *IN_FLIGHT, *ALL_NOT_FOUND],
        [*OPEN, pinged(1, 404, error(-32601)), 1, pinged(2)],
    ),
    (
        "session-not-restarted",
        [*OPEN, NOT_FOUND, pinged(2, 404), 1, pinged(3, 404)],
        [*OPEN, NOT_FOUND, pinged(2), 1, pinged(3)],
    ),
    (
        "ended-session-not-404",
        [*OPEN, deleted(), pinged(1, 400)],
        [*OPEN, deleted(), pinged(1, 404)],
    ),
    ("ended-session-not-404", [*OPEN, deleted(), pinged(1)], [*OPEN, deleted(405), pinged(1)]),
    (
        "ended-session-not-404",
        [*OPEN, deleted(), begin("a", request("ping")), respond("a", 200, result())],
        [*OPEN, begin("a", request("ping")), deleted(), respond("a", 200, result())],
    ),
    (
        "ended-session-not-404",
        [*OPEN, deleted(), http(b"", 400, changes=IN_SESSION, method="GET")],
        [*OPEN, deleted(), http(b"", 405, changes=IN_SESSION, method="GET"), pinged(1, 401)],
    ),
    # A session may also expire, which only the server's words show.
    (
        "ended-session-not-404",
        [*OPEN, 600, refused_as("Bad Request: No valid session ID provided")],
        [refused_as("Bad Request: No valid session ID provided")],
    ),
    (
        "ended-session-not-404",
        [*OPEN, refused_as("Session not found")],
        [*OPEN, refused_as("Too busy")],
    ),
    # Ending the session does not excuse a request that had already hung.
    (
        "request-hung",
        [*OPEN, begin("a", request("ping")), 30, deleted(), end("a", "hung up")],
        [*OPEN, begin("a", request("ping")), deleted(), 30, end("a", "hung up")],
    ),
]


@both_ways(ROWS)
def test_each_check(script, due, tmp_path):
    assert classes(script, tmp_path / "c") == due
