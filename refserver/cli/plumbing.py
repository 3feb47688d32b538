"""Code shared by the `refserver` and `refinspect` commands."""

import gc
import io
import json
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import click

from refserver.events.capture import Capture, has_content, warn
from refserver.events.masking import Credentials
from refserver.protocol.text import visible

# A parent process sets this to say that it keeps this process's stdin open until it exits.
LIFELINE_VARIABLE = "REFSERVER_LIFELINE"
# And this to the path of a file, in which it waits for the URL, or for why the start has failed.
START_REPORT_VARIABLE = "REFSERVER_START_REPORT"

# The exit status that shells use for Ctrl-C.
_INTERRUPTED = 130


class Mistake(click.ClickException):
    """Wrong usage, or a target that cannot be reached."""

    exit_code = 2


class CannotListen(Mistake):
    """The port is taken, or the address is not this machine's."""

    status_for_a_parent = 3


class AppNotLoaded(Mistake):
    """`--app` names no server, or its module has failed."""

    status_for_a_parent = 4


def run_command(command: click.Command) -> NoReturn:
    """Run the command and exit. A user's mistake is shown as one line, with no traceback."""
    _start_garbage_collector()
    _use_utf8_for_output()
    has_lifeline = LIFELINE_VARIABLE in os.environ

    try:
        status = command.main(prog_name=command.name, standalone_mode=False)
        sys.exit(status or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        one_line = " ".join(error.format_message().split())
        masked = Credentials().without_credentials(one_line)
        click.echo(f"{command.name}: {visible(masked)}", err=True)
        report_start(failure=visible(masked))

        # A parent that holds the lifeline may try again after these two.
        if has_lifeline and isinstance(error, CannotListen | AppNotLoaded):
            sys.exit(error.status_for_a_parent)
        sys.exit(Mistake.exit_code)
    except click.Abort:
        sys.exit(_INTERRUPTED)
    finally:
        # Otherwise Python would scan every object for garbage before it exits.
        gc.freeze()


def report_start(*, url: str | None = None, failure: str | None = None) -> bool:
    """Tell a parent that waits how the start has gone. Returns whether there is one."""
    path = os.environ.pop(START_REPORT_VARIABLE, None)
    if path:
        with suppress(OSError):  # the parent has gone
            Path(path).write_text(json.dumps({"url": url, "failure": failure}))
    return bool(path)


def _start_garbage_collector() -> None:
    """`__main__` turned the collector off for the imports."""
    # Never scan the objects that the imports created.
    gc.freeze()
    # Collect less often. Reference counting frees nearly everything that a request allocates.
    gc.set_threshold(10_000)
    gc.enable()


def _use_utf8_for_output() -> None:
    """On Windows, a pipe would otherwise use a legacy encoding such as cp1252."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def open_capture(
    source: str,
    path: Path | None,
    no_capture: bool,
    *,
    may_number: bool = False,
    is_repeatable: bool = False,
) -> Capture | None:
    """Open the capture that `--capture` and `--no-capture` ask for.

    With `may_number`, a number is added to a file name that is already used. A stdio command needs
    this, because a client starts it many times with the same arguments.
    """
    if path and no_capture:
        raise Mistake("--capture and --no-capture exclude each other")
    if no_capture:
        return None

    try:
        if path and may_number:
            path = _free_name(path)
        return Capture(source, path, is_repeatable=is_repeatable)
    except OSError as error:
        raise Mistake(f"--capture: {error}") from None


def _free_name(path: Path) -> Path:
    """The first of `name.jsonl`, `name-2.jsonl`, … that is missing or empty."""
    candidate = path
    number = 1
    while has_content(candidate):
        number += 1
        candidate = path.with_stem(f"{path.stem}-{number}")

    if candidate != path:
        warn(f"{path} exists, so this capture is {candidate}")
    return candidate


def watch_parent(close: Callable[[], None]) -> None:
    """If the parent set the lifeline, call `close` from a thread when it exits or is killed."""

    def wait_for_end_of_stdin() -> None:
        while os.read(0, 1024):
            pass
        close()

    # Remove the variable, so that child processes do not inherit it.
    if os.environ.pop(LIFELINE_VARIABLE, None):
        threading.Thread(target=wait_for_end_of_stdin, daemon=True).start()
