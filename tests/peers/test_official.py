"""The official clients and the official conformance suite, directly and through the tap."""

import asyncio
import itertools
import json
import os
import subprocess
import sys
import warnings
from contextlib import contextmanager, nullcontext

import pytest
from mcp import MCPError, StdioServerParameters, types
from mcp.client.client import Client as SdkClient
from mcp.client.sse import sse_client

from tests.peers.node import PEERS, REASON, has_peers
from tests.support import (
    LEGACY,
    MODERN,
    ROOT,
    classes_in,
    events_in,
    forked,
    http_process,
    listening,
    need,
    run_cli,
)

SDK_SERVER = (sys.executable, str(PEERS / "sdk_server.py"))
MODES = {"auto": MODERN, "legacy": LEGACY}


def blamed(captures, party):
    return sorted(
        {
            event["class"]
            for event in events_in(captures, "classification")
            if event["party"] == party
        }
    )


def inferred(captures):
    return [
        (event["class"], event["detail"])
        for event in events_in(captures, "classification")
        if event.get("inferred") and event["party"] != "nobody"
    ]


def spawned(*command):
    return StdioServerParameters(
        command=command[0], args=list(command[1:]), env=dict(os.environ), cwd=ROOT
    )


def tapping(url):
    return listening(*forked("inspector", "tap", "--url", url, "--port", 0))


@contextmanager
def refserver_over(way):
    """A URL, or a command."""
    stdio = forked("refserver", "stdio", "--page-size", "20")
    if "stdio" in way:
        yield forked("inspector", "tap", "--", *stdio) if "tap" in way else stdio
        return
    with http_process("--page-size", 20, *["--json-response"] * (way == "json")) as server:
        if "tap" not in way:
            yield server.url.replace("/mcp", "/sse") if way == "sse" else server.url
            return
        with tapping(server.url) as tap:
            yield tap.url


async def use_every_feature(target, mode):
    logs, progress, changes = [], [], asyncio.Queue()

    async def elicit(context, params):
        return types.ElicitResult(
            action="accept", content=None if params.mode == "url" else {"name": "Ada"}
        )

    async def sample(context, params):
        return types.CreateMessageResult(
            role="assistant", model="m", content=types.TextContent(type="text", text="Hi")
        )

    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri="file:///project")])

    async def log(params):
        logs.append(params.level)

    async def note_progress(done, total, message):
        progress.append(done)

    callbacks = {
        "elicitation_callback": elicit,
        "sampling_callback": sample,
        "list_roots_callback": roots,
        "logging_callback": log,
    }
    async with SdkClient(
        target, mode=mode, log_level="error", message_handler=changes.put, **callbacks
    ) as client:

        async def text(tool, **arguments):
            return (
                (await client.call_tool(tool, arguments, progress_callback=note_progress))
                .content[0]
                .text
            )

        assert client.protocol_version == MODES[mode]
        tools = (page := await client.list_tools()).tools
        while page.next_cursor:
            tools = tools + (page := await client.list_tools(cursor=page.next_cursor)).tools
        assert len(tools) > 40
        assert await text("echo", text="é") == "é"
        assert await text("ask") == "Hello, Ada!"
        assert "agreed" in await text("visit")
        assert (
            await text("test_input_required_result_multiple_inputs") == "Hi Ada, you have 1 roots."
        )
        assert await text("test_mirrored_header", region="zürich") == "The region is zürich."
        assert "after the stream" in await text("test_reconnection")
        assert (await client.call_tool("add", {"a": 1, "b": 2})).structured_content == {"total": 3}
        assert (await client.call_tool("fail")).is_error
        assert len((await client.call_tool("test_multiple_content_types")).content) == 3
        with pytest.raises(MCPError, match="Internal error"):
            await text("crash")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(text("sleep", seconds=600), 0.3)

        assert (await client.list_resources()).resources and (
            await client.list_resource_templates()
        ).resource_templates
        assert "_meta" in (await client.read_resource("rules://c")).contents[0].text
        assert (await client.list_prompts()).prompts and len(
            (await client.get_prompt("test_prompt_with_image")).messages
        ) == 2
        reference = types.ResourceTemplateReference(type="ref/resource", uri="rules://{letter}")
        assert (
            await client.complete(reference, {"name": "letter", "value": ""})
        ).completion.values == ["a", "b", "c"]

        uri = "test://watched-resource"
        if mode == "legacy":
            await client.send_ping()
            await client.send_roots_list_changed()
            await client.set_logging_level("error")
            await client.subscribe_resource(uri)
            await text("touch")
            while not isinstance(await changes.get(), types.ResourceUpdatedNotification):
                pass
            await client.unsubscribe_resource(uri)
        else:
            async with client.listen(resource_subscriptions=[uri]) as subscription:
                await text("touch")
                assert (await anext(aiter(subscription))).uri == uri
        await text("test_logging_tool")
        await text("echo", text="after the logs")
    return logs, progress


@pytest.mark.parametrize(
    ("way", "mode"),
    [
        ("stdio", "auto"),
        ("stdio tap", "legacy"),
        ("http", "legacy"),
        ("http tap", "auto"),
        ("json", "auto"),
        ("json", "legacy"),
        ("sse", "legacy"),
    ],
)
def test_the_python_client_uses_every_feature_and_is_blamed_for_nothing(way, mode, captures):
    with refserver_over(way) as target, warnings.catch_warnings(action="ignore"):
        target = (
            spawned(*target) if "stdio" in way else sse_client(target) if way == "sse" else target
        )
        logs, progress = asyncio.run(asyncio.wait_for(use_every_feature(target, mode), 60))
    assert (logs, bool(progress)) == (([], False) if way == "json" else (["error"], True))
    assert (blamed(captures, "client"), inferred(captures), blamed(captures, "server")) == (
        [],
        [],
        ["handler-exception"],
    )
    assert "cancelled" in classes_in(captures)


@pytest.mark.parametrize(("transport", "mode"), [("stdio", "auto"), ("http", "legacy")])
def test_the_python_client_reaches_a_server_on_the_official_sdk_through_the_tap(
    transport, mode, captures
):
    async def echo(target):
        async with SdkClient(target, mode=mode) as client:
            await client.list_tools()
            return client.protocol_version, (await client.call_tool("echo", {"text": "é"})).content[
                0
            ].text

    if transport == "stdio":
        got = asyncio.run(echo(spawned(*forked("inspector", "tap", "--", *SDK_SERVER))))
    else:
        with listening(*SDK_SERVER, "http") as server, tapping(server.url) as tap:
            got = asyncio.run(echo(tap.url))
    assert got == (MODES[mode], "é") and inferred(captures) == []
    assert (
        sum(
            "é" in frame.get("text", "") or "u00e9" in frame.get("text", "")
            for frame in events_in(captures, "frame")
        )
        == 2
    )


@pytest.mark.parametrize(
    ("way", "kind"),
    [
        ("stdio tap", "modern"),
        ("stdio tap", "v1"),
        ("http", "modern"),
        ("http", "v1"),
        ("http tap", "legacy"),
        ("sse", "v1"),
    ],
)
def test_the_typescript_clients_use_every_feature_and_are_blamed_for_nothing(way, kind, captures):
    need(has_peers(), REASON)
    with refserver_over(way) as target:
        command = [
            "node",
            PEERS / "sdk_client.mjs",
            kind,
            *(target if "stdio" in way else [target]),
        ]
        done = subprocess.run(command, capture_output=True, text=True, timeout=90, cwd=ROOT)
    assert done.stdout == "done\n", done.stderr

    # It ends a modern subscription by closing the stream, and sends the notification as well.
    needless = ["cancellation-over-http"] if (way, kind) == ("http", "modern") else []
    assert (blamed(captures, "client"), inferred(captures)) == (needless, [])
    for capture in captures.iterdir():
        assert (checked := run_cli("refinspect", "check", capture)).returncode == 0, checked.stdout


def run_conformance(url, directory, *selection):
    """The checks of each scenario. The suite's exit status ignores those that are not scored."""
    suite = PEERS / "node_modules/.bin/conformance"
    subprocess.run(
        [suite, "server", "--url", url, *selection, "-o", directory],
        capture_output=True,
        timeout=300,
        check=False,
    )
    scenarios = [json.loads(path.read_text()) for path in directory.glob("*/checks.json")]
    assert scenarios and all(scenarios)
    return scenarios


def not_passed(scenarios):
    return [
        (check["id"], check["status"])
        for check in itertools.chain.from_iterable(scenarios)
        if check["status"] not in ("SUCCESS", "INFO")
    ]


@pytest.mark.parametrize(
    ("revision", "is_tapped", "count", "expected"),
    [
        # The suite skips this check for every server: its harness is not written yet.
        (MODERN, False, 50, [("tasks-status-notifications", "SKIPPED")]),
        (LEGACY, True, 33, []),
    ],
    ids=["modern", "legacy-tapped"],
)
def test_the_conformance_suite_has_no_failure_and_no_warning(
    revision, is_tapped, count, expected, tmp_path, captures
):
    need(has_peers(), REASON)
    with (
        http_process("--app", "refserver.showcase.whole_suite:server") as server,
        tapping(server.url) if is_tapped else nullcontext(server) as entry,
    ):
        scenarios = run_conformance(entry.url, tmp_path / "results", "--requirements", revision)
    assert len(scenarios) >= count
    assert not_passed(scenarios) == expected

    for capture in captures.iterdir():
        checked = run_cli("refinspect", "check", capture, "--json", "--party", "server")
        report = json.loads(checked.stdout)
        assert report["exchanges"] > 100
        assert {each["level"] for each in report["findings"]} == {"advice"}


def test_the_default_showcase_lacks_only_the_unscored_check_that_wants_all_of_at_a_root(tmp_path):
    """It differs from `whole_suite` in one tool, and this is the scenario for that tool."""
    need(has_peers(), REASON)
    selection = ["--scenario", "json-schema-2020-12", "--spec-version", MODERN]
    with http_process() as server:
        scenarios = run_conformance(server.url, tmp_path / "results", *selection)
    assert [name for name, _ in not_passed(scenarios)] == [
        "sep-2106-composition-keywords-preserved"
    ]
