"""The client runs on trio and Textual on asyncio, so the client gets a thread."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

import trio

from refserver.handlers.exceptions import leaves

T = TypeVar("T")


class TrioThread:
    def __init__(self) -> None:
        self._is_up = threading.Event()
        self._thread = threading.Thread(target=trio.run, args=[self._main], daemon=True)
        self._thread.start()
        self._is_up.wait()

    async def _main(self) -> None:
        self._token = trio.lowlevel.current_trio_token()
        async with trio.open_nursery() as self.nursery:
            self._is_up.set()
            await trio.sleep_forever()

    async def run(self, function: Callable[[], Awaitable[T]]) -> T:
        """Await trio code from asyncio."""
        outcome: Future[T] = Future()
        outcome.set_running_or_notify_cancel()

        async def call() -> None:
            try:
                outcome.set_result(await function())
            except Exception as error:
                outcome.set_exception(leaves(error)[0])

        self._token.run_sync_soon(self.nursery.start_soon, call)
        return await asyncio.wrap_future(outcome)

    def call_soon(self, function: Callable[[], object]) -> None:
        self._token.run_sync_soon(function)

    def stop(self) -> None:
        """Ends each session and process that the client has opened."""
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self.nursery.cancel_scope.cancel)
        self._thread.join(3)
