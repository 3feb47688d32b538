"""What a probe shows on stderr while it runs: how far it is, and each failure once confirmed."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from inspector.probe.result import CaseResult

_SECONDS_BETWEEN_LINES = 10
_ERASE_LINE = "\r\x1b[K"


@contextmanager
def progress(
    total: int, line_for: Callable[[CaseResult], str | None]
) -> Iterator[Callable[[CaseResult], None]]:
    """A bar on a terminal. In a log, a line now and then. `line_for` gives a result's own line."""
    is_log = not sys.stderr.isatty()
    told_at = time.monotonic()
    done = 0

    def step(result: CaseResult) -> None:
        nonlocal told_at, done
        line = line_for(result)
        if line:
            click.echo(line if is_log else _ERASE_LINE + line, err=True)

        bar.update(1)
        done += 1
        if is_log and time.monotonic() > told_at + _SECONDS_BETWEEN_LINES:
            click.echo(f"probing: {done} of {total} cases", err=True)
            told_at = time.monotonic()

    with click.progressbar(
        length=total, label="probing", show_pos=True, show_eta=False, file=sys.stderr, hidden=is_log
    ) as bar:
        yield step
