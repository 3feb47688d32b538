"""What a sign-in leaves behind: a private file for each server."""

import hashlib
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import msgspec
import trio

from inspector.system.private import write_privately
from inspector.system.text_files import FileError, read_parsed
from refserver.events.directory import state_directory
from refserver.protocol import oauth

_LOCK_POLL_SECONDS = 0.05
# A refresh takes less. After this time, the holder of the lock is taken to be stopped.
_LONGEST_WAIT_SECONDS = 30


class Registration(msgspec.Struct):
    client_id: str
    client_secret: str | None = None
    token_endpoint_auth_method: str | None = None
    redirect_port: int = 0
    redirect_uri: str | None = None
    # The scopes that it may ask for, or None if the issuer has not limited them.
    scope: str | None = None


class Stored(msgspec.Struct):
    """All of it belongs to this issuer."""

    issuer: str = ""
    # The client id that the user gave, or else the registration.
    given: str | None = None
    client: Registration | None = None
    access_token: str | None = None
    refresh_token: str | None = None
    # Those that were granted, and those that were asked for.
    scopes: list[str] = []
    asked: list[str] = []


def _directory() -> Path:
    return state_directory() / "sign-ins"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def _path(url: str, own_client: str | None) -> Path:
    """`own_client` is the id of a client that signs in as itself. Its token is not the user's."""
    name = _digest(oauth.canonical(url))
    if own_client:
        name += f"-{_digest(own_client)}"
    return _directory() / f"{name}.json"


def load(url: str, own_client: str | None = None) -> Stored:
    """Raises `FileError` if the file is damaged."""
    path = _path(url, own_client)
    if not os.path.exists(path):
        return Stored()
    return read_parsed(path, msgspec.json.Decoder(Stored).decode)


def save(url: str, stored: Stored, own_client: str | None = None) -> None:
    """Raises `FileError` if it cannot be written."""
    path = _path(url, own_client)
    try:
        write_privately(path, msgspec.json.encode(stored))
    except OSError as error:
        raise FileError(path.parent, error.strerror) from None


def forget(url: str | None) -> int:
    """One server's, or all. Returns how many there were."""
    prefix = _path(url, None).stem if url else ""
    paths = list(_directory().glob(f"{prefix}*"))
    for path in paths:
        path.unlink()
    return len(paths)


@asynccontextmanager
async def locked(url: str) -> AsyncIterator[None]:
    """One process at a time. A refresh token that is used twice gets its grant revoked."""
    import filelock  # slow to import

    path = state_directory() / "locks" / _path(url, None).stem
    lock = filelock.FileLock(path, mode=0o600, thread_local=False)

    # Where no lock can be made, no sign-in can be kept either.
    with suppress(OSError), trio.move_on_after(_LONGEST_WAIT_SECONDS):
        while not lock.is_locked:
            try:
                lock.acquire(blocking=False)
            except filelock.Timeout:
                await trio.sleep(_LOCK_POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()
