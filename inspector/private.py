"""Files that only their owner can read."""

import os
from pathlib import Path


def private(path: str, flags: int) -> int:
    """An `opener` for `open`."""
    return os.open(path, flags, 0o600)


def write_privately(path: Path, data: bytes) -> None:
    """A reader sees the old content or the new, never a part."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(new := path.with_suffix(f".{os.getpid()}"), "wb", opener=private) as file:
        file.write(data)
    new.replace(path)
