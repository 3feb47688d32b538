"""The default directory of captures: the names of its files, and keeping it under its cap."""

import os
import re
import time
from collections import Counter
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import msgspec

from refserver import system
from refserver.events.types import Header

_MiB = 2**20

DIRECTORY_CAP = 256 * _MiB
# A capture that has reached this size goes on in a new file, its next part.
PART_SIZE = 32 * _MiB
SMALL_SIZE = 1 * _MiB

# The name of a run is its date, time, process id and random digits. The part's number follows.
_PART_NAME = re.compile(r"(?P<run>\d{8}-\d{6}-\d+-[0-9a-f]{4})-(?P<number>\d{4,})\.jsonl")

_MAX_HEADER_LENGTH = 4096
_MOST_NAMED = 3


class Part(NamedTuple):
    path: Path
    run: str
    number: int
    modified: float
    size: int


class _Worth(IntEnum):
    """How much a user would miss a file. The lowest goes first."""

    BULK = 0  # a probe's capture, or a part of a long run
    LARGE = 1
    SMALL = 2  # such as the few exchanges that show a bug


def state_directory() -> Path:
    import platformdirs  # Imported here to keep the start fast when it is not needed.

    return platformdirs.user_state_path("mcp-refserver")


def default_directory() -> Path:
    chosen = os.environ.get("REFSERVER_CAPTURE_DIR")
    if chosen:
        return Path(chosen)
    return state_directory() / "captures"


def new_run_name() -> str:
    started = time.strftime("%Y%m%d-%H%M%S")
    return f"{started}-{os.getpid()}-{os.urandom(2).hex()}"


def is_live(path: Path) -> bool:
    """Whether a process is still writing this capture. True if that cannot be determined."""
    try:
        with path.open("rb") as file:
            system.lock(file.fileno(), only_trying=True)
    except FileNotFoundError:
        return False
    except OSError:
        return True
    return False


def make_room(directory: Path) -> list[Part]:
    """Delete captures until the directory has room for one more full part, and return them."""
    parts = _parts_in(directory)
    excess = sum(part.size for part in parts) + PART_SIZE - DIRECTORY_CAP
    if excess <= 0:
        return []

    by_worth = _finished_parts_by_worth(parts)

    # Small captures never make room for bulk. They go only if they fill the directory alone.
    small_size = sum(part.size for part in by_worth[_Worth.SMALL])
    small_excess = small_size - DIRECTORY_CAP

    larger = by_worth[_Worth.BULK] + by_worth[_Worth.LARGE]
    return _delete(larger, excess) + _delete(by_worth[_Worth.SMALL], small_excess)


def describe_deleted(parts: list[Part]) -> str:
    names = ", ".join(part.path.name for part in parts[:_MOST_NAMED])
    if len(parts) > _MOST_NAMED:
        names += f" and {len(parts) - _MOST_NAMED} more"

    return (
        f"deleted {names} to keep {parts[0].path.parent} under {DIRECTORY_CAP // _MiB} MiB; "
        "a capture that is named with --capture is never deleted"
    )


def _parts_in(directory: Path) -> list[Part]:
    parts = []
    for entry in os.scandir(directory):
        name = _PART_NAME.fullmatch(entry.name)
        if not name:
            continue

        with suppress(OSError):  # Another process may just have deleted it.
            status = entry.stat()
            number = int(name["number"])
            parts.append(Part(Path(entry), name["run"], number, status.st_mtime, status.st_size))
    return parts


def _finished_parts_by_worth(parts: list[Part]) -> dict[_Worth, list[Part]]:
    """The parts that may be deleted, the oldest of each worth first."""
    parts_of_run = Counter(part.run for part in parts)
    by_worth: dict[_Worth, list[Part]] = {worth: [] for worth in _Worth}

    for part in sorted(parts, key=lambda part: (part.modified, part.number)):
        header = _header_of(part.path)
        # A file that was chosen with `--capture` has no `run`, even if it is named like a part.
        if header is None or header.run is None or is_live(part.path):
            continue

        is_of_long_run = part.number > 1 or parts_of_run[part.run] > 1
        if header.repeatable or is_of_long_run:
            by_worth[_Worth.BULK].append(part)
        elif part.size > SMALL_SIZE:
            by_worth[_Worth.LARGE].append(part)
        else:
            by_worth[_Worth.SMALL].append(part)
    return by_worth


def _header_of(path: Path) -> Header | None:
    try:
        with path.open("rb") as file:
            return msgspec.json.decode(file.readline(_MAX_HEADER_LENGTH), type=Header)
    except (OSError, ValueError):
        return None


def _delete(parts: list[Part], size: int) -> list[Part]:
    """Delete the first of the parts, until `size` bytes are freed."""
    deleted = []
    for part in parts:
        if size <= 0:
            break

        with suppress(OSError):
            part.path.unlink()
            deleted.append(part)
            size -= part.size
    return deleted
