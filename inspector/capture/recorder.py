"""Writing traffic that is seen from outside to a capture, and running the checks on it.

A watch turns the bytes of each transport into the frames that this takes.
"""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from inspector.checks.checker import Checker, Side
from inspector.checks.finding import Finding
from inspector.masking.discovery import Secret
from inspector.masking.masker import Masker
from inspector.traffic.classes import ObservedProblem
from inspector.traffic.ending import Ending
from inspector.traffic.events import OTHER_HTTP, Event, Frame, Report
from inspector.values.recent import Recent
from refserver.events.capture import Capture, warn
from refserver.events.masking import Credentials
from refserver.events.types import Direction
from refserver.protocol import headers
from refserver.protocol.errors import Problem
from refserver.protocol.framing import KEPT_OF_OVERSIZED
from refserver.protocol.text import as_sent, shorten, visible

LARGEST_RECORDED = 32 * 2**20


@dataclass
class SignInStep:
    """One request of a sign-in, and its whole response."""

    authority: str
    method: str
    path: str
    sent: headers.Headers
    body: bytes = b""
    is_tls: bool = False
    began: float = field(default_factory=time.time)
    status: int | None = None
    received: headers.Headers = field(default_factory=list)
    response_body: bytes = b""


class TrafficRecorder:
    """With no capture, it only checks. `scripted` is the side that a probe plays."""

    def __init__(self, capture: Capture | None, scripted: Side | None = None) -> None:
        self.capture = capture
        self.on_frame: Callable[[Frame], None] = lambda frame: None
        self.on_finding: Callable[[Finding], None] = lambda finding: None

        self.numbers = itertools.count(1)
        # The watch of each open HTTP+SSE session, by the path and query to which its client posts.
        self.sse_sessions: Recent[str, Any] = Recent()
        # Over HTTP, the exchange that each side's latest requests are in, by session and id.
        self.client_requests: Recent[tuple[str, str], int] = Recent()
        self.server_requests: Recent[tuple[str, str], int] = Recent()
        # When the frames now being recorded passed, if that was earlier than now.
        self.moment: float | None = None
        self.is_broken = False

        self.checker: Checker | None = Checker(scripted)
        self._latest_sign_in_exchange = 0

    def for_one_server(self) -> "TrafficRecorder":
        """A recorder into the same capture, whose findings are about its own traffic alone."""
        recorder = TrafficRecorder(self.capture)
        recorder.numbers = self.numbers
        return recorder

    def now(self) -> float:
        return self.moment or time.time()

    def frame(self, exchange: int, direction: Direction, data: bytes, **fields: Any) -> None:
        if len(data) > LARGEST_RECORDED:
            fields["size"] = len(data)
            data = data[:KEPT_OF_OVERSIZED]
        fields["time"] = fields.get("time") or self.now()
        frame = Frame(exchange=exchange, direction=direction, **fields).holding(data)

        if frame.transport == OTHER_HTTP and self.capture:
            _mask_sign_in_body(frame, self.capture.credentials)
        if frame.transport == OTHER_HTTP or frame.status in (401, 403):
            self._latest_sign_in_exchange = exchange

        # Check before writing: a masked Mcp-Param-* header would not match its argument.
        findings = self.checker.feed(frame) if self.checker else []
        self._write(frame)
        self.on_frame(frame)
        self._record_checked(findings)

    def finish(self) -> None:
        """The traffic has ended. Record what only that shows."""
        if self.checker:
            self._record_checked(self.checker.finish())

    def add_finding(self, finding: Finding) -> None:
        """Record what a probe's case has found, so that `check` reports it too."""
        self._write(finding.as_event(inferred=False))
        self.on_finding(finding)

    def _record_checked(self, findings: list[Finding]) -> None:
        for finding in findings:
            if not finding.is_stimulus:
                self._write(finding.as_event())
            self.on_finding(finding)

    def _write(self, event: Event) -> None:
        if self.capture:
            self.capture.write(event)

    def put_off_checks(self) -> None:
        """Stop checking for good: after missed frames, the checks would give false findings."""
        if self.checker is None:
            return
        self.checker = None

        remedy = f"run `refinspect check {self.capture and self.capture.path}`"
        problem = ObservedProblem("checks-put-off", f"the checks fell behind; {remedy}")
        self.classify(next(self.numbers), problem)
        warn(f"refinspect: the checks fell behind the traffic and have stopped; {remedy}")

    def unreadable_http(self, connection: str, problem: Problem, received: bytes) -> None:
        number = next(self.numbers)
        self.frame(
            number, "to-server", received, transport="http", connection=connection, final=True
        )
        self.classify(number, problem)

    def sign_in_step(self, step: SignInStep) -> None:
        number = next(self.numbers)
        self.frame(
            number,
            "to-server",
            step.body,
            time=step.began,
            transport=OTHER_HTTP,
            connection=step.authority,
            method=step.method,
            path=step.path,
            headers=step.sent,
            scheme="https" if step.is_tls else None,
        )
        self.frame(
            number,
            "to-client",
            step.response_body,
            transport=OTHER_HTTP,
            connection=step.authority,
            status=step.status,
            headers=step.received,
            final=True,
            ending=Ending.COMPLETE if step.status else Ending.UNREACHABLE,
        )

    def classify_sign_in(self, problem: Problem) -> None:
        """Attach the problem to the latest step, or to the refusal that started the sign-in."""
        self.classify(self._latest_sign_in_exchange or next(self.numbers), problem)

    def classify(self, exchange: int, problem: Problem) -> None:
        """Record a problem that the inspector itself met, and that no check could find again."""
        finding = Finding.from_problem(problem)
        finding.exchange = exchange
        finding.time = self.now()
        self._write(finding.as_event(inferred=False))

    def report(
        self,
        connection: str,
        class_name: str,
        summary: str,
        text: str = "",
        exit_status: int | None = None,
    ) -> None:
        masker = Masker().learn_text(text)
        summary, text = masker.text(summary), masker.text(text)

        event = Report(
            time=self.now(),
            exchange=next(self.numbers),
            name=class_name,
            exception=visible(shorten(summary, 300)),
            traceback=visible(text, multiline=True),
            connection=connection,
            exit_status=exit_status,
        )
        self._write(event)


def _mask_sign_in_body(frame: Frame, credentials: Credentials) -> None:
    """A code or a token is a credential, like those in a header, and no part of a message."""
    body = frame.data.decode(errors="surrogateescape")
    echoes = [Secret("echo", value) for value in credentials.echoed_in(body)]
    masker = Masker().learn(echoes).learn_sign_in_body(body)

    frame.holding(as_sent(masker.message(body)))
    for secret in masker.secrets:
        if not secret.lead:
            credentials.remember(secret.name, secret.value)
