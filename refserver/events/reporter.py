"""Delivering exceptions to the exception reporter.

The reporter runs in its own trio task, so a slow or broken one does not affect any request.
"""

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
    """Where a reported exception happened.

    Attributes:
        error_class: The name of the error class, such as "handler-exception".
        detail: What happened, in one line.
        exchange: The number of the exchange in the capture.
        transport: The name of the transport, such as "stdio".
        session: The id of the legacy session, if there is one.
        era: "legacy" or "modern".
        method: The message's method, if it is known.
        request_id: The request's id, if it is known.
    """

    error_class: str
    detail: str
    exchange: int
    transport: str
    session: str | None
    era: Era
    method: str | None
    request_id: str | int | None


ExceptionReporter = Callable[[BaseException, ReportContext], object]
_Report = tuple[BaseException, ReportContext]


def format_traceback(exception: BaseException) -> str:
    lines = traceback.format_exception(exception)
    return visible("".join(lines), multiline=True)


def log_to_stderr(exception: BaseException, context: ReportContext) -> None:
    """The default exception reporter. It blocks while stderr is full."""
    where = "a frame"
    if context.method:
        where = f"{quote(context.method)}, id {quote(context.request_id)}"

    trace = format_traceback(exception).rstrip()
    warn(f"refserver: {context.error_class} in {where}\n{trace}", wait=True)


class Reporter:
    """A queue of exceptions. `run` passes them to `deliver`, one at a time."""

    def __init__(
        self, deliver: Callable[[BaseException, ReportContext], Awaitable[object]]
    ) -> None:
        self._deliver = deliver
        self._sender, self._receiver = trio.open_memory_channel[_Report](_QUEUE_LENGTH)
        # The number of reports dropped since the last warning about them.
        self._missed = 0
        self._done = trio.Event()

    def report(self, exception: BaseException, context: ReportContext) -> None:
        """Queue a report without waiting. It is dropped if the queue is full or closed."""
        try:
            self._sender.send_nowait((exception, context))
        except (trio.WouldBlock, trio.ClosedResourceError):
            self._missed += 1

    async def run(self) -> None:
        """Deliver reports until `finish` has been called and the queue is empty."""
        async for exception, context in self._receiver:
            try:
                await self._deliver(exception, context)
            except (Exception, SystemExit) as error:
                warn(f"refserver: the exception reporter raised {describe(error)}")

            # Otherwise its traceback would keep the request in memory until the next report.
            del exception

            self._warn_about_missed_reports()

        self._done.set()

    def _warn_about_missed_reports(self) -> None:
        """Warn only when the queue has drained, so that one overload gives one warning."""
        if self._missed and self._receiver.statistics().current_buffer_used == 0:
            warn(f"refserver: the exception reporter fell behind and missed {self._missed} reports")
            self._missed = 0

    async def finish(self) -> None:
        """Stop accepting reports, and wait until the queued ones have been delivered."""
        self._sender.close()
        await self._done.wait()
