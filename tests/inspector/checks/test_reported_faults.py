"""Faults of real clients and servers, each as a tap records it: who is blamed, and how much."""

import pytest

from tests.inspector.checks.scripts import (
    cancel,
    deleted,
    end,
    error,
    event,
    get_stream,
    http,
    http_session,
    play,
    post_stream,
    posted,
    request,
    result,
    session,
)
from tests.inspector.checks.test_server import CALL, DONE, HAS_ROOTS, ROOTS, TOOLS
from tests.support import MODERN

OVER_STDIO = session(client=HAS_ROOTS, server=TOOLS)
OVER_HTTP = http_session(client=HAS_ROOTS, server=TOOLS)


def call(request_id):
    return request("tools/call", request_id, name="t")


def called(request_id):
    return result(request_id, content=[])


def verdicts(findings):
    return [(each["class"], each["party"], each["level"], each["fails"]) for each in findings]


@pytest.mark.parametrize("pause", [0, 0.2, 5])
@pytest.mark.parametrize("body", [b"", b"Not Found", error(-32001, None)])
def test_five_more_calls_with_a_session_id_that_got_404(pause, body, tmp_path):
    script = [*OVER_HTTP]
    for request_id in range(1, 7):
        script += [posted(call(request_id), 404, body), pause]

    found = play(script, tmp_path / "c")
    assert verdicts(found) == [("session-not-restarted", "client", "MUST", True)]


@pytest.mark.parametrize("body", [b"", b"Bad Request", error(-32000, None), error(-32600)])
def test_400_for_a_session_that_has_ended(body, tmp_path):
    found = play([*OVER_HTTP, deleted(), posted(call(1), 400, body)], tmp_path / "c")

    failures = [each for each in found if each["fails"]]
    assert verdicts(failures) == [("ended-session-not-404", "server", "MUST", True)]


@pytest.mark.parametrize(
    "second_stream",
    [[event("b", called(2), "b1"), end("b")], [end("b", "hung up")], []],
    ids=["served", "dropped", "open"],
)
def test_resuming_one_stream_replays_the_response_of_another(second_stream, tmp_path):
    script = [
        *OVER_HTTP,
        post_stream("a", call(1)),
        event("a", event_id="a0"),
        post_stream("b", call(2)),
        event("b", event_id="b0"),
        end("a", "hung up"),
        *second_stream,
        get_stream("get", last_event_id="a0"),
        event("get", called(1), "a1"),
        event("get", called(2), "b1"),
    ]
    found = play(script, tmp_path / "c")

    failures = [each for each in found if each["fails"]]
    assert verdicts(failures) == [("replayed-other-stream", "server", "MUST", True)]


ASKED_OVER_STDIO = [*OVER_STDIO, (">", call(1)), ROOTS]
ASKED_ON_POST = [*OVER_HTTP, post_stream("a", call(1)), event("a", ROOTS[1])]
ASKED_ON_GET = [*OVER_HTTP, get_stream("get"), post_stream("a", call(1)), event("get", ROOTS[1])]
CALL_FAILS = [event("a", error(-32603)), end("a")]

# What passes before the silence, and after it.
UNANSWERED = {
    "stdio, server cancels": (ASKED_OVER_STDIO, [("<", cancel("q")), ("<", error(-32603))]),
    "stdio, client cancels": (ASKED_OVER_STDIO, [(">", cancel())]),
    "stdio, client times out": (ASKED_OVER_STDIO, [(">", cancel(reason="Request timed out"))]),
    "stdio, both cancel": (ASKED_OVER_STDIO, [(">", cancel()), ("<", cancel("q"))]),
    "stdio, client leaves": (ASKED_OVER_STDIO, ["end of input", "exit"]),
    "POST, server cancels": (ASKED_ON_POST, [event("a", cancel("q")), *CALL_FAILS]),
    "POST, client cancels": (ASKED_ON_POST, [posted(cancel()), end("a", "hung up")]),
    "POST, client hangs up": (ASKED_ON_POST, [end("a", "hung up"), posted(cancel())]),
    "GET, server cancels": (ASKED_ON_GET, [event("get", cancel("q")), *CALL_FAILS]),
    "GET, client cancels": (ASKED_ON_GET, [posted(cancel(reason="timeout")), end("a")]),
}


@pytest.mark.parametrize("seconds", [3, 60])
@pytest.mark.parametrize("name", UNANSWERED)
def test_a_client_that_declares_roots_never_responds_to_roots_list(name, seconds, tmp_path):
    before, after = UNANSWERED[name]
    found = play([*before, seconds, *after], tmp_path / "c")

    failures = [each for each in found if each["fails"]]
    assert verdicts(failures) == [("question-unanswered", "client", "MUST", True)]
    assert "roots/list" in failures[0]["detail"]


def test_a_response_to_a_modern_request_long_after_its_cancellation(tmp_path):
    late = play([CALL, 1, (">", cancel()), 5, DONE], tmp_path / "late")
    crossed = play([CALL, 1, (">", cancel()), 0.05, DONE], tmp_path / "crossed")

    assert verdicts(late) == [("sent-after-cancel", "server", "MUST", True)]
    assert crossed == []


def test_initialize_agrees_to_a_revision_that_has_no_initialize(tmp_path):
    handshake = session(MODERN)
    over_http = [http(handshake[0][1], answer=handshake[1][1], session="s")]
    due = [("initialize-modern-revision", "server", None, True)]

    assert verdicts(play(handshake, tmp_path / "stdio")) == due
    assert verdicts(play(over_http, tmp_path / "http")) == due
