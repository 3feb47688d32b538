"""The `replay` subcommand."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from inspector.capture.model import CapturedExchange
from inspector.capture.reader import CaptureReader
from inspector.capture.recorder import TrafficRecorder
from inspector.capture.recording import Recording
from inspector.checks.checker import OTHER_HTTP
from inspector.client.target import Target
from inspector.commands import options, targets
from inspector.commands.captures import read_capture, title_of
from inspector.commands.comparing import Comparing, comparing_options
from inspector.commands.output import tell, write
from inspector.replay.diff import Compared, Diff
from inspector.replay.report import Report
from inspector.replay.run import Replay
from inspector.replay.script import Replayed
from inspector.wire.ignoring import Ignoring
from refserver.cli.plumbing import open_capture
from refserver.events.capture import Capture
from refserver.events.types import Frame
from refserver.protocol.credentials import MASK
from refserver.protocol.text import shorten

_SOURCE = "refinspect replay"


@click.command()
@options.file_argument
@targets.command_argument
@targets.target_options
@comparing_options
@options.timeout_option(10.0)
@options.capture_options
def replay(
    file: Path,
    target: Target,
    timeout: float,
    capture: Path | None,
    no_capture: bool,
    **given: Any,
) -> int:
    """Send a capture's requests to a server, and show where the responses differ."""
    how = Comparing(**given)
    exchanges = read_capture(file).exchanges
    _warn_of_masks(exchanges)

    report = Report(
        f"{file} against {target}", "exchanges replayed", ("recorded", "now"), [], how.verbose
    )
    # On a terminal, each difference is shown as soon as it is known.
    is_live = how.kind == "text" and how.output is None

    def show(replayed: Replayed) -> None:
        block = report.block_of(_compared(replayed, first=replayed.told))
        if is_live and block:
            write(block, None)

    with ExitStack() as stack:
        captured = open_capture(_SOURCE, capture, no_capture)
        if captured is None and how.notifications:
            folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            captured = Capture(_SOURCE, Path(folder, "replay.jsonl"))

        recorder = TrafficRecorder(captured) if captured else None
        run = Replay(target, timeout, how.ignoring, show, recorder)
        results = targets.run_until_signal(lambda: run.run(exchanges))
        if captured and how.notifications:
            _compare_notifications(results, captured, how.ignoring)

    for replayed in results:
        is_untold = len(replayed.differences) > replayed.told
        if is_untold or not (replayed.differences or replayed.skipped):
            show(replayed)

    report.results = [_compared(replayed) for replayed in results]
    write(report.summary() if is_live else report.in_format(how.kind), how.output)
    if captured and not no_capture and is_live and report.differing:
        tell(f"see the run with: refinspect open {captured.path}")
    return 1 if report.differing else 0


def _warn_of_masks(exchanges: list[CapturedExchange]) -> None:
    masked = []
    for exchange in exchanges:
        first = exchange.places[0].load()
        if not isinstance(first, Frame) or first.transport == OTHER_HTTP:
            continue
        if first.direction == "to-server" and MASK.encode() in first.data:
            masked.append(title_of(exchange))

    if masked:
        titles = shorten(", ".join(masked), 300)
        tell(f"a value was masked in the capture, and is sent as {MASK}, in {titles}")


def _compared(replayed: Replayed, first: int = 0) -> Compared:
    return Compared(title_of(replayed.exchange), replayed.differences[first:], replayed.skipped)


def _compare_notifications(results: list[Replayed], captured: Capture, ignoring: Ignoring) -> None:
    """Which call a notification belongs to shows only in the whole traffic, so `diff` does this."""
    if not results:
        return

    by_offset = {replayed.exchange.places[0].offset: replayed for replayed in results}
    recorded = Recording([results[0].exchange.places[0].reader.from_the_start()], ignoring)
    now = Recording(map(CaptureReader, captured.parts()), ignoring)

    for call, found in Diff(recorded, now, ignoring).of_notifications():
        if call.place.offset in by_offset:
            by_offset[call.place.offset].differences += found
