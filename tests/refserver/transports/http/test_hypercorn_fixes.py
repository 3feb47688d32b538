"""No single connection stops, wedges or leaks from the server."""

import socket
from contextlib import asynccontextmanager

import h2.config
import h2.connection
import h2.events
import pytest
import trio
import trio.testing

from inspector.client.client import Client
from tests.support import (
    LEGACY,
    MODERN,
    TIMEOUT,
    answer_of,
    call,
    classes_in,
    client_on,
    eventually,
    http_target,
    link_on,
    modern,
    start_call,
    text_of,
)

HEAD = b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
HEAD += b"Accept: application/json, text/event-stream\r\n"
MODERN_HEAD = HEAD + b"MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\n"


def post(tool, **arguments):
    body = modern("tools/call", name=tool, arguments=arguments)
    return MODERN_HEAD + b"Mcp-Name: %s\r\nContent-Length: %d\r\n\r\n%s" % (
        tool.encode(),
        len(body),
        body,
    )


def http2(path, *bodies, **more):
    connection = h2.connection.H2Connection(
        h2.config.H2Configuration(validate_outbound_headers=False)
    )
    connection.initiate_connection()
    headers = [
        (b":method", b"POST"),
        (b":path", path),
        (b":scheme", b"http"),
        (b":authority", b"localhost"),
    ]
    connection.send_headers(
        1, headers + [(name.replace("_", "-"), value) for name, value in more.items()]
    )
    writes = [connection.data_to_send()]
    for body in bodies:
        connection.send_data(1, body, end_stream=body is bodies[-1])
        writes.append(connection.data_to_send())
    return connection, writes


def count_tasks(task=None):
    task = task or trio.lowlevel.current_root_task()
    return 1 + sum(
        count_tasks(child) for nursery in task.child_nurseries for child in nursery.child_tasks
    )


@asynccontextmanager
async def surviving(tmp_path, **settings):
    """Yields a raw connection. Afterwards the server must serve, with no task left over."""
    async with link_on("modern-http", capture=tmp_path / "c", **settings) as link:
        await trio.testing.wait_all_tasks_blocked()
        client, before = Client(link, MODERN), count_tasks()
        async with await trio.open_tcp_stream("127.0.0.1", client.link.target.url.port) as stream:
            with trio.fail_after(TIMEOUT):
                yield stream
        assert text_of(await call(client, "echo", text="alive")) == "alive"
        await eventually(lambda: count_tasks() <= before)


async def read_until(stream, marker, count=1):
    received = b""
    while received.count(marker) < count and (chunk := await stream.receive_some()):
        received += chunk
    return received


WEBSOCKET = b"GET /mcp HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
WEBSOCKET += b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
HOSTILE = {
    "bad h2c settings": [
        b"GET /mcp HTTP/1.1\r\nHost: localhost\r\nUpgrade: h2c\r\nHTTP2-Settings: A\r\n\r\n"
    ],
    "h2 path not ascii": http2(b"/\xff")[1],
    "h2 data after an early response": http2(b"/mcp", b"a", b"b", origin="https://foreign.example")[
        1
    ],
    "websocket": [WEBSOCKET + b"\r\n"],
    "websocket protocol not ascii": [WEBSOCKET + b"Sec-WebSocket-Protocol: \xff\r\n\r\n"],
    "host not ascii": [b"GET /mcp HTTP/1.1\r\nHost: \xff\r\n\r\n"],
    "not http": [b"hello\r\n\r\n"],
    "tls": [b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03\r\n\r\n"],
    "bad chunk": [HEAD + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n"],
    "endless head": [HEAD + b"X: " + b"x" * 70_000],
}


@pytest.mark.parametrize("writes", HOSTILE.values(), ids=HOSTILE)
async def test_a_hostile_connection_is_contained_and_shows_in_the_capture(writes, tmp_path):
    async with surviving(tmp_path) as stream:
        await stream.send_all(writes[0])
        for data in writes[1:]:
            await eventually(lambda: classes_in(tmp_path / "c"))  # the early response has been made
            await stream.send_all(data)
        await eventually(lambda: classes_in(tmp_path / "c"))


async def test_credentials_are_masked_in_http_that_cannot_be_parsed(tmp_path):
    async with surviving(tmp_path) as stream:
        await stream.send_all(HEAD + b"Authorization: Bearer sesame\r\nBad Name: x\r\n\r\n")
        assert (await stream.receive_some()).startswith(b"HTTP/1.1 400")
    assert (
        b"Bad Name" in (tmp_path / "c").read_bytes()
        and b"sesame" not in (tmp_path / "c").read_bytes()
    )


async def test_http2_is_served(tmp_path):
    headers = {
        "content_type": "application/json",
        "mcp_protocol_version": MODERN,
        "mcp_method": "tools/call",
        "mcp_name": "echo",
    }
    _, writes = http2(
        b"/mcp", modern("tools/call", name="echo", arguments={"text": "over h2"}), **headers
    )
    async with surviving(tmp_path) as stream:
        await stream.send_all(b"".join(writes))
        assert b"over h2" in await read_until(stream, b"over h2")


async def test_pipelined_requests_share_a_connection(tmp_path):
    async with surviving(tmp_path) as stream:
        await stream.send_all(post("echo", text="x") * 30)
        assert (await read_until(stream, b'"text":"x"', 30)).count(b"HTTP/1.1 200") == 30


@pytest.mark.parametrize("framing", ["length", "chunks"])
async def test_an_early_refusal_does_not_deadlock_while_the_body_keeps_coming(framing, tmp_path):
    chunk = b"x" * 2**16
    async with surviving(tmp_path, max_frame_bytes=1000) as stream:
        await stream.send_all(
            HEAD
            + (
                b"Content-Length: %d\r\n\r\n" % (100 * 2**16)
                if framing == "length"
                else b"Transfer-Encoding: chunked\r\n\r\n"
            )
        )
        await stream.send_all(
            chunk * 100 if framing == "length" else b"10000\r\n%s\r\n" % chunk * 100 + b"0\r\n\r\n"
        )
        await stream.send_all(post("echo", text="next"))
        received = await read_until(stream, b'"next"')
        assert received.startswith(b"HTTP/1.1 413") and b'"next"' in received


async def test_a_stalled_body_is_refused(tmp_path, mock_clock):
    async with surviving(tmp_path, body_timeout=1) as stream:
        await stream.send_all(HEAD + b"Expect: 100-continue\r\nContent-Length: 100\r\n\r\n{")
        assert (await stream.receive_some()).startswith(b"HTTP/1.1 100")  # the server has the head
        await trio.testing.wait_all_tasks_blocked()
        mock_clock.jump(1)
        assert (await stream.receive_some()).startswith(b"HTTP/1.1 408")
        mock_clock.rate = 1
    assert classes_in(tmp_path / "c") == ["body-incomplete"]


async def test_a_client_that_stops_reading_is_cut_off(tmp_path, mock_clock):
    async with surviving(tmp_path, write_timeout=1) as stream:
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        mock_clock.rate = 1  # the server pauses between the steps of a large frame
        await stream.send_all(post("echo", text="x" * 12_000_000))
        assert await stream.receive_some(12) == b"HTTP/1.1 200"
        while b'"client-not-reading"' not in (tmp_path / "c").read_bytes()[-500:]:
            await trio.testing.wait_all_tasks_blocked()
            mock_clock.jump(1)


async def test_cancelling_the_server_is_not_held_up_by_a_client_that_does_not_read():
    with trio.fail_after(TIMEOUT):
        async with http_target() as target:
            stream = await trio.open_tcp_stream("127.0.0.1", target.url.port)
            await stream.send_all(post("echo", text="x" * 12_000_000))
            assert await stream.receive_some(12) == b"HTTP/1.1 200"
        await stream.aclose()


async def test_a_cancellation_at_any_point_of_the_response_harms_nothing():
    async with client_on("legacy-json", LEGACY) as client:
        for steps in range(25):
            sent = await start_call(client, "sleep", steps, {"progressToken": 1}, seconds=0)
            for _ in range(steps):
                await trio.lowlevel.checkpoint()
            await client.tell(client.build("notifications/cancelled", {"requestId": steps}))
            await sent.wait(timeout=TIMEOUT)
            assert sent.ending == "complete"


async def test_a_burst_of_connections_is_served():
    async with client_on("modern-http", MODERN) as client:
        calls = [await start_call(client, "echo", text="x") for _ in range(300)]
        assert {text_of(await answer_of(sent)) for sent in calls} == {"x"}


async def test_a_quiet_stream_is_kept_alive_and_an_idle_connection_is_not(mock_clock):
    body = modern("subscriptions/listen", notifications={})
    listen = MODERN_HEAD.replace(
        b"tools/call", b"subscriptions/listen"
    ) + b"Content-Length: %d\r\n\r\n%s" % (
        len(body),
        body,
    )
    async with http_target() as target:
        idle, stream = [await trio.open_tcp_stream("127.0.0.1", target.url.port) for _ in range(2)]
        async with idle, stream:
            await stream.send_all(listen)
            await read_until(stream, b"acknowledged")
            mock_clock.jump(1000)
            assert await idle.receive_some() == b""
            assert b": keep-alive" in await stream.receive_some()
