"""Tools, resources, prompts, completion, pages, logs and changes."""

import json
import threading
from dataclasses import dataclass
from typing import Annotated, Literal, TypedDict

import msgspec
import pytest
import trio

from refserver import Content, Context, RpcError, Server, ToolError, ToolResult
from refserver.protocol import envelope
from tests.support import (
    EVERY_WAY,
    LEGACY,
    MODERN,
    TIMEOUT,
    answer_of,
    ask,
    call,
    class_of,
    client_on,
    eventually,
    message_of,
    new_showcase,
    open_get_stream,
    revisions_on,
    start_call,
    text_of,
)

eras = pytest.mark.parametrize("revision", [LEGACY, MODERN])
ways = pytest.mark.parametrize(("path", "revision"), EVERY_WAY)


def quiet():
    return Server("test", exception_reporter=lambda *_: None)


@dataclass
class Point:
    x: int
    y: int = 0


class Total(TypedDict):
    total: int


async def test_schemas_come_from_type_hints():
    server = quiet()

    @server.tool
    def move(
        to: Point,
        speed: Annotated[int, msgspec.Meta(ge=1, description="Steps.")] = 1,
        how: Literal["walk"] = "walk",
    ) -> Point:
        """Move."""
        return Point(to.x * speed, to.y)

    async with client_on("in-process", MODERN, server) as client:
        [tool] = (await ask(client, "tools/list"))["result"]["tools"]
        assert (
            tool["description"],
            tool["inputSchema"]["required"],
            tool["outputSchema"]["required"],
        ) == (
            "Move.",
            ["to"],
            ["x"],
        )
        assert tool["inputSchema"]["properties"]["speed"] == {
            "description": "Steps.",
            "type": "integer",
            "minimum": 1,
            "default": 1,
        }
        moved = await call(client, "move", to={"x": 2.0}, speed=3)
        assert (
            moved["result"]["structuredContent"] == json.loads(text_of(moved)) == {"x": 6, "y": 0}
        )
        assert "arguments.to.x: expected `int`, got `str`" in text_of(
            await call(client, "move", to={"x": "2"})
        )
        assert (await call(client, "move", to={"x": 1}, how="\ud800"))["result"]["isError"]


async def test_a_schema_given_by_hand_is_enforced_and_bad_text_passes_it():
    async with client_on("in-process", MODERN) as client:
        assert "phone" in text_of(
            await call(client, "json_schema_2020_12_tool", contactMethod="phone", email="a")
        )
        assert (
            text_of(await call(client, "json_schema_2020_12_tool", email="\udcff"))
            == "Received email."
        )


@pytest.mark.parametrize("result", [{"total": "1"}, "text", None, ToolResult("text")])
async def test_output_that_fails_its_schema_is_an_internal_error(result):
    reports = []
    server = new_showcase(reports)

    @server.tool
    def wrong() -> Total:
        return result

    async with client_on("in-process", MODERN, server) as client:
        assert (await call(client, "wrong"))["error"]["code"] == -32603
    assert [context.error_class for _, context in reports] == ["invalid-output"]


@pytest.mark.parametrize(("revision", "is_structured"), [(LEGACY, False), (MODERN, True)])
async def test_structured_output_that_is_no_object_needs_the_modern_revision(
    revision, is_structured
):
    server = quiet()
    server.tool(name="list", output_schema={"type": "array"})(lambda: [1])
    async with client_on("in-process", revision, server) as client:
        [tool], called = (
            (await ask(client, "tools/list"))["result"]["tools"],
            await call(client, "list"),
        )
    assert ("outputSchema" in tool, "structuredContent" in called["result"], text_of(called)) == (
        is_structured,
        is_structured,
        "[1]",
    )


async def test_sync_handlers_block_no_other_request():
    server, everyone = quiet(), threading.Barrier(60, timeout=TIMEOUT)
    server.tool(name="meet")(lambda: str(everyone.wait()))
    async with client_on("in-process", MODERN, server) as client:
        calls = [await start_call(client, "meet", number) for number in range(60)]
        assert {
            int(text_of(await answer_of(sent, number))) for number, sent in enumerate(calls)
        } == set(range(60))


async def test_a_tool_error_inside_a_handlers_own_nursery_is_still_one():
    server = quiet()

    @server.tool
    async def nested():
        async with trio.open_nursery():
            raise ToolError("no")

    async with client_on("in-process", MODERN, server) as client:
        assert text_of(await call(client, "nested")) == "no"


def takes(x: int): ...


def header(name, **field):
    return {
        "type": "object",
        "properties": {"x": {"type": "string", "x-mcp-header": name, **field}},
    }


@eras
async def test_resources_and_templates(revision):
    server = new_showcase()
    server.resource("files://{number}/{+path}.txt")(lambda number, path: f"{number} {path}")
    async with client_on("in-process", revision, server) as client:
        read = await ask(client, "resources/read", uri="files://1/a%20b/c.d.txt")
        assert read["result"]["contents"] == [
            {"uri": "files://1/a%20b/c.d.txt", "text": "1 a b/c.d"}
        ]
        assert (
            "blob"
            in (await ask(client, "resources/read", uri="test://static-binary"))["result"][
                "contents"
            ][0]
        )
        missing = (await ask(client, "resources/read", uri="rules://z"))["error"]
        assert (missing["code"], missing["data"]["uri"]) == (
            -32002 if revision == LEGACY else -32602,
            "rules://z",
        )


@eras
async def test_prompts_and_completion(revision):
    server = quiet()

    @server.prompt(
        complete={
            "count": lambda typed, others: [f"{others['topic']}{number}" for number in range(150)]
        }
    )
    def quiz(topic: str, count: int = 1):
        return [f"{count + 1} on {topic}", ("assistant", Content.text("Ready."))]

    async with client_on("in-process", revision, server) as client:
        got = (
            await ask(client, "prompts/get", name="quiz", arguments={"topic": "t", "count": "2"})
        )["result"]
        assert [(each["role"], each["content"]["text"]) for each in got["messages"]] == [
            ("user", "3 on t"),
            ("assistant", "Ready."),
        ]
        assert (await ask(client, "prompts/get", name="quiz"))["error"]["code"] == -32602
        params = {
            "argument": {"name": "count", "value": ""},
            "context": {"arguments": {"topic": "t"}},
        }
        done = (
            await ask(
                client, "completion/complete", ref={"type": "ref/prompt", "name": "quiz"}, **params
            )
        )["result"]["completion"]
        assert (len(done["values"]), done["values"][0], done["total"], done["hasMore"]) == (
            100,
            "t0",
            150,
            True,
        )


async def test_pages_miss_nothing_though_the_list_changes():
    server = quiet()
    for name in "abcde":
        server.tool(name=name)(takes)
    async with client_on("in-process", MODERN, server, page_size=2) as client:
        page = (await ask(client, "tools/list"))["result"]
        server.remove_tool("a")
        assert (
            class_of(await ask(client, "prompts/list", cursor=page["nextCursor"]))
            == "invalid-cursor"
        )
        names = [tool["name"] for tool in page["tools"]]
        while "nextCursor" in page:
            page = (await ask(client, "tools/list", cursor=page["nextCursor"]))["result"]
            names += [tool["name"] for tool in page["tools"]]
    assert names == list("abcde")


@pytest.mark.parametrize(
    ("revision", "level", "due"),
    [
        (LEGACY, None, 3),
        (LEGACY, "info", 2),
        (MODERN, None, 0),
        (MODERN, "debug", 3),
        (MODERN, "error", 1),
    ],
)
async def test_logs_follow_the_level(revision, level, due):
    async with client_on("legacy-sse", revision) as client:
        if level and revision == LEGACY:
            await ask(client, "logging/setLevel", level=level)
        sent = await start_call(
            client, "test_logging_tool", meta=level and {envelope.LOG_LEVEL: level}
        )
        await answer_of(sent)
    assert len(sent.messages) == due + 1


async def test_progress_grows_and_ends_before_the_answer(autojump_clock):
    server = quiet()

    @server.tool
    async def wobble(context: Context):
        for value in (1, 1, 0, 2):
            await context.progress(value)
        server.kept = context

    async with client_on("in-process", MODERN, server) as client:
        sent = await start_call(client, "wobble", meta={"progressToken": 0})
        await answer_of(sent)
        await server.kept.progress(3)
        await trio.sleep(1)
    assert [each["params"] for each in sent.messages if "params" in each] == [
        {"progressToken": 0, "progress": value} for value in (1, 2)
    ]


@ways
async def test_changes_reach_those_who_asked_for_them(path, revision):
    uri = "test://watched-resource"
    async with client_on(path, revision) as client:
        if revision == MODERN:
            wanted = {"toolsListChanged": True, "resourceSubscriptions": [uri]}
            stream = await client.send(
                client.build("subscriptions/listen", {"notifications": wanted}, "s")
            )
            await message_of(stream, "notifications/subscriptions/acknowledged")
            assert stream.messages[0]["params"]["notifications"] == wanted
        else:
            subscribed = await client.send(client.build("resources/subscribe", {"uri": uri}, 1))
            await answer_of(subscribed)
            stream = await open_get_stream(client) if client.session else subscribed
        await call(client, "touch", uri="test://static-text")
        await call(client, "test_trigger_prompt_change")
        await call(client, "test_trigger_tool_change")
        await call(client, "touch")
        updated = await message_of(stream, "notifications/resources/updated")
    methods = {each.get("method") for each in stream.messages}
    assert updated["params"]["uri"] == uri and "notifications/tools/list_changed" in methods
    assert ("notifications/prompts/list_changed" in methods) == (revision == LEGACY)
    assert updated["params"].get("_meta") == (
        {envelope.SUBSCRIPTION_ID: "s"} if revision == MODERN else None
    )


@pytest.mark.parametrize("path", ["legacy-sse", "modern-http", "in-process"])
async def test_methods_and_notifications_of_ones_own(path):
    server, heard = quiet(), []

    @server.method("example/half")
    def half(number: int):
        if number % 2:
            raise RpcError(42, "Odd", {"number": number})
        return {"half": number // 2}

    @server.notification("notifications/example")
    async def note(context: Context, text: str):
        heard.append((text, dict(context.meta)))

    async with client_on(path, revisions_on(path)[0], server) as client:
        assert (await ask(client, "example/half", number=4))["result"]["half"] == 2
        assert (await ask(client, "example/half", number=3))["error"] == {
            "code": 42,
            "message": "Odd",
            "data": {"number": 3},
        }
        assert class_of(await ask(client, "example/half")) == "invalid-params"
        await client.tell(client.build("notifications/example", {"text": "dropped", "_meta": []}))
        await client.tell(client.build("notifications/example", {"text": "heard", "_meta": None}))
        assert await eventually(lambda: heard) == [("heard", {})]


@pytest.mark.parametrize(
    ("value", "sent", "fits"),
    [
        ("eu", "eu", True),
        ("eu", "us", False),
        ("eu", None, False),
        (None, "eu", False),
        (None, None, True),
        (" é", "=?base64?IMOp?=", True),
        (42, "42.0", True),
        (42, "4_2", False),
        (2**53 - 1, "9007199254740991", True),
        (2**53, "9007199254740992", False),
        (1 - 2**53, "-9007199254740991", True),
        (-(2**53), "-9007199254740992", False),
        (True, "true", True),
        (True, "1", False),
    ],
)
async def test_a_mirrored_argument_must_match_its_header(value, sent, fits):
    server = quiet()
    server.tool(
        name="t",
        input_schema=header("X", type={int: "integer", bool: "boolean"}.get(type(value), "string")),
    )(lambda **_: "ran")
    async with client_on("modern-http", MODERN, server) as client:
        request = client.build(
            "tools/call", {"name": "t", "arguments": {} if value is None else {"x": value}}, 1
        )
        response = await answer_of(posted := await client.send(request, {"Mcp-Param-X": sent}))
    assert (posted.status, response.get("error", {}).get("code")) == (
        (200, None) if fits else (400, -32020)
    )


@pytest.mark.parametrize(
    "uri", ["file:///docs/..%2Fsecret", "file:///docs/..", "file:///docs/a b", "users://abc"]
)
async def test_a_uri_that_climbs_or_does_not_fit_is_not_found(uri):
    server = quiet()
    server.resource("file:///docs/{name}")(lambda name: name)
    server.resource("users://{x}")(takes)
    async with client_on("in-process", MODERN, server) as client:
        assert class_of(await ask(client, "resources/read", uri=uri)) == "unknown-resource"


async def test_arguments_must_fit_the_published_schema_and_not_just_the_type():
    server = quiet()

    @server.tool
    def count(items: set[int]):
        return len(items)

    async with client_on("in-process", MODERN, server) as client:
        assert (await call(client, "count", items=[1, 1]))["result"]["isError"]


async def test_a_subscription_that_cannot_be_acknowledged_fails():
    async with client_on("in-process", MODERN) as client:
        response = await ask(
            client, "subscriptions/listen", notifications={"resourceSubscriptions": ["a://\ud800"]}
        )
    assert response["error"]["code"] == -32603


async def test_nothing_is_sent_for_a_call_once_it_is_cancelled(autojump_clock):
    server = quiet()

    @server.tool
    async def stubborn(context: Context):
        with trio.CancelScope(shield=True):
            await trio.sleep(1)
            await context.progress(1)

    async with client_on("in-process", MODERN, server) as client:
        sent = await start_call(client, "stubborn", meta={"progressToken": 1})
        await client.tell(client.build("notifications/cancelled", {"requestId": 1}))
        await trio.sleep(2)
    assert not sent.frames


async def test_a_list_of_records_is_structured_output():
    server = quiet()

    @server.tool
    def points() -> list[Point]:
        return [Point(1)]

    async with client_on("in-process", MODERN, server) as client:
        assert (await call(client, "points"))["result"]["structuredContent"] == [{"x": 1, "y": 0}]


@pytest.mark.parametrize("code", [-32002, -32021, -32050])
def test_a_handler_cannot_use_a_reserved_code(code):
    with pytest.raises(ValueError, match="reserves"):
        RpcError(code, "no")
