"""The check that a host makes when it reads a file of a skill."""

from collections.abc import Awaitable, Callable
from urllib.parse import unquote

from inspector.checks.skill_entries import check_file, manifest_of
from inspector.system.failures import CallFailed
from inspector.values.lenient import dig
from refserver.protocol.messages import Json


async def verify(
    entries: list[Json], uri: str, result: Json, get_skill: Callable[[Json], Awaitable[Json]]
) -> None:
    """Raises `CallFailed` if the file that has been read differs from its skill's entry."""
    for entry in entries:
        is_its_file = uri == entry.get("uri") or unquote(uri) in manifest_of(entry)
        finding = check_file(entry, uri, result) if is_its_file else None
        if finding is None:
            continue

        # The skill may have changed since it was listed.
        try:
            current = dig(await get_skill({"uri": entry.get("uri")}), "skill")
        except CallFailed:
            current = None

        if not isinstance(current, dict) or check_file(current, uri, result):
            raise CallFailed(f"a host must not use this file: {finding.detail}")
