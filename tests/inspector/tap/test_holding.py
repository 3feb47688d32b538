"""Holding and changing traffic, through the control channel of a real tap."""

import json
import os
import signal
import stat
import subprocess
import sys
from contextlib import asynccontextmanager
from functools import partial
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client as open_channel

import pytest
import trio

from inspector import testing
from inspector.capture.follow import read_whole
from inspector.client.client import Client
from inspector.client.links import open_link
from inspector.client.target import Target
from inspector.commands.check import findings_in
from inspector.tap import orders
from inspector.tap.lines import Splitter
from inspector.tap.remote import Taps
from inspector.tap.rules import HOLD, Rule
from inspector.traffic.ending import Ending
from inspector.traffic.spoiling import ByHand
from inspector.ui.holding import drafts
from tests.support import (
    MODERN,
    TIMEOUT,
    events_in,
    eventually,
    forked,
    http_process,
    listening,
    run_cli,
    start_call,
)

WAYS = [
    (where, era)
    for where in ("stdio", "http", "json", "own")
    for era in ("legacy", "modern")
    if (where, era) != ("json", "modern")
]
ways = pytest.mark.parametrize(("where", "era"), WAYS)
TAP = forked("inspector", "tap")
[TOOLS_CHANGED] = [each for each in drafts.DRAFTS if each.method.endswith("tools/list_changed")]
[PING] = [each for each in drafts.DRAFTS if each.method == "ping"]


@asynccontextmanager
async def tapped(where, era, *options):
    """Yields a client, and the inspector's end of the channel to its tap."""

    @asynccontextmanager
    async def connected(target):
        async with testing.connect(target, era=era, timeout=TIMEOUT) as client:
            taps = Taps()
            await eventually(lambda: taps.scan() or taps.running)
            try:
                yield client, taps
            finally:
                taps.close()

    if where == "stdio":
        server = forked("refserver", "stdio", "--no-capture")
        async with connected([*TAP, *options, "--", *server]) as both:
            yield both
    elif where == "own":
        with listening(*forked("inspector.tap.own_server", "http", "--port", 0)) as server:
            async with connected(server.url) as both:
                yield both
    else:
        flags = ["--json-response"] if where == "json" else []
        with (
            http_process("--no-capture", *flags) as server,
            listening(*TAP, *options, "--url", server.url, "--port", 0) as tap,
        ):
            async with connected(tap.url) as both:
                yield both


async def set_rules(taps, *rules):
    """An order that has an outcome shows that the rules before it have arrived."""
    taps.set_rules(list(rules))
    [tap] = taps.running
    tap.order(orders.Decide(0, ByHand.RELEASED))
    tap.order(orders.Send(orders.Stream("nobody"), b'{"jsonrpc":"2.0","method":"example"}'))
    await outcome_in(taps)


async def outcome_in(taps):
    await eventually(lambda: not taps.outcomes.empty())
    return taps.outcomes.get()


async def echo(client, text):
    try:
        result = await client.call_tool("echo", {"text": text})
    except testing.CallFailed as failure:
        return failure.error["code"]
    return result["content"][0]["text"]


async def echo_with(client, taps, decide):
    """Returns what the client got. Another call passes while this one is held."""
    got = []

    async def call():
        got.append(await echo(client, "apple"))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(call)
        await eventually(lambda: taps.held)
        [(tap, held)] = taps.held

        assert await echo(client, "pear") == "pear"
        assert got == []
        tap.decide(orders.Decide(held.number, *decide(held)))
    return got[0]


def edited(held):
    return ByHand.EDITED, held.data.replace(b"apple", b"a longer plum")


DECISIONS = [
    (lambda held: [ByHand.RELEASED], "apple"),
    (lambda held: [ByHand.DELAYED, b"", 0.1], "apple"),
    (edited, "a longer plum"),
    (lambda held: [ByHand.ANSWERED, drafts.result_for(held.request)], "text"),
    (lambda held: [ByHand.ANSWERED, drafts.error_for(held.request)], -32603),
]


def blamed_in(captures):
    findings = []
    for path in captures.glob("*.jsonl"):
        if events_in(path, "header")[0]["source"] == "refinspect tap":
            findings += findings_in(read_whole(path)[0])
    return [each["class"] for each in findings if each["party"] != "nobody"]


@pytest.mark.parametrize("where", ["stdio", "http"])
async def test_stopping_releases_a_frame_that_the_inspector_has_not_heard_of(where):
    async with tapped(where, "modern") as (client, taps), trio.open_nursery() as nursery:
        await set_rules(taps, Rule(HOLD, side="responses"))
        got = []

        async def call():
            got.append(await echo(client, "apple"))

        nursery.start_soon(call)
        await eventually(lambda: taps.held)
        taps.running[0].held.clear()
        taps.stop()

    assert got == ["apple"]


@ways
async def test_each_decision_reaches_the_client_and_nobody_is_blamed(where, era, captures):
    async with tapped(where, era) as (client, taps):
        for side in ("requests", "responses"):
            await set_rules(taps, Rule(HOLD, side, "tool:echo apple"))
            for decide, due in DECISIONS:
                assert await echo_with(client, taps, decide) == due

    frames = events_in(captures, "frame")
    plums = [each for each in frames if "plum" in each.get("text", "") and "injected" in each]
    assert [each["direction"] for each in plums] == ["to-server", "to-client"]

    # What came is beside what was sent.
    for plum in plums:
        before = [each for each in frames if each["exchange"] == plum["exchange"]]
        came = [each for each in before if each["direction"] == plum["direction"]]
        assert any("apple" in each.get("text", "") and "injected" not in each for each in came)
    assert blamed_in(captures) == []


@ways
async def test_a_dropped_request_never_reaches_the_server(where, era, captures):
    async with tapped(where, era) as (client, taps):
        await set_rules(taps, Rule(HOLD, "requests", "tool:bump"))
        before = await client.read_resource("counter://value")

        async with trio.open_nursery() as nursery:
            nursery.start_soon(client.call_tool, "bump")
            await eventually(lambda: taps.held)
            [(tap, held)] = taps.held
            tap.decide(orders.Decide(held.number, ByHand.DROPPED))

            await set_rules(taps)
            after = await client.read_resource("counter://value")
            nursery.cancel_scope.cancel()

    assert after["contents"] == before["contents"]
    assert blamed_in(captures) == []


@pytest.mark.parametrize("where", ["stdio", "http", "own"])
async def test_the_client_gets_a_notification_and_a_ping_that_the_server_never_sees(
    where, captures
):
    async with tapped(where, "legacy") as (client, taps):
        [tap] = taps.running
        stream = orders.Stream(client._session.client.session)

        tap.order(orders.Send(stream, TOOLS_CHANGED.frame(None)))
        await eventually(lambda: client.notifications)
        assert client.notifications[0]["method"] == "notifications/tools/list_changed"

        ping = PING.frame(None)
        tap.order(orders.Send(stream, ping))
        own_id = json.loads(ping)["id"]

        def has_responded():
            frames = events_in(captures, "frame")
            sent = [each.get("text", "") for each in frames if each["direction"] == "to-server"]
            return any(own_id in text for text in sent)

        await eventually(has_responded)
        assert await echo(client, "apple") == "apple"

    assert blamed_in(captures) == []
    assert "unexpected-reply" not in {
        each["class"] for each in events_in(captures, "classification")
    }


@pytest.mark.parametrize("where", ["http", "own"])
async def test_an_ended_session_gets_404_and_the_client_starts_another(where, captures):
    async with tapped(where, "legacy") as (client, taps):
        [tap] = taps.running
        ended = client._session.client.session

        tap.order(orders.EndSession(ended))
        assert not (await outcome_in(taps)).has_failed

        assert await echo(client, "apple") == "apple"
        assert client._session.client.session != ended
    assert blamed_in(captures) == []


async def test_a_stream_is_cut_and_one_that_is_not_open_is_named(captures):
    async with tapped("http", "modern") as (client, taps):
        [tap] = taps.running
        tap.order(orders.Cut(orders.Stream(None, "7")))
        assert "no such stream" in (await outcome_in(taps)).text

        url = client._session.client.link.target.url
        async with open_link(Target(url)) as link:
            sent = await start_call(
                Client(link, MODERN), "sleep", 7, {"progressToken": 1}, seconds=60
            )
            await sent.wait(lambda: sent.status)
            tap.order(orders.Cut(orders.Stream(None, "7")))
            await sent.wait()

    assert (sent.ending, sent.responses) == (Ending.CUT, [])
    assert blamed_in(captures) == []


HOLDER = """
import sys, time
from inspector.tap import orders
from inspector.tap.remote import Taps
from inspector.tap.rules import Rule
taps = Taps()
taps.scan()
taps.set_rules([Rule("hold", "requests", "apple"), Rule("hold", "responses", "pear")])
taps.running[0].order(orders.Send(orders.Stream("nobody"), b'{"jsonrpc":"2.0","method":"a"}'))
taps.outcomes.get()
print("ready", flush=True)
while len(taps.held) < 2:
    time.sleep(0.01)
print("holding", flush=True)
time.sleep(600)
"""


@pytest.mark.parametrize("where", ["stdio", "http"])
async def test_all_goes_on_when_the_inspector_is_killed(where):
    got = []

    async def call(text):
        got.append(await echo(client, text))

    async with tapped(where, "modern") as (client, _):
        with subprocess.Popen([sys.executable, "-c", HOLDER], stdout=subprocess.PIPE) as holder:
            try:
                assert await trio.to_thread.run_sync(holder.stdout.readline) == b"ready\n"
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(call, "apple")
                    nursery.start_soon(call, "pear")
                    assert await trio.to_thread.run_sync(holder.stdout.readline) == b"holding\n"
                    assert got == []
                    holder.send_signal(signal.SIGKILL)
            finally:
                holder.kill()

        await call("apple")
    assert sorted(got) == ["apple", "apple", "pear"]


async def test_only_the_same_user_can_open_the_channel():
    async with tapped("stdio", "modern"):
        [door] = orders.doors()
        assert stat.S_IMODE(door.path.stat().st_mode) == 0o600
        assert stat.S_IMODE(os.stat(door.folder).st_mode) == 0o700
        assert os.path.dirname(door.address) == door.folder

        with pytest.raises(AuthenticationError):
            open_channel(door.address, authkey=b"a guess")

    await eventually(lambda: not os.path.exists(door.folder))
    assert list(orders.doors()) == []


@pytest.mark.parametrize("which", ["echo", "tools/call", "tool:echo size:<9kb"])
async def test_a_fault_names_a_tool_a_method_or_a_filter(which):
    async with tapped("stdio", "modern", "--fault", f"fail:{which}") as (client, _):
        assert await echo(client, "apple") == -32603
        assert await client.list_prompts()


def test_a_fault_that_matches_nothing_is_named_and_a_bad_filter_is_refused():
    server = forked("refserver", "stdio")
    unused = run_cli("refinspect", "tap", "--fault", "drop:ehco", "--", *server, input=b"")
    assert b"--fault drop matched nothing for 'ehco'" in unused.stderr

    refused = run_cli("refinspect", "tap", "--fault", "drop:class:invalid-json", "--", *server)
    assert refused.returncode == 2
    assert b"a rule cannot use class:" in refused.stderr


def test_no_byte_is_lost_when_a_rule_comes_or_goes_inside_a_line():
    splitter = Splitter()
    pieces = [
        *splitter.feed(b"a\nb", wants_lines=False),
        *splitter.feed(b"c\nd\ne", wants_lines=True),
        *splitter.feed(b"f\n", wants_lines=False),
        *splitter.feed(b"g", wants_lines=False),
        *splitter.finish(),
    ]
    assert pieces == [
        (b"a\nb", False),
        (b"c\n", False),
        (b"d\n", True),
        (b"ef\n", True),
        (b"g", False),
    ]


async def test_a_rule_holds_the_first_frame_of_a_tap_that_starts_later(captures):
    taps = Taps()
    taps.set_rules([Rule(HOLD, "requests")])
    request = b'{"jsonrpc":"2.0","id":1,"method":"ping"}\n'
    server = forked("refserver", "stdio", "--no-capture")

    async with trio.open_nursery() as nursery:
        pipes = {"stdin": subprocess.PIPE, "capture_stdout": True}
        tap = await nursery.start(partial(trio.run_process, [*TAP, "--", *server], **pipes))
        await tap.stdin.send_all(request)

        # The inspector is late: it looks only when the tap would have passed the frame on.
        await eventually(lambda: list(orders.doors()))
        await trio.sleep(0.5)
        await eventually(lambda: taps.scan() or taps.held)

        assert [held.data for _, held in taps.held] == [request.strip()]
        taps.close()
        await tap.stdin.aclose()

    assert list(captures.glob("rules-*")) == []
