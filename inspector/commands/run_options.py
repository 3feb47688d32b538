"""How a probe runs: the options that `probe` and `probe-client` share."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from inspector.commands import options
from refserver.protocol.revisions import Era


def run_options(timeout: float, serial_help: str) -> Callable[[options.F], options.F]:
    """All but the two options of the capture, which the help lists last."""
    shared = (
        click.option("--era", type=click.Choice(["legacy", "modern"]), help="Probe only this era."),
        options.timeout_option(timeout),
        options.start_timeout_option,
        click.option("--serial", is_flag=True, help=serial_help),
    )
    return lambda command: options.with_all(shared, command)


@dataclass(frozen=True)
class RunOptions:
    era: Era | None
    timeout: float
    start_timeout: float
    serial: bool
    capture: Path | None
    no_capture: bool

    @classmethod
    def taken_from(cls, given: dict[str, Any]) -> "RunOptions":
        return cls(**{each.name: given.pop(each.name) for each in fields(cls)})

    @property
    def eras(self) -> tuple[Era, ...]:
        return (self.era,) if self.era else ("modern", "legacy")

    def as_flags(self) -> list[str]:
        """Those that can change a verdict, where they were given."""
        context = click.get_current_context()
        words = ["--serial"] if self.serial else []

        for name, seconds in (("timeout", self.timeout), ("start_timeout", self.start_timeout)):
            if context.get_parameter_source(name) is not ParameterSource.DEFAULT:
                words += ["--" + name.replace("_", "-"), f"{seconds:g}"]
        return words
