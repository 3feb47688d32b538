"""Keeping files and secrets from those who do not need them."""

import os
from pathlib import Path

CLIENT_SECRET_VARIABLE = "REFINSPECT_CLIENT_SECRET"
_SECRETS_OF_THE_SERVER = ("REFSERVER_TOKEN", "REFSERVER_STATE_KEY", "REFSERVER_ISSUER_CLIENT")


def environment_for_a_server() -> dict[str, str]:
    """Or for a client under test. Either may be refserver, or start it."""
    return {name: value for name, value in os.environ.items() if name != CLIENT_SECRET_VARIABLE}


def environment_for_a_browser() -> dict[str, str]:
    """Or for any other process that needs none of our secrets."""
    environment = environment_for_a_server()
    return {
        name: value for name, value in environment.items() if name not in _SECRETS_OF_THE_SERVER
    }


def private(path: str, flags: int) -> int:
    """An `opener` for `open`."""
    return os.open(path, flags, 0o600)


def write_privately(path: Path, data: bytes) -> None:
    """A reader sees the old content or the new, never a part."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(new := path.with_suffix(f".{os.getpid()}"), "wb", opener=private) as file:
        file.write(data)
    new.replace(path)
