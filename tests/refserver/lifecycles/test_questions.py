"""Asking the client: as requests on a session, as rounds on the modern lifecycle, and inside tasks."""

import time
from functools import partial

import pytest
import trio

from inspector.composer.sessions import CAPABILITIES
from inspector.wire.examples import answer_to
from refserver import Context
from refserver.protocol import envelope
from tests.support import (
    LEGACY,
    MODERN,
    answer_of,
    ask,
    call,
    class_of,
    classes_in,
    client_on,
    message_of,
    new_showcase,
    open_get_stream,
    start_call,
    text_of,
)

ADA = {"action": "accept", "content": {"name": "Ada"}}
NO_TASKS = {key: value for key, value in CAPABILITIES.items() if key != "extensions"}
ROUNDS = "test_input_required_result_multi_round"


def able(revision, path="in-process", server=None, **settings):
    return client_on(path, revision, server, CAPABILITIES, **settings)


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ({"result": ADA}, "Hello, Ada!"),
        ({"result": {"action": "decline"}}, "The user chose to decline."),
        ({"result": {"action": "accept", "content": {"name": 7}}}, "name.content.name: expected `str`, got `int`"),
        ({"error": {"code": -1, "message": "no"}}, "elicitation/create was answered with -1 'no'"),
        ({"result": 7}, "the reply to elicitation/create is invalid: result is a number, not an object"),
    ],
)
async def test_each_kind_of_reply(reply, outcome):
    async with able(LEGACY) as client:
        question = await message_of(sent := await start_call(client, "ask"), "elicitation/create")
        await client.tell({"jsonrpc": "2.0", "id": question["id"], **reply})
        response = await answer_of(sent)
    assert (text_of(response) if "result" in response else response["error"]["data"]["detail"]) == outcome


async def test_a_question_times_out_and_is_withdrawn(autojump_clock):
    async with able(LEGACY, ask_timeout=5) as client:
        sent = await start_call(client, "ask")
        assert class_of(await answer_of(sent)) == "question-failed"
        assert (await message_of(sent, "notifications/cancelled"))["params"] == {
            "requestId": sent.first_question()["id"]
        }


async def test_with_json_responses_a_question_takes_the_get_stream():
    async with able(LEGACY, "legacy-json") as client:
        stream, sent = await open_get_stream(client), await start_call(client, "ask")
        await client.tell(
            {"jsonrpc": "2.0", "id": (await message_of(stream, "elicitation/create"))["id"], "result": ADA}
        )
        assert text_of(await answer_of(sent)) == "Hello, Ada!"
    assert ("content-type", "application/json") in sent.headers


@pytest.mark.parametrize(
    ("revision", "capabilities", "tool", "required"),
    [
        (MODERN, {"elicitation": {}}, "visit", {"elicitation": {"url": {}}}),
        (MODERN, {"elicitation": {"url": {}}}, "ask", {"elicitation": {"form": {}}}),
        (MODERN, {}, "failing_job", {"extensions": {envelope.TASKS: {}}}),
        (MODERN, {"elicitation": {"form": {}, "url": False}}, "visit", {"elicitation": {"url": {}}}),
        (
            MODERN,
            {"roots": {}},
            "test_input_required_result_multiple_inputs",
            {"elicitation": {"form": {}}, "sampling": {}},
        ),
        (LEGACY, {}, "roots", {"roots": {}}),
        ("2025-03-26", CAPABILITIES, "ask", {"elicitation": {"form": {}}}),
    ],
)
async def test_nothing_is_asked_that_the_client_or_revision_lacks(revision, capabilities, tool, required):
    async with client_on("in-process", revision, None, capabilities) as client:
        error = (await call(client, tool))["error"]
    assert (error["code"], error["data"]["requiredCapabilities"]) == (
        -32021 if revision == MODERN else -32600,
        required,
    )


async def next_round(client, result, name, **changes):
    answers = {key: answer_to(question) for key, question in result["inputRequests"].items()}
    return await ask(
        client,
        "tools/call",
        **{"name": name, "inputResponses": answers, "requestState": result["requestState"], **changes},
    )


async def test_several_questions_go_in_one_round_and_a_missing_answer_is_asked_again():
    name = "test_input_required_result_multiple_inputs"
    async with able(MODERN) as client:
        first = (await call(client, name))["result"]
        assert set(first["inputRequests"]) == {"user_name", "greeting", "client_roots"}
        second = (await next_round(client, first, name, inputResponses={"user_name": ADA, "extra": {}}))["result"]
        assert set(second["inputRequests"]) == {"greeting", "client_roots"}
        assert text_of(await next_round(client, second, name)) == "text Ada, you have 1 roots."


async def test_a_handlers_except_clause_does_not_swallow_the_round():
    server = new_showcase()

    @server.tool
    async def careful(context: Context):
        try:
            await context.list_roots("roots")
        except Exception:
            return "swallowed"

    async with able(MODERN, server=server) as client:
        assert (await call(client, "careful"))["result"]["resultType"] == "input_required"


async def test_request_state_is_signed_bound_and_expires(monkeypatch):
    async with able(MODERN) as client:
        first = (await call(client, ROUNDS))["result"]
        for change in (
            {"requestState": "A" + first["requestState"]},
            {"requestState": "é"},
            {"name": "ask"},
            {"arguments": {"a": 1}},
        ):
            assert class_of(await next_round(client, first, **{"name": ROUNDS, **change})) == "invalid-request-state"
        assert "result" in await next_round(client, first, ROUNDS)
        monkeypatch.setattr(time, "time", partial(float, time.time() + 601))
        assert "expired" in (await next_round(client, first, ROUNDS))["error"]["data"]["detail"]


async def test_two_processes_with_one_key_serve_alternate_rounds(monkeypatch):
    monkeypatch.setenv("REFSERVER_STATE_KEY", "shared")
    async with able(MODERN, "stdio") as one, able(MODERN, "stdio") as other:
        monkeypatch.delenv("REFSERVER_STATE_KEY")
        second = (await next_round(other, (await call(one, ROUNDS))["result"], ROUNDS))["result"]
        assert text_of(await next_round(one, second, ROUNDS)) == "text likes text."
        async with able(MODERN, "stdio") as stranger:
            assert class_of(await next_round(stranger, second, ROUNDS)) == "invalid-request-state"


async def state_of(client, task, after=0.1):
    await trio.sleep(after)
    response = await ask(client, "tasks/get", taskId=task["result"]["taskId"])
    return response.get("result") or class_of(response)


async def test_a_task_works_completes_and_expires(autojump_clock):
    async with able(MODERN, task_ttl=100, max_tasks=1) as client:
        task = await call(client, "slow_compute", seconds=10)
        assert class_of(await call(client, "slow_compute")) == "over-capacity"
        assert (await state_of(client, task))["status"] == "working"
        assert text_of(await state_of(client, task, 10)) == "Finished work after 10 s."
        assert await state_of(client, task, 90) == "unknown-task"
        assert (await call(client, "slow_compute"))["result"]["resultType"] == "task"


async def test_a_task_asks_is_answered_in_parts_and_tells_its_listeners(autojump_clock):
    async with able(MODERN) as client:
        task = await call(client, "multi_input")
        task_id = task["result"]["taskId"]
        stream = await client.send(client.build("subscriptions/listen", {"notifications": {"taskIds": [task_id]}}, "s"))
        assert set((await state_of(client, task))["inputRequests"]) == {"name", "confirm"}
        wrong = await ask(client, "tasks/update", taskId=task_id, inputResponses={"name": {"action": "maybe"}})
        assert class_of(wrong) == "invalid-input-response"
        await ask(client, "tasks/update", taskId=task_id, inputResponses={"name": ADA})
        assert set((await state_of(client, task))["inputRequests"]) == {"confirm"}
        await ask(client, "tasks/update", taskId=task_id, inputResponses={"confirm": {"action": "accept"}})
        assert "Ada" in text_of(await state_of(client, task))
        assert [each["params"]["status"] for each in stream.messages if each.get("method") == "notifications/tasks"][
            -1
        ] == "completed"


async def test_a_task_that_is_cancelled_crashes_or_cannot_be_encoded(autojump_clock):
    reports = []
    server = new_showcase(reports)

    @server.tool
    async def bad_result(context: Context):
        await context.run_as_task()
        return "\ud800"

    async with able(MODERN, server=server) as client:
        task = await call(client, "slow_compute", seconds=10)
        await ask(client, "tasks/cancel", taskId=task["result"]["taskId"])
        assert (await state_of(client, task, 20))["status"] == "cancelled"
        for tool in ("protocol_error_job", "bad_result"):
            assert (await state_of(client, await call(client, tool)))["error"] == {
                "code": -32603,
                "message": "Internal error",
            }
    assert [context.error_class for _, context in reports] == ["handler-exception", "response-unencodable"]


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
async def test_a_client_without_tasks_just_waits(revision, autojump_clock):
    async with client_on("in-process", revision, None, NO_TASKS) as client:
        assert text_of(await call(client, "slow_compute")) == "Finished work after 1 s."


TOOL_RESULT = [{"role": "user", "content": [{"type": "tool_result", "toolUseId": "1", "content": []}]}]


@pytest.mark.parametrize(
    ("asking", "code"),
    [
        (lambda context: context.together(context.list_roots("same"), context.list_roots("same")), -32603),
        (lambda context: context.elicit_url("page", "Open it.", "not a url"), -32603),
        (
            lambda context: context.elicit(
                "form", "Fill it.", {"type": "object", "properties": {"a": {"type": "object"}}}
            ),
            -32603,
        ),
        (lambda context: context.sample("answer", TOOL_RESULT), -32021),
    ],
)
async def test_a_question_that_the_protocol_forbids_is_not_put(asking, code):
    server = new_showcase()

    @server.tool
    async def wrong(context: Context):
        await asking(context)

    async with able(MODERN, server=server) as client:
        assert (await call(client, "wrong"))["error"]["code"] == code


async def test_a_result_that_rests_on_answers_is_not_to_be_cached():
    async with able(MODERN, cache_ttl=60) as client:
        plain = await ask(client, "resources/read", uri="rules://a")
        answered = await ask(client, "resources/read", uri="user://name", inputResponses={"name": ADA})
    assert (plain["result"]["ttlMs"], answered["result"]["ttlMs"]) == (60_000, 0)


async def test_at_the_end_of_input_a_task_has_the_same_grace_as_a_request(autojump_clock, tmp_path):
    server, finished = new_showcase(), []

    @server.tool
    async def work(context: Context, seconds: int):
        await context.run_as_task()
        await trio.sleep(seconds)
        finished.append(seconds)

    async with able(MODERN, server=server, grace=5, capture=tmp_path / "c") as client:
        await call(client, "work", seconds=4)
        await call(client, "work", seconds=6)
    assert (finished, classes_in(tmp_path / "c")) == ([4], ["shutting-down"])
