"""Requests that get no response, get it late, or get it under another id."""

from tests.inspector.checks.scripts import (
    begin,
    both_ways,
    classes,
    end,
    error,
    http,
    http_session,
    play,
    posted,
    request,
    respond,
    result,
    session,
    time_out,
)
from tests.inspector.checks.test_server import ACK, LISTEN, PING, PONG, TOOLS
from tests.support import modern

OPEN = session(server=TOOLS)
SLOW_CALL = (">", request("tools/call", 2, name="t"))
SLOW_RESULT = ("<", result(2, content=[]))
FAULTY = (">", b"{")
UNSAFE_ID = 9007199254740993

OVER_HTTP = [*http_session(), begin("a", request("ping"))]


def unreachable(case):
    return [*http_session(), begin("a", request("ping"), case=case), end("a", "unreachable")]


ROWS = [
    ("request-unanswered", [*OPEN, PING, "exit"], [*OPEN, PING, "end of input", "exit"]),
    (
        "request-unanswered",
        [*OPEN, PING, "end of input", "killed"],
        [*OPEN, PING, PONG, "end of input", "exit"],
    ),
    # The time that the server takes to exit is not time that the client waited.
    (
        "request-hung",
        [*OPEN, PING, 3, "end of input", "exit"],
        [*OPEN, PING, "end of input", 3, "exit"],
    ),
    (
        "request-hung",
        [*OPEN, SLOW_CALL, 12, "stopped"],
        [*OPEN, SLOW_CALL, "end of input", 12, "stopped"],
    ),
    (
        "request-unanswered",
        [*OPEN, PING, 5, "timed out"],
        [(">", modern("server/discover")), 5, "timed out"],
    ),
    (
        "request-unanswered",
        [*OVER_HTTP, 5, time_out("a"), end("a", "hung up")],
        [*OVER_HTTP, respond("a", 200, result()), 5, time_out("a")],
    ),
    ("invalid-json request-hung", [*OPEN, FAULTY, PING, 5, "timed out"], [*OPEN, PING, PONG]),
    ("invalid-json server-died", [*OPEN, FAULTY, PING, "exit"], [*OPEN, "exit"]),
    # Behind the tap, a server may be restarted on purpose.
    ("server-died", unreachable(case="a-case"), unreachable(case=None)),
    ("server-floods", [*OPEN, PING, "flood"], [*OPEN, PING, PONG]),
    (
        "requests-blocked",
        [*OPEN, SLOW_CALL, PING, 3, SLOW_RESULT, PONG],
        [*OPEN, SLOW_CALL, PING, PONG, 3, SLOW_RESULT],
    ),
    (
        "requests-blocked",
        [*OPEN, SLOW_CALL, PING, 5, "timed out", SLOW_RESULT],
        [*OPEN, SLOW_CALL, 5, PING, SLOW_RESULT, PONG],
    ),
    ("subscription-unacknowledged", [LISTEN, 5, "timed out"], [LISTEN, ACK, 5, "timed out"]),
    (
        "id-unknown",
        [(">", request("ping", UNSAFE_ID)), ("<", result(UNSAFE_ID - 1))],
        [(">", request("ping", UNSAFE_ID)), ("<", result(UNSAFE_ID))],
    ),
    # A request that HTTP has refused is sent again with its id, and its result is still checked.
    (
        "wrong-for-revision",
        [*http_session(), posted(PING[1], 401), posted(PING[1], 200, result(_meta=[]))],
        [*http_session(), posted(PING[1], 401), posted(PING[1], 200, result())],
    ),
    (
        "id-unknown",
        [http(modern("tools/list"), answer=error(-32603, 2))],
        [http(modern("tools/list"), answer=error(-32603, 1))],
    ),
]


@both_ways(ROWS)
def test_each_check(script, due, tmp_path):
    assert classes(script, tmp_path / "c") == due


def test_a_rounded_id_breaks_a_must(tmp_path):
    script = [*OPEN, (">", request("ping", UNSAFE_ID)), ("<", result(float(UNSAFE_ID)))]
    [finding] = play(script, tmp_path / "c")

    assert (finding["party"], finding["level"]) == ("server", "MUST")
    assert "rounded" in finding["detail"]


def test_serving_one_request_at_a_time_is_no_failure(tmp_path):
    [finding] = play([*OPEN, SLOW_CALL, PING, 3, SLOW_RESULT, PONG], tmp_path / "c")

    assert not finding["fails"]
    assert "one request at a time" in finding["detail"]


def test_in_the_capture_of_a_probe_only_the_probed_side_is_judged(tmp_path):
    script = [*OPEN, FAULTY, ("<", b"Listening!")]
    of_a_server = play(script, tmp_path / "server", source="refinspect probe")
    of_a_client = play(script, tmp_path / "client", source="refinspect probe-client")

    assert [each["class"] for each in of_a_server] == ["stray-output"]
    assert [each["class"] for each in of_a_client] == ["invalid-json"]


def in_case(label):
    return lambda player: setattr(player.stdio, "case", label)


def test_a_log_message_belongs_to_the_running_case_not_to_an_unanswered_one(tmp_path):
    params = {"level": "error", "data": "x"}
    log = ("<", {"jsonrpc": "2.0", "method": "notifications/message", "params": params})

    script = [*OPEN, in_case("earlier"), PING, in_case("later"), log]
    findings = play(script, tmp_path / "capture.jsonl")

    assert [each["case"] for each in findings if each["class"] == "log-undeclared"] == ["later"]
