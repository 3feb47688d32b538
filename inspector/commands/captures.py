"""For the subcommands that read a capture."""

from pathlib import Path

import click

from inspector.capture.follow import read_whole
from inspector.capture.model import CapturedExchange
from inspector.capture.reader import CaptureReader, NotACapture
from inspector.capture.recording import Recording
from inspector.capture.traffic import Traffic
from inspector.wire.ignoring import Ignoring
from refserver.cli.plumbing import Mistake
from refserver.protocol.text import visible


def read_capture(file: Path) -> Traffic:
    try:
        traffic, reader = read_whole(file)
    except NotACapture as error:
        raise Mistake(str(error)) from None
    _tell_of_damage(reader)
    return traffic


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


def title_of(exchange: CapturedExchange) -> str:
    words = [
        f"#{exchange.number}",
        exchange.method,
        exchange.target,
        exchange.id and f"id={exchange.id}",
    ]
    return visible(" ".join(filter(None, words)))
