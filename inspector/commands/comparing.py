"""The options that `diff` and `replay` share."""

import click

from inspector.commands import options
from inspector.replay.report import FORMATS
from inspector.wire.ignoring import Ignoring
from refserver.cli.plumbing import Mistake

_OPTIONS = (
    click.option(
        "--ignore",
        multiple=True,
        metavar="KEY|PATH",
        help="Do not compare this key, or this path, such as result.content[*].text. Repeatable.",
    ),
    click.option(
        "--ignore-text",
        multiple=True,
        metavar="PATTERN",
        help="Inside text, do not compare a uuid, a timestamp, or this regular expression.",
    ),
    click.option("--notifications", is_flag=True, help="Compare the notifications too."),
    click.option("--format", "kind", type=click.Choice(FORMATS), default="text", show_default=True),
    click.option("--json", "as_json", is_flag=True, help="The same as --format json."),
    click.option(
        "-v", "--verbose", is_flag=True, help="Show every difference, and what is the same."
    ),
    options.output_option,
)


def comparing_options(command: options.F) -> options.F:
    return options.with_all(_OPTIONS, command)


def ignoring_of(places: tuple[str, ...], patterns: tuple[str, ...]) -> Ignoring:
    try:
        return Ignoring(places, patterns)
    except ValueError as error:
        raise Mistake(f"--ignore-text: {error}") from None
