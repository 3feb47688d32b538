"""Rules, held frames and messages for the client, by keys."""

import asyncio
import threading

import pytest
import trio

from inspector import testing
from tests.inspector.ui.driving import SMALL, drive, forked_child
from tests.support import TIMEOUT, forked


class Elsewhere:
    """A client in a thread of its own, as a user's is in another window."""

    def __init__(self, target, era):
        self.results = []
        self._ready = threading.Event()
        self._thread = threading.Thread(target=trio.run, args=[self._run, target, era], daemon=True)

    async def _run(self, target, era):
        self._token = trio.lowlevel.current_trio_token()
        async with testing.connect(target, era=era, timeout=TIMEOUT) as self.client:
            await self.client.watch_lists()
            async with trio.open_nursery() as self._nursery:
                self._ready.set()
                await trio.sleep_forever()

    async def __aenter__(self):
        self._thread.start()
        assert await asyncio.to_thread(self._ready.wait, TIMEOUT)
        return self

    async def __aexit__(self, *_):
        self._token.run_sync_soon(self._nursery.cancel_scope.cancel)
        await asyncio.to_thread(self._thread.join, TIMEOUT)

    def echo(self, text):
        async def call():
            try:
                result = await self.client.call_tool("echo", {"text": text})
                self.results.append(result["content"][0]["text"])
            except testing.CallFailed as failure:
                self.results.append(failure.error["code"])

        self._token.run_sync_soon(self._nursery.start_soon, call)


async def works_through(user, client):
    client.echo("apple")
    await user.until(lambda: client.results and user.overview.desk.taps.running)
    await user.until(lambda: user.overview.selected and user.overview.selected.target == "echo")

    # Orders keep their order, so the client's notification shows that the rule is set too.
    await user.press("h")
    await user.sees("tool:echo", "Hold the request")
    await user.press("down", "enter")
    await user.sees("Rule: hold responses: tool:echo")
    await user.press("m")
    await user.sees("The tools have changed")
    await user.press("t")
    await user.until(lambda: "tools/list_changed" in str(client.client.notifications))

    client.echo("pear")
    await user.sees("HELD: tools/call echo", "‖")
    await user.press("H")
    await user.sees("Release", "pear")
    await user.press("s")
    await user.sees("ctrl+s sends")
    await user.types("plum")
    await user.press("ctrl+s")
    await user.until(lambda: len(client.results) == 2)

    client.echo("fig")
    await user.until(lambda: user.overview.desk.taps.held)
    await user.press("H")
    await user.sees("Release", "fig")
    await user.press("x")
    await user.until(lambda: len(client.results) == 3)
    await user.until(lambda: "Rule:" not in user.screen)

    assert client.results == ["apple", "plum", "fig"]


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_a_tapped_server_on_stdio(era):
    tapped = [*forked("inspector", "tap"), "--", *forked("refserver", "stdio", "--no-capture")]

    async def script(user):
        async with Elsewhere(tapped, era) as client:
            await works_through(user, client)

    drive(script, SMALL)


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_the_inspectors_own_server(era):
    with forked_child() as child:

        async def script(user):
            async with Elsewhere(child.http.url.text, era) as client:
                await works_through(user, client)

        drive(script, SMALL, child=child)


def test_a_bad_filter_and_a_missing_tap_are_explained():
    async def script(user):
        await user.press("h")
        await user.types("class:invalid-json")
        await user.press("enter")
        await user.sees("a rule cannot use class:")

        await user.press("ctrl+u", "enter")
        await user.sees("Rule: hold requests: all")
        assert any("No tap is running" in each.message for each in user.app._notifications)

    drive(script, SMALL)


def test_a_rule_replaces_the_one_with_the_same_filter():
    async def script(user):
        await user.press("h")
        await user.sees("Hold the request")
        await user.press("down", "down", "enter")
        await user.sees("Rule: fail")

        await user.press("h")
        await user.sees("Hold the request")
        await user.press("enter")
        await user.sees("Rule: hold requests: all. Press H")

    drive(script, SMALL)
