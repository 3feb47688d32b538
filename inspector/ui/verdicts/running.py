"""Runs a probe's command for the screen, in a process of its own."""

import asyncio
import itertools
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from inspector.capture.reader import CaptureReader, NotACapture
from inspector.system import platform

_PROBES = ("probe", "probe-client")
# A probe ends the servers that it has started, which takes a moment.
_SECONDS_TO_END = 5


class ProbeFailed(Exception):
    """It has left no verdicts."""


def arguments_of(command: str) -> list[str]:
    """What follows `refinspect`. Raises ValueError for any command but a probe's."""
    program, *arguments = platform.split_command(command) or [""]
    if program != "refinspect" or not arguments or arguments[0] not in _PROBES:
        raise ValueError("It must start with `refinspect probe` or `refinspect probe-client`.")
    return arguments


class ProbeRunner:
    """The captures of its runs last until it is closed."""

    def __init__(self) -> None:
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._numbers = itertools.count(1)

    async def run(self, command: str, directory: Path) -> CaptureReader:
        """The capture, which has been read to its verdicts. Raises `ProbeFailed`."""
        subcommand, *options = arguments_of(command)
        capture = self._new_path()

        # With -P, a folder named `inspector` in the user's project is not taken for this package.
        words = ["-P", "-m", "inspector", subcommand, "--capture", str(capture), *options]
        complaint = await _run_python(words, directory)

        with suppress(NotACapture):
            reader = CaptureReader(capture)
            for _ in reader.events(is_complete=True):
                pass
            if reader.verdicts:
                return reader
        raise ProbeFailed(complaint or "the probe has ended with no verdicts")

    def _new_path(self) -> Path:
        if self._folder is None:
            self._folder = tempfile.TemporaryDirectory("-refinspect", ignore_cleanup_errors=True)
        return Path(self._folder.name) / f"run-{next(self._numbers)}.jsonl"

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()


async def _run_python(words: list[str], directory: Path) -> str:
    """Returns the last line of its stderr."""
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        *words,
        cwd=directory,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        _, stderr = await process.communicate()
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError, TimeoutError):
                process.terminate()
                await asyncio.wait_for(process.wait(), _SECONDS_TO_END)

    return stderr.decode(errors="replace").strip().rpartition("\n")[2]
