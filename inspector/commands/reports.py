"""Shared by `probe` and `probe-client`: case selection, baseline, report and exit status."""

import fnmatch
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import click

from inspector import system
from inspector.commands import options, targets
from inspector.probe import report
from inspector.probe.result import CaseResult
from refserver.cli.plumbing import Mistake
from refserver.protocol.revisions import Era
from refserver.protocol.text import visible

_PROGRESS_SECONDS = 10

only_option = click.option(
    "--only",
    multiple=True,
    metavar="PATTERN",
    help="Run only the cases whose name contains this text or matches this glob.",
)
cases_option = click.option(
    "--cases",
    "files",
    multiple=True,
    metavar="FILE",
    type=Path,
    help="Add the cases in this file. Repeatable.",
)


def report_options(command: options.F) -> options.F:
    for option in (
        options.output_option,
        click.option(
            "-v",
            "--verbose",
            is_flag=True,
            help="Also show the allowed differences from refserver.",
        ),
        click.option("--json", "as_json", is_flag=True, help="The same as --format json."),
        click.option(
            "--format",
            "kind",
            type=click.Choice(["text", "json", "junit", "markdown"]),
            default="text",
            show_default=True,
        ),
        click.option(
            "--write-baseline",
            metavar="FILE",
            type=Path,
            help="Write this run's failures as a baseline.",
        ),
        click.option(
            "--baseline",
            metavar="FILE",
            type=Path,
            help="A file of known failures, one name on each line. They do not exit 1.",
        ),
    ):
        command = option(command)
    return command


def chosen_names(names: Iterable[str], only: tuple[str, ...], lister: str) -> set[str]:
    chosen, known = set[str](), set(names)
    for pattern in (each.partition("@")[0] for each in only):
        found = known & {pattern} or {
            name for name in known if pattern in name or fnmatch.fnmatchcase(name, pattern)
        }
        if not found:
            raise Mistake(f"--only {pattern!r} matches no case; see `{lister}`")
        chosen |= found
    return chosen if only else known


@contextmanager
def progress(total: int) -> Iterator[Callable[[], None]]:
    """A bar on a terminal. In a log, a line now and then."""
    told = time.monotonic()
    with click.progressbar(
        length=total,
        label="probing",
        show_pos=True,
        file=sys.stderr,
        hidden=not sys.stderr.isatty(),
    ) as bar:
        done = 0

        def step() -> None:
            nonlocal told, done
            bar.update(1)
            done += 1
            if bar.hidden and time.monotonic() > told + _PROGRESS_SECONDS:
                click.echo(f"probing: {done} of {total} cases", err=True)
                told = time.monotonic()

        yield step


def picture_command(result: CaseResult, capture: Path | None) -> dict[str, str]:
    """The command that opens the sequence picture on a scenario's finding, under its label."""
    if capture is None or not result.proof:
        return {}
    words = ["refinspect", "open", str(capture), "--case", result.name]
    return {"picture": system.join_command(words)}


class _Probe(Protocol):
    @property
    def eras(self) -> dict[Era, str]: ...


@dataclass
class Reporting:
    baseline: Path | None
    write_baseline: Path | None
    kind: str
    as_json: bool
    verbose: bool
    output: Path | None

    @classmethod
    def taken_from(
        cls, given: dict[str, Any], capture: Path | None, files: tuple[Path, ...]
    ) -> "Reporting":
        made = cls(**{name: given.pop(name) for name in cls.__dataclass_fields__})
        options.check_is_no_input(made.output, made.baseline, capture, *files)
        options.check_is_no_input(made.write_baseline, *files)
        return made

    def __post_init__(self) -> None:
        try:
            lines = (
                self.baseline.read_text(encoding="utf-8-sig").split("\n") if self.baseline else []
            )
        except (OSError, UnicodeError) as error:
            raise Mistake(
                f"--baseline {self.baseline}: {getattr(error, 'strerror', 'it is not UTF-8')}"
            ) from None
        self._known = {line.partition("#")[0].strip() for line in lines} - {""}

    @property
    def is_text(self) -> bool:
        return self.kind == "text" and not self.as_json

    def run(
        self,
        run_all: Callable[[], Awaitable[None]],
        probe: _Probe,
        target: str,
        transport: str,
        results: Callable[[], list[CaseResult]],
        commands: report.Commands,
        capture: Path | None,
    ) -> int:
        """Run, report, and return the exit status. After Ctrl-C, report what has run."""
        is_interrupted = False
        try:
            targets.run_until_signal(run_all)
        except click.Abort:
            if not probe.eras:
                raise
            is_interrupted, self.write_baseline = True, None
        title = (
            f"{target} over {transport}, {' and '.join(probe.eras.values())}"
            + ", interrupted" * is_interrupted
        )
        status = self._write(target, title, probe.eras, results(), commands, capture)
        if is_interrupted:
            raise click.Abort
        return status

    def _write(
        self,
        target: str,
        title: str,
        eras: dict[Any, str],
        results: list[CaseResult],
        commands: report.Commands,
        capture: Path | None,
    ) -> int:
        failed = [result for result in results if result.verdict == "fails"]
        if self.write_baseline:
            options.write("".join(f"{result.name}\n" for result in failed), self.write_baseline)
        for result in failed:
            result.is_known = self._is_in_baseline(result)

        formats = {
            "text": lambda: report.as_text(title, results, commands, verbose=self.verbose),
            "json": lambda: report.as_json(target, eras, results),
            "junit": lambda: report.as_junit(title, results),
            "markdown": lambda: report.as_markdown(title, results, commands),
        }
        options.write(formats["json" if self.as_json else self.kind](), self.output)
        if mended := [
            each.name
            for each in results
            if each.name in self._known and each.verdict not in ("known", "skipped")
        ]:
            click.echo(f"No longer failing, but in the baseline: {', '.join(mended)}", err=True)
        if capture and self.is_text:
            click.echo(visible(f"See the run: refinspect open {capture}"), err=True)
        return int(any(result.verdict == "fails" for result in results))

    def _is_in_baseline(self, result: CaseResult) -> bool:
        if result.name in self._known or result.case_name in self._known:
            return True

        # A line such as `sends/CLASS` or `lists/CLASS` covers that class in every case too.
        for finding in result.findings:
            names = {f"{prefix}/{finding.name}" for prefix in ("lists", "sends")}
            names |= {f"{name}@{result.era}" for name in names}
            if finding.severity == "fails" and not names & self._known:
                return False
        return True
