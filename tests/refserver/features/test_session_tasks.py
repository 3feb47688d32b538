"""The tasks of 2025-11-25."""

import pytest
import trio

from inspector.client.client import Client
from tests.refserver.lifecycles.test_questions import able, replying
from tests.support import (
    LEGACY,
    MODERN,
    answer_of,
    ask,
    class_of,
    client_on,
    http_target,
    open_link,
    text_of,
)

RELATED = "io.modelcontextprotocol/related-task"


async def start(client, tool, ttl=None, **arguments):
    task = (
        await ask(
            client, "tools/call", name=tool, arguments=arguments, task={"ttl": ttl} if ttl else {}
        )
    )["result"]["task"]
    assert task["status"] == "working"
    return task["taskId"]


async def status_of(client, task_id):
    response = await ask(client, "tasks/get", taskId=task_id)
    return response["result"]["status"] if "result" in response else class_of(response)


async def test_a_task_is_polled_awaited_listed_and_expires(autojump_clock):
    async with able(LEGACY, page_size=1) as client:
        ids = [await start(client, "slow_compute", 30_000, seconds=10) for _ in range(2)]
        assert await status_of(client, ids[0]) == "working"
        done = await ask(client, "tasks/result", taskId=ids[0])
        assert (text_of(done), done["result"]["_meta"]) == (
            "Finished work after 10 s.",
            {RELATED: {"taskId": ids[0]}},
        )
        first = (await ask(client, "tasks/list"))["result"]
        second = (await ask(client, "tasks/list", cursor=first["nextCursor"]))["result"]
        assert [(task["taskId"], task["ttl"]) for task in first["tasks"] + second["tasks"]] == [
            (each, 30_000) for each in ids
        ]
        assert class_of(await ask(client, "tasks/cancel", taskId=ids[0])) == "task-ended"
        await trio.sleep(21)
        assert await status_of(client, ids[0]) == "unknown-task"


async def test_a_task_that_fails_or_is_cancelled(autojump_clock):
    async with able(LEGACY) as client:
        failing, crashing, long = [
            await start(client, tool)
            for tool in ("failing_job", "protocol_error_job", "slow_compute")
        ]
        assert (await ask(client, "tasks/cancel", taskId=long))["result"]["status"] == "cancelled"
        assert class_of(await ask(client, "tasks/result", taskId=long)) == "task-ended"
        assert (await ask(client, "tasks/result", taskId=failing))["result"]["isError"]
        assert (await ask(client, "tasks/result", taskId=crashing))["error"] == {
            "code": -32603,
            "message": "Internal error",
        }
        assert [await status_of(client, each) for each in (failing, crashing, long)] == [
            "failed",
            "failed",
            "cancelled",
        ]


@pytest.mark.parametrize("path", ["stdio", "legacy-sse", "legacy-json"])
async def test_a_question_travels_with_tasks_result(path):
    async with able(LEGACY, path) as client:
        task_id = await start(client, "confirm_delete")
        while await status_of(client, task_id) != "input_required":
            pass
        sent = await client.send(client.build("tasks/result", {"taskId": task_id}, 1))
        question = await replying(
            client, sent, [{"action": "accept", "content": {"confirm": True}}]
        )
        assert question["params"]["_meta"] == {RELATED: {"taskId": task_id}}
        assert text_of(await answer_of(sent)) == "Would delete example.txt."


async def test_a_task_belongs_to_its_session():
    async with http_target(grace=0) as target, open_link(target) as link:
        clients = [
            Client(link, revision, {"extensions": {"io.modelcontextprotocol/tasks": {}}})
            for revision in (LEGACY, LEGACY, MODERN)
        ]
        for client in clients:
            await client.handshake()
        task_id = await start(clients[0], "slow_compute", seconds=600)
        assert [await status_of(client, task_id) for client in clients] == [
            "working",
            "unknown-task",
            "unknown-task",
        ]
        assert (await ask(clients[1], "tasks/list"))["result"] == {"tasks": []}


@pytest.mark.parametrize("revision", ["2025-06-18", LEGACY, MODERN])
async def test_only_that_revision_has_them(revision):
    async with client_on("in-process", revision) as client:
        tools = {
            tool["name"]: tool for tool in (await ask(client, "tools/list"))["result"]["tools"]
        }
        called = await ask(
            client, "tools/call", name="slow_compute", arguments={"seconds": 0}, task={}
        )
        declared = client.conversation.server.capabilities[client.era]
    assert {
        "tasks" in declared,
        "execution" in tools["slow_compute"],
        "task" in called["result"],
    } == {revision == LEGACY}
    assert "execution" not in tools["echo"]
