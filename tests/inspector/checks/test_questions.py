"""Questions: a legacy server's requests, and the rounds of a modern request."""

from tests.inspector.checks.scripts import (
    both_ways,
    cancel,
    classes,
    deleted,
    end,
    error,
    event,
    get_stream,
    http_session,
    play,
    request,
    result,
    session,
)
from tests.inspector.checks.test_server import CALL, DONE, PING, PONG, ROOTS, listed
from tests.support import modern

CAPABILITIES = {"roots": {}, "elicitation": {}}
OPEN = session(client=CAPABILITIES)
GIVEN = (">", result("q", roots=[]))
GIVES_UP = ("<", cancel("q"))

FORM = {"message": "m", "requestedSchema": {"type": "object", "properties": {}}}
ELICIT = ("<", request("elicitation/create", "q", **FORM))
ASKED_OVER_HTTP = [*http_session(client=CAPABILITIES), get_stream("get"), event("get", ROOTS[1])]

QUESTIONS = {"q": {"method": "elicitation/create", "params": FORM}}
ACCEPT = {"q": {"action": "accept", "content": {}}}


def call(request_id, name="t", **params):
    return ">", modern("tools/call", request_id, CAPABILITIES, name=name, **params)


def asks(request_id, **fields):
    fields = fields or {"inputRequests": QUESTIONS, "requestState": "s"}
    return "<", result(request_id, resultType="input_required", **fields)


def asked_again(times, answers):
    script = [call(10), asks(10)]
    for request_id in range(11, 10 + times):
        script += [call(request_id, requestState="s", inputResponses=answers), asks(request_id)]
    return script


ROUND = asked_again(1, ACCEPT)
RETRY = [call(1, requestState="s", inputResponses=ACCEPT), DONE]

ROWS = [
    (
        "question-unanswered",
        [*OPEN, ROOTS, 3, GIVES_UP],
        [*OPEN, ROOTS, 1, GIVES_UP, 3, PING, PONG],
    ),
    ("question-unanswered", [*OPEN, ROOTS, 3, PING, PONG], [*OPEN, ROOTS, 3, GIVEN]),
    ("question-unanswered", [*OPEN, ELICIT, 60, GIVES_UP], [*OPEN, ELICIT, 20, GIVES_UP]),
    (
        "question-unanswered",
        [*ASKED_OVER_HTTP, 3, deleted()],
        [*ASKED_OVER_HTTP, deleted(), 3, end("get")],
    ),
    # The client left at once, and it is another client that keeps the capture going.
    (
        "question-unanswered",
        [*ASKED_OVER_HTTP, 3, end("get", "hung up"), *http_session("other")],
        [*ASKED_OVER_HTTP, end("get", "hung up"), 3, *http_session("other")],
    ),
    ("client-answered-twice", [*OPEN, ROOTS, GIVEN, GIVEN], [*OPEN, ROOTS, GIVES_UP, GIVEN]),
    (
        "client-id-changed",
        [*OPEN, ("<", request("ping", 7)), (">", result("7"))],
        [*OPEN, ("<", request("ping", 7)), (">", result(7))],
    ),
    ("input-responses-missing", [*ROUND, call(1, requestState="s"), DONE], [*ROUND, *RETRY]),
    (
        "input-responses-missing",
        [*ROUND, call(1, requestState="s", inputResponses={}), DONE],
        [call(10), asks(10, requestState="s"), call(1, requestState="s"), DONE],
    ),
    (
        "invalid-request-state",
        [*ROUND, call(1, "other", requestState="s"), ("<", error(-32602))],
        [call(1, "other", requestState="s"), DONE],
    ),
    (
        "id-reused",
        [call(1), asks(1, requestState="s"), call(1, requestState="s"), DONE],
        [call(1), asks(1, requestState="s"), CALL, DONE],
    ),
    ("round-loop", asked_again(5, ACCEPT), asked_again(4, ACCEPT)),
    ("round-loop", asked_again(7, ACCEPT), asked_again(7, {"q": {"action": "decline"}})),
    ("round-abandoned", [*ROUND, 90, *listed()], [*ROUND, 90, *RETRY]),
    ("round-abandoned", [*ROUND, 61, CALL, DONE], [*ROUND, 30, CALL, DONE]),
]


@both_ways(ROWS)
def test_each_check(script, due, tmp_path):
    assert classes(script, tmp_path / "c") == due


def test_silence_is_only_advice_where_a_person_has_to_answer(tmp_path):
    [form] = play([*OPEN, ELICIT, 60, GIVES_UP], tmp_path / "form")
    [ping] = play([*OPEN, ("<", request("ping", "q")), 3, GIVES_UP], tmp_path / "ping")

    assert (form["level"], form["fails"]) == ("advice", False)
    assert ping["level"] == "MUST"
    assert "/utilities/ping" in ping["clause"]
