"""What `refserver` and `refinspect` share as commands."""

import gc
import io
import itertools
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import click

from refserver.events.capture import Capture, warn
from refserver.events.masking import masker_for_this_process
from refserver.protocol.text import visible

# Set by a parent that holds this process's stdin open for as long as it lives.
LIFELINE_VARIABLE = "REFSERVER_LIFELINE"


class Mistake(click.ClickException):
    """Wrong usage, or a target that cannot be reached."""

    exit_code = 2


def run_command(command: click.Command) -> NoReturn:
    """A user's mistake gets one line, and no traceback."""
    gc.freeze()
    gc.set_threshold(
        10_000
    )  # collect less often: reference counting frees nearly all that a request allocates
    gc.enable()  # `__main__` turned it off for the imports
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # on Windows a pipe would get cp1252
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        sys.exit(command.main(prog_name=command.name, standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        message = masker_for_this_process().fields(" ".join(error.format_message().split()))
        click.echo(f"{command.name}: {visible(message)}", err=True)
        sys.exit(2)
    except click.Abort:
        sys.exit(130)
    finally:
        gc.freeze()  # or the exit would wait for a scan of every object


def open_capture(
    source: str, path: Path | None, no_capture: bool, *, may_number: bool = False
) -> Capture | None:
    """A client starts its stdio command again and again. With `may_number`, a name that is taken gets a number."""
    if path and no_capture:
        raise Mistake("--capture and --no-capture exclude each other")
    try:
        return (
            None
            if no_capture
            else Capture(source, _free_name(path) if path and may_number else path)
        )
    except OSError as error:
        raise Mistake(f"--capture: {error}") from None


def _free_name(path: Path) -> Path:
    names = (
        path.with_stem(f"{path.stem}-{count}") if count > 1 else path
        for count in itertools.count(1)
    )
    if (
        free := next(name for name in names if not (name.is_file() and name.stat().st_size))
    ) != path:
        warn(f"{path} exists, so this capture is {free}")
    return free


def watch_parent(close: Callable[[], None]) -> None:
    """Call `close` when the parent that set the lifeline is gone, even if it was killed."""

    def wait() -> None:
        while os.read(0, 1024):
            pass
        close()

    if os.environ.pop(LIFELINE_VARIABLE, None):
        threading.Thread(target=wait, daemon=True).start()
