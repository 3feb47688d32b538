"""The `report` subcommand."""

from pathlib import Path

import click

from inspector.commands import options
from inspector.commands.output import check_paths, write
from inspector.probe import saved
from inspector.probe.page import render
from inspector.system.text_files import FileError, read_parsed
from refserver.cli.plumbing import Mistake


@click.command()
@click.argument("results", nargs=-1, required=True, metavar="RESULT.json...", type=Path)
@options.output_option
def report(results: tuple[Path, ...], output: Path | None) -> None:
    """Turn the JSON reports of probes into one HTML page, with a column for each."""
    check_paths()
    write(render.page_of([_read(path) for path in results]), output)


def _read(path: Path) -> saved.Saved:
    try:
        return read_parsed(path, saved.read)
    except FileError as error:
        raise Mistake(str(error)) from None
