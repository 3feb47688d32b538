"""The `replay` subcommand."""

import tempfile
from pathlib import Path
from typing import Any

import click

from inspector.capture.reader import CaptureReader
from inspector.capture.recorder import TrafficRecorder
from inspector.capture.recording import Recording
from inspector.client.target import Target
from inspector.commands import options, targets
from inspector.commands.captures import read_capture_and_reader
from inspector.commands.comparing import Comparing, comparing_options
from inspector.commands.output import tell
from inspector.compare import outcome, script
from inspector.compare.replay import Replay
from inspector.compare.report import Comparison
from refserver.cli.plumbing import open_capture
from refserver.events.capture import Capture

_SOURCE = "refinspect replay"


@click.command()
@options.file_argument
@targets.command_argument
@targets.target_options
@click.option(
    "--allow",
    multiple=True,
    metavar="TOOL",
    help="Call this tool, although its server marks it as destructive. Repeatable.",
)
@comparing_options
@options.timeout_option(10.0)
@options.capture_options
def replay(
    file: Path,
    target: Target,
    allow: tuple[str, ...],
    timeout: float,
    capture: Path | None,
    no_capture: bool,
    **given: Any,
) -> int:
    """Send a capture's requests to a server, and show where the responses differ."""
    how = Comparing(**given)
    traffic, reader = read_capture_and_reader(file)
    before = Recording([reader.from_the_start()], how.ignoring, has_faults=False)
    planned = script.plan(traffic.exchanges, before, target.transport)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # The comparison reads the replay's capture, so there must be one.
        kept = open_capture(_SOURCE, capture, no_capture)
        captured = kept if kept and kept.parts() else Capture(_SOURCE, Path(folder, "replay.jsonl"))

        run = Replay(target, timeout, TrafficRecorder(captured))
        targets.run_until_signal(lambda: run.run(planned, allow))

        after = Recording(map(CaptureReader, captured.parts()), how.ignoring)
        diff = how.diff_of(before, after)
        results = list(outcome.compare(planned, before, after, diff))

        report = Comparison(
            f"{file} against {target}", "exchanges replayed", ("recorded", "now"), results
        )
        status = how.write(report, diff)

    if status and captured is kept and how.kind == "text":
        tell(f"see the run with: refinspect open {captured.path}")
    return status
