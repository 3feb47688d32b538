"""The latest captures in the default directory."""

import time
from contextlib import suppress
from pathlib import Path

from inspector.capture.reader import CaptureReader, NotACapture
from refserver.events.capture import default_directory, is_live

_MOST = 100


def recent_captures() -> dict[Path, tuple[str, str]]:
    """When each began and who wrote it, newest first. One with no event is left out."""
    found: dict[Path, tuple[str, str]] = {}
    for path in sorted(default_directory().glob("*.jsonl"), reverse=True):
        with suppress(NotACapture, OSError, ValueError, OverflowError):
            if len(found) < _MOST and next(
                (reader := CaptureReader(path)).events(is_complete=True), None
            ):
                began = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(reader.header.time))
                found[path] = (
                    began,
                    f"{reader.header.source} · {path.stat().st_size / 1000:,.0f} KB"
                    + " · live" * is_live(path),
                )
    return found
