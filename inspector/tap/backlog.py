"""Recording and checking, put off so that they are not in the way of the traffic."""

import time
from collections import deque
from collections.abc import Callable

import trio

from inspector.capture.observer import Observer

_DELAY = 0.02
_MOST_ITEMS, _MOST_BYTES = 200, 2**20


class Backlog:
    """Does the work in order, a little later, and in runs. Events keep the time at which they happened."""

    def __init__(self, observer: Observer | None) -> None:
        self._observer = observer
        self._items: deque[tuple[float, Callable[[], None]]] = deque()
        self._bytes = 0
        self._has_items = trio.Event()

    def add(self, work: Callable[[], None], size: int) -> None:
        if self._observer:
            self._items.append((time.time(), work))
            self._bytes += size
            self._has_items.set()

    def drain_if_full(self) -> None:
        if len(self._items) > _MOST_ITEMS or self._bytes > _MOST_BYTES:
            self.drain()

    def drain(self) -> None:
        while self._observer and self._items:
            self._observer.moment, work = self._items.popleft()
            work()
            self._observer.moment = None
        self._bytes = 0

    async def run(self) -> None:
        while True:
            await self._has_items.wait()
            await trio.sleep(_DELAY)
            self._has_items = trio.Event()
            self.drain()
