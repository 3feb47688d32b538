"""Keeping a `Traffic` up to date with capture files."""

import os
import time
from contextlib import suppress
from pathlib import Path

from inspector.capture.model import Traffic
from inspector.capture.reader import CaptureReader, NotACapture
from refserver.events.capture import is_live

_SCAN_INTERVAL = 0.2


class Follower:
    """Follows the given files, and each capture in `directory` that is live now or later."""

    def __init__(
        self, traffic: Traffic, readers: list[CaptureReader], directory: Path | None = None
    ) -> None:
        self._traffic, self._directory = traffic, directory
        self._readers = readers
        self.damage: dict[str, str] = {}
        self._known = {path.name for path in self._listing() if not is_live(path)}
        self._scanned = 0.0

    def read(self, seconds: float) -> bool:
        """Read for about this long at most. Returns whether more is waiting."""
        deadline = time.monotonic() + seconds
        if time.monotonic() > self._scanned + _SCAN_INTERVAL:
            self.scan()
        for reader in list(self._readers):
            is_complete = not is_live(reader.path)
            for count, (event, place) in enumerate(reader.events(is_complete=is_complete)):
                self._traffic.add(event, place)
                if (count % 64 == 63 or place.length > 2**16) and time.monotonic() > deadline:
                    # To the back of the queue, with the later parts of its run still behind it.
                    self._readers.sort(key=lambda each: each.run == reader.run)
                    return True
            if reader.damage:
                self.damage[reader.path.name] = reader.damage
            if is_complete:
                self._finish(reader)
        return False

    def _finish(self, reader: CaptureReader) -> None:
        self._readers.remove(reader)
        self.scan()
        if all(each.run != reader.run for each in self._readers):
            self._traffic.end_run(reader.run)

    def _listing(self) -> list[Path]:
        with suppress(OSError):
            if self._directory:
                return [
                    self._directory / name
                    for name in sorted(os.listdir(self._directory))
                    if name.endswith(".jsonl")
                ]
        return []

    def scan(self) -> None:
        """Open the captures that have appeared, before they can be pruned."""
        self._scanned, listing = time.monotonic(), self._listing()
        self._known &= {path.name for path in listing}
        for path in listing:
            if path.name not in self._known:
                with suppress(NotACapture):  # its header may be on its way
                    self._readers.append(CaptureReader(path))
                    self._known.add(path.name)


def read_whole(path: Path) -> tuple[Traffic, CaptureReader]:
    traffic, reader = Traffic(keep_all=True), CaptureReader(path)
    for event, place in reader.events(is_complete=True):
        traffic.add(event, place)
    return traffic, reader
