"""The record of one exchange: its frames and classifications go to the capture, its failures to the reporter."""

import time
from dataclasses import dataclass, field
from typing import Any

from refserver.events.capture import Capture
from refserver.events.reporter import ReportContext, Reporter, format_traceback
from refserver.events.types import Classification, Direction, Event, Frame, Report
from refserver.protocol.errors import Problem
from refserver.protocol.framing import RawFrame
from refserver.protocol.messages import RequestId
from refserver.protocol.routing import Route
from refserver.protocol.text import describe


@dataclass(slots=True, eq=False)
class Recorder:
    capture: Capture | None
    reporter: Reporter
    number: int
    transport: str
    connection: str
    session: str | None
    route: Route | None = None
    # The exchange that this one answers or cancels.
    parent: int | None = None
    # The client's frame is written first, but not before the checks have said what it is. Until then
    # the other events wait here.
    held: list[Event] | None = None
    # The method, path and headers of the client's frame, if it came over HTTP.
    head: dict[str, Any] = field(default_factory=dict)
    started: float = field(default_factory=time.time)

    def received(self, frame: RawFrame, *, final: bool = False) -> None:
        """Write the client's frame, and then the events that were held for it."""
        held, self.held = self.held or [], None
        if self.capture:
            event = self._frame("to-server", frame.data, self.started, self.head)
            event.final = final
            event.size, event.parent = frame.size if frame.is_oversized else None, self.parent
            if route := self.route:
                event.revision, event.era_reason, event.era_guessed = (
                    route.revision,
                    route.reason,
                    route.is_guess,
                )
                event.era = route.era if route.reason else None
            for each in (event, *held):
                self._write(each)

    def sent(self, frame: bytes, **fields: Any) -> None:
        if self.capture:
            self._write(self._frame("to-client", frame, time.time(), fields))

    def classify(
        self,
        problem: Problem,
        method: str | None = None,
        request_id: RequestId | None = None,
        **outcome: Any,
    ) -> None:
        """Record the problem, and tell the exception reporter if its class says so.

        `outcome` is the `code` that was sent, and the `effect` where that is not the class's usual one.
        """
        row, cause = problem.error_class, problem.__cause__
        # Break the reference cycle through the traceback, so the request is freed without waiting for the GC.
        problem.__traceback__ = problem.__cause__ = problem.__context__ = None
        about: dict[str, Any] = {"time": time.time(), "exchange": self.number, "name": row.name}
        outcome |= {"party": row.party, "effect": outcome.get("effect") or row.effect}
        if problem.rule:
            outcome["level"], outcome["clause"] = problem.rule
        self._write(
            Classification(**about, **outcome, detail=problem.detail, offset=problem.offset)
        )
        if not row.reported:
            return
        exception = cause or ValueError(problem.detail)
        if self.capture:
            self._write(
                Report(
                    **about, exception=describe(exception), traceback=format_traceback(exception)
                )
            )
        context = ReportContext(
            error_class=row.name,
            detail=problem.detail,
            exchange=self.number,
            transport=self.transport,
            session=self.session,
            era=self.route.era if self.route else "legacy",
            method=method,
            request_id=request_id,
        )
        self.reporter.report(exception, context)

    def _frame(
        self, direction: Direction, data: bytes, moment: float, fields: dict[str, Any]
    ) -> Frame:
        frame = Frame(
            time=moment,
            exchange=self.number,
            direction=direction,
            transport=self.transport,
            **fields,
        )
        frame.connection, frame.session = self.connection, self.session
        return frame.holding(data)

    def _write(self, event: Event) -> None:
        if self.held is not None:
            self.held.append(event)
        elif self.capture:
            if isinstance(event, Classification) and self.route and self.route.reason:
                event.era, event.era_reason = self.route.era, self.route.reason
            self.capture.write(event)
