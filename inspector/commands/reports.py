"""Shared by `probe` and `probe-client`: running to the end, the report and the exit status."""

import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

import click

from inspector.cases.requirements.coverage import Coverage
from inspector.commands import options, targets
from inspector.commands.output import check_paths, masker, masker_for_a_report, write
from inspector.commands.selecting import Selection
from inspector.probe import baseline, recorded, report
from inspector.probe.gate import Gate
from inspector.probe.report import About
from inspector.probe.result import CaseResult
from inspector.reports import junit, markdown, text
from inspector.system import platform
from inspector.system.clock import WakingClock
from inspector.system.text_files import FileError, read_text
from refserver.cli.plumbing import Mistake
from refserver.events.capture import Capture
from refserver.protocol.revisions import Era
from refserver.protocol.text import shorten, visible

_LONGEST_EARLY_LINE = 160

_FORMAT_OF_SUFFIX = {".json": "json", ".xml": "junit", ".md": "markdown", ".html": "html"}

_OPTIONS = (
    click.option(
        "--baseline",
        metavar="FILE",
        type=Path,
        help="A file of known failures, one on each line. They do not exit 1.",
    ),
    click.option(
        "--write-baseline",
        metavar="FILE",
        type=Path,
        help="Add this run's failures to a baseline, and remove what now passes.",
    ),
    click.option(
        "--fail-on",
        multiple=True,
        type=click.Choice(["warns", "stale"]),
        help="Also exit 1 on a warning, or on a line of the baseline that now passes. Repeatable.",
    ),
    click.option(
        "--format",
        "kind",
        type=click.Choice(["text", "json", "junit", "markdown", "html"]),
        help="Default: text, unless -o ends in .json, .xml (junit), .md or .html.",
    ),
    click.option("--json", "as_json", is_flag=True, help="The same as --format json."),
    click.option(
        "-v", "--verbose", is_flag=True, help="Also show the allowed differences from refserver."
    ),
    options.exact_option,
    options.output_option,
)


def report_options(command: options.F) -> options.F:
    return options.with_all(_OPTIONS, command)


def picture_command(result: CaseResult, capture: Path | None) -> dict[str, str]:
    """The command that opens the sequence picture on a scenario's finding, under its label."""
    if capture is None or not result.proof or result.cause is None:
        return {}
    words = ["refinspect", "open", str(capture), "--case", result.name]
    return {"picture": platform.join_command(words)}


class _Probe(Protocol):
    @property
    def eras(self) -> dict[Era, str]: ...
    @property
    def peer_info(self) -> Any: ...


@dataclass
class Reporting:
    baseline: Path | None
    write_baseline: Path | None
    fail_on: tuple[str, ...]
    kind: str | None
    as_json: bool
    verbose: bool
    exact: bool
    output: Path | None

    @classmethod
    def taken_from(cls, given: dict[str, Any], selection: Selection) -> "Reporting":
        made = cls(**{each.name: given.pop(each.name) for each in fields(cls)})
        check_paths(click.get_current_context().params.get("command", ()))

        made.verbose |= bool(selection.only or selection.failed)
        made.is_whole_run = selection.is_whole
        made._gate.pinned_classes = selection.pinned_classes()
        return made

    def __post_init__(self) -> None:
        if "stale" in self.fail_on and not self.baseline:
            raise Mistake("--fail-on stale needs --baseline")

        if self.as_json:
            self.kind = "json"
        elif self.kind is None:
            suffix = self.output.suffix.lower() if self.output else ""
            self.kind = _FORMAT_OF_SUFFIX.get(suffix, "text")

        self.is_whole_run = True
        # The probe teaches it the secrets in the traffic.
        self.masker = masker_for_a_report(is_exact=self.exact)
        known = _text_of_baseline(self.baseline, "--baseline") if self.baseline else ""
        self._gate = Gate(baseline.read(known), "warns" in self.fail_on, "stale" in self.fail_on)

    @property
    def is_text(self) -> bool:
        return self.kind == "text"

    def early_line(self, result: CaseResult) -> str | None:
        """For a case that turns the run red, while the others still run."""
        self._gate.mark_known([result])
        if result.cause is None or not self._gate.red_results([result]):
            return None

        line = f"{result.verdict} {result.name}: {self.masker.text(result.cause.detail)}"
        return visible(shorten(line, _LONGEST_EARLY_LINE))

    def run(
        self,
        run_all: Callable[[], Awaitable[None]],
        probe: _Probe,
        about: About,
        results: Callable[[], list[CaseResult]],
        commands: report.Commands,
        capture: Capture | None,
        coverage_of: Callable[[list[CaseResult]], Coverage] | None = None,
    ) -> int:
        """Run, report, and return the exit status. After Ctrl-C, report what has run."""
        about.date = datetime.now(UTC).isoformat(timespec="seconds")
        about.command = platform.join_command(masker().command(["refinspect", *sys.argv[1:]]))
        first_part = capture.path if capture else None
        began = time.monotonic()

        try:
            targets.run_until_signal(run_all, WakingClock())
        except click.Abort:
            if self.is_text and not probe.eras:
                raise
            about.is_interrupted = True

        about.seconds = time.monotonic() - began
        about.eras = probe.eras
        about.peer_info = self.masker.value(probe.peer_info)
        masked_results = [result.masked(self.masker) for result in results()]
        if coverage_of:
            about.coverage = coverage_of(masked_results)
        self._decide(about, masked_results)
        if capture:
            _record(capture, about, masked_results, commands)
        status = self._report(about, masked_results, commands)

        if first_part and self.is_text:
            click.echo(visible(f"See the run: refinspect open {first_part}"), err=True)
        if about.is_interrupted:
            raise click.Abort
        return status

    def _decide(self, about: About, results: list[CaseResult]) -> None:
        gate = self._gate
        gate.mark_known(results)
        is_whole_run = self.is_whole_run and not about.is_interrupted
        about.stale = gate.stale_entries(results, is_whole_run=is_whole_run)
        about.status, about.reasons = gate.decide(results, about.stale)

    def _report(self, about: About, results: list[CaseResult], commands: report.Commands) -> int:
        gate = self._gate
        write(self._text_of(about, results, commands), self.output)
        if self.write_baseline and not about.is_interrupted:
            self._write_baseline(self.write_baseline, results)

        if about.stale:
            stale = visible(", ".join(about.stale))
            click.echo(f"No longer failing, but in the baseline: {stale}", err=True)
        for reason in gate.why_untested(results) if not about.is_interrupted else ():
            click.echo(f"Not tested: {visible(reason)}", err=True)
        return about.status

    def _write_baseline(self, path: Path, results: list[CaseResult]) -> None:
        old_text = _text_of_baseline(path, "--write-baseline") if path.is_file() else ""
        old_gate = Gate(baseline.read(old_text), self._gate.fails_on_warnings)
        has_all_eras = not click.get_current_context().params["era"]
        is_whole_run = self.is_whole_run and has_all_eras
        write(old_gate.updated(old_text, results, is_whole_run=is_whole_run), path)

    def _text_of(self, about: About, results: list[CaseResult], commands: report.Commands) -> str:
        match self.kind:
            case "json":
                return report.as_json(about, results, commands)
            case "junit":
                return junit.write(report.for_a_build(about, results, self._gate))
            case "markdown":
                return markdown.write(report.for_an_issue(about, results, commands))
            case "html":
                from inspector.probe import saved
                from inspector.probe.page import render  # Jinja is slow to import

                return render.page_of([saved.read(report.as_json(about, results, commands))])
        return text.write(report.for_a_terminal(about, results, commands, verbose=self.verbose))


def _record(
    capture: Capture, about: About, results: list[CaseResult], commands: report.Commands
) -> None:
    """Even with `--exact`, a capture holds none of the credentials that the command was given."""
    masked = [result.masked(masker()) for result in results]
    capture.write_other(recorded.as_line(about, masked, commands))


def _text_of_baseline(path: Path, flag: str) -> str:
    try:
        return read_text(path)
    except FileError as error:
        raise Mistake(f"{flag} {error}") from None
