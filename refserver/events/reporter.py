"""The exception reporter. It runs apart from the requests, so it can be slow or broken and harm none."""

import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import trio

from refserver.events.capture import warn
from refserver.protocol.revisions import Era
from refserver.protocol.text import describe, quote, visible

_QUEUE_LENGTH = 1000


@dataclass(frozen=True, kw_only=True)
class ReportContext:
    """Where a reported exception happened."""

    error_class: str
    detail: str
    exchange: int
    transport: str
    session: str | None
    era: Era
    method: str | None
    request_id: str | int | None


ExceptionReporter = Callable[[BaseException, ReportContext], object]


def format_traceback(exception: BaseException) -> str:
    return visible("".join(traceback.format_exception(exception)), multiline=True)


def log_to_stderr(exception: BaseException, context: ReportContext) -> None:
    where = (
        f"{quote(context.method)}, id {quote(context.request_id)}" if context.method else "a frame"
    )
    warn(
        f"refserver: {context.error_class} in {where}\n{format_traceback(exception).rstrip()}",
        wait=True,
    )


class Reporter:
    def __init__(
        self, deliver: Callable[[BaseException, ReportContext], Awaitable[object]]
    ) -> None:
        self._deliver = deliver
        self._queue, self._queued = trio.open_memory_channel[tuple[BaseException, ReportContext]](
            _QUEUE_LENGTH
        )
        self._missed = 0
        self._done = trio.Event()

    def report(self, exception: BaseException, context: ReportContext) -> None:
        try:
            self._queue.send_nowait((exception, context))
        except (trio.WouldBlock, trio.ClosedResourceError):
            self._missed += 1

    async def run(self) -> None:
        async for exception, context in self._queued:
            try:
                await self._deliver(exception, context)
            except (Exception, SystemExit) as error:
                warn(f"refserver: the exception reporter raised {describe(error)}")
            del exception  # or its traceback would keep the request alive until the next report
            if self._missed and not self._queued.statistics().current_buffer_used:
                warn(
                    f"refserver: the exception reporter fell behind and missed {self._missed} reports"
                )
                self._missed = 0
        self._done.set()

    async def finish(self) -> None:
        """Wait until all that is queued has been delivered."""
        self._queue.close()
        await self._done.wait()
