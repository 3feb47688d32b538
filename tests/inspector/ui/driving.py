"""The real app, driven by keys. Textual runs on asyncio, so its tests are sync, around `asyncio.run`."""

import asyncio
import shlex
import time

from textual.events import Key
from textual.keys import _character_to_key

from inspector.ui.app import Inspector
from inspector.ui.widgets.notice import Notice
from inspector.ui.widgets.picker import Picker
from tests.support import TIMEOUT

SMALL, LARGE = (80, 24), (160, 48)


class User:
    def __init__(self, pilot):
        self.pilot, self.app, self.overview = pilot, pilot.app, pilot.app.overview

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def until(self, condition):
        deadline = time.monotonic() + TIMEOUT
        while not condition():
            assert time.monotonic() < deadline, self.screen
            await asyncio.sleep(0.02)

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.screen for text in texts))

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def types(self, text):
        """As a terminal sends it, without the pilot's wait for an idle CPU after each key."""
        for character in text:
            self.app.post_message(
                Key(character, None)
                if character[1:]
                else Key(_character_to_key(character), character)
            )
        await self.pilot.pause()

    async def settles(self):
        await self.until(lambda: all(worker.group != "choice" for worker in self.app.workers))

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

    async def hears(self, text):
        await self.until(lambda: text in self.app.composer.transcript.plain)

    async def chooses(self, name, value):
        self.app.composer.query_one(f"#{name}").value = value
        await self.pilot.pause()
        await self.settles()

    async def exports(self, kind):
        await self.picks("e", kind)
        await self.until(lambda: isinstance(self.app.screen, Notice))
        command = self.app.screen.text.plain.split("\n")[1]
        await self.press("escape")
        return shlex.split(command)


def drive(script, size=LARGE, **arguments):
    async def main():
        async with Inspector(**arguments).run_test(size=size) as pilot:
            await script(User(pilot))

    asyncio.run(main())
