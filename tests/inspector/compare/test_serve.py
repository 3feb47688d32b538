import json
from contextlib import asynccontextmanager

import pytest

from inspector.client.client import Client, HandshakeFailed
from inspector.client.contact import CAPABILITIES
from inspector.client.links import open_link
from inspector.client.sent import Outgoing
from inspector.client.target import Target
from inspector.system.url import Url
from inspector.ui.own_server.demo import tour
from inspector.values.lenient import dumps
from refserver.protocol import envelope
from tests import support
from tests.inspector.compare.scripted import (
    HANDSHAKE,
    call,
    notification,
    request,
    text,
    write_capture,
)
from tests.inspector.compare.test_run import recording
from tests.support import LEGACY, MODERN, TIMEOUT, forked, listening, run_cli

TRANSPORTS = pytest.mark.parametrize("transport", ["stdio", "http"])


@asynccontextmanager
async def served(capture, transport, *options):
    command = forked("inspector", "serve", capture, *options)
    if transport == "stdio":
        yield Target(command=command)
    else:
        with listening(*command, "--port", 0) as process:
            yield Target(Url.parse(process.url))


@asynccontextmanager
async def client_of(capture, transport, revision=LEGACY):
    async with served(capture, transport) as target, open_link(target) as link:
        client = Client(link, revision, CAPABILITIES)
        await client.handshake()
        yield client


def piped(capture, *script):
    lines = [each if isinstance(each, bytes) else dumps(each) for _, each in script]
    return run_cli("refinspect", "serve", capture, input=b"\n".join(lines) + b"\n")


@TRANSPORTS
@pytest.mark.parametrize("recorded", ["stdio", "http"])
async def test_the_served_demo_gives_what_the_real_server_gave(recorded, transport, tmp_path):
    async with recording(recorded, tmp_path / "real") as target:
        await tour(target)

    async with served(tmp_path / "real", transport, "--capture", tmp_path / "again") as target:
        where = ["--url", target.url.text] if target.url else ["--", *target.command]
        done = run_cli("refinspect", "replay", tmp_path / "real", *where)
    assert done.returncode == 0, done.stdout.decode()

    # On stdio, the replay lists the tools in a process of its own.
    served_captures = tmp_path.glob("again*")
    assert max(len(support.events_in(each, "frame")) for each in served_captures) > 10


@TRANSPORTS
async def test_repeats_come_in_turn_in_any_order_and_a_miss_names_the_nearest(transport, tmp_path):
    script = [call(1, "count"), text(1, "1"), call(2, "count"), text(2, "2")]
    script += [call(3, "city", name="Oslo"), text(3, "cold"), call(4, "city", name="Lima")]
    capture = write_capture(tmp_path / "c", *HANDSHAKE, *script, text(4, "warm"))

    async with client_of(capture, transport) as client:
        assert support.text_of(await support.call(client, "city", name="Lima")) == "warm"
        counts = [support.text_of(await support.call(client, "count")) for _ in range(3)]
        assert counts == ["1", "2", "2"]

        error = (await support.call(client, "city", name="Osla"))["error"]
        assert error["code"] == -32602
        assert (
            'tools/call city, where params.arguments.name is "Oslo", not "Osla"' in error["message"]
        )

        assert "tools/call count" in (await support.call(client, "cuont"))["error"]["message"]
        assert (await support.ask(client, "prompts/list"))["error"]["code"] == -32601
        assert (await support.ask(client, "ping"))["result"] == {}


@TRANSPORTS
async def test_progress_logs_and_a_question_come_with_their_call(transport, tmp_path):
    capture = write_capture(
        tmp_path / "c",
        *HANDSHAKE,
        call(1, "ask", {"progressToken": "old"}),
        notification("progress", progressToken="old", progress=1),
        notification("message", level="info", data="asking"),
        ("server", request(1, "elicitation/create", message="Who?")[1]),
        ("client", {"jsonrpc": "2.0", "id": 1, "result": {"action": "decline"}}),
        text(1, "declined"),
    )

    async with client_of(capture, transport) as client:
        sent = await support.start_call(client, "ask", "mine", {"progressToken": 7})
        question = await support.message_of(sent, "elicitation/create")
        await support.ask(client, "ping")
        assert sent.response_to("mine") is None

        await client.send({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "decline"}})
        assert support.text_of(await support.answer_of(sent, "mine")) == "declined"
        assert sent.messages[0]["params"] == {"progressToken": 7, "progress": 1}
        assert sent.messages[1]["params"]["data"] == "asking"

        without_token = await support.start_call(client, "ask", "again")
        await support.message_of(without_token, "elicitation/create")
        assert without_token.messages[0]["method"] == "notifications/message"


@TRANSPORTS
async def test_a_change_reaches_the_subscription_when_its_cause_is_called(transport, tmp_path):
    async def subscribe_and_bump(client, subscription_id):
        wanted = {"notifications": {"resourceSubscriptions": ["counter://value"]}}
        sent = await client.send(client.build("subscriptions/listen", wanted, subscription_id))
        await support.message_of(sent, "notifications/subscriptions/acknowledged")
        await support.ask(client, "server/discover")
        assert "notifications/resources/updated" not in str(sent.messages)

        await support.call(client, "bump")
        return await support.message_of(sent, "notifications/resources/updated")

    async with recording(transport, tmp_path / "c") as target, open_link(target) as link:
        await subscribe_and_bump(Client(link, MODERN), "recorded")

    async with client_of(tmp_path / "c", transport, MODERN) as client:
        change = await subscribe_and_bump(client, "live")
    assert envelope.meta_of(change)[envelope.SUBSCRIPTION_ID] == "live"


def test_broken_frames_are_served_as_they_were_but_for_the_id(tmp_path):
    broken = [
        b"a stray print",
        b'{ "id" : 1, "result":{"caf\xe9":{"id":1}},"jsonrpc":"2.0"',
        b'{"jsonrpc":"2.0","id":"2","result":{}}',
    ]
    capture = write_capture(
        tmp_path / "c",
        *HANDSHAKE,
        call(1, "a"),
        ("server", broken[0]),
        ("server", broken[1]),
        call(2, "retypes"),
        ("server", broken[2]),
        call(3, "dies"),
        has_died=True,
    )

    expected = [broken[0], broken[1].replace(b": 1,", b": 41,"), b""]
    assert piped(capture, call(41, "a")).stdout.split(b"\n") == expected
    assert piped(capture, call(42, "retypes")).stdout == broken[2].replace(b'"2"', b'"42"') + b"\n"

    died = piped(capture, call(43, "dies"))
    assert (died.returncode, died.stdout) == (1, b"")


def test_a_broken_request_does_not_stand_for_a_valid_one(tmp_path):
    cut_short = ("client", b'{"jsonrpc":"2.0","id":1,"method":"tools/list"')
    parse_error = {"jsonrpc": "2.0", "id": None, "error": {"code": -32700, "message": "recorded"}}
    capture = write_capture(tmp_path / "c", *HANDSHAKE, cut_short, ("server", parse_error))

    assert json.loads(piped(capture, cut_short).stdout) == parse_error
    assert b"no such tools/list" in piped(capture, request(1, "tools/list")).stdout


@TRANSPORTS
async def test_the_other_era_is_refused_as_such_a_server_would(transport, tmp_path):
    legacy = write_capture(tmp_path / "legacy", *HANDSHAKE)
    async with served(legacy, transport) as target, open_link(target) as link:
        with pytest.raises(HandshakeFailed) as refusal:
            await Client(link, MODERN).handshake()
        await Client(link, LEGACY).handshake()
    assert refusal.value.response["error"]["code"] == -32601


def test_a_modern_capture_names_its_revision_and_can_be_discovered(tmp_path):
    listing = ("client", support.modern("tools/list"))
    capture = write_capture(tmp_path / "c", listing, text(1, ""))

    assert json.loads(piped(capture, HANDSHAKE[0]).stdout)["error"]["data"]["supported"] == [MODERN]
    discovered = json.loads(piped(capture, ("client", support.modern("server/discover"))).stdout)
    assert discovered["result"]["capabilities"] == {"tools": {}}


async def test_it_is_guarded_and_says_what_the_capture_lacks(tmp_path):
    capture = write_capture(tmp_path / "c", *HANDSHAKE, call(1, "a"), text(1, "key [masked]"))
    assert b"masked frames: 1" in piped(capture).stderr

    async with served(capture, "http") as target, open_link(target) as link:
        body = dumps(HANDSHAKE[0][1])
        headers = [*Client(link, LEGACY).headers_for(body), ("Origin", "https://evil.example")]
        sent = await link.send(Outgoing(body, headers))
        assert await sent.wait(lambda: sent.status, TIMEOUT) == 403
