"""The parts of the three rules that need their own handler or reporter. The rest are cases."""

import json
import subprocess
import sys
import threading

import pytest
import trio
import trio.testing

from refserver import ReportContext, Server, Settings
from refserver.protocol.messages import CANCELLED, notification, request
from tests.refserver import apps
from tests.support import (
    EVERY_WAY,
    LEGACY,
    MODERN,
    TIMEOUT,
    answer_of,
    ask,
    call,
    classes_in,
    client_on,
    events_in,
    message_of,
    modern,
    new_showcase,
    revisions_on,
    start_call,
    text_of,
)

APP = "tests.refserver.apps:server"
ways = pytest.mark.parametrize(("path", "revision"), EVERY_WAY)
legacy_ways = pytest.mark.parametrize(
    "path", [path for path, revision in EVERY_WAY if revision == LEGACY]
)


def misbehaving(path, revision, tmp_path, **settings):
    server = apps.register(Server("test", exception_reporter=lambda *_: None))
    return client_on(
        path, revision, server, {"elicitation": {}}, app=APP, capture=tmp_path / "c", **settings
    )


def reported(tmp_path):
    return [event["class"] for event in events_in(tmp_path / "c", "report")]


@ways
async def test_a_handlers_failures_are_internal_errors_whatever_their_type(
    path, revision, tmp_path
):
    tools = ["bad_decode", "bad_json", "exits", "exits_in_thread", "group"]
    async with misbehaving(path, revision, tmp_path) as client:
        for tool in tools:
            assert (await call(client, tool))["error"] == {
                "code": -32603,
                "message": "Internal error",
            }
        assert text_of(await call(client, "echo", text="next")) == "next"
    assert classes_in(tmp_path / "c") == reported(tmp_path) == ["handler-exception"] * len(tools)


@ways
async def test_bad_text_in_a_value_reaches_the_handler_unchanged(path, revision, tmp_path):
    async with misbehaving(path, revision, tmp_path) as client:
        assert (
            text_of(await call(client, "code_points", text="a\udcff")) == "61 dcff"
        )  # sent as the byte
        assert (
            text_of(await call(client, "code_points", text="\ud800")) == "d800"
        )  # sent as an escape


@ways
async def test_a_notification_that_cannot_be_encoded_is_reported_and_the_stream_lives(
    path, revision, tmp_path
):
    async with misbehaving(path, revision, tmp_path) as client:
        sent = await start_call(client, "bad_progress", meta={"progressToken": "t"})
        assert text_of(await answer_of(sent)) == "done"
    progress = [each["params"]["message"] for each in sent.messages if "method" in each]
    assert progress == ([] if path == "legacy-json" else ["fine"])
    assert reported(tmp_path) == ["message-unencodable"]


@legacy_ways
async def test_a_question_that_cannot_be_encoded_is_reported_and_not_sent(path, tmp_path):
    async with misbehaving(path, LEGACY, tmp_path) as client:
        assert text_of(await call(client, "bad_question")) == "not asked"
    assert reported(tmp_path) == ["message-unencodable"]


@legacy_ways
async def test_a_handler_may_catch_an_unparsable_reply(path, tmp_path):
    async with misbehaving(path, LEGACY, tmp_path) as client:
        sent = await start_call(client, "forgiving")
        await message_of(sent, "elicitation/create")
        await client.send(b'{"\xff')
        assert text_of(await answer_of(sent)) == "caught"
    assert reported(tmp_path) == ["reply-unparsable"]


@legacy_ways
async def test_a_bad_frame_is_pinned_on_no_question_unless_it_is_that_ones_reply(path, tmp_path):
    async with misbehaving(path, LEGACY, tmp_path) as client:
        await message_of(first := await start_call(client, "ask", 1), "elicitation/create")
        await client.tell(
            b'{"jsonrpc":"2.0","id":"server-1","method":"ping","params":{"\xff":1}}'
        )  # a request
        await client.tell(b'[{"jsonrpc":"2.0","id":5,"method":"ping","params":{"\xff":1}}]')
        await message_of(second := await start_call(client, "ask", 2), "elicitation/create")
        await client.tell(b"\x80")  # could be either's
        await client.tell(b'[{"jsonrpc":"2.0","id":"server-2","result":{"\xff":1}}]')
        assert (await answer_of(second, 2))["error"]["code"] == -32603
        await client.tell(
            {
                "jsonrpc": "2.0",
                "id": "server-1",
                "result": {"action": "accept", "content": {"name": "A"}},
            }
        )
        assert text_of(await answer_of(first)) == "Hello, A!"
    assert reported(tmp_path) == ["reply-unparsable"]


@ways
async def test_meta_is_always_a_mapping(path, revision):
    async with client_on(path, revision) as client:
        given = await answer_of(await start_call(client, "meta", meta={"a": [1]}))
        assert given["result"]["structuredContent"]["a"] == [1]
        if revision == LEGACY:
            assert text_of(await ask(client, "tools/call", name="meta", _meta=None)) == "{}"


@pytest.mark.parametrize("path", ["legacy-sse", "modern-http"])
async def test_strict_refuses_the_post_of_a_notification_with_bad_meta(path):
    async with client_on(path, revisions_on(path)[0], strict=True) as client:
        sent = await client.tell(
            {"jsonrpc": "2.0", "method": "notifications/x", "params": {"_meta": 0}}
        )
    assert (sent.status, sent.messages[0]["error"]["code"], "id" in sent.messages[0]) == (
        400,
        -32602,
        False,
    )


@pytest.mark.parametrize("data", [None, {}, 7])
async def test_handle_json_given_neither_bytes_nor_text(data):
    reports = []
    async with new_showcase(reports).connect() as connection:
        assert json.loads(await connection.handle_json(data))["error"]["code"] == -32603
        assert "result" in json.loads(await connection.handle_json(modern("tools/list").decode()))
    assert [type(exception) for exception, _ in reports] == [TypeError]


@pytest.mark.parametrize("path", ["stdio", "legacy-sse", "in-process"])
@pytest.mark.parametrize(
    ("revision", "has_id"), [("2025-06-18", True), (LEGACY, False), (MODERN, False)]
)
async def test_an_unreadable_id_is_null_or_absent_by_revision(path, revision, has_id):
    async with client_on(path, revision) as client:
        sent = await client.send(b"{")
        await sent.wait(lambda: sent.messages, TIMEOUT)
    assert ("id" in sent.messages[0], sent.messages[0].get("id")) == (has_id, None)


async def test_the_error_and_the_classification_are_specific(tmp_path):
    async with client_on("modern-http", MODERN, capture=tmp_path / "c") as client:
        bad_key = await client.tell(b'{"\xc3\xa9":{"a\xff":1}}')
        bad_name = await client.send(
            client.build("tools/call", {"name": "echo"}, 1), {"Mcp-Name": "ech"}
        )
        details = [
            bad_key.messages[0]["error"]["data"]["detail"],
            (await answer_of(bad_name))["error"]["data"]["detail"],
        ]
    assert details == [
        "key at byte 9 is not UTF-8 (0xFF)",
        "Mcp-Name is 'ech' but params.name is 'echo'",
    ]
    first, second = events_in(tmp_path / "c", "classification")
    assert (first["offset"], second["era"], second["era_reason"]) == (
        9,
        "modern",
        "params._meta has the modern fields",
    )


async def test_the_reporter_gets_the_exception_and_one_shape_of_context():
    reports = []
    async with new_showcase(reports).connect() as connection:
        answer = await connection.handle_json(modern("tools/call", 7, name="crash"))
    [(exception, context)] = reports
    assert type(exception) is RuntimeError and str(exception).encode() not in answer
    assert context == ReportContext(
        error_class="handler-exception",
        detail=f"the handler raised RuntimeError: {exception}",
        exchange=1,
        transport="in-process",
        session=None,
        era="modern",
        method="tools/call",
        request_id=7,
    )


@pytest.mark.parametrize("fault", ["raises", "exits", "blocks", "hangs"])
async def test_a_broken_or_slow_reporter_harms_no_request(fault):
    release = threading.Event()
    reporters = {
        "raises": lambda *_: 1 / 0,
        "exits": lambda *_: sys.exit(1),
        "blocks": lambda *_: release.wait(TIMEOUT),
        "hangs": lambda *_: trio.sleep_forever(),
    }
    async with apps.register(Server("test", exception_reporter=reporters[fault])).connect(
        Settings()
    ) as connection:
        for _ in range(3):
            assert b"-32603" in await connection.handle_json(modern("tools/call", name="crash"))
    release.set()


def test_initialize_cannot_be_cancelled_but_a_request_that_repeats_its_id_can() -> None:
    client = {"name": "test", "version": "1"}
    opening = {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": client}
    messages = [
        request(1, "initialize", opening),
        notification("notifications/initialized", {}),
        request(1, "tools/call", {"name": "sleep", "arguments": {"seconds": 60}}),
        notification(CANCELLED, {"requestId": 1}),
    ]

    # In one read, so that both requests are running when the cancellation is served.
    frames = "".join(json.dumps(message) + "\n" for message in messages)
    command = [sys.executable, "-m", "refserver", "stdio", "--no-capture"]
    output = subprocess.check_output(command, input=frames, text=True, timeout=TIMEOUT)

    [response] = output.splitlines()
    assert json.loads(response)["result"]["protocolVersion"] == LEGACY
