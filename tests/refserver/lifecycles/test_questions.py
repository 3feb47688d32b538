"""Questions to the client: as requests on a session, as modern rounds, and inside tasks."""

import json
import time
from functools import partial

import pytest
import trio
from pydantic import BaseModel, Field

from inspector.client.contact import CAPABILITIES
from inspector.values.examples import answer_to
from refserver import Content, Context, Settings
from refserver.protocol import envelope, revisions
from refserver.protocol.messages import request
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
    modern,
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
        (
            {"result": {"action": "accept", "content": {"name": 7}}},
            "name.content.name: expected `str`, got `int`",
        ),
        ({"error": {"code": -1, "message": "no"}}, "elicitation/create got the error -1 'no'"),
        (
            {"result": 7},
            "the response to elicitation/create is invalid: result is a number, not an object",
        ),
    ],
)
async def test_each_kind_of_reply(reply, outcome):
    async with able(LEGACY) as client:
        question = await message_of(sent := await start_call(client, "ask"), "elicitation/create")
        await client.tell({"jsonrpc": "2.0", "id": question["id"], **reply})
        response = await answer_of(sent)
    assert (
        text_of(response) if "result" in response else response["error"]["data"]["detail"]
    ) == outcome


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
            {
                "jsonrpc": "2.0",
                "id": (await message_of(stream, "elicitation/create"))["id"],
                "result": ADA,
            }
        )
        assert text_of(await answer_of(sent)) == "Hello, Ada!"
    assert ("content-type", "application/json") in sent.headers


@pytest.mark.parametrize(
    ("revision", "capabilities", "tool", "required"),
    [
        (MODERN, {"elicitation": {}}, "visit", {"elicitation": {"url": {}}}),
        (MODERN, {"elicitation": {"url": {}}}, "ask", {"elicitation": {"form": {}}}),
        (MODERN, {}, "failing_job", {"extensions": {envelope.TASKS: {}}}),
        (
            MODERN,
            {"elicitation": {"form": {}, "url": False}},
            "visit",
            {"elicitation": {"url": {}}},
        ),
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
async def test_nothing_is_asked_that_the_client_or_revision_lacks(
    revision, capabilities, tool, required
):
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
        **{
            "name": name,
            "inputResponses": answers,
            "requestState": result["requestState"],
            **changes,
        },
    )


async def test_several_questions_go_in_one_round_and_a_missing_answer_is_asked_again():
    name = "test_input_required_result_multiple_inputs"
    async with able(MODERN) as client:
        first = (await call(client, name))["result"]
        assert set(first["inputRequests"]) == {"user_name", "greeting", "client_roots"}
        second = (
            await next_round(client, first, name, inputResponses={"user_name": ADA, "extra": {}})
        )["result"]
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
            assert (
                class_of(await next_round(client, first, **{"name": ROUNDS, **change}))
                == "invalid-request-state"
            )
        assert "result" in await next_round(client, first, ROUNDS)
        monkeypatch.setattr(time, "time", partial(float, time.time() + 601))
        assert "expired" in (await next_round(client, first, ROUNDS))["error"]["data"]["detail"]


async def test_two_processes_with_one_key_serve_alternate_rounds(monkeypatch):
    monkeypatch.setenv("REFSERVER_STATE_KEY", "shared")
    async with able(MODERN, "stdio") as one, able(MODERN, "stdio") as other:
        monkeypatch.delenv("REFSERVER_STATE_KEY")
        second = (await next_round(other, (await call(one, ROUNDS))["result"], ROUNDS))["result"]
        assert text_of(await next_round(one, second, ROUNDS)) == "text likes no colour."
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
        stream = await client.send(
            client.build("subscriptions/listen", {"notifications": {"taskIds": [task_id]}}, "s")
        )
        assert set((await state_of(client, task))["inputRequests"]) == {"name", "confirm"}
        wrong = await ask(
            client, "tasks/update", taskId=task_id, inputResponses={"name": {"action": "maybe"}}
        )
        assert class_of(wrong) == "invalid-input-response"
        await ask(client, "tasks/update", taskId=task_id, inputResponses={"name": ADA})
        assert set((await state_of(client, task))["inputRequests"]) == {"confirm"}
        await ask(
            client, "tasks/update", taskId=task_id, inputResponses={"confirm": {"action": "accept"}}
        )
        assert "Ada" in text_of(await state_of(client, task))
        assert [
            each["params"]["status"]
            for each in stream.messages
            if each.get("method") == "notifications/tasks"
        ][-1] == "completed"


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
    assert [context.error_class for _, context in reports] == [
        "handler-exception",
        "response-unencodable",
    ]


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
async def test_a_client_without_tasks_just_waits(revision, autojump_clock):
    async with client_on("in-process", revision, None, NO_TASKS) as client:
        assert text_of(await call(client, "slow_compute")) == "Finished work after 1 s."


TOOL_RESULT = [
    {"role": "user", "content": [{"type": "tool_result", "toolUseId": "1", "content": []}]}
]


@pytest.mark.parametrize(
    ("asking", "code"),
    [
        (
            lambda context: context.together(
                context.list_roots("same"), context.list_roots("same")
            ),
            -32603,
        ),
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
        answered = await ask(
            client, "resources/read", uri="user://name", inputResponses={"name": ADA}
        )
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


class Payment(BaseModel):
    agreed: bool = Field(description="Pay?")
    times: int | None = Field(default=None, ge=1)


YES = {"action": "accept", "content": {"agreed": True}}


def shop(prices, as_task=False):
    server = new_showcase()

    @server.tool
    async def pay(context: Context):
        price = prices.pop(0)
        answer = await context.elicit("pay", f"Pay {price}?", Payment)
        if as_task:
            await context.run_as_task()
        return f"Paid {price}." if answer.agreed else "No."

    return server


async def test_an_answer_counts_only_for_the_question_that_was_shown():
    async with able(MODERN, server=shop([100, 200, 200])) as client:
        first = (await call(client, "pay"))["result"]
        second = (await next_round(client, first, "pay", inputResponses={"pay": YES}))["result"]
        assert second["inputRequests"]["pay"]["params"]["message"] == "Pay 200?"
        assert (
            second["inputRequests"]["pay"]["params"]["requestedSchema"]["properties"]["times"][
                "type"
            ]
            == "integer"
        )
        assert (
            text_of(await next_round(client, second, "pay", inputResponses={"pay": YES}))
            == "Paid 200."
        )


async def test_nor_does_it_count_for_another_question_in_the_task(autojump_clock):
    async with able(MODERN, server=shop([100, 100, 200], as_task=True)) as client:
        task = await next_round(
            client, (await call(client, "pay"))["result"], "pay", inputResponses={"pay": YES}
        )
        assert (await state_of(client, task))["inputRequests"]["pay"]["params"][
            "message"
        ] == "Pay 200?"


async def test_an_answer_to_a_question_that_is_yet_to_be_put_does_not_count():
    async with able(MODERN) as client:
        answers = {"step1": ADA, "step2": {"action": "accept", "content": {}}}
        second = await next_round(
            client, (await call(client, ROUNDS))["result"], ROUNDS, inputResponses=answers
        )
    assert list(second["result"]["inputRequests"]) == ["step2"]


async def test_strict_ignores_answers_that_no_handler_uses():
    async with able(MODERN, strict=True) as client:
        assert "result" in await ask(
            client, "tools/call", name="fail", inputResponses={"name": ADA}
        )


async def replying(client, sent, results):
    def questions_from(count):
        return [each for each in sent.messages if "id" in each and "method" in each][count:]

    for count, result in enumerate(results):
        asked = await sent.wait(partial(questions_from, count), 20)
        await client.tell({"jsonrpc": "2.0", "id": asked[0]["id"], "result": result})
    return asked[0]


async def test_a_legacy_form_that_lacks_a_field_is_put_again_but_not_for_ever():
    empty = {"action": "accept", "content": {}}
    async with able(LEGACY, server=shop([1, 2])) as client:
        await replying(client, sent := await start_call(client, "pay"), [empty, YES])
        assert text_of(await answer_of(sent)) == "Paid 1."
        await replying(client, sent := await start_call(client, "pay", 2), [empty] * 3)
        assert class_of(await answer_of(sent, 2)) == "question-failed"


async def statuses_heard(client, task, seconds):
    wanted = {"notifications": {"taskIds": [task["result"]["taskId"]]}}
    stream = await client.send(client.build("subscriptions/listen", wanted, client.own_id()))
    await trio.sleep(seconds)
    return [
        each["params"]["status"]
        for each in stream.messages
        if each.get("method") == "notifications/tasks"
    ]


async def test_a_subscriber_hears_of_a_task_that_has_finished_expires_or_withdraws_its_question(
    autojump_clock,
):
    server = new_showcase()

    @server.tool
    async def impatient(context: Context):
        await context.run_as_task()
        with trio.move_on_after(5):
            await context.list_roots("roots")
        await trio.sleep_forever()

    async with able(MODERN, server=server, task_ttl=50, grace=0) as client:
        await state_of(client, finished := await call(client, "slow_compute"), 2)
        assert await statuses_heard(client, finished, 1) == ["completed"]
        await state_of(client, asking := await call(client, "impatient"))
        assert await statuses_heard(client, asking, 60) == [
            "input_required",
            "working",
            "cancelled",
        ]


async def test_finished_tasks_give_way_to_new_ones(autojump_clock):
    async with able(MODERN, max_tasks=2) as client:
        tasks = []
        for _ in range(3):
            tasks.append(await call(client, "slow_compute"))
            await trio.sleep(2)
        assert await state_of(client, tasks[0]) == "unknown-task"
        assert (await state_of(client, tasks[1]))["status"] == "completed"


@pytest.mark.parametrize(("revision", "count"), [("2024-11-05", 2), ("2025-06-18", 2), (LEGACY, 1)])
async def test_a_sampling_request_is_fitted_to_the_revision(revision, count):
    server, blocks = new_showcase(), [Content.text("a"), Content.audio(b"", "audio/wav")]

    @server.tool
    async def hear(context: Context):
        await context.sample("a", [{"role": "user", "content": blocks, "_meta": {}}])

    async with able(revision, server=server) as client:
        messages = (await message_of(await start_call(client, "hear"), "sampling/createMessage"))[
            "params"
        ]["messages"]
    assert (len(messages), "_meta" in messages[0]) == (count, revision == LEGACY)
    assert ('"type": "audio"' in json.dumps(messages)) == (revision != "2024-11-05")


def with_a_page():
    server = new_showcase()

    @server.tool
    async def connect(context: Context):
        await context.elicit_url(
            "page", "Connect first.", "https://example.com/", elicitation_id="e1", retry=True
        )

    return server


async def test_a_legacy_request_can_fail_for_a_page_and_its_client_alone_hears_of_the_end(
    autojump_clock,
):
    async with (
        able(LEGACY, server=(server := with_a_page())) as client,
        able(LEGACY, server=server) as other,
    ):
        error = (await answer_of(sent := await start_call(client, "connect")))["error"]
        await answer_of(unrelated := await start_call(other, "fail"))
        for _ in range(2):
            server.elicitation_complete("e1")
            await trio.sleep(1)
    wanted = {
        "mode": "url",
        "message": "Connect first.",
        "url": "https://example.com/",
        "elicitationId": "e1",
    }
    assert (error["code"], error["data"]["elicitations"], len(unrelated.messages)) == (
        -32042,
        [wanted],
        1,
    )
    assert [(each["method"], each["params"]) for each in list(sent.messages)[1:]] == [
        ("notifications/elicitation/complete", {"elicitationId": "e1"})
    ]


async def test_a_modern_request_asks_for_the_same_page_in_a_round():
    async with able(MODERN, server=with_a_page()) as client:
        assert (
            "elicitationId"
            not in (await call(client, "connect"))["result"]["inputRequests"]["page"]["params"]
        )


@pytest.mark.parametrize(
    ("era", "supported"), [("modern", [MODERN]), ("dual", list(revisions.ALL))]
)
@pytest.mark.parametrize("requested", [LEGACY, "2099-01-01"])
async def test_the_supported_list_is_what_is_served(era, supported, requested):
    async with new_showcase().connect(Settings(era=era)) as connection:
        frames = [modern("tools/list").replace(MODERN.encode(), requested.encode())]
        frames += [json.dumps(request(1, "initialize", {"protocolVersion": MODERN}))] * (
            era == "modern"
        )
        for frame in frames:
            assert (
                json.loads(await connection.handle_json(frame))["error"]["data"]["supported"]
                == supported
            )
