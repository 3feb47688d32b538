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
    files: tuple[Path, ...]
    pinned: Path | None

    @classmethod
    def taken_from(cls, given: dict[str, Any]) -> "Selection":
        return cls(**{each.name: given.pop(each.name) for each in fields(cls)})

    def __post_init__(self) -> None:
        # The cases that `--skip PATTERN@ERA` leaves out, each with its era.
        self._skipped_in_era: set[tuple[str, str]] = set()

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
            name = pattern.partition("@")[0]
            found = _matching(stands_for if name.startswith(f"{prefix}/") else name, names)
            if not found:
                raise Mistake(f"{flag} {name!r} matches no case; see `{lister}`")
            return found

        chosen = set() if self.only else set(names)
        for pattern in self.only:
            chosen |= matching("--only", pattern)

        for pattern in self.skip:
            era = pattern.partition("@")[2]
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
        return chosen

    def runs(self, name: str, era: str) -> bool:
        return (name, era) not in self._skipped_in_era

    def as_flags(self) -> list[str]:
        """The flags that give another run the same files."""
        words = ["--pinned", str(self.pinned)] if self.pinned else []
        for file in self.files:
            words += ["--cases", str(file)]
        return words


def _matching(pattern: str, names: list[str]) -> set[str]:
    if pattern in names:
        return {pattern}
    return {name for name in names if pattern in name or fnmatch.fnmatchcase(name, pattern)}
