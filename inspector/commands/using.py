"""What `list` and `call` share: their options, and a session for the length of the command."""

from collections import deque
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import click

from inspector.checks.finding import Finding
from inspector.client.contact import Contact
from inspector.client.diagnosis import stderr_of
from inspector.client.failures import CallFailed, NotSignedIn
from inspector.client.session import Session, open_session
from inspector.client.target import Target
from inspector.commands import options, targets
from inspector.commands.output import tell
from inspector.wire.lenient import dig
from refserver.cli.plumbing import Mistake
from refserver.protocol.errors import CLASSES
from refserver.protocol.messages import Json
from refserver.protocol.revisions import Era

T = TypeVar("T")

_INTERNAL_ERROR = CLASSES["handler-exception"].code
# The latest findings may say why a request has failed.
_FINDINGS_SHOWN = 3
_OPTIONS = (
    targets.target_options,
    click.option("--era", type=click.Choice(["legacy", "modern"]), help="Use only this era."),
    options.timeout_option(60.0),
    options.start_timeout_option,
    options.capture_options,
)


def session_options(command: options.F) -> options.F:
    return options.with_all(_OPTIONS, command)


def with_session(
    use: Callable[[Session], Awaitable[T]],
    capabilities: Json,
    target: Target,
    era: Era | None,
    timeout: float,
    start_timeout: float,
    capture: Path | None,
    no_capture: bool,
) -> T | CallFailed:
    """A failure has been told of when it is returned."""
    recorder = targets.recorder_of(click.get_current_context().command_path, capture, no_capture)
    contact = Contact(target, recorder, capabilities, era, start_timeout, tell)

    findings: deque[Finding] = deque(maxlen=_FINDINGS_SHOWN)

    def note(finding: Finding) -> None:
        if finding.blames_the_server:
            findings.append(finding)

    if recorder:
        recorder.on_finding = note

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
        if said and dig(failure.error, "code") == _INTERNAL_ERROR:
            tell(f"the end of the server's stderr: {said}")
        for finding in findings:
            tell(finding.in_a_line())
        if recorder and recorder.capture:
            tell(f"to see the traffic, run: refinspect open {recorder.capture.path}")
        return failure

    return targets.run_until_signal(run)
