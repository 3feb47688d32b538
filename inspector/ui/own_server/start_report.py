"""Waiting for a child of ours to say that it listens, or why it does not."""

import json
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from inspector.system.processes import Child
from refserver.cli.plumbing import LIFELINE_VARIABLE, START_REPORT_VARIABLE

_POLL_SECONDS = 0.01


class Start(NamedTuple):
    """Both are None if the child has ended without a report."""

    url: str | None = None
    failure: str | None = None


class StartReport:
    """The private file in which one child reports."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="refinspect-")
        self._path = Path(self._folder.name) / "start.json"
        # What the child's environment needs.
        self.variables = {LIFELINE_VARIABLE: "1", START_REPORT_VARIABLE: str(self._path)}

    def wait(self, child: Child) -> Start:
        """Blocks until the child has reported or ended."""
        with self._folder:
            while True:
                had_ended = child.process.returncode is not None
                try:
                    return Start(**json.loads(self._path.read_bytes()))
                except (OSError, ValueError):  # it is not there yet, or not whole
                    if had_ended:
                        return Start()
                time.sleep(_POLL_SECONDS)
