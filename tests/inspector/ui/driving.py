"""The real app, driven by keys. Textual runs on asyncio, so these tests call `asyncio.run`."""

import asyncio
import shlex
import time
from contextlib import contextmanager
from unittest import mock

from textual._compositor import Compositor
from textual.events import Key
from textual.keys import _character_to_key, key_to_character
from textual.widgets import Footer

from inspector.ui.app import Inspector
from inspector.ui.own_server.child import ChildServer
from inspector.ui.widgets.notice import Notice
from inspector.ui.widgets.picker import Picker
from tests.support import TIMEOUT, forked

SMALL = (80, 24)
MEDIUM = (120, 36)
LARGE = (160, 48)


class User:
    def __init__(self, pilot):
        self.pilot, self.app, self.overview = pilot, pilot.app, pilot.app.overview

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def until(self, condition):
        deadline = time.monotonic() + TIMEOUT
        pause = 0.02
        while not condition():
            assert time.monotonic() < deadline, self.screen
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, 0.2)  # each look paints the screen

    async def sees(self, *texts):
        def shows_all():
            screen = self.screen
            return all(text in screen for text in texts)

        await self.until(shows_all)

    async def press(self, *keys):
        """Unlike `Pilot.press`, this does not wait for an idle CPU, which depends on the load."""
        for key in keys:
            self._send(key)
            await self._drain_messages()

    async def types(self, text):
        """All keys at once, as a terminal sends fast typing."""
        for key in text:
            self._send(key)
        await self._drain_messages()

    def _send(self, key):
        if len(key) == 1:
            self.app.post_message(Key(_character_to_key(key), key))
        else:
            self.app.post_message(Key(key, key_to_character(key)))

    async def _drain_messages(self):
        """A handler may post further messages, so wait until the queues stay empty."""
        quiet_rounds = 0
        while quiet_rounds < 2:
            await self.pilot._wait_for_screen()
            nodes = [self.app, *self.app.screen.walk_children(with_self=True)]
            is_busy = any(node.message_queue_size for node in nodes)
            is_busy |= self.app.typing_ahead.is_busy
            quiet_rounds = 0 if is_busy else quiet_rounds + 1

        await self.pilot.pause(0)  # lays the screen out

    async def settles(self):
        busy = ("choice", "draft")
        await self.until(lambda: all(each.group not in busy for each in self.app.workers))

    async def picks(self, key, typed):
        await self.press(key)
        await self.until(lambda: isinstance(self.app.screen, Picker))
        await self.types(typed)
        await self.press("enter")

    async def composes(self, template, shown):
        if self.app.screen is self.overview:
            await self.press("c")
            await self.sees("Host: ")
        await self.settles()
        await self.picks("ctrl+t", template)
        await self.until(lambda: shown in self.app.composer.body.text)

    async def receives(self, text):
        await self.until(lambda: text in self.app.composer.transcript.plain)
        await self.sees("Responses")

    async def chooses(self, name, value):
        self.app.composer.query_one(f"#{name}").value = value
        await self._drain_messages()
        await self.settles()

    async def exports(self, kind):
        await self.picks("e", kind)
        await self.until(lambda: isinstance(self.app.screen, Notice))
        command = self.app.screen.text.plain.split("\n")[1]
        await self.press("escape")
        return shlex.split(command)


def forked_server(*arguments):
    return forked("refserver", *arguments)


def forked_with_a_tap(*arguments):
    return forked("inspector.tap.own_server", *arguments)


@contextmanager
def forked_child(*arguments):
    """The inspector's own server, started through the fork server."""
    with (
        mock.patch("inspector.ui.own_server.child.own_server", forked_server),
        mock.patch("inspector.ui.own_server.child.with_a_tap_inside", forked_with_a_tap),
        ChildServer(0, list(arguments)) as child,
    ):
        yield child


def drive(script, size=MEDIUM, **arguments):
    async def main():
        app = Inspector(**arguments)
        app.animation_level = "none"
        async with app.run_test(size=size) as pilot:
            user = User(pilot)
            await script(user)

            # As with `q`, the workers end first. `run_test` would take their screens from them.
            app.exit()
            await user.until(lambda: not app.is_running)

    # A headless app paints every frame and discards it. `User.screen` paints when a test looks.
    no_painting = mock.patch.object(Compositor, "render_update", lambda *_, **__: None)
    # The footer is rebuilt at each change of focus. The snapshots cover it.
    no_footer = mock.patch.object(Footer, "bindings_changed", lambda *_: None)
    forking = mock.patch("inspector.ui.servers.own_server", forked_server)
    with no_painting, no_footer, forking:
        asyncio.run(main())
