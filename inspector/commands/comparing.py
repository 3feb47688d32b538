"""The options that `diff` and `replay` share."""

from dataclasses import dataclass
from pathlib import Path

import click

from inspector.commands import options
from inspector.commands.output import check_paths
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


@dataclass
class Comparing:
    """The values of those options."""

    ignore: tuple[str, ...]
    ignore_text: tuple[str, ...]
    notifications: bool
    kind: str
    as_json: bool
    verbose: bool
    output: Path | None

    def __post_init__(self) -> None:
        check_paths()
        self.kind = "json" if self.as_json else self.kind
        try:
            self.ignoring = Ignoring(self.ignore, self.ignore_text)
        except ValueError as error:
            raise Mistake(f"--ignore-text: {error}") from None
