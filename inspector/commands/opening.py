"""The `open` subcommand."""

from pathlib import Path

import click

from inspector.capture.follow import read_whole
from inspector.capture.model import CapturedExchange
from inspector.capture.reader import CaptureReader, NotACapture
from inspector.capture.recent import recent_captures
from inspector.capture.traffic import Traffic
from inspector.commands import options
from inspector.commands.screen import check_terminal, show
from inspector.traffic.labels import case_in
from refserver.cli.plumbing import Mistake


@click.command("open")
@click.argument("file", type=click.Path(path_type=Path), required=False)
@click.option(
    "--case", metavar="NAME[@ERA]", help="Start with the sequence picture of this case of a probe."
)
@options.redact_option
def open_command(file: Path | None, case: str | None, redact: tuple[str, ...]) -> None:
    """Show a capture, and follow it as it grows. With no FILE, choose a recent one."""

    file = file or _choose_a_recent_capture()
    if file is None:
        return

    try:
        reader = CaptureReader(file)
    except NotACapture as error:
        raise Mistake(str(error)) from None

    picture = _case_in(file, case) if case else None
    check_terminal()
    show(file=reader, redact=redact, picture=picture)


def _choose_a_recent_capture() -> Path | None:
    from inspector.ui.chooser import Chooser  # slow to import

    recent = recent_captures()
    if not recent:
        raise Mistake("there is no capture yet; name a FILE")

    check_terminal()
    index = Chooser("Recent captures", list(recent.values())).run()
    return None if index is None else list(recent)[index]


def _case_in(file: Path, name: str) -> tuple[Traffic, CapturedExchange]:
    """The capture, and an exchange of the case. With no era, that of a run with a finding."""

    traffic, _ = read_whole(file)
    own = [each for each in traffic.exchanges if name in (each.case, case_in(each.case))]
    if not own:
        raise Mistake(f"--case: {file} has no frames of the case {name!r}")

    with_findings = [exchange for exchange in own if exchange.notes]
    return traffic, (with_findings or own)[0]
