"""Keys that are typed quickly take effect in order.

Textual sends each key to the focused widget at once. A key with a binding acts only after it has
bubbled up again, and by then the later keys have gone to a widget that should have lost the focus.
So each key is held here until the one before it has had its effect.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from textual.app import App
from textual.events import Event, Key
from textual.message_pump import MessagePump
from textual.widgets import Input, TextArea

# No key waits longer than this for a widget.
_SECONDS_FOR_A_WIDGET = 2
# After this time, a key that ends the wait for a screen overtakes the keys before it.
_SECONDS_OF_PATIENCE = 5
_POLL_SECONDS = 0.02
# An action may post a message, whose handler starts a worker, which opens a screen.
_ROUNDS = 3


class HoldsKeys:
    """A screen that may wait for what an earlier key has asked for."""

    # It ends the wait.
    IMPATIENT_KEY = "escape"
    _keys_held_until = -math.inf

    @property
    def is_holding_keys(self) -> bool:
        return time.monotonic() < self._keys_held_until

    def hold_keys(self, seconds: float = math.inf) -> None:
        self._keys_held_until = time.monotonic() + seconds

    def let_keys_go(self) -> None:
        self._keys_held_until = -math.inf


class TypingAhead:
    def __init__(self, app: App[Any], deliver: Callable[[Event], Awaitable[None]]) -> None:
        self._app = app
        self._deliver = deliver
        self._held: deque[Event] = deque()
        # It runs while a key has yet to have its effect.
        self._feeding: asyncio.Task[None] | None = None
        self._is_waiting = False

    @property
    def is_busy(self) -> bool:
        """Whether a key has yet to have its effect."""
        return bool(self._held) or (self._feeding is not None and not self._is_waiting)

    @property
    def _is_screen_holding(self) -> bool:
        screen = self._app.screen if self._app.screen_stack else None
        return isinstance(screen, HoldsKeys) and screen.is_holding_keys

    async def take(self, event: Event) -> None:
        if self._feeding:
            self._held.append(event)
            return

        is_text = self._is_text(event)
        await self._deliver(event)
        self._feeding = asyncio.create_task(self._feed(is_text))

    def _is_text(self, event: Event) -> bool:
        is_printable = isinstance(event, Key) and event.is_printable
        return is_printable and isinstance(self._app.focused, Input | TextArea)

    async def _feed(self, was_text: bool) -> None:
        try:
            while True:
                # Characters for one editor keep their order by themselves.
                if not (was_text and self._held and self._is_text(self._held[0])):
                    await self._settle()
                await self._wait_while_loading()
                if not self._held or not self._app.is_running:
                    return

                event = self._held.popleft()
                was_text = self._is_text(event)
                await _in_turn(self._app, self._deliver, event)
        finally:
            self._feeding = None

    async def _settle(self) -> None:
        app = self._app
        for _ in range(_ROUNDS):
            if not app.screen_stack:
                return
            for node in (app.focused or app.screen).ancestors_with_self:
                await _in_turn(node, lambda: None)

    async def _wait_while_loading(self) -> None:
        began = time.monotonic()

        while self._is_screen_holding and not self._gives_up(time.monotonic() - began):
            self._is_waiting = True
            await asyncio.sleep(_POLL_SECONDS)

        if self._is_waiting:
            self._is_waiting = False
            await self._settle()

    def _gives_up(self, seconds_waited: float) -> bool:
        screen = self._app.screen
        assert isinstance(screen, HoldsKeys)
        keys = [each.key if isinstance(each, Key) else None for each in self._held]
        impatient = [at for at, key in enumerate(keys) if key in (screen.IMPATIENT_KEY, "ctrl+q")]

        # After other keys it may be meant for the screen that is to come, as they are.
        if not impatient or (impatient[0] > 0 and seconds_waited < _SECONDS_OF_PATIENCE):
            return False

        # On any other screen those keys would do something else, such as call another tool.
        for _ in range(impatient[0]):
            self._held.popleft()
        if impatient[0]:
            self._app.notify("The server is not ready, so the keys typed ahead were dropped.")
        return True


async def _in_turn(node: MessagePump, callback: Callable[..., Any], *arguments: Any) -> None:
    """Have the node run the callback after the messages that it has now, and wait for that."""
    done = asyncio.Event()
    if node.call_later(callback, *arguments) and node.call_later(done.set):
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_FOR_A_WIDGET):
                # A widget that is being removed drops its messages.
                while not done.is_set() and node.is_attached:
                    await _briefly(done)


async def _briefly(event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_POLL_SECONDS):
            await event.wait()
