"""What `refserver` and `refinspect` share as commands."""

import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import click

from refserver.events.capture import Capture
from refserver.protocol.text import visible

# Set by a parent that holds this process's stdin open for as long as it lives.
LIFELINE_VARIABLE = "REFSERVER_LIFELINE"


class Mistake(click.ClickException):
    """Wrong usage, or a target that cannot be reached."""

    exit_code = 2


def run_command(command: click.Command) -> NoReturn:
    """A user's mistake gets one line, and no traceback."""
    try:
        sys.exit(command.main(prog_name=command.name, standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        click.echo(f"{command.name}: {visible(' '.join(error.format_message().split()))}", err=True)
        sys.exit(2)
    except click.Abort:
        sys.exit(130)


def open_capture(source: str, path: Path | None, no_capture: bool) -> Capture | None:
    if path and no_capture:
        raise Mistake("--capture and --no-capture exclude each other")
    try:
        return None if no_capture else Capture(source, path)
    except OSError as error:
        raise Mistake(f"--capture: {error}") from None


def watch_parent(close: Callable[[], None]) -> None:
    """Call `close` when the parent that set the lifeline is gone, even if it was killed."""

    def wait() -> None:
        while os.read(0, 1024):
            pass
        close()

    if os.environ.pop(LIFELINE_VARIABLE, None):
        threading.Thread(target=wait, daemon=True).start()
