"""What `diff` and `replay` may take for the same, and what `serve` gives for a call."""

import json

import pytest

from tests.inspector import outside
from tests.inspector.compare.scripted import HANDSHAKE, call, request, result, text, write_capture
from tests.inspector.compare.test_serve import TRANSPORTS, client_of
from tests.inspector.outside import report_of
from tests.support import TIMEOUT, forked, run_cli

LISTED = request(2, "tools/list")
CALLED = call(2, "file")


@pytest.mark.parametrize(
    ("sent", "before", "after"),
    [
        (LISTED, result(2, tools=[]), result("2", tools=[])),
        (LISTED, result(2, tools=[], nextCursor="a"), result(2, tools=[], nextCursor=None)),
        (
            CALLED,
            result(2, content=[], structuredContent={"createdAt": "2026-01-01T00:00:00Z"}),
            result(2, content=[], structuredContent={"createdAt": None}),
        ),
    ],
    ids=["id", "nextCursor", "createdAt"],
)
def test_a_value_of_another_type_is_a_difference(sent, before, after, tmp_path):
    one = write_capture(tmp_path / "one", *HANDSHAKE, sent, before)
    other = write_capture(tmp_path / "other", *HANDSHAKE, sent, after)

    assert run_cli("refinspect", "diff", one, one).returncode == 0
    assert run_cli("refinspect", "diff", one, other).returncode == 1


def test_another_page_size_is_no_difference(tmp_path):
    server = forked("refserver", "stdio")
    paged = tmp_path / "paged"
    run_cli("refinspect", "list", "--capture", paged, "--", *server, "--page-size", 5)
    assert "nextCursor" in paged.read_text()

    status, report = report_of("replay", paged, "--", *server)

    assert (status, [row["differences"] for row in report["requests"]]) == (0, [])


def asked_to_delete(number, answer, outcome):
    _, question = request(f"q{number}", "elicitation/create", message="Sure?", requestedSchema={})
    _, reply = result(f"q{number}", **answer)
    return [call(number, "delete"), ("server", question), ("client", reply), text(number, outcome)]


ONE = {"action": "accept", "content": {"how many": 1}}
ALL = {"action": "accept", "content": {"how many": 9}}


@TRANSPORTS
async def test_serve_goes_on_as_the_call_with_the_same_answer(transport, tmp_path):
    capture = write_capture(
        tmp_path / "c",
        *HANDSHAKE,
        *asked_to_delete(1, ONE, "deleted one"),
        *asked_to_delete(2, ALL, "deleted all"),
        *asked_to_delete(3, {"action": "decline"}, "kept"),
    )
    answers = [
        ({"action": "decline"}, "kept"),
        (ONE, "deleted one"),
        (ALL, "deleted all"),
        ({"action": "accept", "content": {}}, "deleted one"),
        ({"action": "cancel"}, "The capture has no tools/call delete whose question got"),
    ]

    async with client_of(capture, transport) as client:
        for number, (answer, outcome) in enumerate(answers, 1):
            sent = await client.send(call(number, "delete")[1])
            question = await sent.wait(sent.first_question, TIMEOUT)
            await client.tell(result(question["id"], **answer)[1])

            response = await sent.wait_for_response(number, TIMEOUT)
            assert outcome in json.dumps(response.message)


async def test_serve_gives_a_recorded_refusal(tmp_path):
    _, deletion = call(1, "delete")
    capture = outside.write_capture(
        tmp_path / "c",
        *outside.http_exchange(1, outside.INITIALIZE, outside.result(0, **outside.SERVER_FACTS)),
        *outside.http_exchange(2, deletion, outside.error(1, -32000, "Forbidden"), 403),
    )

    async with client_of(capture, "http") as client:
        sent = await client.send(deletion)
        await sent.wait(timeout=TIMEOUT)

    assert (sent.status, sent.messages[0]["error"]["message"]) == (403, "Forbidden")
