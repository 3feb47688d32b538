"""Keeping files and secrets from those who do not need them."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

CLIENT_SECRET_VARIABLE = "REFINSPECT_CLIENT_SECRET"
TAP_KEY_VARIABLE = "REFINSPECT_TAP_KEY"
_SECRETS_OF_THE_INSPECTOR = (CLIENT_SECRET_VARIABLE, TAP_KEY_VARIABLE)
_SECRETS_OF_THE_SERVER = ("REFSERVER_TOKEN", "REFSERVER_STATE_KEY", "REFSERVER_ISSUER_CLIENT")


def environment_for_a_server() -> dict[str, str]:
    """The environment for a child process, without the inspector's own secrets."""
    return {
        name: value for name, value in os.environ.items() if name not in _SECRETS_OF_THE_INSPECTOR
    }


def environment_for_a_browser() -> dict[str, str]:
    """The environment for a process that needs none of refserver's secrets either."""
    environment = environment_for_a_server()
    return {
        name: value for name, value in environment.items() if name not in _SECRETS_OF_THE_SERVER
    }


def private(path: str, flags: int) -> int:
    """An `opener` for `open`."""
    return os.open(path, flags, 0o600)


def write_atomically(path: Path, pieces: Iterable[bytes]) -> None:
    """A reader sees the old content or the new, never a part. A new file is private."""
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe
        with open(path, "wb") as device:
            device.writelines(pieces)
        return

    target = Path(os.path.realpath(path))  # a link stays a link
    descriptor, temporary = tempfile.mkstemp(prefix=".refinspect-", dir=target.parent)
    try:
        with open(descriptor, "wb") as file:
            file.writelines(pieces)
        if target.exists():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    finally:
        Path(temporary).unlink(missing_ok=True)


def write_privately(path: Path, data: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(path, [data])
