"""Handlers as a new user writes them, many in the style of the official Python SDK's docs."""

import enum
import json
import math
import subprocess
import sys
import threading
import uuid
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, TypedDict

import msgspec
import pytest
import trio
from pydantic import AnyUrl, BaseModel, Field

from refserver import Content, Context, ResourceNotFound, RpcError, ToolError, ToolResult
from refserver.showcase import basics
from tests.refserver.features.test_features import eras, quiet
from tests.support import (
    MODERN,
    answer_of,
    ask,
    call,
    class_of,
    client_on,
    eventually,
    new_showcase,
    start_call,
    text_of,
)


class Colour(enum.Enum):
    RED = "red"


@dataclass
class Cat:
    name: str


@dataclass
class Dog:
    tricks: int


@dataclass
class Visit:
    when: datetime | None


class Weather(BaseModel):
    degrees: float = Field(description="In Celsius.")
    day: date = Field(alias="onDay")


class Node(BaseModel):
    children: list["Node"] = []


class Place(TypedDict):
    where: Path


def cats(any: bool) -> list[Cat] | None:
    return [Cat("Tom")] if any else None


def at_least_one(n: Annotated[int, Field(ge=1)]) -> int:
    return n


def field_defaults(
    text: str = Field(description="What."),
    times: int = Field(default=2, le=3),
    tags: list[str] = Field(default_factory=list),
):
    return text * times + "".join(tags)


def forecast(today: Weather, plain: int = 1) -> Weather:
    return Weather(degrees=today.degrees + plain, onDay=today.day)


def depth(tree: Node) -> int:
    return 1 + max(map(depth, tree.children), default=0)


def pet(animal: Cat | Dog) -> str:
    return type(animal).__name__


def parent(path: Path, place: Place | None = None) -> Place:
    return {"where": (place["where"] if place else path).parent}


def host(url: AnyUrl) -> str:
    return url.host


async def era(context: Context | None = None) -> bool:
    return context is not None


def keys(by_number: dict[int, str]) -> int:
    return sum(by_number)


def weekday(when: datetime, colour: Colour = Colour.RED) -> str:
    return f"{when:%a} {colour.name}"


TODAY = {"degrees": 1, "onDay": "2026-01-02"}


@eras
@pytest.mark.parametrize(
    ("function", "good", "text", "bad"),
    [
        (cats, {"any": True}, '[{"name":"Tom"}]', {}),
        (at_least_one, {"n": 1}, "1", {"n": 0}),
        (at_least_one, {"n": 2.0}, "2", {"n": "2"}),
        (field_defaults, {"text": "a"}, "aa", {"text": "a", "times": 4}),
        (
            forecast,
            {"today": TODAY},
            '{"degrees":2.0,"onDay":"2026-01-02"}',
            {"today": TODAY | {"onDay": "soon"}},
        ),
        (depth, {"tree": {"children": [{}]}}, "2", {"tree": {"children": 1}}),
        (pet, {"animal": {"tricks": 1}}, "Dog", {"animal": {}}),
        (parent, {"path": "a/b", "place": {"where": "c/d"}}, '{"where":"c"}', {"path": 1}),
        (host, {"url": "https://example.com/a"}, "example.com", {"url": "no"}),
        (era, {"context": 1}, "true", None),
        (keys, {"by_number": {"1": "a", "2": "b"}}, "3", {"by_number": {"one": "a"}}),
        (weekday, {"when": "2026-01-02T03:04:05Z", "colour": "red"}, "Fri RED", {"when": "Friday"}),
    ],
)
async def test_typed_arguments(revision, function, good, text, bad):
    (server := quiet()).tool(name="t")(function)
    async with client_on("in-process", revision, server) as client:
        assert text_of(await call(client, "t", **good)) == text
        if bad is not None:
            assert text_of(await call(client, "t", **bad)).startswith(
                "Invalid arguments: arguments"
            )


@eras
@pytest.mark.parametrize(
    ("value", "texts"),
    [
        (date(2026, 1, 2), ["2026-01-02"]),
        (Colour.RED, ["red"]),
        ({1}, ["[1]"]),
        (Path("a"), ["a"]),
        (
            {"id": uuid.UUID(int=0), date(2026, 1, 2): Decimal("1.5")},
            [f'{{"id":"{uuid.UUID(int=0)}","2026-01-02":"1.5"}}'],
        ),
        ([Node()], ['[{"children":[]}]']),
        (ToolResult(["a", "b"]), ["a", "b"]),
        (ToolResult([]), []),
        (ToolResult(), []),
        (ToolResult(structured=Cat("Tom")), ['{"name":"Tom"}']),
        (Content.text("a", annotations=None), ["a"]),
    ],
)
async def test_what_has_a_json_form_is_returned(revision, value, texts):
    (server := quiet()).tool(name="t")(lambda: value)
    async with client_on("in-process", revision, server) as client:
        assert (await call(client, "t"))["result"]["content"] == [
            {"type": "text", "text": text} for text in texts
        ]


@eras
@pytest.mark.parametrize(
    ("handler", "reported"),
    [
        (lambda context: {"a": {b"x"}}, "response-unencodable"),
        (lambda context: [date.today(), math.nan], "response-unencodable"),
        (lambda context: [date.today(), "\ud800"], "response-unencodable"),
        (lambda context: object(), "response-unencodable"),
        (lambda context: Content.text(5), "handler-exception"),
        (lambda context: Content(type="video"), "handler-exception"),
        (lambda context: Content.link("no uri", "a"), "handler-exception"),
        (lambda context: Content.link("a://b", "a", icons=[{}]), "handler-exception"),
        (lambda context: Content.image(b"", None), "handler-exception"),
        (lambda context: Content.text("a", annotations={"priority": 2}), "handler-exception"),
        (lambda context: ToolResult("a", meta=5), "handler-exception"),
        (lambda context: context.progress(1, message=5), "handler-exception"),
        (lambda context: context.log("info", "a", logger=5), "handler-exception"),
        (lambda context: context.elicit("a", 5, Cat), "handler-exception"),
        (
            lambda context: context.sample("a", [{"role": "system", "content": "a"}]),
            "handler-exception",
        ),
    ],
)
async def test_what_is_built_wrongly_stays_off_the_wire_and_is_reported(
    revision, handler, reported
):
    reports = []
    server = new_showcase(reports, parts=[basics])

    @server.tool
    def t(context: Context):
        return handler(context)

    async with client_on(
        "in-process", revision, server, {"elicitation": {}, "sampling": {}}
    ) as client:
        sent = await start_call(client, "t", meta={"progressToken": 1})
        assert (await answer_of(sent))["error"] == {"code": -32603, "message": "Internal error"}
    assert (len(sent.messages), [context.error_class for _, context in reports]) == (1, [reported])


async def listing_of(function, **options):
    (server := quiet()).tool(**options)(function)
    async with client_on("in-process", MODERN, server) as client:
        return (await ask(client, "tools/list"))["result"]["tools"][0]


async def test_schemas_have_formats_constraints_and_descriptions():
    def plan(
        visits: list[Visit],
        start: datetime,
        n: Annotated[int, Field(ge=1)],
        note: Annotated[str, "A note."],
    ):
        """Plan.

        Args:
            start: When to begin.
            n: How many.
        """

    schema = (await listing_of(plan))["inputSchema"]
    assert (
        list(schema["properties"]) == ["visits", "start", "n", "note"]
        and len(schema["required"]) == 4
    )
    assert schema["properties"]["start"] == {
        "description": "When to begin.",
        "type": "string",
        "format": "date-time",
    }
    assert (schema["properties"]["n"]["minimum"], schema["properties"]["n"]["description"]) == (
        1,
        "How many.",
    )
    assert schema["properties"]["note"]["description"] == "A note."
    assert schema["$defs"]["Visit"]["properties"]["when"]["anyOf"][0]["format"] == "date-time"
    assert (await listing_of(forecast))["outputSchema"]["required"] == ["degrees", "onDay"]


async def test_a_header_can_mirror_a_literal_or_an_optional():
    def mark(name):
        return msgspec.Meta(extra_json_schema={"x-mcp-header": name})

    def route(
        a: Annotated[Literal["eu", "us"], mark("A")],
        b: Annotated[int, mark("B")] | None = None,
        c: Annotated[str | None, Field(json_schema_extra={"x-mcp-header": "C"})] = None,
    ):
        return f"{a} {b} {c}"

    (server := quiet()).tool(route)
    async with client_on("modern-http", MODERN, server) as client:
        fields = (await ask(client, "tools/list"))["result"]["tools"][0]["inputSchema"][
            "properties"
        ].values()
        assert [(field["x-mcp-header"], field["type"]) for field in fields] == [
            ("A", "string"),
            ("B", "integer"),
            ("C", "string"),
        ]
        assert text_of(await call(client, "route", a="eu", b=None, c="x")) == "eu None x"


@eras
async def test_a_bound_argument_is_neither_listed_nor_settable(revision):
    def lookup(database: threading.Event, word: str, api_key: str, **rest):
        """Look a word up."""
        return f"{word} {api_key} {rest}"

    (server := quiet()).tool(partial(lookup, threading.Event(), api_key="sk-1", region="eu"))
    async with client_on("in-process", revision, server) as client:
        [tool] = (await ask(client, "tools/list"))["result"]["tools"]
        called = await call(client, "lookup", word="a", api_key="mine", region="us", database=1)
    assert (list(tool["inputSchema"]["properties"]), tool["description"]) == (
        ["word"],
        "Look a word up.",
    )
    assert "sk-1" not in json.dumps(tool) and text_of(called) == "a sk-1 {'region': 'eu'}"


@eras
async def test_an_abandoned_thread_counts_until_it_ends(revision):
    server, release, started = new_showcase(), threading.Event(), []
    server.tool(name="block")(lambda: started.append(1) or release.wait())
    try:
        async with client_on("in-process", revision, server, max_in_flight=4) as client:
            for number in range(40):
                sent = await start_call(client, "block", number)
                await eventually(
                    lambda: len(started) > number or sent.response_to(number)  # noqa: B023
                )
                await client.cancel(sent)
            assert (len(started), class_of(await answer_of(sent, 39))) == (4, "over-capacity")
            assert text_of(await call(client, "echo", text="async")) == "async"
            release.set()
            while "error" in await call(client, "block"):
                pass
    finally:
        release.set()


@eras
async def test_a_handler_sets_meta_on_listings_and_results(revision):
    server = quiet()
    server.tool(name="t", meta={"a/b": 1})(lambda: ToolResult("x", meta={"a/c": 2}))

    @server.prompt(name="p", meta={"a/b": 1})
    @server.resource("a://b", meta={"a/b": 1})
    def noted(context: Context):
        context.result_meta["a/c"] = 2
        return "x"

    async with client_on("in-process", revision, server) as client:
        for kind in ("tools", "prompts", "resources"):
            assert (await ask(client, f"{kind}/list"))["result"][kind][0]["_meta"] == {"a/b": 1}
        for response in (
            await call(client, "t"),
            await ask(client, "prompts/get", name="p"),
            await ask(client, "resources/read", uri="a://b"),
        ):
            assert response["result"]["_meta"]["a/c"] == 2


@eras
@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize(
    ("raised", "codes"),
    [
        (ResourceNotFound(), (-32002, -32602)),
        (ToolError("no"), (-32603, -32603)),
        (RpcError(7, "no"), (7, 7)),
    ],
)
async def test_an_exception_means_the_same_inside_a_nursery(revision, is_nested, raised, codes):
    reports = []
    server = new_showcase(reports, parts=[basics])

    @server.resource("a://b")
    async def failing():
        if is_nested:
            async with trio.open_nursery(), trio.open_nursery():
                raise raised
        raise raised

    async with client_on("in-process", revision, server) as client:
        assert (await ask(client, "resources/read", uri="a://b"))["error"]["code"] == codes[
            revision == MODERN
        ]
    assert reports == []


@pytest.mark.parametrize("name", ["tool", "content", "elicitation/create", "tasks/list"])
async def test_the_result_of_a_custom_method_is_not_fitted(name):
    result = {"title": "a", "type": "audio", "icons": 1}
    (server := quiet()).method(name)(lambda: result)
    async with client_on("in-process", "2024-11-05", server) as client:
        assert (await ask(client, name))["result"] == result


@eras
async def test_resources_may_be_data_and_prompts_may_be_messages(revision):
    server = quiet()
    server.resource("cats://{name}")(lambda name: Cat(name))
    server.resource("raw://{path}", guard_paths=False)(lambda path: path)
    server.prompt(name="p")(
        lambda: [
            {"role": "assistant", "content": "a"},
            {"role": "user", "content": {"type": "text", "text": "b"}},
        ]
    )

    @server.resource("search://all{?q,limit}")
    def search(q: str = "", limit: Annotated[int, Field(le=5)] = 1):
        return q * limit

    async with client_on("in-process", revision, server) as client:

        async def read(uri):
            response = await ask(client, "resources/read", uri=uri)
            return response["result"]["contents"][0] if "result" in response else class_of(response)

        assert await read("cats://Tom") == {
            "uri": "cats://Tom",
            "mimeType": "application/json",
            "text": '{"name":"Tom"}',
        }
        assert (await read("search://all?limit=2&q=a"))["text"] == "aa"
        assert (
            await read("search://all?limit=6") == await read("cats://%2Fetc") == "unknown-resource"
        )
        assert (await read("raw://%2Fetc"))["text"] == "/etc"
        messages = (await ask(client, "prompts/get", name="p"))["result"]["messages"]
    assert [(each["role"], each["content"]["text"]) for each in messages] == [
        ("assistant", "a"),
        ("user", "b"),
    ]


def test_pydantic_and_the_docstring_parser_are_not_imported_unless_they_are_used():
    code = "import sys, refserver.cli.command, refserver.showcase\n"
    code += "print({'pydantic', 'docstring_parser'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@eras
async def test_a_client_with_no_capabilities_lists_and_reads_the_whole_showcase(revision):
    async with client_on("in-process", revision) as client:
        tools = (await ask(client, "tools/list"))["result"]["tools"]
        assert not any({"allOf", "anyOf", "oneOf"} & set(tool["inputSchema"]) for tool in tools)
        for resource in (await ask(client, "resources/list"))["result"]["resources"]:
            assert (await ask(client, "resources/read", uri=resource["uri"]))["result"]["contents"]
        for prompt in (await ask(client, "prompts/list"))["result"]["prompts"]:
            arguments = {each["name"]: "any text" for each in prompt["arguments"]}
            assert (await ask(client, "prompts/get", name=prompt["name"], arguments=arguments))[
                "result"
            ]["messages"]
        await call(client, "test_trigger_tool_change")
        assert (await ask(client, "tools/list"))["result"]["tools"] == tools
