"""The `export` subcommand."""

import re
from pathlib import Path
from typing import Any

import click

from inspector.capture import filter as filters
from inspector.commands import options
from inspector.commands.captures import read_capture
from inspector.commands.output import check_paths, tell, write_pieces
from inspector.reports.export import FORMATS
from inspector.reports.export import export as export_text
from inspector.reports.wish import NAME_PATTERN, Wanted, Wish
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
@click.option(
    "--expect",
    type=click.Choice([each.value for each in Wanted]),
    help="For cases: what should happen. Each call becomes a case that fails until it does.",
)
@click.option(
    "--expect-text", default="", metavar="TEXT", help="The whole text that it should return."
)
@click.option("--expect-part", default="", metavar="TEXT", help="What its response should contain.")
@click.option("--name", default="", metavar="NAME", help="With --expect: the case is mine/NAME.")
@options.redact_option
@options.exact_option
@options.output_option
def export(
    file: Path,
    kind: str,
    query: str,
    redact: tuple[str, ...],
    exact: bool,
    output: Path | None,
    **about_the_case: Any,
) -> None:
    """Turn a capture into a bug report, a script, a diagram, cases or HAR."""
    check_paths()
    wish = _wish_from(kind, **about_the_case)
    try:
        holds = filters.parse(query)
    except filters.BadFilter as error:
        raise Mistake(f"--filter: {error}") from None

    everything = read_capture(file).exchanges
    chosen = list(filter(holds, everything))
    pieces = export_text(chosen, kind, redact, everything, is_exact=exact, wish=wish)

    if wish:
        try:
            pieces = iter(list(pieces))
        except ValueError as error:
            raise Mistake(f"--expect: {error}") from None
    write_pieces(pieces, output)

    if kind == "cases" and wish is None and any(each.is_error for each in chosen):
        tell(
            "a call has failed here, and its case expects that failure; "
            "for a case that fails until it is fixed, use --filter and --expect"
        )


def _wish_from(
    kind: str, expect: str | None, expect_text: str, expect_part: str, name: str
) -> Wish | None:
    if expect is None and (expect_text or expect_part or name):
        raise Mistake("--expect-text, --expect-part and --name need --expect")
    if expect is None:
        return None

    if kind != "cases":
        raise Mistake("--expect needs --format cases")
    if not re.fullmatch(NAME_PATTERN, name):
        raise Mistake("--name takes letters, digits and . _ - /")
    return Wish(Wanted(expect), expect_text, expect_part, name)
