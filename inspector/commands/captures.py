"""For the subcommands that read a capture."""

from pathlib import Path

import click

from inspector.capture.follow import read_whole
from inspector.capture.reader import CaptureReader, NotACapture
from inspector.capture.recording import Recording
from inspector.capture.traffic import Traffic
from inspector.values.ignoring import Ignoring
from refserver.cli.plumbing import Mistake
from refserver.protocol.text import visible


def read_capture(file: Path) -> Traffic:
    traffic, _ = read_capture_and_reader(file)
    return traffic


def read_capture_and_reader(file: Path) -> tuple[Traffic, CaptureReader]:
    try:
        traffic, reader = read_whole(file)
    except NotACapture as error:
        raise Mistake(str(error)) from None
    _tell_of_damage(reader)
    return traffic, reader


def read_recording(file: Path, ignoring: Ignoring | None = None) -> Recording:
    try:
        reader = CaptureReader(file)
    except NotACapture as error:
        raise Mistake(str(error)) from None

    recording = Recording([reader], ignoring)
    _tell_of_damage(reader)
    if not recording.calls:
        raise Mistake(f"{file} has no requests")
    return recording


def _tell_of_damage(reader: CaptureReader) -> None:
    if reader.damage:
        click.echo(visible(f"refinspect: {reader.path}: {reader.damage}"), err=True)
