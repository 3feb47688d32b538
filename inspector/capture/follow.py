"""Keeping a `Traffic` up to date with capture files."""

import glob
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from inspector.capture.reader import CaptureReader, NotACapture
from inspector.capture.traffic import Traffic
from inspector.traffic.events import Verdicts
from refserver.events.directory import is_live

_SCAN_INTERVAL = 0.2
# A directory's time may be this coarse, so one that has changed this recently is listed again.
_SETTLING_SECONDS = 2.5
# Between two looks at the clock.
_EVENTS_AT_ONCE = 64
_LARGE_EVENT = 2**16


class Follower:
    """Follows the given files, and each capture in `directory` that is live now or later."""

    def __init__(
        self, traffic: Traffic, readers: list[CaptureReader], directory: Path | None = None
    ) -> None:
        # What has been skipped in each file, by its name.
        self.damage: dict[str, str] = {}
        # It is called with the run of a probe's capture, after all the traffic of that run.
        self.on_verdicts: Callable[[str, Verdicts], None] = lambda run, verdicts: None
        self._traffic = traffic
        self._readers = readers
        self._directory = directory

        self._known = {name for name in self._names() if not is_live(self._path_of(name))}
        self._scanned_at = 0.0
        # The directory's time when it was last listed, once that has settled.
        self._listed_version: float | None = None

    def add(self, reader: CaptureReader) -> None:
        self._readers.append(reader)

    def read(self, seconds: float) -> bool:
        """Read for about this long at most. Returns whether more is waiting."""
        deadline = time.monotonic() + seconds
        if time.monotonic() > self._scanned_at + _SCAN_INTERVAL:
            self.scan()

        for reader in list(self._readers):
            is_complete = not is_live(reader.path)
            if self._read_until(reader, is_complete, deadline):
                # To the back of the queue, with the later parts of its run still behind it.
                self._readers.sort(key=lambda each: each.run == reader.run)
                return True

            while reader.verdicts:
                self.on_verdicts(reader.run, reader.verdicts.pop(0))
            if reader.damage:
                self.damage[reader.path.name] = reader.damage
            if is_complete:
                self._finish(reader)
        return False

    def _read_until(self, reader: CaptureReader, is_complete: bool, deadline: float) -> bool:
        """Returns whether the time ran out."""
        for count, (event, place) in enumerate(reader.events(is_complete=is_complete), 1):
            self._traffic.add(event, place)
            is_time_to_look = count % _EVENTS_AT_ONCE == 0 or place.length > _LARGE_EVENT
            if is_time_to_look and time.monotonic() > deadline:
                return True
        return False

    def _finish(self, reader: CaptureReader) -> None:
        self._readers.remove(reader)
        self.scan()
        if all(each.run != reader.run for each in self._readers):
            self._traffic.end_run(reader.run)

    def scan(self) -> None:
        """Open the captures that have appeared, before they can be pruned."""
        self._scanned_at = time.monotonic()
        version = self._version()
        if version is None or version == self._listed_version:
            return

        names = self._names()
        self._known &= names
        for name in sorted(names - self._known):
            with suppress(NotACapture):  # its header may be on its way
                self._readers.append(CaptureReader(self._path_of(name)))
                self._known.add(name)

        if abs(time.time() - version) > _SETTLING_SECONDS:
            self._listed_version = version

    def _version(self) -> float | None:
        with suppress(OSError):
            if self._directory:
                return self._directory.stat().st_mtime
        return None

    def _names(self) -> set[str]:
        with suppress(OSError):
            if self._directory:
                return {name for name in os.listdir(self._directory) if name.endswith(".jsonl")}
        return set()

    def _path_of(self, name: str) -> Path:
        assert self._directory
        return self._directory / name


def with_other_parts(reader: CaptureReader) -> list[CaptureReader]:
    """All the parts of a probe's capture, whose verdicts are in the last. Any other stays alone."""
    run = reader.header.run
    if not run or not reader.header.repeatable or not reader.path.name.startswith(f"{run}-"):
        return [reader]

    parts = []
    for path in sorted(reader.path.parent.glob(f"{glob.escape(run)}-*.jsonl")):
        with suppress(NotACapture):
            parts.append(reader if path == reader.path else CaptureReader(path))
    return parts if reader in parts else [reader]


def read_whole(path: Path) -> tuple[Traffic, CaptureReader]:
    traffic = Traffic(keep_all=True)
    reader = CaptureReader(path)
    for event, place in reader.events(is_complete=True):
        traffic.add(event, place)
    return traffic, reader
