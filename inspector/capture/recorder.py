"""Writing traffic that is seen from outside to a capture, and running the checks on it.

A watch turns the bytes of each transport into the frames that this takes.
"""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from inspector.checks.checker import Checker, Checkers, Side
from inspector.checks.finding import Finding
from inspector.masking.discovery import Secret
from inspector.masking.masker import Masker
from inspector.traffic.classes import ObservedProblem
from inspector.traffic.ending import Ending
from inspector.traffic.entry import Entry
from inspector.traffic.events import OTHER_HTTP, Event, Frame, Report
from inspector.traffic.message import Message
from inspector.traffic.pairing import Relation
from inspector.traffic.spoiling import BY_HAND
from inspector.values.recent import Recent
from refserver.events.capture import Capture, warn
from refserver.events.masking import Credentials
from refserver.protocol import headers
from refserver.protocol.errors import Problem
from refserver.protocol.framing import KEPT_OF_OVERSIZED
from refserver.protocol.routing import UNREAD, Route
from refserver.protocol.text import as_sent, describe, shorten, visible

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
    # The probe's case that it belongs to.
    case: str | None = None


class TrafficRecorder:
    """Adds each frame to the transcript, has it checked, and writes it to the capture.

    Args:
        capture: With none, it only checks.
        scripted: The side that a probe plays.
        numbers: The numbers of the exchanges, if another recorder writes to the same capture.
    """

    def __init__(
        self,
        capture: Capture | None,
        scripted: Side | None = None,
        numbers: Iterator[int] | None = None,
    ) -> None:
        self.capture = capture
        self.on_frame: Callable[[Frame], None] = lambda frame: None
        self.on_entry: Callable[[Entry], None] = lambda entry: None
        self.on_finding: Callable[[Finding], None] = lambda finding: None
        # A probe holds a finding back until it is confirmed, and then gives it to `add_finding`.
        self.holds_back: Callable[[Finding], bool] = lambda finding: False
        # For each of a probe's cases: how often it has run before.
        self.trials: dict[str | None, int] = {}

        self.numbers = numbers or itertools.count(1)
        self._checkers = Checkers(scripted, self.numbers)
        self.is_checking = True
        self.is_broken = False

        # The watch of each open HTTP+SSE session, by the path and query to which its client posts.
        self.sse_sessions: Recent[str, Any] = Recent()
        self.clock: Callable[[], float] = time.time
        # When the frames now being recorded passed, if that was earlier than now.
        self.moment: float | None = None
        self._latest_sign_in_exchange = 0
        self.has_seen_a_sign_in = False

    def for_one_server(self) -> "TrafficRecorder":
        """A recorder into the same capture, whose findings are about its own traffic alone."""
        return TrafficRecorder(self.capture, numbers=self.numbers)

    def now(self) -> float:
        return self.moment or self.clock()

    def checker_of(self, case: str | None) -> Checker:
        return self._checkers.for_case(case, self.trials.get(case, 0))

    def record(self, frame: Frame, message: Message) -> Entry:
        """For a frame of MCP. It is given the message's bytes."""
        _fill(frame, message.data)
        frame.trial = self.trials.get(frame.case, 0)
        checker = self.checker_of(frame.case)
        entry = checker.transcript.add(frame, message)

        if frame.direction == "to-server" and not frame.injected:
            _note_what_the_transcript_knows(entry)
        elif frame.status in (401, 403):
            self._latest_sign_in_exchange = frame.exchange

        if not self.is_broken:
            try:
                # Check first: a masked Mcp-Param-* header would not match its argument.
                findings = checker.check(entry) if self.is_checking else []
                self._write_frame(frame)
                self._record_checked(findings)
                self.on_entry(entry)
            except Exception as error:
                self.give_up(error)
        return entry

    def record_other(self, frame: Frame, data: bytes) -> None:
        """For a frame of HTTP that is not MCP, such as a step of a sign-in."""
        self._latest_sign_in_exchange = frame.exchange
        _fill(frame, data)
        if self.capture:
            _mask_sign_in_body(frame, self.capture.credentials)
        self._write_frame(frame)

    def give_up(self, error: Exception) -> None:
        """Recording never breaks the traffic. If it fails, it says so once and stops."""
        self.is_broken = True
        warn(f"refinspect: capturing has stopped, but traffic goes on: {describe(error)}")

    def finish(self) -> None:
        """The traffic has ended. Record what only that shows."""
        if self.is_checking:
            self._record_checked(self._checkers.finish())

    def finish_trial(self, case: str) -> None:
        self._record_checked(self._checkers.finish_trial(case, self.trials.get(case, 0)))

    def add_finding(self, finding: Finding, *, inferred: bool = False) -> None:
        """Record what a probe has concluded, so that `check` reports it too.

        `inferred` means that it is a finding of the checks, and not of the case itself.
        """
        self._write(finding.as_event(inferred=inferred))
        self.on_finding(finding)

    def _record_checked(self, findings: list[Finding]) -> None:
        for finding in findings:
            if finding.is_stimulus:
                self.on_finding(finding)
            elif not self.holds_back(finding):
                self.add_finding(finding, inferred=True)

    def _write_frame(self, frame: Frame) -> None:
        self._write(frame)
        self.on_frame(frame)

    def _write(self, event: Event) -> None:
        if self.capture:
            self.capture.write(event)

    def put_off_checks(self) -> None:
        """Stop checking for good: after missed frames, the checks would give false findings."""
        if not self.is_checking:
            return
        self.is_checking = False

        remedy = f"run `refinspect check {self.capture and self.capture.path}`"
        problem = ObservedProblem("checks-put-off", f"the checks fell behind; {remedy}")
        self.classify(next(self.numbers), problem)
        warn(f"refinspect: the checks fell behind the traffic and have stopped; {remedy}")

    def unreadable_http(self, connection: str, problem: Problem, received: bytes) -> None:
        frame = Frame(
            time=self.now(),
            exchange=next(self.numbers),
            direction="to-server",
            transport="http",
            connection=connection,
            final=True,
        )
        self.record(frame, Message.of(received))
        self.classify(frame.exchange, problem)

    def sign_in_step(self, step: SignInStep) -> int:
        """Returns the number of its exchange."""
        self.has_seen_a_sign_in = True
        new_frame = partial(
            Frame,
            exchange=next(self.numbers),
            transport=OTHER_HTTP,
            connection=step.authority,
            case=step.case,
            trial=self.trials.get(step.case, 0),
        )
        request = new_frame(
            # The recorder's clock may be behind the real one.
            time=self.now() - (time.time() - step.began),
            direction="to-server",
            method=step.method,
            path=step.path,
            headers=step.sent,
            scheme="https" if step.is_tls else None,
        )
        response = new_frame(
            time=self.now(),
            direction="to-client",
            status=step.status,
            headers=step.received,
            final=True,
            ending=Ending.COMPLETE if step.status else Ending.UNREACHABLE,
        )
        self.record_other(request, step.body)
        self.record_other(response, step.response_body)
        return request.exchange

    def note_fault(self, exchange: int, fault: str, case: str | None) -> None:
        # Only `probe-client` injects a fault during a case. The tap has no cases.
        if case:
            detail = f"probe-client broke this response on purpose, for the case {fault}"
        elif fault in BY_HAND:
            detail = f"{fault} by the user, in the tap"
        else:
            detail = f"the tap injected the fault {fault}"
        self.classify(exchange, ObservedProblem("fault-injected", detail))

    def classify_sign_in(self, problem: Problem) -> None:
        """Attach the problem to the latest step, or to the refusal that started the sign-in."""
        self.classify(self._latest_sign_in_exchange or next(self.numbers), problem)

    def classify(self, exchange: int, problem: Problem) -> None:
        """Record a problem that the inspector itself met, and that no check could find again."""
        finding = Finding.from_problem(problem)
        finding.exchange = exchange
        finding.time = self.now()
        self._write(finding.as_event(inferred=False))

    def report(self, report: Report) -> None:
        """For a process's stderr or exit. Its texts are masked and escaped in place."""
        masker = Masker().learn_text(report.traceback)
        report.exception = visible(shorten(masker.text(report.exception), 300))
        report.traceback = visible(masker.text(report.traceback), multiline=True)
        self._write(report)


def _fill(frame: Frame, data: bytes) -> None:
    if len(data) > LARGEST_RECORDED:
        frame.size = frame.size or len(data)
        data = data[:KEPT_OF_OVERSIZED]
    frame.holding(data)


def _note_what_the_transcript_knows(entry: Entry) -> None:
    """Put it into the client's frame, so that a view of the capture need not pair anything."""
    frame = entry.frame
    for relation, request in entry.pairings:
        if request and relation is not Relation.REQUEST:
            frame.parent = request.exchange

    # Over HTTP the era has to be known earlier, since it says whether there is a session.
    if not entry.exchange.is_http:
        message = entry.message
        is_lone_request = entry.exchange.requests and isinstance(message.value, dict)
        if is_lone_request:
            note_era(frame, entry.exchange.requests[0].route)
        else:
            note_era(frame, entry.exchange.conversation.route_of(message.value or UNREAD))


def note_era(frame: Frame, route: Route | None) -> None:
    if route and route.reason:
        frame.era = route.era
        frame.era_reason = f"inferred: {route.reason}"
        frame.era_guessed = route.is_guess


def _mask_sign_in_body(frame: Frame, credentials: Credentials) -> None:
    """A code or a token is a credential, like those in a header, and no part of a message."""
    body = frame.data.decode(errors="surrogateescape")
    echoes = [Secret("echo", value) for value in credentials.echoed_in(body)]
    masker = Masker().learn(echoes).learn_sign_in_body(body)

    frame.holding(as_sent(masker.message(body)))
    for secret in masker.secrets:
        if not secret.lead:
            credentials.remember(secret.name, secret.value)
