"""The `diff` subcommand."""

from pathlib import Path

import click

from inspector.capture.recording import Recording
from inspector.commands import comparing
from inspector.commands.captures import read_recording
from inspector.commands.output import check_paths, write
from inspector.replay.diff import Diff
from inspector.replay.report import Report
from inspector.wire.conversation import name_and_version
from refserver.protocol.text import visible


@click.command()
@click.argument("before", type=click.Path(path_type=Path))
@click.argument("after", type=click.Path(path_type=Path))
@comparing.comparing_options
def diff(
    before: Path,
    after: Path,
    ignore: tuple[str, ...],
    ignore_text: tuple[str, ...],
    notifications: bool,
    kind: str,
    as_json: bool,
    verbose: bool,
    output: Path | None,
) -> int:
    """Show where the responses of two captures differ. Exits 1 if they do."""
    check_paths()
    ignoring = comparing.ignoring_of(ignore, ignore_text)
    old = read_recording(before, ignoring)
    new = read_recording(after, ignoring)

    results = list(Diff(old, new, ignoring).of_everything(with_notifications=notifications))
    title = f"{_name_of(before, old)} against {_name_of(after, new)}"
    report = Report(title, "requests compared", ("before", "after"), results, verbose)

    write(report.in_format("json" if as_json else kind), output)
    return 1 if report.differing else 0


def _name_of(file: Path, recording: Recording) -> str:
    server = name_and_version(recording.server_info)
    return visible(f"{file} ({server})" if server else str(file))
