"""The `diff` subcommand."""

from pathlib import Path
from typing import Any

import click

from inspector.capture.recording import Recording
from inspector.commands.captures import read_recording
from inspector.commands.comparing import Comparing, comparing_options
from inspector.compare.report import Comparison
from inspector.traffic.conversation import name_and_version
from refserver.protocol.text import visible


@click.command()
@click.argument("before", type=click.Path(path_type=Path))
@click.argument("after", type=click.Path(path_type=Path))
@comparing_options
def diff(before: Path, after: Path, **given: Any) -> int:
    """Show where the responses of two captures differ. Exits 1 if they do."""
    how = Comparing(**given)
    ignoring = how.ignoring
    old = read_recording(before, ignoring)
    new = read_recording(after, ignoring)

    comparer = how.diff_of(old, new)
    title = f"{_name_of(before, old)} against {_name_of(after, new)}"
    report = Comparison(
        title, "requests compared", ("before", "after"), list(comparer.of_everything())
    )
    return how.write(report, comparer)


def _name_of(file: Path, recording: Recording) -> str:
    server = name_and_version(recording.server_info)
    return visible(f"{file} ({server})" if server else str(file))
