"""Sessions, streams, eras and the guards of the HTTP transport."""

import pytest
import trio

from inspector.client.client import Client, HandshakeFailed
from inspector.client.links import open_link
from inspector.client.sent import Outgoing
from inspector.system import raw_http
from inspector.traffic.requests import initialize_params, override
from inspector.traffic.sse import SseParser
from inspector.values.lenient import dumps, loads
from refserver import Context, serve_http
from tests.support import (
    LEGACY,
    MODERN,
    TIMEOUT,
    answer_of,
    ask,
    call,
    class_of,
    classes_in,
    client_on,
    events_in,
    eventually,
    http_target,
    link_on,
    message_of,
    modern,
    new_showcase,
    open_get_stream,
    revisions_on,
    start_call,
)

INITIALIZE = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": initialize_params("2024-11-05", {}),
}


def event_ids(capture):
    return [event["event_id"] for event in events_in(capture, "frame") if "event_id" in event]


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("legacy-sse", "text/event-stream"),
        ("legacy-json", "application/json"),
        ("modern-http", "application/json"),
    ],
)
@pytest.mark.parametrize(
    "accept",
    [None, "application/json", "text/event-stream", "text/event-stream, */*, application/json;q=0"],
)
async def test_the_answer_comes_in_a_type_that_the_client_can_read(path, kind, accept):
    async with client_on(path, revisions_on(path)[0]) as client:
        sent = await client.send(client.build("tools/list", {}, 1), {"Accept": accept})
        assert "result" in await answer_of(sent)
    assert dict(sent.headers)["content-type"] == (accept or kind).partition(",")[0]


@pytest.mark.parametrize(("revision", "due"), [(MODERN, ["cancelled"]), (LEGACY, [])])
async def test_a_disconnect_cancels_a_modern_request_and_no_legacy_one(revision, due, tmp_path):
    server, wake = new_showcase(), trio.Event()

    @server.tool
    async def wait(context: Context):
        await context.progress(1)
        await wake.wait()
        return "Slept"

    async with client_on("legacy-sse", revision, server, capture=tmp_path / "c") as client:
        sent = await start_call(client, "wait", meta={"progressToken": 1})
        await message_of(sent, "notifications/progress")
        sent.hang_up()
        await sent.wait()
        await call(client, "echo", text="the server has seen the disconnect by now")
        wake.set()
        await eventually(
            lambda: b"Slept" in (tmp_path / "c").read_bytes() or classes_in(tmp_path / "c")
        )
        assert classes_in(tmp_path / "c") == due


async def test_a_stream_resumes_after_the_last_event_with_its_own_events_alone(tmp_path):
    async with client_on("legacy-sse", LEGACY, capture=tmp_path / "c") as client:
        sent = await start_call(client, "test_tool_with_progress", meta={"progressToken": 1})
        await message_of(sent, "notifications/progress")
        sent.hang_up()
        last = event_ids(tmp_path / "c")[1]
        await call(client, "echo", text="another stream")
        resumed = await open_get_stream(client, **{"Last-Event-ID": last})
        await resumed.wait(timeout=TIMEOUT)
        assert [each.get("params", {}).get("progress") for each in resumed.messages] == [
            50,
            100,
            None,
        ]
        assert (
            await open_get_stream(client, **{"Last-Event-ID": event_ids(tmp_path / "c")[-1]})
        ).status == 204


async def test_the_resume_buffer_is_bounded(tmp_path):
    async with client_on("legacy-sse", LEGACY, capture=tmp_path / "c", resume_bytes=2000) as client:
        for _ in range(10):
            await call(client, "echo", text="x" * 500)
        first, *_, last = (each.replace("-1", "-0") for each in event_ids(tmp_path / "c"))
        assert [
            (await open_get_stream(client, **{"Last-Event-ID": each})).status
            for each in (first, last)
        ] == [
            400,
            200,
        ]


async def test_delete_ends_the_sessions_requests_and_streams():
    async with client_on("legacy-sse", LEGACY) as client:
        stream, running = (
            await open_get_stream(client),
            await start_call(client, "sleep", seconds=600),
        )
        await running.wait(lambda: running.status)
        await client.end_session()
        for sent in (stream, running):
            await sent.wait(timeout=TIMEOUT)
            assert (sent.ending, list(sent.messages)) == ("complete", [])
        assert class_of(await ask(client, "ping")) == "session-unknown"


async def test_sessions_are_limited_and_expire_when_idle(mock_clock):
    async with client_on("legacy-sse", LEGACY, max_sessions=2, session_idle=100) as idle:
        listening_one, late = Client(idle.link, LEGACY), Client(idle.link, LEGACY)
        await listening_one.handshake()
        await open_get_stream(listening_one)
        with pytest.raises(HandshakeFailed, match="429"):
            await late.handshake()
        mock_clock.jump(101)
        assert class_of(await ask(idle, "ping")) == "session-unknown"
        assert "result" in await ask(listening_one, "ping")
        await late.handshake()


async def test_the_deprecated_sse_transport():
    async with http_target() as target, open_link(target) as link:
        host = [("Host", target.url.authority), ("Content-Type", "application/json")]
        async with raw_http.request(
            target.url, "GET", "/sse", [*host, ("Accept", "text/event-stream")], b""
        ) as stream:
            parser = SseParser()
            [endpoint] = parser.feed(await stream.read_some())
            post = Outgoing(
                body := dumps(INITIALIZE),
                [*host, ("Content-Length", str(len(body)))],
                target=endpoint.data.decode(),
            )
            sent = await link.send(post)
            [answer] = parser.feed(await stream.read_some())
            await sent.wait()
        assert (endpoint.name, sent.status, loads(answer.data)["result"]["protocolVersion"]) == (
            "endpoint",
            202,
            "2024-11-05",
        )
        with trio.fail_after(TIMEOUT):
            while sent.status != 404:
                await (sent := await link.send(post)).wait()


@pytest.mark.parametrize("path", ["stdio", "legacy-sse"])
async def test_a_modern_only_server_names_its_revisions_to_a_legacy_client(path):
    async with link_on(path, era="modern") as link:
        error = (await answer_of(sent := await Client(link, LEGACY).send(INITIALIZE)))["error"]
        assert (
            MODERN in error["message"]
            and error["data"]["supported"] == [MODERN]
            and sent.status in (None, 400)
        )
        assert (await ask(Client(link, MODERN), "server/discover"))["result"][
            "supportedVersions"
        ] == [MODERN]
        if link.target.url:
            assert (await open_get_stream(Client(link, LEGACY))).status == 405


@pytest.mark.parametrize("path", ["stdio", "legacy-sse"])
async def test_a_legacy_only_server_gives_a_modern_client_no_modern_error(path):
    async with link_on(path, era="legacy") as link:
        for method in ("server/discover", "tools/list"):
            response, sent = await Client(link, MODERN).call(method)
            assert response["error"]["code"] in (-32600, -32601, -32602) and sent.status in (
                None,
                400,
            )
            assert "modelcontextprotocol" not in response["error"]["data"]["detail"]
        await Client(link, LEGACY).handshake()


async def status_with(target, method="POST", **headers):
    async with open_link(target) as link:
        client = Client(link, MODERN)
        body = modern("tools/list") if method == "POST" else b""
        sent = await link.send(
            Outgoing(
                body,
                override(
                    client.headers_for(body),
                    {name.replace("_", "-"): value for name, value in headers.items()},
                ),
                method,
            )
        )
        await sent.wait(timeout=TIMEOUT)
    return sent.status, {
        name: value for name, value in sent.headers if name.startswith(("access-control", "www-"))
    }


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://localhost:5173"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "named.example"}, 200),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost.foreign.example"}, 403),
        ({"Origin": "http://localhost@foreign.example"}, 403),
        ({"Origin": "\xff\x1b"}, 403),
        ({"Host": "127.0.0.1.foreign.example"}, 403),
        ({"Host": "\xff"}, 403),
    ],
)
async def test_host_and_origin(headers, status):
    async with http_target(allow_host=("named.example",)) as target:
        assert await status_with(target, **headers) == (status, {})


async def test_the_token_is_required_and_cors_is_for_named_origins_alone(monkeypatch, tmp_path):
    monkeypatch.setenv("REFSERVER_TOKEN", "sesame")
    origin = "https://app.example"
    async with http_target(allow_origin=(origin,), capture=tmp_path / "c") as target:
        assert (
            await status_with(target)
            == await status_with(target, Authorization="Bearer \xff")
            == (401, {"www-authenticate": "Bearer"})
        )
        status, headers = await status_with(target, Authorization="Bearer sesame", Origin=origin)
        assert (status, headers["access-control-allow-origin"]) == (200, origin)
        assert "Mcp-Session-Id" in headers["access-control-expose-headers"]
        asking = {
            "Access_Control_Request_Method": "POST",
            "Access_Control_Request_Headers": "mcp-param-x",
        }
        status, headers = await status_with(target, "OPTIONS", Origin=origin, **asking)
        assert (status, headers["access-control-allow-headers"]) == (204, "mcp-param-x")
        assert await status_with(target, "OPTIONS", Origin="https://other.example", **asking) == (
            403,
            {},
        )
    assert b"sesame" not in (tmp_path / "c").read_bytes()


async def test_binding_beyond_loopback_without_a_token_is_refused_before_any_bind():
    with pytest.raises(ValueError, match="REFSERVER_TOKEN"):
        await serve_http(new_showcase(), host="0.0.0.0", port=0)


async def test_a_cancelled_request_ends_as_an_empty_stream_even_with_json_responses(tmp_path):
    async with client_on("legacy-json", LEGACY, capture=tmp_path / "c") as client:
        sent = await start_call(client, "sleep", seconds=600)
        await eventually(lambda: b"sleep" in (tmp_path / "c").read_bytes())
        await client.tell(client.build("notifications/cancelled", {"requestId": 1}))
        await sent.wait(timeout=TIMEOUT)
    assert (sent.status, dict(sent.headers)["content-type"], list(sent.frames)) == (
        200,
        "text/event-stream",
        [],
    )


@pytest.mark.parametrize(("authority", "status"), [("localhost", 200), ("elsewhere.example", 403)])
async def test_an_absolute_form_target_is_served_and_its_host_is_the_one_that_counts(
    authority, status
):
    async with client_on("modern-http", MODERN) as client:
        body = modern("tools/list")
        sent = await client.link.send(
            Outgoing(body, client.headers_for(body), "POST", f"http://{authority}/mcp")
        )
        assert await sent.wait(lambda: sent.status, TIMEOUT) == status


async def test_strict_refuses_a_cancellation_of_initialize():
    async with client_on("legacy-sse", LEGACY, strict=True) as client:
        sent = await client.tell(
            client.build("notifications/cancelled", {"requestId": "refinspect-1"})
        )
    assert (sent.status, class_of(sent.messages[0])) == (400, "initialize-cancelled")
