"""The record of one exchange: events go to the capture, and failures to the exception reporter."""

import time
from typing import Any

import msgspec

from refserver.events.capture import Capture
from refserver.events.reporter import ReportContext, Reporter, format_traceback
from refserver.events.types import Classification, Event, Frame, Report
from refserver.protocol.errors import Problem
from refserver.protocol.framing import RawFrame
from refserver.protocol.headers import Headers
from refserver.protocol.messages import RequestId
from refserver.protocol.routing import Route
from refserver.protocol.text import describe


class Recorder(msgspec.Struct, eq=False):
    capture: Capture | None
    reporter: Reporter
    # The number of the exchange, which ties its events together.
    number: int
    transport: str
    connection: str
    session: str | None
    started: float
    route: Route | None = None
    # The number of the exchange that this one responds to or cancels.
    parent: int | None = None
    # The client's frame is written first, but only once the checks have shown what it is.
    # Until then, this is a list in which the other events wait.
    held: list[Event] | None = None
    # The method, path and headers of the client's frame, if it came over HTTP.
    head: dict[str, Any] | None = None

    def received(self, frame: RawFrame, *, final: bool = False) -> None:
        """Write the client's frame, and then the events that were held for it.

        `final` says that nothing more follows in this exchange.
        """
        held = self.held or ()
        self.held = None
        if not self.capture:
            return

        event = Frame(
            time=self.started,
            exchange=self.number,
            direction="to-server",
            transport=self.transport,
            connection=self.connection,
            session=self.session,
            parent=self.parent,
            final=final,
        )
        if frame.is_oversized:
            event.size = frame.size
        if self.head:
            event.method = self.head["method"]
            event.path = self.head["path"]
            event.headers = self.head["headers"]
        if self.route:
            event.revision = self.route.revision
            event.era_guessed = self.route.is_guess
            self._add_era(event)

        self.capture.write(event.holding(frame.data))
        for held_event in held:
            self._write(held_event)

    def sent(
        self,
        frame: bytes,
        *,
        final: bool = False,
        status: int | None = None,
        headers: Headers | None = None,
        event_id: str | None = None,
    ) -> None:
        if not self.capture:
            return

        event = Frame(
            time=time.time(),
            exchange=self.number,
            direction="to-client",
            transport=self.transport,
            connection=self.connection,
            session=self.session,
            status=status,
            headers=headers,
            event_id=event_id,
            final=final,
        )
        self._write(event.holding(frame))

    def classify(
        self,
        problem: Problem,
        method: str | None = None,
        request_id: RequestId | None = None,
        *,
        code: int | None = None,
        effect: str | None = None,
    ) -> None:
        """Record the problem, and call the exception reporter if its class says so.

        Args:
            code: The JSON-RPC code that the client was sent.
            effect: What happened to the message, if that is not the usual effect of the class.
        """
        error_class = problem.error_class
        cause = problem.__cause__

        # These form a reference cycle, which would keep the request alive until the GC runs.
        problem.__traceback__ = None
        problem.__cause__ = None
        problem.__context__ = None

        event = Classification(
            time=time.time(),
            exchange=self.number,
            name=error_class.name,
            detail=problem.detail,
            party=error_class.party,
            effect=effect or error_class.effect,
            code=code,
            offset=problem.offset,
        )
        if problem.rule:
            event.level, event.clause = problem.rule
        self._write(event)

        if error_class.reported:
            self._report(cause or ValueError(problem.detail), problem, method, request_id)

    def _report(
        self,
        exception: BaseException,
        problem: Problem,
        method: str | None,
        request_id: RequestId | None,
    ) -> None:
        if self.capture:
            event = Report(
                time=time.time(),
                exchange=self.number,
                name=problem.error_class.name,
                exception=describe(exception),
                traceback=format_traceback(exception),
            )
            self._write(event)

        context = ReportContext(
            error_class=problem.error_class.name,
            detail=problem.detail,
            exchange=self.number,
            transport=self.transport,
            session=self.session,
            era=self.route.era if self.route else "legacy",
            method=method,
            request_id=request_id,
        )
        self.reporter.report(exception, context)

    def _add_era(self, event: Frame | Classification) -> None:
        # A route with no reason is only a default, so the capture does not claim its era.
        if self.route and self.route.reason:
            event.era = self.route.era
            event.era_reason = self.route.reason

    def _write(self, event: Event) -> None:
        if self.held is not None:
            self.held.append(event)
        elif self.capture:
            if isinstance(event, Classification):
                self._add_era(event)
            self.capture.write(event)
