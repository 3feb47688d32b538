"""The client for tests, as the author of a server uses it."""

import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass

import pytest
import trio

from inspector.testing import CallFailed, Unreachable, connect
from refserver import Context, Server, Settings, ToolError
from tests.support import eventually, forked, http_target

eras = pytest.mark.parametrize("era", ["legacy", "modern"])

PRINTS_A_BANNER = [
    "sh",
    "-c",
    'echo Hello; exec "$@"',
    "sh",
    sys.executable,
    "-m",
    "refserver",
    "stdio",
]

server = Server("kitchen", version="1")
cancelled = []


@dataclass
class Name:
    name: str


@server.tool
def divide(a: float, b: float) -> float:
    if b == 0:
        raise ToolError("b is zero")
    return a / b


@server.tool
async def interview(context: Context) -> str:
    first = await context.elicit("first", "Who?", Name)
    second = await context.elicit("second", "And?", Name)
    return f"{first.name} and {second.name}"


@server.tool
async def count(context: Context, to: int) -> str:
    try:
        for number in range(to):
            await context.progress(number, to)
            await trio.sleep(0)
        await trio.sleep(0 if to < 100 else 600)
    except trio.Cancelled:
        cancelled.append(to)
        raise
    return "done"


@server.resource("note://plain")
def note() -> str:
    return "text"


@asynccontextmanager
async def reached(way):
    if way == "in process":
        yield server
    elif way == "command":
        yield forked("refserver", "stdio", "--app", f"{__name__}:server")
    else:
        async with http_target(server) as target:
            yield target.url.text


@eras
@pytest.mark.parametrize("way", ["in process", "command", "url"])
async def test_calls_and_scripted_answers(way, era):
    answers = [{"name": "Ada"}, {"name": "Grace"}]
    async with reached(way) as target, connect(target, era=era, answers=answers) as client:
        assert client.era == era
        assert (await client.call_tool("divide", {"a": 1, "b": 2}))["content"][0]["text"] == "0.5"
        assert (await client.call_tool("divide", {"a": 1, "b": 0}))["isError"]
        assert (await client.call_tool("interview"))["content"][0]["text"] == "Ada and Grace"

        with pytest.raises(CallFailed) as raised:
            await client.call_tool("multiply")
        assert raised.value.error["code"] == -32602


@eras
async def test_progress_keeps_its_order_and_a_cancellation_reaches_the_handler(era):
    seen = []
    cancelled.clear()
    async with connect(server, era=era) as client:
        await client.call_tool("count", {"to": 50}, on_progress=seen.append)
        assert [each["progress"] for each in seen] == list(range(50))

        with trio.CancelScope() as scope:
            await client.call_tool("count", {"to": 100}, on_progress=lambda _: scope.cancel())
        await eventually(lambda: cancelled == [100])


@eras
async def test_a_subscription_gives_its_updates(era):
    async with connect(server, era=era) as client, client.subscribe("note://plain") as updates:
        server.resource_updated("note://plain")
        assert await updates.receive() == "note://plain"


@eras
async def test_a_question_with_no_answer_fails_the_test(era):
    with pytest.raises(AssertionError, match="no fitting answer for the question 'And\\?'"):
        async with connect(server, era=era, answers=[{"name": "Ada"}]) as client:
            with pytest.raises(CallFailed):
                await client.call_tool("interview")


async def test_a_broken_must_fails_a_test_that_has_passed():
    with pytest.raises(AssertionError, match=r"The server fails stray-output: .*https://"):
        async with connect(PRINTS_A_BANNER) as client:
            assert await client.list_tools()


async def test_the_tests_own_exception_comes_out_bare():
    with pytest.raises(KeyError):
        async with connect(server):
            raise KeyError("mine")


async def test_a_server_that_cannot_be_reached_is_explained():
    with pytest.raises(Unreachable, match="exited with status 3"):
        async with connect([sys.executable, "-c", "exit(3)"]):
            pytest.fail("it has connected")

    with pytest.raises(Unreachable):
        async with connect(server, era="legacy", settings=Settings(era="modern")):
            pytest.fail("it has connected")
