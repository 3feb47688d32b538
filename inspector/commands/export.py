"""The `export` subcommand."""

from pathlib import Path

import click

from inspector.capture import filter as filters
from inspector.commands import options
from inspector.commands.captures import read_capture
from inspector.commands.output import check_paths, write_pieces
from inspector.reports.export import FORMATS
from inspector.reports.export import export as export_text
from refserver.cli.plumbing import Mistake


@click.command()
@options.file_argument
@click.option(
    "--format", "kind", type=click.Choice(list(FORMATS)), default="markdown", show_default=True
)
@click.option(
    "--filter",
    "query",
    default="",
    metavar="FILTER",
    help="Export only what matches, such as 'tool:echo -era:legacy'.",
)
@options.redact_option
@options.exact_option
@options.output_option
def export(
    file: Path, kind: str, query: str, redact: tuple[str, ...], exact: bool, output: Path | None
) -> None:
    """Turn a capture into a bug report, a script, a diagram, cases, HAR or a smaller capture."""
    check_paths()
    try:
        holds = filters.parse(query)
    except filters.BadFilter as error:
        raise Mistake(f"--filter: {error}") from None

    everything = read_capture(file).exchanges
    chosen = filter(holds, everything)
    write_pieces(export_text(chosen, kind, redact, everything, is_exact=exact), output)
