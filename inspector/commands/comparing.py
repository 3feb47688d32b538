"""The options that `diff` and `replay` share."""

from dataclasses import dataclass
from pathlib import Path

import click

from inspector.capture.recording import Recording
from inspector.commands import options
from inspector.commands.output import check_paths, masker_for_a_report, write
from inspector.compare.diff import Diff
from inspector.compare.report import FORMATS, Comparison
from inspector.masking.masks import DistinctMasks
from inspector.values.ignoring import Ignoring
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
    options.exact_option,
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
    exact: bool
    output: Path | None

    def __post_init__(self) -> None:
        check_paths()
        self.kind = "json" if self.as_json else self.kind
        try:
            self.ignoring = Ignoring(self.ignore, self.ignore_text)
        except ValueError as error:
            raise Mistake(f"--ignore-text: {error}") from None

    def diff_of(self, before: Recording, after: Recording) -> Diff:
        masker = masker_for_a_report(is_exact=self.exact, mask_for=DistinctMasks())
        return Diff(before, after, self.ignoring, masker, with_notifications=self.notifications)

    def write(self, report: Comparison, diff: Diff) -> int:
        """Write the report, and return the exit status."""
        report.verbose = self.verbose
        for result in report.results:
            if result.differences or result.skipped or self.verbose or self.kind == "junit":
                result.subject = diff.masker.text(result.subject)

        write(report.in_format(self.kind), self.output)
        return 1 if report.differing else 0
