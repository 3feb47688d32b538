"""For the subcommands that read a capture."""

from pathlib import Path

import click

from inspector.capture.follow import read_whole
from inspector.capture.model import CapturedExchange, Traffic
from inspector.capture.reader import NotACapture
from refserver.cli.plumbing import Mistake
from refserver.protocol.text import visible


def read_capture(file: Path) -> Traffic:
    try:
        traffic, reader = read_whole(file)
    except NotACapture as error:
        raise Mistake(str(error)) from None
    if reader.damage:
        click.echo(visible(f"refinspect: {file}: {reader.damage}"), err=True)
    return traffic


def title_of(exchange: CapturedExchange) -> str:
    words = [
        f"#{exchange.number}",
        exchange.method,
        exchange.target,
        exchange.id and f"id={exchange.id}",
    ]
    return visible(" ".join(filter(None, words)))
