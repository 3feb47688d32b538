"""What a sign-in leaves behind: a private file for each server."""

import hashlib
from contextlib import suppress
from pathlib import Path

import msgspec

from inspector.private import write_privately
from refserver.events.capture import state_directory
from refserver.protocol import oauth


class Registration(msgspec.Struct):
    client_id: str
    client_secret: str | None = None
    token_endpoint_auth_method: str | None = None
    redirect_port: int = 0


class Stored(msgspec.Struct):
    """All of it belongs to this issuer."""

    issuer: str = ""
    # The client id that the user gave, or else the registration.
    given: str | None = None
    client: Registration | None = None
    access_token: str | None = None
    refresh_token: str | None = None
    scopes: list[str] = []


def _directory() -> Path:
    return state_directory() / "sign-ins"


def _path(url: str) -> Path:
    return (
        _directory()
        / f"{hashlib.sha256(oauth.canonical(url).encode(errors='replace')).hexdigest()[:32]}.json"
    )


def load(url: str) -> Stored:
    try:
        return msgspec.json.decode(_path(url).read_bytes(), type=Stored)
    except (OSError, ValueError):
        return Stored()


def save(url: str, stored: Stored) -> None:
    """If it cannot be kept, the next run signs in again."""
    with suppress(OSError):
        write_privately(_path(url), msgspec.json.encode(stored))


def forget(url: str | None) -> int:
    """One server's, or all. Returns how many there were."""
    paths = [path for path in _directory().glob("*") if url is None or path == _path(url)]
    for path in paths:
        path.unlink()
    return len(paths)
