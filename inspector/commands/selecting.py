"""Which cases a probe runs: the options that `probe`, `probe-client` and `cases` share."""

import fnmatch
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click

from inspector.cases import files as case_files
from inspector.cases.case import Case
from inspector.cases.files import CaseFileError
from inspector.commands import options
from inspector.commands.output import tell
from inspector.probe import saved
from inspector.system.text_files import FileError, read_parsed
from inspector.traffic.labels import case_in, era_in, label_of
from refserver.cli.plumbing import Mistake

_OPTIONS = (
    click.option(
        "--only",
        multiple=True,
        metavar="PATTERN",
        help="Run only the cases whose name contains this text or matches this glob.",
    ),
    click.option(
        "--skip",
        multiple=True,
        metavar="PATTERN",
        help="Leave out such cases; with PATTERN@ERA, in that era alone. Repeatable.",
    ),
    click.option(
        "--failed",
        metavar="RESULT.json",
        type=Path,
        help="Run only the cases that failed or warned in this JSON report.",
    ),
    click.option(
        "--cases",
        "files",
        multiple=True,
        metavar="FILE",
        type=Path,
        help="Add the cases in this file. Repeatable.",
    ),
    click.option(
        "--pinned",
        metavar="FILE",
        type=Path,
        help="Run the cases that --pin has saved, in place of this release's.",
    ),
)
pin_option = click.option(
    "--pin", is_flag=True, help="Write the cases as a file for --pinned, and run none."
)


def selection_options(command: options.F) -> options.F:
    return options.with_all(_OPTIONS, command)


@dataclass
class Selection:
    only: tuple[str, ...]
    skip: tuple[str, ...]
    failed: Path | None
    files: tuple[Path, ...]
    pinned: Path | None

    @classmethod
    def taken_from(cls, given: dict[str, Any]) -> "Selection":
        return cls(**{each.name: given.pop(each.name) for each in fields(cls)})

    def __post_init__(self) -> None:
        # The cases that `--skip PATTERN@ERA` leaves out, each with its era.
        self._skipped_in_era: set[tuple[str, str]] = set()
        # With `--failed`: the names, as `CASE@ERA`, of what is to run.
        self._failed_names = _failed_names_in(self.failed) if self.failed else None

    @property
    def is_whole(self) -> bool:
        return not (self.only or self.skip or self.failed)

    @property
    def inputs(self) -> tuple[Path, ...]:
        return (self.pinned, *self.files) if self.pinned else self.files

    def load(self, read_case: case_files.Reader, built_in: list[Case]) -> list[Case]:
        try:
            base = case_files.load([self.pinned], read_case) if self.pinned else built_in
            return case_files.load(self.files, read_case, base)
        except CaseFileError as error:
            raise Mistake(str(error)) from None

    def pinned_classes(self) -> set[str] | None:
        return case_files.pinned_classes(self.pinned) if self.pinned else None

    def chosen_names(self, names: list[str], lister: str, prefix: str, stands_for: str) -> set[str]:
        """`lister` is the command that lists the names.

        A result such as `PREFIX/CLASS` is no case. It is repeated by the case that it `stands_for`.
        """

        def matching(flag: str, pattern: str) -> set[str]:
            name = case_in(pattern)
            found = _matching(stands_for if name.startswith(f"{prefix}/") else name, names)
            if not found:
                raise Mistake(f"{flag} {name!r} matches no case; see `{lister}`")
            return found

        chosen = set() if self.only else set(names)
        for pattern in self.only:
            chosen |= matching("--only", pattern)

        for pattern in self.skip:
            era = era_in(pattern)
            if pattern.startswith(f"{prefix}/"):
                raise Mistake(f"--skip takes cases; put a result such as {pattern} in a baseline")
            if era not in ("", "legacy", "modern"):
                raise Mistake(f"--skip {pattern!r}: the era is legacy or modern")
            if era:
                self._skipped_in_era |= {(name, era) for name in matching("--skip", pattern)}
            else:
                chosen -= matching("--skip", pattern)

        if not chosen:
            raise Mistake("--skip leaves no case to run")
        if self._failed_names is None:
            return chosen
        return chosen & self._failed_cases(names, prefix, stands_for)

    def _failed_cases(self, names: list[str], prefix: str, stands_for: str) -> set[str]:
        assert self._failed_names is not None
        for label in list(self._failed_names):
            if label.startswith(f"{prefix}/"):
                self._failed_names.remove(label)
                self._failed_names.add(label_of(stands_for, era_in(label)))

        cases = {case_in(label) for label in self._failed_names}
        unknown = cases - set(names)
        if unknown:
            raise Mistake(
                f"--failed {self.failed}: there is no case {min(unknown)!r}; "
                "use the same command and the same --cases as that run"
            )
        return cases

    def runs(self, name: str, era: str) -> bool:
        if self._failed_names is not None and label_of(name, era) not in self._failed_names:
            return False
        return (name, era) not in self._skipped_in_era

    def as_flags(self) -> list[str]:
        """The flags that give another run the same files."""
        words = ["--pinned", str(self.pinned)] if self.pinned else []
        for file in self.files:
            words += ["--cases", str(file)]
        return words


def _failed_names_in(path: Path) -> set[str]:
    try:
        report = read_parsed(path, saved.read)
    except FileError as error:
        raise Mistake(f"--failed {error}") from None

    names = set()
    for row in report.findings:
        if row.verdict in ("fails", "warns"):
            names.update(row.suspects or [row.name])
    if not names:
        tell(f"nothing failed or warned in {path}, so there is nothing to run")
        raise click.exceptions.Exit(0)
    return names


def _matching(pattern: str, names: list[str]) -> set[str]:
    if pattern in names:
        return {pattern}
    return {name for name in names if pattern in name or fnmatch.fnmatchcase(name, pattern)}
