"""What `list` and `call` share: their options, and a session for the length of the command."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import click

from inspector.capture.recorder import TrafficRecorder
from inspector.checks.finding import Finding, worst_first
from inspector.client.contact import Contact
from inspector.client.diagnosis import stderr_of
from inspector.client.session import Session, open_session
from inspector.client.target import Target
from inspector.commands import options, targets
from inspector.commands.output import tell
from inspector.system.failures import CallFailed, NotSignedIn
from inspector.traffic.classes import INTERNAL_ERROR
from inspector.traffic.events import Frame
from inspector.values.lenient import dig
from refserver.cli.plumbing import Mistake, open_capture
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Era

T = TypeVar("T")

_FINDINGS_SHOWN = 5
_OPTIONS = (
    targets.target_options,
    click.option("--era", type=click.Choice(["legacy", "modern"]), help="Use only this era."),
    options.timeout_option(60.0),
    options.start_timeout_option,
    options.capture_options,
)


def session_options(command: options.F) -> options.F:
    return options.with_all(_OPTIONS, command)


class Findings:
    """What the checks find against the server while a command uses it."""

    def __init__(self) -> None:
        self._found: list[Finding] = []
        # The exchanges that the user has asked for, as opposed to those that prepare for them.
        self._asked_for: set[int] = set()
        self._has_begun = False

    def begin(self) -> None:
        """What is sent from now on is what the user has asked for."""
        self._has_begun = True

    def note_frame(self, frame: Frame) -> None:
        if self._has_begun and frame.direction == "to-server" and frame.method != "DELETE":
            self._asked_for.add(frame.exchange)

    def note_finding(self, finding: Finding) -> None:
        if finding.blames_the_server:
            self._found.append(finding)

    @property
    def _own(self) -> list[Finding]:
        return [finding for finding in self._found if finding.exchange in self._asked_for]

    @property
    def has_failure(self) -> bool:
        return any(finding.severity == "fails" for finding in self._own)

    def tell(self, *, with_others: bool) -> bool:
        """Returns whether there was any. The others may say why a request has failed."""
        findings = worst_first(self._own + (self._found[::-1] if with_others else []))
        lines = list(dict.fromkeys(finding.in_a_line() for finding in findings))

        for line in lines[:_FINDINGS_SHOWN]:
            tell(line)
        if len(lines) > _FINDINGS_SHOWN:
            tell(f"and {len(lines) - _FINDINGS_SHOWN} more findings")
        return bool(lines)


def with_session(
    use: Callable[[Session], Awaitable[T]],
    capabilities: Json,
    findings: Findings,
    target: Target,
    era: Era | None,
    timeout: float,
    start_timeout: float,
    capture: Path | None,
    no_capture: bool,
) -> T | CallFailed:
    """The findings, and a failure, have been shown when it returns."""
    source = click.get_current_context().command_path
    recorder = TrafficRecorder(open_capture(source, capture, no_capture))
    recorder.on_frame = findings.note_frame
    recorder.on_finding = findings.note_finding
    contact = Contact(target, recorder, capabilities, era, start_timeout, tell)

    async def run() -> T | CallFailed:
        async with open_session(contact, timeout) as session:
            try:
                return await use(session)
            except NotSignedIn as raised:
                raise Mistake(f"{target}: {raised}") from None
            except CallFailed as raised:
                tell(str(raised))
                failure = raised

        # An internal error hides its cause. The server has ended by now, so stderr is complete.
        said = stderr_of(session.client.link, 3)
        if said and dig(failure.error, "code") == INTERNAL_ERROR:
            tell(f"the end of the server's stderr: {said}")
        return failure

    outcome = targets.run_until_signal(run)
    has_failed = isinstance(outcome, CallFailed)
    has_findings = findings.tell(with_others=has_failed)
    if recorder.capture and (has_failed or has_findings):
        tell(f"to see the traffic, run: refinspect open {recorder.capture.path}")
    return outcome
